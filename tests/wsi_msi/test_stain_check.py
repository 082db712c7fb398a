import numpy as np
import openslide
import pytest
from PIL import Image, ImageCms

from tests.builders.overviews import DAB, EOSIN, HAEMATOXYLIN, overview
from wsi_msi.segmenter.segment import Region
from wsi_msi.settings import SlideHints
from wsi_msi.stain_check import judge_stain
from wsi_msi.stain_model import StainModel

FAST_RED = np.array([0.21, 0.85, 0.48])
ANILINE_BLUE = np.array([0.85, 0.51, 0.11])


@pytest.mark.parametrize(
    "glass", [(243, 243, 243), (255, 255, 255), (225, 240, 232), (240, 232, 205)]
)
@pytest.mark.parametrize("strength", [2, 1, 0.5, 0.25])
def test_he_passes_at_any_strength_under_any_lamp(strength, glass):
    assert judge_stain(*overview(strength=strength, glass=glass)).is_he


def test_he_with_little_eosin_passes():
    assert judge_stain(*overview(second=0.25 * EOSIN)).is_he


def test_a_slide_that_is_all_blood_is_not_dismissed_as_another_stain():
    judgement = judge_stain(*overview(first=np.zeros(3), second=np.array([1.0, 3.4, 3.0])))
    assert judgement.is_he or judgement.doubtful


def test_blood_beside_dense_nuclei_passes():
    assert judge_stain(*overview(first=np.array([1.3, 2, 0.7]), second=[0.3, 2, 1.4])).is_he


def test_ihc_that_colour_correction_turned_mauve_is_refused():
    mauve, pinkish_dab = np.array([0.7, 0.88, 0.42]), np.array([0.08, 0.15, 0.15])
    assert not judge_stain(*overview(first=mauve, second=pinkish_dab)).is_he


def test_only_a_weak_stain_is_faded():
    usual, weak = judge_stain(*overview()), judge_stain(*overview(strength=0.1))
    assert (usual.faded, usual.reason) == (False, "")
    assert weak.is_he
    assert weak.faded
    assert "faded" in weak.reason


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (HAEMATOXYLIN, 3 * DAB),
        (HAEMATOXYLIN, 0.05 * DAB),
        (HAEMATOXYLIN, np.zeros(3)),
        (np.array([0.9, 0.3, 0.4]), np.zeros(3)),
        (2 * ANILINE_BLUE, 0.3 * EOSIN),
        (2 * np.ones(3), 0.3 * FAST_RED),
        (np.ones(3), np.zeros(3)),
    ],
    ids=["DAB", "negative IHC", "haematoxylin", "green", "Giemsa", "reticulin", "greyscale"],
)
def test_other_stains_are_refused(first, second):
    judgement = judge_stain(*overview(first=first, second=second))
    assert (judgement.is_he, judgement.faded) == (False, False)
    assert "not H&E" in judgement.reason


def with_bands(ground, *dyes):
    """Tissue in one dye, with another laid over each of its first fifths."""
    rgb, mask = overview(first=ground, second=np.zeros(3))
    fifth = np.arange(rgb.shape[1]) // 8 % 5
    for number, dye in enumerate(dyes):
        rgb[:, fifth == number] = overview(first=ground, second=dye)[0][:, fifth == number]
    return rgb, mask


@pytest.mark.parametrize(
    "dyes",
    [
        (0.7 * HAEMATOXYLIN, 2 * FAST_RED),
        (0.7 * HAEMATOXYLIN, 2 * FAST_RED, 2 * DAB),
        (FAST_RED, 2 * ANILINE_BLUE, 2 * ANILINE_BLUE),
    ],
    ids=["red chromogen", "PIN-4", "blue on a red counterstain"],
)
def test_stains_with_a_red_part_are_refused(dyes):
    assert not judge_stain(*with_bands(*dyes)).is_he


def test_blood_among_he_is_not_taken_for_a_red_chromogen():
    assert judge_stain(*with_bands(0.7 * HAEMATOXYLIN + EOSIN, 2 * FAST_RED)).is_he


def test_fat_and_marker_do_not_count():
    rgb, mask = overview()
    fat = (np.random.default_rng(0).random(mask.shape) < 0.6) & (mask == Region.TISSUE)
    rgb[fat] = (240, 239, 236)
    rgb[:, :200], mask[:, :200] = (30, 60, 170), Region.MARKER
    assert judge_stain(rgb, mask).is_he


def test_plain_eosin_has_the_benefit_of_the_doubt(monkeypatch):
    he, ihc = overview(), with_bands(0.7 * HAEMATOXYLIN, 2 * FAST_RED)
    monkeypatch.setattr(StainModel, "log_odds", lambda *_: 1)
    assert judge_stain(*he).is_he and not judge_stain(*ihc).is_he
    monkeypatch.setattr(StainModel, "log_odds", lambda *_: -1000)
    assert judge_stain(*he).doubtful and not judge_stain(*ihc).doubtful


def test_the_sheet_settles_a_doubt_but_does_not_make_ihc_he(monkeypatch):
    ihc, said = overview(second=3 * DAB), SlideHints(known_he=True)
    assert not judge_stain(*ihc, said).is_he
    monkeypatch.setattr(StainModel, "log_odds", lambda *_: 0)
    assert "stain column" in judge_stain(*ihc).reason
    assert judge_stain(*ihc, said).is_he


def test_fluorescence_that_fills_the_image_is_refused():
    rgb, mask = overview(first=np.array([1, 0, 0]), second=np.array([0, 0, 2]), glass=(255,) * 3)
    middle = np.s_[120:200, 150:250]
    assert "fluorescence" in judge_stain(255 - rgb[middle], mask[middle]).reason


@pytest.mark.parametrize("trust_mask", [0, 1])
def test_fluorescence_is_refused_whatever_the_mask(trust_mask):
    _, mask = overview()
    rgb = (mask[..., None] * np.array([200, 20, 220]) + 3).astype(np.uint8)
    rgb[:, :40] = 255
    judgement = judge_stain(rgb, mask * np.uint8(trust_mask))
    assert not judgement.is_he
    assert "fluorescence" in judgement.reason


def test_black_padding_is_not_fluorescence():
    rgb, mask = overview()
    padded = np.pad(rgb, ((0, 900), (0, 900), (0, 0))), np.pad(mask, (0, 900))
    assert judge_stain(*padded).is_he


@pytest.mark.parametrize("size", [(1, 1), (200, 300)])
def test_blank_glass_is_no_evidence_against_he(size):
    assert judge_stain(np.full((*size, 3), 240, np.uint8), np.zeros(size, np.uint8)).is_he


def test_a_speck_of_ihc_on_a_large_canvas_is_still_judged():
    rgb, mask = overview((36, 36), second=3 * DAB)
    padded = (
        np.pad(rgb, ((0, 5000), (0, 5000), (0, 0)), constant_values=243),
        np.pad(mask, (0, 5000)),
    )
    assert not judge_stain(*padded).is_he


@pytest.mark.external
@pytest.mark.parametrize(
    ("file", "is_he"),
    [
        ("no-pen/congestion-spleen", True),
        ("no-pen/hacettepe-com-case-10", True),
        ("no-pen/pleomorphism", True),
        ("not-he/secretory-meningioma-Ki67", False),
        ("not-he/glioblastoma-GFAP", False),
        ("not-he/pancreas-adenosquamous-CK7-p40", False),
    ],
)
def test_real_overviews(shared_data, file, is_he):
    rgb = np.asarray(Image.open(shared_data / "overviews" / f"{file}.jpg"))
    assert judge_stain(rgb, (rgb[..., 1] < 230).astype(np.uint8)).is_he == is_he


@pytest.mark.external
@pytest.mark.parametrize(
    ("file", "is_he"),
    [
        ("no-pen/congestion-spleen", True),
        ("not-he/metaplasia-trypsin", False),
        ("not-he/nasopharynx-nonkeratinizing-scc-p63", False),
        ("not-he/glioblastoma-NFP", False),
    ],
)
def test_real_overviews_after_colour_correction(shared_data, file, is_he):
    with openslide.OpenSlide(shared_data / "slides" / "cores-at2-20x-icc.svs") as slide:
        profile = slide.color_profile
    stored = Image.open(shared_data / "overviews" / f"{file}.jpg").reduce(2)
    corrected = ImageCms.profileToProfile(stored, profile, ImageCms.createProfile("sRGB"))
    mask = (np.asarray(stored)[..., 1] < 225).astype(np.uint8)
    assert judge_stain(np.asarray(corrected), mask).is_he == is_he
