"""The generated slides are what they claim to be, as judged by independent readers."""

import io
from dataclasses import replace

import cv2
import numpy as np
import openslide
import pytest
from PIL import Image, ImageCms

from msi_core.errors import InputError
from tests.builders.slides import fault_of
from wsi_msi.stain_check import judge_stain
from wsi_msi.synthetic.canvas import Canvas, ellipses
from wsi_msi.synthetic.scanners import SCANNERS, icc_profile, to_scanner
from wsi_msi.synthetic.scene import SceneSpec, draw_scene
from wsi_msi.synthetic.tissue import tissue_tiles
from wsi_msi.synthetic.writer import write_slide

OVERVIEW = SceneSpec(seed=3, mpp=8)


def difference(first, second):
    return cv2.absdiff(first, second).mean()


def through_profile(pixels, profile):
    srgb = ImageCms.createProfile("sRGB")
    return np.asarray(ImageCms.profileToProfile(Image.fromarray(pixels), profile, srgb))


def read_level(slide, level):
    return np.asarray(
        slide.read_region((0, 0), level, slide.level_dimensions[level]).convert("RGB")
    )


def test_tiles_follow_their_seed():
    tiles = tissue_tiles(3, 64, 1.0, seed=1)
    assert (tiles.shape, tiles.dtype) == ((3, 64, 64, 3), np.uint8)
    assert np.array_equal(tiles, tissue_tiles(3, 64, 1.0, seed=1))
    assert difference(tiles[0], tiles[1]) > 10
    assert difference(tiles[0], tissue_tiles(1, 64, 1.0, seed=2)[0]) > 10


@pytest.mark.parametrize("planted", [False, True])
@pytest.mark.parametrize("mpp", [0.25, 0.5, 1.0, 2.0])
def test_tiles_are_in_focus(mpp, planted):
    tiles = tissue_tiles(8, 224, mpp, seed=0, planted=planted)
    assert [fault_of(tile, mpp) for tile in tiles] == [None] * 8


def test_planted_pattern_differs_in_texture_more_than_in_colour():
    kinds = [tissue_tiles(30, 224, 1.0, seed=0, planted=planted) for planted in (False, True)]
    plain_colour, planted_colour = (tiles.mean(axis=(0, 1, 2)) for tiles in kinds)
    assert np.abs(plain_colour - planted_colour).max() < 8
    plain_nuclei, planted_nuclei = (
        [cv2.connectedComponents((tile[..., 0] < 175).astype(np.uint8))[0] for tile in tiles]
        for tiles in kinds
    )
    assert np.median(planted_nuclei) > 1.5 * np.median(plain_nuclei)


def test_a_shape_over_a_corner_of_the_canvas_comes_back_at_the_others():
    canvas = Canvas(256, haematoxylin=0, eosin=0)
    canvas.fill(ellipses(np.array([0j]), 10, 10, 0), haematoxylin=200, eosin=0)
    haematoxylin = canvas.finish(np.random.default_rng(0))[..., 0]
    assert (haematoxylin[[0, 0, -1, -1], [0, -1, 0, -1]] > 50).all()
    assert not haematoxylin[30:-30].any()


@pytest.mark.parametrize("seed", range(4))
def test_patches_are_all_that_tells_a_positive_from_its_negative(seed):
    spec = SceneSpec(seed=seed, mpp=4, marker="blue")
    negative, positive = draw_scene(spec), draw_scene(replace(spec, planted_share=0.1))
    changed = (negative.pixels != positive.pixels).any(axis=2)
    assert not changed[~positive.planted].any()
    assert changed[positive.planted].mean() > 0.9
    assert not negative.planted.any()
    assert positive.planted[positive.tissue].mean() == pytest.approx(0.1, abs=0.005)
    assert np.array_equal(negative.tissue, positive.tissue)
    assert np.array_equal(negative.marker, positive.marker)


@pytest.mark.parametrize("size_mm", [(6, 4), (4, 6)])
def test_cores_are_apart_and_as_wide_as_a_needle(size_mm):
    scene = draw_scene(replace(OVERVIEW, width_mm=size_mm[0], height_mm=size_mm[1], cores=3))
    tissue = scene.tissue.astype(np.uint8)
    _, labels, stats, _ = cv2.connectedComponentsWithStats(tissue)
    cores = [label for label in range(1, len(stats)) if stats[label, cv2.CC_STAT_AREA] > 1000]
    depth_um = 8 * cv2.distanceTransform(tissue, cv2.DIST_L2, 5)
    assert len(cores) == 3
    assert all(550 < 2 * depth_um[labels == core].max() < 1050 for core in cores)


@pytest.mark.parametrize("cores", [0, 1])
def test_masks_tell_the_truth(cores):
    scene = draw_scene(replace(OVERVIEW, cores=cores, marker="green"))
    red, green, _ = cv2.split(scene.pixels)
    assert (red < green)[scene.marker & ~scene.tissue].all()
    assert scene.marker.mean() > 0.02
    assert (green > 240)[~scene.tissue & ~scene.marker].mean() > 0.99
    assert scene.tissue.any() == bool(cores)
    assert (green[scene.tissue] < 225).sum() >= 0.8 * scene.tissue.sum()


def test_another_pixel_size_shows_the_same_slide():
    spec = SceneSpec(seed=1, width_mm=0.4, height_mm=0.3, planted_share=0.3)
    fine, coarse = (draw_scene(replace(spec, mpp=mpp)).pixels for mpp in (0.25, 2))
    assert fine.shape == (1200, 1600, 3)
    assert difference(cv2.resize(fine, (200, 150), interpolation=cv2.INTER_AREA), coarse) < 4


@pytest.mark.parametrize("hue", [-1, 1])
@pytest.mark.parametrize(("strength", "faded"), [(0.2, True), (0.8, False), (1.25, False)])
def test_the_stain_passes_for_he(strength, faded, hue):
    scene = draw_scene(replace(OVERVIEW, stain_strength=strength, stain_hue=hue))
    judgement = judge_stain(scene.pixels, scene.tissue.astype(np.uint8))
    assert (judgement.is_he, judgement.faded) == (True, faded)


@pytest.mark.parametrize(
    "fault", [{"mpp": 0}, {"cores": -1}, {"cores": 99}, {"planted_share": 2}, {"width_mm": 1e4}]
)
def test_impossible_scenes_are_refused(fault):
    with pytest.raises(InputError, match="the scene"):
        SceneSpec(**fault)


@pytest.mark.parametrize("scanner", SCANNERS)
def test_the_profile_leads_back_to_srgb(scanner, tmp_path):
    pixels = tissue_tiles(1, 512, 0.5, seed=0)[0]
    unpacked = through_profile(to_scanner(pixels, scanner), io.BytesIO(icc_profile(scanner)))
    assert difference(unpacked, pixels) < 1

    write_slide(tmp_path / "slide.svs", pixels, 0.5, scanner)
    with openslide.OpenSlide(tmp_path / "slide.svs") as slide:
        stored = read_level(slide, 0)
        assert difference(through_profile(stored, slide.color_profile), pixels) < 4
    assert difference(stored, pixels) > 12


@pytest.mark.parametrize("marked", [True, False])
def test_openslide_reads_the_pyramid(marked, tmp_path):
    pixels = draw_scene(SceneSpec(mpp=0.504, width_mm=1.1, height_mm=0.3)).pixels
    paths = [tmp_path / "first.svs", tmp_path / "second.svs"]
    for path in paths:
        write_slide(path, pixels, 0.504, marked=marked)
    assert paths[0].read_bytes() == paths[1].read_bytes()
    with openslide.OpenSlide(paths[0]) as slide:
        assert slide.level_dimensions == ((2183, 595), (545, 148), (136, 37))
        assert float(slide.properties["openslide.mpp-x"]) == pytest.approx(0.504)
        assert ("msi-screen synthetic" in slide.properties["openslide.comment"]) == marked
        assert slide.color_profile is None
        reduced = cv2.resize(pixels[:592, :2180], (545, 148), interpolation=cv2.INTER_AREA)
        assert difference(read_level(slide, 1), reduced) < 4


def test_an_unknown_scanner_is_refused_and_leaves_no_file(tmp_path):
    with pytest.raises(InputError, match="alder"):
        write_slide(tmp_path / "slide.svs", np.zeros((8, 8, 3), np.uint8), 1.0, "oak")
    assert not list(tmp_path.iterdir())
