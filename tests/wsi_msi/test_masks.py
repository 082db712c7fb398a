"""What the segmenter is shown, and what is written of its answer."""

import cv2
import numpy as np
import pytest
from PIL import Image

from msi_core.bundle import open_bundle
from msi_core.errors import InputError
from msi_core.runtime import Compute
from tests.builders.overviews import overview, with_stroke
from tests.builders.slides import write_tiff
from wsi_msi.masks import MaskMaker
from wsi_msi.segmenter.segment import Segmenter
from wsi_msi.settings import SlideHints


@pytest.fixture(scope="module")
def maker():
    return MaskMaker(open_bundle("segmenter"), Compute(threads=1, device="cpu"))


@pytest.mark.parametrize(
    ("file", "mpp", "seen_px"),
    [("a.tif", 4, 320), ("a.png", 4, 320), ("a.png", 16, 640), ("a.png", None, 640)],
)
def test_images_are_shrunk_to_8_microns_and_masks_hold_the_documented_values(
    maker, tmp_path, monkeypatch, file, mpp, seen_px
):
    clean, truth = overview((320, 320))
    rgb, stroke = with_stroke(clean, (20, 50, 180))
    truth[stroke] = 2
    rgb, path = cv2.resize(rgb, (640, 640)), tmp_path / file
    if file == "a.tif":
        write_tiff(path, rgb, mpp)
    else:
        Image.fromarray(rgb).save(path)
    segment, seen = Segmenter.segment, []

    def watched(segmenter, image):
        seen.append(image.shape)
        return segment(segmenter, image)

    monkeypatch.setattr(Segmenter, "segment", watched)
    areas = maker.write(path, SlideHints(mpp=mpp), tmp_path / "mask.png", tmp_path / "overlay.jpg")

    assert seen == [(seen_px, seen_px, 3)]
    mask = Image.open(tmp_path / "mask.png").resize((320, 320), Image.Resampling.NEAREST)
    assert (np.asarray(mask) == truth).mean() > 0.97
    if mpp is None:
        assert areas is None
    else:  # a stroke's rim counts as marker too
        expected = [(truth == value).sum() * (2 * mpp / 1000) ** 2 for value in (1, 2)]
        assert sum(areas) == pytest.approx(sum(expected), rel=0.05)
        assert expected[1] <= areas[1] < 1.3 * expected[1]


@pytest.mark.parametrize("channels", [1, 3])
def test_a_picture_of_12_bits_is_not_taken_for_black_or_white(maker, tmp_path, channels):
    cv2.imwrite(tmp_path / "a.png", overview()[0][..., :channels].astype(np.uint16) * 16)
    with pytest.raises(InputError, match="8-bit RGB"):
        maker.write(tmp_path / "a.png", SlideHints(), tmp_path / "m.png", tmp_path / "o.jpg")


@pytest.mark.parametrize("file", ["a.png", "a.jpg"])
def test_a_dark_picture_of_8_bits_gets_a_mask(maker, tmp_path, file):
    dark = overview((96, 128))[0] // 16
    Image.fromarray(dark).save(tmp_path / file)
    maker.write(tmp_path / file, SlideHints(), tmp_path / "m.png", tmp_path / "o.jpg")
    assert np.asarray(Image.open(tmp_path / "m.png")).shape == dark.shape[:2]
