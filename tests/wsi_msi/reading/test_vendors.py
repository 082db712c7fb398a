"""Generated files that OpenSlide opens as each vendor's."""

import shutil

import numpy as np
import openslide
import pytest

from msi_core.errors import InputError
from tests.builders import vendors
from tests.builders.slides import assert_shows, chart
from wsi_msi.geometry import Level0Box, PixelBox
from wsi_msi.identity import fingerprint_slide, slide_in_folder
from wsi_msi.reading.openslide_source import OpenSlideSource
from wsi_msi.reading.tiff_source import TiffSource
from wsi_msi.settings import SlideHints
from wsi_msi.slide import open_slide
from wsi_msi.synthetic.scanners import icc_profile, to_scanner


def test_gt450_has_its_first_focal_plane_in_the_profiles_colours(tmp_path):
    raw = to_scanner(chart(), "cedar")
    # The scanner's own profile takes 13 MB.
    profile = icc_profile("cedar").ljust(13_113_264, b"\0")
    path = vendors.write_gt450(tmp_path / "a.svs", raw, 0.263852, profile)
    with open_slide(path) as slide:
        assert (slide.header.vendor, slide.profile_source) == ("aperio", "embedded")
        assert slide.mpp == 0.263852
        assert slide.header.level_sizes == ((1280, 776), (320, 194))
        assert_shows(slide, chart())
    direct, theirs, box = TiffSource(path), OpenSlideSource(path), PixelBox(200, 200, 400, 400)
    assert (theirs.header.vendor, theirs.header.icc_profile) == ("aperio", profile)
    np.testing.assert_array_equal(direct.read(0, box), theirs.read(0, box))


def test_aperios_ycbcr_jpeg_2000(tmp_path):
    with open_slide(vendors.write_aperio_ycbcr_jpeg2000(tmp_path / "a.svs", chart(), 0.5)) as slide:
        assert (slide.header.vendor, slide.mpp) == ("aperio", 0.5)
        assert_shows(slide, chart(), downsamples=(1,))


def write_philips(path, pixels):
    canvas = np.full((1904, 2904, 3), 255, np.uint8)
    canvas[1088:1864, 1600:2880] = pixels
    return vendors.write_philips(path, canvas, 0.25, missing=lambda tile: tile.min() == 255)


def test_philips_padded_levels_and_missing_tiles(tmp_path):
    with open_slide(write_philips(tmp_path / "a.tiff", chart())) as slide:
        assert (slide.header.vendor, slide.mpp, slide.size) == ("philips", 0.25, (3072, 2048))
        assert (len(slide.header.level_sizes), slide.profile_source) == (4, "none")
        assert_shows(slide, chart(), corner=(1600, 1088))
        assert slide.read(Level0Box(0, 0, 1100, 1100), 1100, 1100).min() >= 254


def test_philips_takes_a_profile_by_its_vendors_name(tmp_path):
    (tmp_path / "ufs.icc").write_bytes(icc_profile("cedar"))
    path = write_philips(tmp_path / "a.tiff", to_scanner(chart(), "cedar"))
    with open_slide(path, SlideHints(icc_profiles={"Philips": tmp_path / "ufs.icc"})) as slide:
        assert slide.profile_source == "settings"
        assert_shows(slide, chart(), corner=(1600, 1088), downsamples=(4,))


def test_ndpi_has_its_middle_focal_plane(tmp_path):
    with open_slide(vendors.write_ndpi(tmp_path / "a.ndpi", chart(), 0.46)) as slide:
        assert (slide.header.vendor, slide.size) == ("hamamatsu", (1280, 776))
        assert slide.mpp == pytest.approx(0.46)
        assert_shows(slide, chart())
        across_an_edge = slide.read(Level0Box(60, 10, 8, 1), 8, 1)
    np.testing.assert_allclose(across_an_edge, chart()[10:11, 60:68], atol=8)


@pytest.mark.parametrize("write", [write_philips, lambda path, x: vendors.write_ndpi(path, x, 0.5)])
def test_a_cut_copy_is_refused(tmp_path, write):
    path = write(tmp_path / "a.tiff", chart())
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(InputError, match="truncated"), open_slide(path):
        pass


def write_mirax(path, fill_rgb=(255, 255, 255)):
    return vendors.write_mirax(path, chart(), 0.243, corner=(9, 30), fill_rgb=fill_rgb)


@pytest.mark.parametrize(
    ("fill", "shown"), [((250, 240, 230), (250, 240, 230)), ((0, 0, 0), (255, 255, 255))]
)
def test_mirax_keeps_its_whole_canvas_and_a_fill_as_light_as_glass(tmp_path, fill, shown):
    x, y = 9 * vendors.MIRAX_STEP_PX, 30 * vendors.MIRAX_STEP_PX
    with open_slide(write_mirax(tmp_path / "a.mrxs", fill)) as slide:
        assert (slide.header.vendor, slide.mpp, slide.size) == ("mirax", 0.243, (7696, 11_536))
        assert slide.header.scanned == Level0Box(x, y, 6 * 240 + 16, 4 * 240 + 16)
        assert_shows(slide, chart(), corner=(x, y))
        across_the_edge = slide.read(Level0Box(x - 8, y, 16, 8), 16, 8)
        overview = slide.overview(8).rgb
    assert (across_the_edge[:, :8] == shown).all() and (overview[:200] == shown).all()
    np.testing.assert_allclose(across_the_edge[:, 8:], chart()[:8, :8], atol=2)


def test_mirax_is_not_read_outside_its_bounds(tmp_path, monkeypatch):
    asked, read = [], openslide.OpenSlide.read_region
    with open_slide(write_mirax(tmp_path / "a.mrxs")) as slide:
        monkeypatch.setattr(
            openslide.OpenSlide, "read_region", lambda *args: asked.append(args) or read(*args)
        )
        slide.overview(4 * slide.mpp)
    assert len(asked) == 1  # of six blocks


def test_a_mirax_folder_is_one_slide_known_by_its_data(tmp_path):
    (tmp_path / "case").mkdir()
    path = write_mirax(tmp_path / "case" / "S1.1.mrxs")
    folder = path.with_suffix("")
    assert slide_in_folder(folder) == slide_in_folder(path.parent) == path
    seen = {fingerprint_slide(path)}
    (folder / "._Data0000.dat").write_bytes(b"from macOS")
    assert fingerprint_slide(path) in seen
    for name in ("Data0000.dat", "Index.dat", "Slidedat.ini"):
        (folder / name).write_bytes((folder / name).read_bytes() + b"\n")
        seen.add(fingerprint_slide(path))
    assert len(seen) == 4
    shutil.rmtree(folder)
    with pytest.raises(InputError, match=r"folder 'S1\.1' beside it"), open_slide(path):
        pass
