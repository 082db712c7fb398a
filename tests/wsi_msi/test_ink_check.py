"""Ink that the segmenter may take for tissue, laid on slides at full size."""

import cv2
import numpy as np
import pytest

from tests.builders.slides import scene, write_tiff
from wsi_msi.geometry import Frame, Level0Box
from wsi_msi.result import Drop
from wsi_msi.sampling import TileWork, draw_sample
from wsi_msi.segmenter.segment import Region
from wsi_msi.settings import Preprocessing
from wsi_msi.slide import open_slide
from wsi_msi.tiling import plan_grid, tile_box

RULES = Preprocessing(tile_px=128, input_px=128, mpp=1)
# The share of red, green and blue light that each lets through.
INKS = {
    "red": (0.97, 0.6, 0.68),
    "orange": (0.97, 0.7, 0.5),
    "blue": (0.6, 0.7, 0.98),
    "green": (0.6, 0.9, 0.75),
}


def fates(path, pixels, ink_cover, **options):
    """Each tile's share under ink, and whether it is dropped for that, if the mask shows none."""
    with open_slide(write_tiff(path, pixels, 1.0, **options)) as slide:
        overview = slide.overview(8)
        mask = np.where(overview.rgb[..., 1] < 0.92 * pixels[0, 0, 1], Region.TISSUE, 0).astype(
            np.uint8
        )
        plan = plan_grid(slide, overview, mask, RULES)
        sample = draw_sample(slide, plan, RULES, len(plan.coords), TileWork(lambda tiles: tiles))
    boxes = [Frame(1, 1).from_level0(tile_box(corner, 128)) for corner in plan.coords]
    shares = np.array([ink_cover[box.slices].mean() for box in boxes])
    read = [sample.dropped.get(index) for index in range(len(boxes))]
    return shares, np.array([drop is None for drop in read]), np.array(read) == Drop.MARKER


def dotted(pixels, colour, centre):
    dot = cv2.circle(np.zeros(pixels.shape[:2], np.float32), centre, 130, 1, cv2.FILLED)
    light = np.power(colour, cv2.GaussianBlur(dot, (0, 0), 8)[..., None])
    return np.rint(pixels * light).astype(np.uint8), dot


def assert_only_ink_is_dropped(path, pixels, colour, centre):
    inked, dot = dotted(pixels, colour, centre)
    shares, scored, _ = fates(path, inked, dot)
    assert (shares > 0.1).sum() >= 4
    assert not scored[shares > 0.1].any()
    near, _, dropped = fates(path, inked, cv2.dilate(dot, np.ones((129, 129))))
    assert not dropped[near == 0].any()


@pytest.mark.parametrize("colour", INKS.values(), ids=INKS)
def test_a_faint_dot_on_tissue_is_not_scored(tmp_path, colour):
    drawn = scene(mpp=1.0)
    depth = cv2.distanceTransform(drawn.tissue.astype(np.uint8), cv2.DIST_L2, 3)
    assert_only_ink_is_dropped(tmp_path / "a.tif", drawn.pixels, colour, cv2.minMaxLoc(depth)[3])


@pytest.mark.parametrize("colour", [(235, 140, 165), (130, 120, 190)])
def test_tissue_without_gaps_is_not_ink_if_the_whole_slide_has_its_colour(tmp_path, colour):
    pixels = np.full((768, 768, 3), 245, np.uint8)
    grain = np.random.default_rng(0).uniform(0.6, 1.05, (512, 512, 1))
    pixels[128:640, 128:640] = np.multiply(colour, grain)
    _, scored, _ = fates(tmp_path / "a.tif", pixels, pixels[..., 0])
    assert scored.sum() == 16


@pytest.mark.external
@pytest.mark.parametrize("colour", [*INKS.values(), (0.68, 0.68, 0.7)])
def test_a_faint_dot_on_real_skin_is_not_scored(shared_data, tmp_path, colour):
    with open_slide(shared_data / "slides/skin-aperio-20x.svs") as slide:
        pixels = slide.overview(1.0).rgb
    assert_only_ink_is_dropped(tmp_path / "a.tif", pixels, colour, (650, 800))


@pytest.mark.external
def test_real_blood_and_muscle_made_vivid_by_a_profile_are_not_ink(shared_data, tmp_path):
    with open_slide(shared_data / "slides/cores-at2-20x-icc.svs") as slide:
        side_px = round(min(slide.size) * slide.mpp)
        pixels = slide.read(Level0Box(0, 0, *(min(slide.size),) * 2), side_px, side_px)
    vivid = cv2.subtract(pixels[..., 0], pixels[..., 1]) > 130
    shares, _, dropped = fates(tmp_path / "a.tif", pixels, vivid)
    assert (shares > 0.25).sum() >= 5
    assert not dropped.any()


@pytest.mark.external
@pytest.mark.parametrize("tint", [(1, 0.96, 0.85), (0.85, 0.92, 1)])
def test_a_tinted_scan_saved_as_jpeg_is_not_ink(shared_data, tmp_path, tint):
    with open_slide(shared_data / "slides/core-gt450-40x.tiff") as slide:
        pixels = np.uint8(slide.read(Level0Box(8000, 5500, 7790, 7790), 2048, 2048) * tint)
    jpeg = {"compression": "jpeg", "compressionargs": {"level": 85}}
    _, scored, dropped = fates(tmp_path / "a.tif", pixels, pixels[..., 0], **jpeg)
    assert scored.sum() > 50
    assert not dropped.any()
