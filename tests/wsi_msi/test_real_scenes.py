"""The shipped models on real tissue, stored in the ways that must not change its score."""

import csv
import tempfile
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from msi_core.bundle import open_bundle
from msi_core.pooling import sigmoid
from msi_core.runtime import Compute
from tests.builders import vendors
from tests.builders.dicom import write_series
from tests.builders.slides import write_tiff
from wsi_msi.geometry import Level0Box, PixelBox
from wsi_msi.reading.choice import open_source
from wsi_msi.scorer import Scorer
from wsi_msi.settings import SlideHints
from wsi_msi.slide import open_slide

pytestmark = pytest.mark.external

JPEG = {"compression": "jpeg", "compressionargs": {"level": 90}}


@pytest.fixture(scope="module")
def result_of(tmp_path_factory):
    scorer = Scorer(open_bundle("starter"), open_bundle("segmenter"), Compute(threads=1))

    def result(path, **hints):
        folder = Path(tempfile.mkdtemp(dir=tmp_path_factory.getbasetemp()))
        return scorer.score(path, SlideHints(**hints), folder, pictures=False)

    return result


@pytest.fixture
def score(result_of):
    def scored(path, **hints):
        result = result_of(path, **hints)
        assert result.status == "scored", result.reason
        return float(sigmoid(result.bag.mean_logit))

    return scored


def test_one_scene_at_four_scanners_scales(score, shared_data, tmp_path):
    with open_slide(shared_data / "slides/core-gt450-40x.tiff") as slide:
        pixels = slide.read(Level0Box(8000, 5500, 7000, 8500), 7000, 8500)
    scores = []
    for mpp in (0.234, 0.263, 0.31, 0.5):
        scale = slide.mpp / mpp
        method = cv2.INTER_AREA if scale < 0.7 else cv2.INTER_CUBIC
        scene = cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=method)
        scores.append(score(write_tiff(tmp_path / "a.tif", scene, mpp, downsamples=(1, 4), **JPEG)))
    assert np.ptp(scores) < 0.05


def test_one_scene_in_every_format(score, shared_data, tmp_path):
    with open_slide(shared_data / "slides/core-gt450-40x.tiff") as slide:
        pixels = slide.read(Level0Box(8000, 5500, 7000, 8500), 3584, 4352)
    mpp = round(slide.mpp * 7000 / 3584, 4)
    paths = [
        write_tiff(tmp_path / "a.tif", pixels, mpp, tile=None, compression=None),
        vendors.write_gt450(tmp_path / "a.svs", pixels, mpp, None),
        vendors.write_ndpi(tmp_path / "a.ndpi", pixels, mpp),
        vendors.write_philips(tmp_path / "b.tif", pixels, mpp, missing=lambda _: False),
        vendors.write_mirax(tmp_path / "a.mrxs", pixels, mpp, (0, 0), (255, 255, 255)),
        write_series(tmp_path / "series", pixels, mpp)[0],
    ]
    assert np.ptp([score(path) for path in paths]) < 0.05


def test_the_awkward_files_once_their_pixel_size_is_given(score, result_of, shared_data):
    awkward, original = shared_data / "awkward", shared_data / "slides/skin-aperio-20x.svs"
    expected = result_of(original)
    with open_slide(original) as slide:
        colours = slide.overview(8).rgb
    for copy in ("webp.tiff", "wrong-mpp.tiff", "dicom-ybr-full/1.dcm"):
        result = result_of(awkward / copy, fallback_mpp=0.499)
        assert result.status == expected.status == "scored"
        assert result.dropped == pytest.approx(expected.dropped, abs=1)
        assert result.tissue_mm2 == pytest.approx(expected.tissue_mm2, rel=0.03)
        with open_slide(awkward / copy, SlideHints(mpp=0.499)) as slide:
            assert cv2.absdiff(slide.overview(8).rgb, colours).mean() < 1.5
    assert 0 < score(awkward / "jpeg2000-no-mpp.svs", fallback_mpp=0.5) < 1


def test_a_scanners_colours_and_their_srgb_twin(score, shared_data, tmp_path):
    path = shared_data / "slides/cores-at2-20x-icc.svs"
    source, box = open_source(path), (4000, 5000, 4000, 5000)
    with open_slide(path) as slide:
        twin = write_tiff(tmp_path / "a.tif", slide.read(Level0Box(*box), *box[2:]), 0.5, **JPEG)
    raw = source.read(0, PixelBox(*box))
    tagged = write_tiff(tmp_path / "b.tif", raw, 0.5, iccprofile=source.header.icc_profile, **JPEG)
    assert score(tagged) == pytest.approx(score(twin), abs=0.03)


def test_tiles_score_alike_in_a_folder_and_laid_out_as_a_slide(score, shared_data, tmp_path):
    with (shared_data / "crc-tiles/cases.csv").open() as sheet:
        folders = [shared_data / "crc-tiles" / row["tiles"] for row in csv.DictReader(sheet)]
    pairs = []
    for folder in [folder for folder in folders if 12 <= len([*folder.iterdir()]) <= 16][:6]:
        canvas = np.full((6 * 224, 8 * 224, 3), 243, np.uint8)
        for number, file in enumerate(folder.iterdir()):
            y, x = (224 * (place + 1) for place in divmod(number, 6))
            canvas[y : y + 224, x : x + 224] = Image.open(file)
        pairs.append((score(folder), score(write_tiff(tmp_path / "a.tif", canvas, 256 / 224))))
    assert np.abs(np.diff(pairs)).mean() < 0.02
