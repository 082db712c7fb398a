import io
import struct

import cv2
import numpy as np
import pytest
import simplejpeg
import tifffile
from PIL import Image, ImageCms

from msi_core.errors import InputError
from tests.builders.slides import chart, damage_tiles, scene, slide_file, write_tiff
from wsi_msi.colour import ToSrgb
from wsi_msi.geometry import Level0Box, PixelBox
from wsi_msi.reading.openslide_source import OpenSlideSource
from wsi_msi.reading.source import UnreadableRegionError
from wsi_msi.reading.tiff_source import TiffSource
from wsi_msi.settings import SlideHints
from wsi_msi.slide import Slide, open_slide
from wsi_msi.synthetic.scanners import icc_profile, to_scanner

MIDDLE = Level0Box(600, 350, 300, 300)


def middle_of(path, **hints):
    with open_slide(path, SlideHints(**hints)) as slide:
        return slide.read(MIDDLE, 300, 300)


def error_from_scene(pixels):
    """Of local colour, so that JPEG's loss of fine detail does not count."""
    blurred = [cv2.blur(image, (9, 9)) for image in (pixels, scene().pixels[350:650, 600:900])]
    return cv2.absdiff(*blurred).mean()


def assert_both_ways_agree(path, boxes):
    direct, openslide = TiffSource(path), OpenSlideSource(path)
    assert direct.header.level_sizes == openslide.header.level_sizes
    assert direct.header.icc_profile == openslide.header.icc_profile
    assert direct.header.mpp == pytest.approx(openslide.header.mpp)
    for box in boxes:
        np.testing.assert_array_equal(direct.read(0, box), openslide.read(0, box))


def test_direct_decoding_agrees_with_openslide_up_to_and_past_the_edges(tmp_path):
    boxes = [PixelBox(500, 300, 400, 400), PixelBox(-20, -20, 99, 99), PixelBox(1450, 950, 99, 99)]
    assert_both_ways_agree(slide_file(tmp_path / "a.svs", scanner="birch"), boxes)
    assert_both_ways_agree(write_tiff(tmp_path / "b.tif", scene().pixels), boxes)


@pytest.mark.external
def test_direct_decoding_agrees_with_openslide_on_real_slides(shared_data):
    files = [*(shared_data / "slides").iterdir(), shared_data / "awkward/jpeg2000-no-mpp.svs"]
    for path in files:
        assert_both_ways_agree(path, [PixelBox(x, x, 700, 700) for x in (900, 1900)])


LAYOUTS = {
    "ycbcr jpeg": {"compression": "jpeg"},
    "rgb jpeg": {"compression": "jpeg", "compressionargs": {"outcolorspace": "RGB"}},
    "jpeg 2000": {"compression": "jpeg2000", "compressionargs": {"level": 45}},
    "webp": {
        "compression": "webp",
        "compressionargs": {"level": 90, "lossless": False, "method": 0},
    },
    "strips": {"tile": None, "rowsperstrip": 48, "compression": "lzw"},
    "one raw strip": {"tile": None, "compression": None},
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_colours(tmp_path, layout):
    path = write_tiff(tmp_path / "a.tif", scene().pixels[:700, :1000], **LAYOUTS[layout])
    assert error_from_scene(middle_of(path)) < 1.5


@pytest.mark.parametrize("axes", ["YXS", "SYX", "CYX"])
def test_ome_tiff_with_its_own_pixel_size_and_pyramid(tmp_path, axes):
    size = {f"PhysicalSize{axis}": 2000 for axis in "XY"}
    size |= {f"PhysicalSize{axis}Unit": "nm" for axis in "XY"}
    options = {"tile": (256, 256), "photometric": "minisblack" if axes == "CYX" else "rgb"}
    options["planarconfig"] = "separate" if axes == "SYX" else None
    levels = [scene().pixels, scene().pixels[::4, ::4]]
    full, small = (level if axes == "YXS" else level.transpose(2, 0, 1) for level in levels)
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as file:
        file.write(full, subifds=1, metadata={"axes": axes, **size}, **options)
        file.write(small, subfiletype=1, **options)
    with open_slide(tmp_path / "a.ome.tif") as slide:
        assert slide.mpp == 2
        np.testing.assert_array_equal(slide.overview(8).rgb, levels[1])
    assert error_from_scene(middle_of(tmp_path / "a.ome.tif")) == 0


def test_an_ome_label_is_passed_over_and_a_second_scene_is_refused(tmp_path):
    def write(*images):
        with tifffile.TiffWriter(tmp_path / "a.ome.tif") as file:
            for name, pixels in images:
                mpp = 8 if name == "5x" else 2
                size = {} if "label" in name else {"PhysicalSizeX": mpp, "PhysicalSizeY": mpp}
                file.write(pixels, tile=(256, 256), metadata={"Name": name, **size})
        return tmp_path / "a.ome.tif"

    scan, label = scene().pixels, np.zeros((1600, 1600, 3), np.uint8)
    path = write(("label image", label), ("20x", scan), ("5x", scan[::4, ::4]))
    assert error_from_scene(middle_of(path)) == 0
    with pytest.raises(InputError, match="holds 2 scans"):
        middle_of(write(("left", scan), ("right", scan[:700, :500])))
    with pytest.raises(InputError, match="holds 2 scans"):
        middle_of(write(("left", scan[:1000, :1000]), ("same shape", scan[:500, :500])))


@pytest.mark.parametrize("tile", [(256, 256), None])
def test_a_small_second_scan_at_the_same_scale_is_refused(tmp_path, tile):
    scale = {"resolution": (5000, 5000), "resolutionunit": "CENTIMETER"}
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        for pixels in (scene().pixels, scene().pixels[:300, :700]):
            file.write(pixels, tile=tile, metadata=None, **scale)
    with pytest.raises(InputError, match="holds 2 scans"):
        middle_of(tmp_path / "a.tif")


def test_a_hot_pixel_does_not_darken_a_12_bit_scan(tmp_path):
    pixels = np.full((256, 256, 3), 3600, np.uint16)
    pixels[0, 0] = 4300
    tifffile.imwrite(tmp_path / "a.tif", pixels, photometric="rgb")
    with open_slide(tmp_path / "a.tif", SlideHints(mpp=1)) as slide:
        assert np.median(slide.overview(1).rgb) == 224


def test_many_damaged_places_are_marked_if_they_are_a_small_share(tmp_path):
    pixels = np.full((128 * 8, 128 * 410, 3), 200, np.uint8)
    path = write_tiff(tmp_path / "a.tif", pixels, mpp=0.5, tile=(128, 128))
    damage_tiles(path, np.arange(410))
    with open_slide(path) as slide:
        assert slide.overview(8).damaged.mean() == pytest.approx(1 / 8, abs=0.01)


@pytest.mark.external
def test_a_dicom_series_that_openslide_refuses(shared_data):
    twin = middle_of(shared_data / "slides/skin-aperio-20x.svs")
    series = middle_of(shared_data / "awkward/dicom-ybr-full/0.dcm", mpp=0.5)
    assert cv2.absdiff(twin, series).mean() < 4


def test_a_profile_is_applied_exactly_once(tmp_path):
    raw = to_scanner(scene().pixels, "cedar")
    embedded = write_tiff(tmp_path / "a.tif", raw, iccprofile=icc_profile("cedar"))
    bare = write_tiff(tmp_path / "b.tif", raw)
    (tmp_path / "cedar.icc").write_bytes(icc_profile("cedar"))
    given_for = {"scanner": "UFS", "icc_profiles": {"ufs": tmp_path / "cedar.icc"}}
    assert error_from_scene(middle_of(bare)) > 8
    for pixels in (
        middle_of(embedded),
        middle_of(bare, **given_for),
        middle_of(embedded, **given_for),
    ):
        assert error_from_scene(pixels) < 1


def with_empty_tables(profile):
    """Every tag keeps its place and its type, so the profile still parses."""
    emptied = bytearray(profile)
    for entry in range(int.from_bytes(profile[128:132])):
        _, start, size = struct.unpack_from(">4sII", profile, 132 + 12 * entry)
        if profile[start : start + 4] == b"XYZ ":
            emptied[start + 8 : start + size] = bytes(size - 8)
    return bytes(emptied)


@pytest.mark.parametrize(
    "profile", [b"x" * 300, with_empty_tables(icc_profile("cedar"))], ids=["junk", "zeroed"]
)
def test_a_damaged_profile_is_recorded(tmp_path, profile):
    with open_slide(write_tiff(tmp_path / "a.tif", scene().pixels, iccprofile=profile)) as slide:
        assert slide.profile_source == "damaged"
        assert "not corrected" in slide.notes[0]


def test_remembered_colours_are_those_of_littlecms():
    rgb = np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)
    rgb[0, :2] = [[0, 0, 0], [255, 255, 255]]
    profile = io.BytesIO(icc_profile("alder"))
    expected = ImageCms.profileToProfile(
        Image.fromarray(rgb), profile, ImageCms.createProfile("sRGB")
    )
    convert = ToSrgb(icc_profile("alder"))
    convert(rgb[:20])
    np.testing.assert_array_equal(convert(rgb), expected)


@pytest.mark.parametrize(
    ("stated", "message"),
    [(None, "no pixel size"), (352.78, "implausible"), (0.005, "implausible")],
)
def test_a_pixel_size_is_never_guessed(tmp_path, stated, message):
    path = write_tiff(tmp_path / "a.tif", scene().pixels[:300, :300], stated)
    with pytest.raises(InputError, match=f"{message}.*--mpp"):
        middle_of(path)
    with open_slide(path, SlideHints(fallback_mpp=0.5)) as slide:
        assert slide.mpp == 0.5


def test_only_the_sheet_overrules_a_plausible_pixel_size(tmp_path):
    path = write_tiff(tmp_path / "a.tif", scene().pixels[:300, :300], 2.0)
    with open_slide(path, SlideHints(fallback_mpp=0.5)) as slide:
        assert slide.mpp == 2
    with open_slide(path, SlideHints(mpp=0.5)) as slide:
        assert slide.mpp == 0.5


@pytest.mark.parametrize("reader", [TiffSource, OpenSlideSource])
def test_missing_tiles_are_white(tmp_path, reader):
    pixels = np.zeros((512, 512, 3), np.uint8)
    pixels[:256, :256] = 90
    source = reader(write_tiff(tmp_path / "a.tif", pixels, missing=lambda tile: not tile.any()))
    assert source.read(0, PixelBox(255, 0, 2, 1)).tolist() == [[[90] * 3, [255] * 3]]
    assert source.read(0, PixelBox(300, 300, 50, 50)) is None


@pytest.mark.parametrize("reader", [TiffSource, OpenSlideSource])
def test_a_damaged_tile_spoils_no_other(tmp_path, reader):
    path = slide_file(tmp_path / "a.svs")
    damage_tiles(path, [8])
    source = reader(path)
    with pytest.raises(UnreadableRegionError):
        source.read(0, PixelBox(600, 300, 10, 10))
    assert source.read(0, PixelBox(900, 300, 10, 10)).shape == (10, 10, 3)


def test_an_aperio_level_with_holes_over_tissue_is_passed_over(tmp_path):
    path = slide_file(tmp_path / "a.svs")
    with tifffile.TiffFile(path, mode="r+") as file:
        lengths = file.pages[2].tags["TileByteCounts"]
        lengths.overwrite([0, *lengths.value[1:]])
    with open_slide(path) as slide:
        assert slide.overview(8).rgb[:, :256].min() < 150


def test_a_wide_view_without_a_pyramid_is_read_in_parts(tmp_path):
    pixels = np.repeat(np.arange(250, dtype=np.uint8), 20)[None, :, None] * np.ones(
        (80, 1, 3), "u1"
    )
    with open_slide(write_tiff(tmp_path / "a.tif", pixels)) as slide:
        view = slide.read(Level0Box(200, 0, 4800, 80), 240, 4)
    np.testing.assert_array_equal(view, pixels[:4, 200::20])


def test_damage_in_a_reduced_level_is_read_from_a_finer_one(tmp_path):
    path = slide_file(tmp_path / "a.svs")
    damage_tiles(path, [0], level=1)
    with open_slide(path) as slide:
        overview = slide.overview(8)
    assert not overview.damaged.any()
    expected = cv2.resize(scene().pixels, (375, 250), interpolation=cv2.INTER_AREA)
    assert cv2.absdiff(overview.rgb, expected).mean() < 3


@pytest.mark.parametrize(
    ("keep", "message"), [(0, "empty"), (2, "not a slide"), (6, "truncated"), (50_000, "truncated")]
)
def test_a_cut_file_is_refused_with_its_cause(tmp_path, keep, message):
    path = slide_file(tmp_path / "a.svs")
    path.write_bytes(path.read_bytes()[:keep])
    with pytest.raises(InputError, match=message):
        middle_of(path)


@pytest.mark.parametrize(("size", "pad_to"), [((4003, 2403), 1), ((4400, 2300), 512)])
def test_a_point_lies_in_one_place_at_every_level(tmp_path, size, pad_to):
    pixels = np.full((*size[::-1], 3), 255, np.uint8)
    pixels[2000:2064, 3840:3904] = 0
    path = write_tiff(tmp_path / "a.tif", pixels, downsamples=(1, 4), pad_to=pad_to)
    with open_slide(path) as slide:
        for scale in (1, 4):
            seen = slide.read(Level0Box(3712, 1872, 256, 256), 256 // scale, 256 // scale)
            rows, columns = np.nonzero(seen[..., 0] < 128)
            centre = (np.array([rows.mean(), columns.mean()]) + 0.5) * scale
            assert centre == pytest.approx([160, 160], abs=scale)


@pytest.mark.parametrize("reader", [TiffSource, OpenSlideSource])
def test_a_level_at_4_003_is_the_one_used_and_is_not_blurred(tmp_path, reader):
    stripes = np.zeros((300, 500, 3), np.uint8)
    stripes[:, ::2] = 200
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        file.write(np.zeros((1201, 2002, 3), np.uint8), tile=(256, 256), compression="zlib")
        file.write(stripes, tile=(256, 256), subfiletype=1)
    slide = Slide(reader(tmp_path / "a.tif"), SlideHints(mpp=0.25))
    seen = slide.read(Level0Box(1000, 400, 256, 256), 64, 64)
    # OpenSlide takes whole level-0 positions, which leaves an eighth of a pixel at worst.
    np.testing.assert_allclose(seen, stripes[100:164, 250:314], atol=25 * (reader != TiffSource))
    assert not slide.read(Level0Box(1000, 400, 256, 256), 70, 70).any()


def test_an_odd_sized_slides_corners_are_its_overviews(tmp_path):
    pixels = np.full((1027, 2311, 3), 255, np.uint8)
    pixels[:40, :80] = pixels[-40:, -80:] = pixels[:80, -40:] = pixels[-80:, :40] = 0
    with open_slide(write_tiff(tmp_path / "a.tif", pixels, downsamples=(1, 4))) as slide:
        overview = slide.overview(8 * slide.mpp).rgb
    expected = cv2.resize(pixels, (289, 128), interpolation=cv2.INTER_AREA)
    np.testing.assert_array_equal(overview < 128, expected < 128)


def test_a_view_marks_the_damage_and_shows_the_rest(tmp_path):
    path = write_tiff(tmp_path / "a.tif", chart())
    damage_tiles(path, [7])
    with open_slide(path) as slide:
        view = slide.view(Level0Box(256, 0, 1024, 512), 512, 256)
    expected = np.zeros((256, 512), bool)
    expected[128:, 128:256] = True
    np.testing.assert_array_equal(view.damaged, expected)
    assert (view.rgb[expected] == 255).all()
    np.testing.assert_array_equal(view.rgb[~expected], chart()[:512:2, 256::2][~expected])


def test_only_the_stored_tiles_of_a_huge_canvas_are_decoded(tmp_path, monkeypatch):
    decoded, decode = [], simplejpeg.decode_jpeg
    monkeypatch.setattr(
        simplejpeg, "decode_jpeg", lambda *args, **more: decoded.append(1) or decode(*args, **more)
    )
    tiles = [b""] * (120 * 80)
    tiles[120 * 50 + 100] = simplejpeg.encode_jpeg(np.zeros((256, 256, 3), np.uint8))
    layout = {"shape": (80 * 256, 120 * 256, 3), "dtype": "u1", "tile": (256, 256)}
    tifffile.imwrite(tmp_path / "a.tif", iter(tiles), compression="jpeg", **layout)
    with open_slide(tmp_path / "a.tif", SlideHints(mpp=0.25)) as slide:
        dark = np.argwhere(slide.overview(8).rgb[..., 0] < 255)
    assert (dark[0].tolist(), dark[-1].tolist()) == ([400, 800], [407, 807])
    assert len(decoded) == 1


def test_a_dead_link_is_refused_with_its_cause(tmp_path):
    (tmp_path / "a.svs").symlink_to(tmp_path / "gone.svs")
    with pytest.raises(InputError, match="No such file"):
        middle_of(tmp_path / "a.svs")
