"""The shipped model, through the code that runs it."""

import subprocess
import sys

import cv2
import numpy as np
import openslide
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageCms

from msi_core.bundle import open_bundle
from msi_core.errors import InputError
from msi_core.runtime import Compute
from tests.builders.overviews import overview, with_stroke
from wsi_msi.geometry import Frame
from wsi_msi.segmenter.segment import MARGIN_PX, Region, Segmenter, _best_regions, _spans
from wsi_msi.settings import Preprocessing
from wsi_msi.slide import open_slide
from wsi_msi.tiling import plan_grid, tile_box

INKS = {"black": (15, 15, 20), "blue": (20, 50, 180), "green": (10, 120, 70), "red": (210, 20, 30)}


def load(**compute):
    return Segmenter(open_bundle("segmenter", "segmenter"), Compute(device="cpu", **compute))


@pytest.fixture(scope="module")
def segmenter():
    return load(threads=1)


def dice(found, truth):
    return 2 * (found & truth).sum() / (found.sum() + truth.sum())


@given(st.integers(1, 13_000), st.sampled_from([128, 512]))
def test_windows_answer_for_every_pixel_once_and_with_context(length, window):
    spans = _spans(length, window)
    assert [pixel for span in spans for pixel in range(length)[span.kept]] == list(range(length))
    for span in spans:
        assert span.seen.start % 16 == 0 and span.seen.stop < max(length + 16, window + 1)
        assert span.kept.start == 0 or span.kept.start - span.seen.start >= MARGIN_PX
        assert span.seen.stop - span.kept.stop >= (0 if span.kept.stop == length else MARGIN_PX)


@pytest.mark.parametrize("size", [(1, 1), (1, 700), (513, 3), (97, 929)])
def test_any_size_gets_a_mask_of_its_own_size(segmenter, size):
    mask = segmenter.segment(overview(size)[0])
    assert (mask.shape, mask.dtype) == (size, np.uint8)


@pytest.mark.parametrize(
    "image", [np.zeros((9, 9), np.uint8), np.zeros((9, 9, 3)), np.zeros((0, 9, 3), np.uint8)]
)
def test_what_is_not_rgb_is_refused(segmenter, image):
    with pytest.raises(InputError, match="8-bit RGB"):
        segmenter.segment(image)


@pytest.mark.parametrize(
    "glass", [(243, 243, 243), (255, 255, 255), (210, 210, 210), (240, 235, 215)]
)
@pytest.mark.parametrize("strength", [1.5, 1, 0.25])
def test_tissue_is_found_at_any_strength_under_any_lamp(segmenter, strength, glass):
    rgb, truth = overview(strength=strength, glass=glass)
    mask = segmenter.segment(rgb)
    assert dice(mask == Region.TISSUE, truth == 1) > 0.97
    assert (mask == Region.MARKER).mean() < 0.001


@pytest.mark.parametrize("width", [10, 70])
@pytest.mark.parametrize("colour", INKS)
def test_ink_is_marker_on_glass_and_on_tissue(segmenter, colour, width):
    clean, truth = overview()
    rgb, stroke = with_stroke(clean, INKS[colour], width=width)
    mask = segmenter.segment(rgb)
    for under in (0, 1):
        assert (mask[stroke & (truth == under)] == Region.MARKER).mean() > 0.95
    away = cv2.dilate(stroke.astype(np.uint8), np.ones((13, 13), np.uint8)) == 0  # of its rim too
    assert (mask[away & (truth == 1)] == Region.MARKER).mean() < 0.002
    # Logits come at half size, so the outermost pixel of tissue may go either way.
    inside = cv2.erode(truth, np.ones((3, 3), np.uint8)) == 1
    assert (mask[away & inside] == Region.TISSUE).mean() > 0.998


def test_doubtful_pixels_are_marker_only_if_joined_to_sure_ink():
    logits = np.zeros((3, 32, 32), np.float32)
    logits[Region.TISSUE] = 5
    logits[Region.MARKER] = [9] * 4 + [4] * 8 + [2] * 8 + [6] * 12
    assert _best_regions(logits, 64)[0].tolist() == [Region.MARKER] * 24 + [Region.TISSUE] * 40


@pytest.mark.parametrize(("sure_rows", "region"), [(1, Region.TISSUE), (4, Region.MARKER)])
@pytest.mark.parametrize("width", [4, 14])
def test_a_sure_end_makes_ink_of_a_patch_but_a_speck_does_not(width, sure_rows, region):
    logits = np.zeros((3, 32, 32), np.float32)
    logits[Region.TISSUE], logits[Region.MARKER, :, 8 : 8 + width] = 5, 5
    logits[Region.MARKER, :sure_rows, 8 : 8 + width] = 9
    assert _best_regions(logits, 64)[40, 20] == region


@pytest.mark.parametrize("padding", [0, 255])
def test_padding_dust_and_a_coverslip_edge_are_background(segmenter, padding):
    rng = np.random.default_rng(0)
    rgb = rng.normal(238, 1.5, (500, 500, 3)).round().astype(np.uint8)
    rgb[:, 300:] = padding
    cv2.line(rgb, (0, 60), (299, 64), (140, 140, 140), 2, cv2.LINE_AA)
    for x, y in rng.integers(10, 290, (10, 2)).tolist():
        cv2.circle(rgb, (x, y), 2, (90, 90, 90), -1, cv2.LINE_AA)
    assert (segmenter.segment(rgb) == Region.BACKGROUND).mean() > 0.995


def test_unscanned_canvas_costs_no_network_call(monkeypatch):
    segmenter = load(threads=1)
    network, calls = segmenter._network, []

    def counted(batch):
        calls.append(len(batch))
        return network(batch)

    counted.batch_size = network.batch_size
    monkeypatch.setattr(segmenter, "_network", counted)
    rgb, truth = overview()
    canvas = np.pad(rgb, ((0, 4000), (0, 4000), (0, 0)), constant_values=255)
    assert dice(segmenter.segment(canvas) == Region.TISSUE, np.pad(truth, (0, 4000)) == 1) > 0.97
    assert calls == [1]


def test_neither_threads_nor_seams_nor_int8_change_the_mask(segmenter):
    rgb, _ = with_stroke(overview((900, 900))[0], INKS["red"])
    mask = segmenter.segment(rgb)
    assert np.array_equal(load(threads=3).segment(rgb), mask)
    assert (segmenter.segment(rgb[208:, 208:]) == mask[208:, 208:])[96:, 96:].mean() > 0.999
    assert (load(threads=1, precision="float32").segment(rgb) == mask).mean() > 0.998


def test_segmenting_needs_no_torch():
    program = (
        "import sys, numpy; from msi_core.bundle import open_bundle;"
        "from msi_core.runtime import Compute; from wsi_msi.segmenter.segment import Segmenter;"
        "segmenter = Segmenter(open_bundle('segmenter'), Compute(device='cpu'));"
        "segmenter.segment(numpy.arange(12, dtype='uint8').reshape(2, 2, 3));"
        "print('torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "False"


@pytest.mark.external
def test_pale_fatty_cores_with_blood_hold_with_and_without_their_profile(segmenter, shared_data):
    with openslide.OpenSlide(shared_data / "slides" / "pale-cores-at2-20x-icc.svs") as slide:
        stored = slide.get_thumbnail((518, 518))
        corrected = ImageCms.profileToProfile(
            stored, slide.color_profile, ImageCms.createProfile("sRGB")
        )
    masks = [segmenter.segment(np.asarray(image)) for image in (stored, corrected)]
    assert dice(*(mask == Region.TISSUE for mask in masks)) > 0.97
    for mask in masks:
        assert 0.33 < (mask == Region.TISSUE).mean() < 0.48
        assert (mask == Region.MARKER).sum() < 0.01 * (mask == Region.TISSUE).sum()


@pytest.mark.external
@pytest.mark.parametrize("colour", INKS)
def test_inked_tiles_are_dropped_and_the_blood_beside_them_is_kept(segmenter, shared_data, colour):
    with open_slide(shared_data / "slides" / "cores-at2-20x-icc.svs") as slide:
        clean = slide.overview(segmenter.mpp, 1)
        rgb, stroke = with_stroke(clean.rgb, INKS[colour], width=50, opacity=0.6)
        plan = plan_grid(slide, clean, segmenter.segment(rgb), Preprocessing())
    scored, frame = np.zeros_like(stroke), Frame.of(stroke.shape, slide.size)
    for corner in plan.coords:
        tile = frame.from_level0(tile_box(corner, plan.size_level0)).slices
        assert stroke[tile].mean() < 0.05
        scored[tile] = True
    red, green, _ = np.moveaxis(clean.rgb.astype(int), 2, 0)
    blood = (red - green > 130) & (cv2.dilate(stroke.view(np.uint8), np.ones((49, 49))) == 0)
    assert blood.sum() > 3000
    assert scored[blood].mean() > 0.95


@pytest.mark.external
@pytest.mark.parametrize(
    ("file", "is_ink"),
    [
        ("tupac_slide-pen", lambda r, g, b: (r > 130) & (g < 35) & (b < 55)),
        ("histolab_tcga-red-pen", lambda r, g, b: (r > 130) & (g < 35) & (b < 45)),
        ("histolab_tcga-green-pen", lambda r, g, b: g > r + 15),
        ("tupac_green-original", lambda r, g, b: g > r + 25),
        ("tupac_blue-original", lambda r, g, b: b > r + 70),
    ],
)
def test_real_ink_of_labs_that_the_model_never_saw(segmenter, shared_data, file, is_ink):
    rgb = np.asarray(Image.open(shared_data / "overviews" / "tcga-pen" / f"{file}.jpg"))
    ink = is_ink(*np.moveaxis(rgb.astype(int), 2, 0))
    assert ink.sum() > 300
    assert (segmenter.segment(rgb)[ink] == Region.MARKER).mean() > 0.95
