"""TIFF files as converters and analysis tools write them."""

import cv2
import numpy as np
import pytest
import tifffile

from msi_core.errors import InputError
from tests.builders.slides import assert_shows, chart, scene, shrunk, write_tiff
from wsi_msi.geometry import Level0Box
from wsi_msi.reading.source import NotColourError
from wsi_msi.settings import SlideHints
from wsi_msi.slide import open_slide

TILED = {"tile": (256, 256)}
HALF_A_MICRON = {"resolution": (20_000, 20_000), "resolutionunit": "CENTIMETER"}
OME_SIZE = {"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5}
DARK = np.zeros((300, 300, 3), np.uint8)


@pytest.fixture
def tiff(tmp_path):
    def write(*pages, name="a.tif", **file_options):
        with tifffile.TiffWriter(tmp_path / name, **file_options) as file:
            for pixels, options in pages:
                file.write(pixels, **{"metadata": None, **HALF_A_MICRON} | options)
        return tmp_path / name

    return write


def assert_is_the_chart(path):
    with open_slide(path) as slide:
        assert (slide.size, slide.mpp) == ((1280, 776), pytest.approx(0.5))
        assert_shows(slide, chart(), downsamples=(1, 4))


def assert_refused(path, message, kind=InputError, **hints):
    with pytest.raises(kind, match=message), open_slide(path, SlideHints(**hints)):
        pass


def planes(pixels):
    return pixels.transpose(2, 0, 1)


def with_fourth(pixels, value):
    return np.dstack([pixels, np.full(pixels.shape[:2], value, pixels.dtype)])


def with_palette():
    colours, indices = np.unique(
        chart()[::64, ::64].reshape(-1, 3)[:256], axis=0, return_index=True
    )
    palette = np.zeros((3, 256), np.uint16)
    palette[:, indices] = colours.T.astype(np.uint16) * 257
    numbers = np.arange(260).reshape(13, 20).clip(max=255).astype(np.uint8)
    return numbers.repeat(64, axis=0).repeat(64, axis=1)[:776], {"colormap": palette}


SEPARATE = {"photometric": "rgb", "planarconfig": "separate"}
KINDS = {
    "16 bits": lambda: (chart().astype(np.uint16) * 257, TILED),
    "12 bits in 16, untagged": lambda: (chart().astype(np.uint16) * 16, {}),
    "planar tiles": lambda: (planes(chart()), SEPARATE | TILED | {"compression": "zlib"}),
    "planar raw": lambda: (planes(chart()), SEPARATE),
    "planar with alpha": lambda: (planes(with_fourth(chart(), 255)), SEPARATE | TILED),
    "palette": with_palette,
    "an unused fourth sample": lambda: (with_fourth(chart(), 0), {"extrasamples": ["unspecified"]}),
    "cmyk": lambda: (with_fourth(255 - chart(), 0), TILED | {"photometric": "separated"}),
    "oblong tiles": lambda: (chart(), {"tile": (96, 400), "compression": "jpeg"}),
    "jpeg strips": lambda: (chart(), {"rowsperstrip": 48, "compression": "jpeg"}),
    "png tiles": lambda: (chart(), TILED | {"compression": "png"}),
    "an orientation tag": lambda: (chart(), TILED | {"extratags": [(274, "H", 1, 3)]}),
}


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_colour(tiff, kind):
    assert_is_the_chart(tiff(KINDS[kind]()))


def test_big_endian_bigtiff(tiff):
    deep = chart().astype(np.uint16) * 256
    assert_is_the_chart(tiff((deep, {}), bigtiff=True, byteorder=">"))


@pytest.mark.parametrize(("alpha", "stored"), [("unassalpha", 100), ("assocalpha", 20)])
def test_alpha_lies_on_white(tiff, alpha, stored):
    pixels = np.array([[[0, 0, 0, 0], [stored] * 3 + [51], [9, 8, 7, 255]]], np.uint8)
    with open_slide(tiff((pixels, {"extrasamples": [alpha], "photometric": "rgb"}))) as slide:
        seen = slide.read(Level0Box(0, 0, 3, 1), 3, 1)
    assert seen.tolist() == [[[255] * 3, [224] * 3, [9, 8, 7]]]


@pytest.mark.parametrize(
    ("pixels", "options"),
    [
        (chart()[..., 0], TILED),
        (chart()[..., 0].astype(np.uint16), {}),
        (planes(chart()), {"photometric": "minisblack"}),
        (planes(chart())[:2], {"photometric": "minisblack", "metadata": {"axes": "CYX"}}),
        (planes(DARK).astype("u2"), {"photometric": "minisblack", "metadata": {"axes": "CYX"}}),
    ],
)
def test_grey_and_fluorescence_are_not_colour(tiff, pixels, options):
    path = tiff((pixels, options), ome="metadata" in options)
    assert_refused(path, "not a brightfield colour scan", NotColourError)


@pytest.mark.parametrize("layout", [{}, TILED])
def test_floating_point_colour_is_refused_with_a_remedy(tiff, layout):
    path = tiff((DARK.astype("f4"), {"photometric": "rgb", **layout}))
    assert_refused(path, "save it as an RGB TIFF")


def test_a_preview_that_passes_for_a_tiff_is_refused(tiff):
    assert_refused(tiff((chart(), {}), name="a.vsi"), "export the slide as TIFF")


@pytest.mark.parametrize(
    "first",
    [
        (DARK, TILED | {"resolution": (72, 72)}),
        (np.zeros((1400, 1400, 3), np.uint8), {"description": "Scanner\nmacro 1400x1400"}),
        (shrunk(chart(), 8), {"resolution": (2_500, 2_500)}),
    ],
    ids=["a label with no name", "a macro image larger than the scan", "a thumbnail"],
)
def test_the_scan_need_not_come_first(tiff, first):
    assert_is_the_chart(tiff(first, (chart(), TILED)))


def test_a_pyramid_in_subifds_is_used_and_a_label_there_is_not(tiff):
    reduced = TILED | {"subfiletype": 1}
    path = tiff((chart(), TILED | {"subifds": 2}), (DARK, reduced), (shrunk(chart(), 4), reduced))
    assert_is_the_chart(path)
    with open_slide(path) as slide:
        assert slide.header.level_sizes == ((1280, 776), (320, 194))


@pytest.mark.parametrize("second", [chart()[::-1], chart()[:, :700]])
def test_a_second_scan_is_not_passed_over(tiff, second):
    assert_refused(tiff((chart(), TILED), (second, TILED)), "holds 2 scans")


@pytest.mark.parametrize("options", [TILED, {}])
def test_an_unmarked_page_of_a_levels_shape_is_judged_by_what_it_shows(tiff, options):
    full = (scene().pixels, options)
    with open_slide(tiff(full, (shrunk(scene().pixels, 2), options))) as slide:
        assert slide.size == scene().pixels.shape[1::-1]
    assert_refused(tiff(full, (shrunk(scene(seed=1).pixels, 2), options)), "holds 2 scans")


def focal_planes():
    blank = np.full_like(chart(), 255)
    return np.stack([blank, chart(), blank])


@pytest.mark.parametrize("axes", ["ZYXS", "ZCYX", "CZYX"])
def test_an_ome_z_stack_gives_its_middle_plane(tiff, axes):
    stack = focal_planes().transpose(["ZYXS".index(a) for a in axes.replace("C", "S")])
    options = TILED | {"photometric": "rgb" if "S" in axes else "minisblack"}
    full = (stack, options | {"subifds": 1, "metadata": {"axes": axes, **OME_SIZE}})
    small = stack[:, ::4, ::4] if "S" in axes else stack[..., ::4, ::4]
    assert_is_the_chart(tiff(full, (small, options | {"subfiletype": 1}), ome=True))


def test_a_page_with_depth_gives_its_middle_plane(tiff):
    options = {"volumetric": True, "tile": (1, 256, 256), "photometric": "rgb"}
    assert_is_the_chart(tiff((focal_planes(), options)))


def test_an_ome_time_series_is_refused(tiff):
    path = tiff((focal_planes(), {"metadata": {"axes": "TYXS"}}), ome=True)
    assert_refused(path, "holds 3 scans")


def test_an_ome_scan_has_its_own_pixel_size_whatever_its_name(tiff):
    coarse = {"Name": "slide_overview", "PhysicalSizeX": 20, "PhysicalSizeY": 20}
    scan = {"metadata": {"Name": "macrophages", **OME_SIZE}, "resolution": (72, 72)}
    assert_is_the_chart(tiff((DARK, {"metadata": coarse}), (chart(), scan), ome=True))


def imagej(unit, per_unit):
    description = f"ImageJ=1.54\nunit={unit}\n"
    return {"description": description, "resolution": (per_unit,) * 2, "resolutionunit": "NONE"}


@pytest.mark.parametrize(
    "options",
    [
        {"resolution": (50_800, 50_800), "resolutionunit": "INCH"},
        {"resolution": (2_000, 2_000), "resolutionunit": "MILLIMETER"},
        {"resolution": (2, 2), "resolutionunit": "MICROMETER"},
        {"resolution": (19_900, 20_100)},
        imagej("micron", 2),
        imagej(r"\u00B5m", 2),
        imagej("mm", 2_000),
        {"description": "Aperio Image Library\n|AppMag = 40|MPP = 0,5", "resolution": (72, 72)},
        {"description": "Aperio Image Library\n|MPP=5e-1|Left = 2", "resolution": (72, 72)},
        {"description": "Aperio Image Library\n|AppMag = 40"},
    ],
)
def test_a_pixel_size_in_any_unit(tiff, options):
    with open_slide(tiff((DARK, TILED | options))) as slide:
        assert slide.mpp == pytest.approx(0.5, rel=1e-4)


@pytest.mark.parametrize(
    "options",
    [
        {"resolution": (2, 2), "resolutionunit": "NONE"},
        imagej("pixel", 2),
        {"description": "Aperio Image Library\n|AppMag = 20|MPP = ", "resolutionunit": "NONE"},
    ],
)
def test_no_unit_and_the_objectives_power_are_no_pixel_size(tiff, options):
    assert_refused(tiff((DARK, TILED | options)), "no pixel size.*--mpp")


def test_oblong_pixels_are_not_made_square_by_the_size_for_files_without_one(tiff):
    path = tiff((DARK, {"resolution": (40_000, 20_000)}))
    assert_refused(path, r"not square \(0.25 by 0.5 µm\)", fallback_mpp=0.5)
    with open_slide(path, SlideHints(mpp=0.5)) as slide:
        assert slide.mpp == 0.5


def test_a_copy_that_has_its_size_but_not_yet_its_end_is_refused(tmp_path):
    path = write_tiff(tmp_path / "a.tif", chart(), compression="jpeg")
    whole = path.read_bytes()
    for share in (0.001, 0.5, 0.85):
        path.write_bytes(whole[: int(share * len(whole))].ljust(len(whole), b"\0"))
        assert_refused(path, "incomplete|truncated")


@pytest.mark.parametrize("options", [TILED, {}])
def test_an_uncompressed_copy_without_its_end_is_told_from_a_black_margin(tiff, options):
    path = tiff((scene().pixels, options))
    whole = path.read_bytes()
    for share in (0.3, 0.55, 0.8):
        path.write_bytes(whole[: int(share * len(whole))].ljust(len(whole), b"\0"))
        assert_refused(path, "incomplete")
    for right_px in (0, 100):
        padded = np.pad(scene().pixels, ((0, 600), (0, right_px), (0, 0)))
        with open_slide(tiff((padded, options))) as slide:
            assert slide.size == padded.shape[1::-1]


def test_a_file_whose_index_is_not_yet_written_is_not_blank_glass(tmp_path):
    path = write_tiff(tmp_path / "a.tif", chart())
    with tifffile.TiffFile(path, mode="r+") as file:
        file.pages[0].tags["TileByteCounts"].overwrite([0] * 20)
    assert_refused(path, "still be being written")


def test_a_large_slide_without_a_pyramid_gets_a_level_at_an_eighth(tmp_path):
    pixels = np.tile(chart(), (1, 7, 1))[:771, :8901]
    with open_slide(write_tiff(tmp_path / "a.tif", pixels, compression="jpeg")) as slide:
        assert slide.header.decoded_reductions == (2, 8)
        assert_shows(slide, chart(), corner=(6 * 1280, 0), downsamples=(8,))
        box = Level0Box(7680, 0, 1024, 768)
        averaged = shrunk(slide.read(box, 1024, 768), 16)
        assert cv2.absdiff(slide.read(box, 64, 48), averaged).mean() < 1.5


@pytest.mark.parametrize("layout", [TILED, {"rowsperstrip": 64}])
@pytest.mark.parametrize("downsample", [1.9, 2, 2.2])
def test_jpeg_decoded_at_half_size_is_as_sharp_and_in_place(tiff, layout, downsample):
    pixels = scene().pixels[:771, :1002]
    jpeg = tiff((pixels, {"compression": "jpeg", "photometric": "rgb", **layout}))
    with open_slide(jpeg) as slide:
        assert slide.header.decoded_reductions == (2,)
        whole = Level0Box(0, 0, 1002, 770)
        size = round(1002 / downsample), round(770 / downsample)
        found = slide.read(whole, *size)
        averaged = cv2.resize(slide.read(whole, 1002, 770), size, interpolation=cv2.INTER_AREA)
    sharpness = [cv2.Laplacian(each[..., 1], cv2.CV_32F).std() for each in (found, averaged)]
    assert cv2.absdiff(found, averaged).mean() < 3
    assert sharpness[0] == pytest.approx(sharpness[1], rel=0.15)
