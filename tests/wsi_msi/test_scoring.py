import tempfile
from pathlib import Path

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image

from msi_core.bundle import open_bundle
from msi_core.errors import InputError
from msi_core.pooling import Bag, sigmoid
from msi_core.runtime import Compute
from tests.builders.dicom import stained_with, write_series
from tests.builders.runs import respecified
from tests.builders.slide_models import TINY_PREPROCESSING
from tests.builders.slides import damage_tiles, fault_of, scene, slide_file, write_tiff
from wsi_msi import macenko, stored
from wsi_msi.geometry import Level0Box
from wsi_msi.pictures.files import load_image
from wsi_msi.pictures.heatmap import frame_tissue, paint_tiles
from wsi_msi.result import Cause
from wsi_msi.sampling import central_crop
from wsi_msi.scorer import Scorer
from wsi_msi.settings import Preprocessing, SlideHints
from wsi_msi.stain_model import StainModel
from wsi_msi.stored import StoredTiles
from wsi_msi.synthetic.scene import SceneSpec, draw_scene
from wsi_msi.synthetic.tissue import tissue_tiles


def load(model, threads=1):
    compute = Compute(threads=threads, device="cpu")
    return Scorer(open_bundle(model), open_bundle("segmenter"), compute)


@pytest.fixture(scope="module")
def scorer(tiny_model):
    return load(tiny_model)


@pytest.fixture
def score(scorer, tmp_path):
    def scored(path, using=scorer, **hints):
        folder = Path(tempfile.mkdtemp(dir=tmp_path))
        result = using.score(path, SlideHints(**hints), folder, pictures=False)
        return result, folder

    return scored


def tiles_in(folder):
    return StoredTiles.read(folder / stored.TILES)


def share_of(mask, tiles):
    size = tiles.size_level0
    return np.array([mask[y : y + size, x : x + size].mean() for x, y in tiles.coords])


def test_evidence_lies_on_the_planted_tissue_and_every_tile_is_counted(score, tmp_path):
    result, folder = score(slide_file(tmp_path / "a.svs", planted_share=0.3))
    truth, tiles = scene(planted_share=0.3), tiles_in(folder)
    planted, evidence = share_of(truth.planted, tiles), tiles.bag.evidence()
    assert evidence[planted > 0.9].mean() > 0 > evidence[planted == 0].mean()
    assert evidence.sum() == pytest.approx(result.bag.mean_logit)
    assert result.tiles + result.unsampled + sum(result.dropped.values()) == 24 * 16
    assert result.tissue_mm2 == pytest.approx(truth.tissue.sum() * 4e-6, rel=0.15)


def test_neither_threads_nor_the_name_move_a_result(score, tiny_model, tmp_path):
    first, _ = score(slide_file(tmp_path / "a.svs"))
    second, _ = score(slide_file(tmp_path / "other.svs"), load(tiny_model, threads=3))
    assert first == second


def test_one_scene_at_several_scales_scores_alike(score, tmp_path):
    size = {"width_mm": 1.6, "height_mm": 1.25, "planted_share": 0.5}
    finest = draw_scene(SceneSpec(mpp=0.9, stain_strength=1, stain_hue=0, **size)).pixels
    scores = []
    for mpp in (0.936, 1.052, 1.24, 2.0):
        pixels = cv2.resize(finest, None, fx=0.9 / mpp, fy=0.9 / mpp, interpolation=cv2.INTER_AREA)
        result, folder = score(write_tiff(tmp_path / "a.tif", pixels, mpp))
        assert tiles_in(folder).size_level0 * mpp == pytest.approx(128, abs=1)
        scores.append(sigmoid(result.bag.mean_logit))
    assert np.ptp(scores) < 0.05


@pytest.mark.parametrize("colour", ["black", "blue", "green", "red"])
def test_no_marker_tile_is_scored(score, tmp_path, colour):
    result, folder = score(slide_file(tmp_path / "a.svs", marker=colour))
    assert result.marker_mm2 > 0.1 and result.dropped["marker"] > 0
    assert share_of(scene(marker=colour).marker, tiles_in(folder)).max() < 0.05


def brown(pixels):
    """As DAB would stain the same tissue."""
    return np.uint8(255 * (pixels[..., 1:2] / 255) ** np.array([0.45, 0.85, 1.25]))


def speck(pixels):
    cut = scene(cores=0).pixels.copy()
    cut[400:600, 650:850] = pixels[400:600, 650:850]
    return cut


@pytest.mark.parametrize(
    ("change", "mpp", "cause", "tissue_unscored"),
    [
        (lambda _: scene(cores=0).pixels, 2, Cause.BLANK, False),
        (speck, 2, Cause.TOO_LITTLE_TISSUE, True),
        (brown, 2, Cause.NOT_HE, False),
        (lambda pixels: 255 - pixels, 2, Cause.NOT_HE, False),
        (lambda pixels: cv2.GaussianBlur(pixels, (0, 0), 2.5), 2, Cause.OUT_OF_FOCUS, True),
        (lambda pixels: pixels[::2, ::2], 4, Cause.TOO_COARSE, True),
    ],
)
def test_what_cannot_be_assessed_has_no_score(score, tmp_path, change, mpp, cause, tissue_unscored):
    result, _ = score(write_tiff(tmp_path / "a.tif", change(scene().pixels), mpp))
    assert (result.status, result.cause, result.bag) == ("not_assessable", cause, None)
    assert result.tissue_unscored == tissue_unscored


def test_tissue_that_is_lost_to_ink_or_to_missing_tiles_counts_as_unscored(score, tmp_path):
    inked = scene().pixels.copy()
    for x in (350, 850):
        inked[:, x : x + 250] = np.uint8(inked[:, x : x + 250] * [0.1, 0.55, 0.3])
    holed = write_tiff(tmp_path / "b.tif", scene().pixels, downsamples=(1, 4))
    with tifffile.TiffFile(holed, mode="r+") as file:
        lengths = file.pages[0].tags["TileByteCounts"]
        lengths.overwrite([0 if i % 6 < 3 else n for i, n in enumerate(lengths.value)])
    for path in (write_tiff(tmp_path / "a.tif", inked), holed):
        assert score(path)[0].tissue_unscored
    assert not score(slide_file(tmp_path / "c.svs"))[0].tissue_unscored


def test_a_smear_on_the_glass_is_not_tissue_but_faded_tissue_is():
    noise = np.random.default_rng(0).integers(-2, 3, (224, 224, 1))
    smear = np.uint8(235 + 8 * np.sin(np.arange(224) / 20)[:, None, None] + noise + np.zeros(3))
    faded = np.uint8(245 * (tissue_tiles(1, 224, 1.0, 0)[0] / 245) ** 0.25)
    assert [fault_of(tile, 1.0) for tile in (smear, faded)] == ["glass", None]


@pytest.mark.parametrize(("blur_um", "noise"), [(4, 3), (6, 2), (8, 4)])
def test_camera_noise_does_not_pass_for_focus(blur_um, noise):
    grain = np.random.default_rng(0).normal(0, noise, (224, 224, 1))
    for sharp in tissue_tiles(3, 224, 1.0, 0):
        tiles = [sharp, cv2.GaussianBlur(sharp, (0, 0), blur_um)]
        noisy = [np.uint8(np.clip(tile + grain, 0, 255)) for tile in tiles]
        assert [fault_of(tile, 1.0) for tile in noisy] == [None, "blurred"]


def test_a_small_piece_on_a_huge_canvas_is_drawn_from_the_slide(scorer, tmp_path, monkeypatch):
    def detail(overview_px):
        monkeypatch.setattr("wsi_msi.pictures.files._OVERVIEW_PX", overview_px)
        folder = Path(tempfile.mkdtemp(dir=tmp_path))
        scorer.score(path, SlideHints(), folder)
        return cv2.Laplacian(
            load_image(folder / stored.HEATMAP)[150:450, 100:600], cv2.CV_32F
        ).std()

    path = slide_file(tmp_path / "a.svs")
    assert detail(40) >= detail(2048)


def test_scant_tissue_is_scored_and_marked(score, tmp_path):
    result, _ = score(slide_file(tmp_path / "a.svs", width_mm=1.6, height_mm=1.25))
    assert result.status == "scored" and "scant" in result.reason


def test_a_faded_slide_keeps_its_tissue(score, tmp_path):
    full, _ = score(slide_file(tmp_path / "a.svs"))
    faded, _ = score(slide_file(tmp_path / "b.svs", stain_strength=0.25))
    assert faded.status == "scored"
    assert faded.tissue_mm2 == pytest.approx(full.tissue_mm2, rel=0.1)


def test_unreadable_tiles_are_counted_until_they_fail_the_slide(score, tmp_path):
    path = write_tiff(tmp_path / "a.tif", scene().pixels, compression="jpeg", tile=(128, 128))
    damage_tiles(path, [12 * 3 + 6])
    result, _ = score(path)
    assert (result.status, result.dropped["unreadable"]) == ("scored", 4)
    damage_tiles(path, slice(12 * 3, 12 * 4))
    with pytest.raises(InputError, match="cannot be decoded"):
        score(path)


def test_a_full_bag_is_a_weighted_sample_that_a_whole_heatmap_leaves_alone(score, scorer, tmp_path):
    path = slide_file(tmp_path / "a.svs", planted_share=0.3)
    whole, _ = score(path)
    result, folder = score(path, scorer.with_bag_size(30))
    assert (result.tiles, result.unsampled) == (30, whole.tiles - 30)
    assert tiles_in(folder).bag.weights.sum() == pytest.approx(whole.tiles)
    scorer.complete(path, SlideHints(), folder, result)
    tiles = tiles_in(folder)
    assert len(np.unique(tiles.coords, axis=0)) == whole.tiles and not len(tiles.unsampled)
    assert tiles.bag.summary() == result.bag
    assert load_image(folder / stored.HEATMAP).shape[1] > 1500


def write_tiles(folder, tiles, name="{}.png"):
    folder.mkdir()
    for number, tile in enumerate(tiles):
        Image.fromarray(tile).save(folder / name.format(number))
    return folder


def test_a_tile_folder_has_no_floor_and_its_names_play_no_part(score, tmp_path):
    tiles = tissue_tiles(5, 64, 2.0, 1)
    result, _ = score(write_tiles(tmp_path / "a", tiles))
    assert (result.status, result.tiles) == ("scored", 5)
    assert score(write_tiles(tmp_path / "b", tiles[::-1], "x{}.png"))[0] == result


def test_ready_tiles_of_another_size_need_their_scale(score, tmp_path):
    folder = write_tiles(tmp_path / "a", tissue_tiles(5, 160, 1.0, 1))
    with pytest.raises(InputError, match="--mpp"):
        score(folder)
    with pytest.raises(InputError, match="span 80 µm"):
        score(folder, mpp=0.5)
    assert tiles_in(score(folder, mpp=1.0)[1]).size_level0 == 128


def test_a_heatmap_puts_tiles_within_a_pixel_of_their_tissue():
    size, corners = (20_011, 13_003), np.array([[1000, 1000], [18_000, 11_000]])
    overview = np.full((651, 1001, 3), 255, np.uint8)
    for x, y in corners // 20:
        overview[y : y + 50, x : x + 50] = 0
    panel = frame_tissue(overview, np.uint8(overview[..., 0] == 0), size)
    bag = Bag(np.zeros((2, 1)), np.zeros((2, 1)), np.ones(2))
    tiles = StoredTiles(corners, 1000, 64, bag, np.empty((0, 2)))
    painted = paint_tiles(panel, tiles, np.array([[255, 0, 0]] * 2, np.uint8))
    coloured, dark = painted[..., 0] > painted[..., 1], panel.rgb[..., 0] < 128
    for half in (np.s_[:200], np.s_[200:]):
        edges = [np.percentile(np.nonzero(m[half]), [0, 100], axis=1) for m in (coloured, dark)]
        np.testing.assert_allclose(*edges, atol=1)
    assert panel.shown != Level0Box(0, 0, *size)


def test_the_central_224_pixels_are_scored():
    tile = np.zeros((1, 256, 256, 3), np.uint8)
    tile[:, 16:240, 16:240] = 1
    scored = central_crop(tile, Preprocessing())
    assert scored.shape == (1, 224, 224, 3) and scored.all()


def test_a_doubtful_stain_leaves_tissue_unscored(score, tmp_path, monkeypatch):
    monkeypatch.setattr("wsi_msi.stain_model._is_plainly_eosin", lambda _: False)
    for log_odds, unscored in ((1, True), (-1, True), (-9, False)):
        monkeypatch.setattr(StainModel, "log_odds", lambda *_, odds=log_odds: odds)
        result, _ = score(slide_file(tmp_path / f"{log_odds}.svs"))
        assert (result.cause, result.bag, result.tissue_unscored) == ("not_he", None, unscored)


@pytest.mark.parametrize(
    ("substances", "known_he", "cause"),
    [
        ((["periodic acid Schiff stain"], ["hematoxylin stain"]), False, "not_he"),
        (("PAS",), False, "not_he"),
        (("PAS",), True, None),
        ((["alcian blue 8GX stain"], ["water soluble eosin stain"]), False, None),
        ((["hematoxylin stain"],), False, None),
        (("",), False, None),
    ],
)
def test_a_dicom_header_can_name_another_stain(score, tmp_path, substances, known_he, cause):
    files = write_series(tmp_path / "series", scene().pixels, **stained_with(*substances))
    result, _ = score(files[0], known_he=known_he)
    assert result.cause == cause
    assert "PAS" not in result.reason


def test_macenko_undoes_a_change_of_stain_and_leaves_glass():
    looks = [{}, {"stain_strength": 0.5, "stain_hue": 0.9}]
    first, second = (scene(**look).pixels[450:578, 700:828].copy() for look in looks)
    reference = macenko.fit_reference([first])
    restained = [macenko.normalise(tile, reference) for tile in (first, second)]
    assert cv2.absdiff(*restained).mean() < cv2.absdiff(first, second).mean() / 4
    glass = np.full((64, 64, 3), 244, np.uint8)
    np.testing.assert_array_equal(macenko.normalise(glass, reference), glass)


def test_a_dim_lamp_is_not_restained_as_if_it_were_dye(score, tiny_model, tmp_path):
    pixels = scene(planted_share=0.5).pixels
    stain = macenko.fit_reference([pixels[450:578, 700:828].copy()])
    look = TINY_PREPROCESSING.model_copy(update={"stain": stain})
    respecified(tiny_model, tmp_path / "model", preprocessing=look)
    scorer, scores = load(tmp_path / "model"), []
    for lamp in (1, 0.75):
        slide = write_tiff(tmp_path / f"{lamp}.tif", np.uint8(pixels * lamp))
        scores.append(sigmoid(score(slide, using=scorer)[0].bag.mean_logit))
    assert np.ptp(scores) < 0.05


def test_tiles_in_folders_below_are_not_passed_over(score, tmp_path):
    for folder, tile in zip((".", ".cache", "more"), tissue_tiles(3, 64, 2, 0), strict=True):
        (tmp_path / "tiles" / folder).mkdir(exist_ok=True)
        Image.fromarray(tile).save(tmp_path / "tiles" / folder / "tile.png")
    with pytest.raises(InputError, match="more holds pictures"):
        score(tmp_path / "tiles")
