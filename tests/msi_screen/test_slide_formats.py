"""A folder of slides as a lab has it, from the run to the viewer."""

import shutil

import cv2
import numpy as np
import pytest

import msi_screen
from msi_core.bundle import open_bundle
from msi_core.pooling import sigmoid
from msi_core.runtime import Compute
from msi_screen.review.slide_images import SlideImage
from tests.builders import vendors
from tests.builders.dicom import write_series
from tests.builders.review_client import case, connect
from tests.builders.runs import read_rows
from tests.builders.slides import damage_tiles, scene, shrunk, slide_file, write_tiff
from wsi_msi import stored
from wsi_msi.geometry import Level0Box
from wsi_msi.pictures.files import load_image
from wsi_msi.scorer import Scorer
from wsi_msi.settings import SlideHints

SCENE = {"planted_share": 0.3}
SHIFT_PX = (2560, 512)  # whole tiles, both stored and scored


@pytest.fixture(scope="module")
def run(tmp_path_factory, tiny_model):
    slides, pixels = tmp_path_factory.mktemp("slides"), scene(**SCENE).pixels
    slide_file(slides / "plain.svs", **SCENE)
    slide_file(slides / "profiled.svs", scanner="cedar", **SCENE)
    write_series(slides / "series", pixels, name="IM{}")
    vendors.write_mirax(slides / "mirax.mrxs", pixels, 2.0, (0, 0), (0, 0, 0), canvas=(8, 6))
    canvas = np.pad(pixels, ((SHIFT_PX[1], 0), (SHIFT_PX[0], 0), (0, 0)), constant_values=255)
    canvas[0, 0] = 254  # tifffile cannot leave out a first tile
    sparse = {"missing": lambda tile: tile.min() == 255, "compression": "jpeg"}
    write_tiff(slides / "sparse.tif", canvas, **sparse)
    damage_tiles(shutil.copy(slides / "plain.svs", slides / "damaged.svs"), [8])
    for beside in (slides / "._plain.svs", slides / "series/._IM0", slides / "mirax/._Index.dat"):
        beside.write_bytes(b"\0\5\x16\7" + bytes(4092))
    out = tmp_path_factory.mktemp("run")
    return msi_screen.run([slides], out, msi_screen.RunSettings(model=str(tiny_model), workers=1))


def shown(run, name):
    return SlideImage(run.worklist, run.worklist.by_id[name].slides[0])


def test_each_is_one_slide_and_all_score_alike(run):
    scores = {name: view.score for name, view in run.worklist.by_id.items()}
    assert scores.keys() == {"plain", "profiled", "series", "mirax", "sparse", "damaged"}
    del scores["damaged"]
    assert np.ptp(list(scores.values())) < 0.05


def test_tiles_on_a_sparse_canvas_are_in_its_level_0_pixels(run):
    plain, sparse = (
        stored.StoredTiles.read(run.worklist.folder.slides.folder(name) / stored.TILES).coords
        for name in ("plain", "sparse")
    )
    shared = {*map(tuple, plain)} & {*map(tuple, sparse - SHIFT_PX)}
    assert len(shared) > 0.9 * max(len(plain), len(sparse))


def test_segmenter_heatmap_and_viewer_see_a_profile_applied_once(run):
    folders = [run.worklist.folder.slides.folder(name) for name in ("plain", "profiled")]
    overviews = [load_image(folder / stored.OVERVIEW) for folder in folders]
    assert cv2.absdiff(*overviews).mean() < 2
    masks = [load_image(folder / stored.MASK) for folder in folders]
    assert (masks[0] == masks[1]).mean() > 0.99
    panels = [load_image(folder / stored.HEATMAP)[:, :500].mean(axis=(0, 1)) for folder in folders]
    np.testing.assert_allclose(*panels, atol=1.5)
    box = Level0Box(600, 350, 300, 300)
    views = [shown(run, name).read(box, 100, 100) for name in ("plain", "profiled")]
    assert cv2.absdiff(*views).mean() < 2


def test_one_score_in_a_batch_alone_and_in_the_viewer(run, tiny_model, tmp_path):
    scorer = Scorer(open_bundle(tiny_model), open_bundle("segmenter"), Compute(threads=2))
    view, out = run.worklist.by_id["profiled"], run.worklist.folder.path
    alone = scorer.score(view.slides[0].entry.path, SlideHints(), tmp_path, pictures=False)
    elsewhere = [
        sigmoid(alone.bag.mean_logit),
        float(read_rows(out / "slides.csv", "slide_id")["profiled"]["score"]),
        case(connect(out)[0], "profiled")["score"],
    ]
    assert elsewhere == pytest.approx([view.score] * 3, abs=1e-5)


def test_the_viewer_fills_a_damaged_place_from_the_overview(run):
    box = Level0Box(256, 256, 512, 256)  # a sound tile, and the damaged one
    plain, damaged = (shown(run, name).read(box, 512, 256) for name in ("plain", "damaged"))
    np.testing.assert_array_equal(damaged[:, :256], plain[:, :256])
    assert not np.array_equal(damaged, plain)
    assert cv2.absdiff(shrunk(damaged, 16), shrunk(plain, 16)).mean() < 2
