import numpy as np
import pydicom
import pytest

from msi_core.errors import InputError
from tests.builders.dicom import ENCODINGS, write_series
from tests.builders.slides import assert_shows, chart
from wsi_msi.geometry import Level0Box
from wsi_msi.identity import companions, dicom_series, fingerprint_slide, slide_in_folder
from wsi_msi.reading.decoding import decode_jpeg2000
from wsi_msi.reading.source import NotColourError, UnreadableRegionError
from wsi_msi.slide import open_slide
from wsi_msi.synthetic.scanners import icc_profile, to_scanner

both_readers = pytest.mark.parametrize("encoding", ["jpeg", "jpeg that openslide refuses"])


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_series_opened_by_its_label_is_the_scan(tmp_path, encoding):
    label, *_ = write_series(tmp_path, chart(), 0.5, encoding=encoding)
    with open_slide(label) as slide:
        assert (slide.header.vendor, slide.mpp) == ("dicom", 0.5)
        assert slide.header.level_sizes == ((1280, 776), (320, 194))
        assert_shows(slide, chart(), downsamples=(1, 4))


@both_readers
def test_sparse_tiles_are_white_and_the_profile_is_applied(tmp_path, encoding):
    canvas = np.full((1400, 2100, 3), 255, np.uint8)
    canvas[512:1288, 768:2048] = to_scanner(chart(), "cedar")
    options = {"missing": lambda tile: tile.min() == 255, "profile": icc_profile("cedar")}
    with open_slide(write_series(tmp_path, canvas, encoding=encoding, **options)[0]) as slide:
        assert_shows(slide, chart(), corner=(768, 512), downsamples=(1, 4))
        assert slide.read(Level0Box(0, 0, 700, 700), 700, 700).min() >= 250


@both_readers
def test_two_series_without_extensions_share_a_folder(tmp_path, encoding):
    scenes = {"IM{}": chart(), "1.2.840.{}.copy": 255 - chart()}
    written = [
        write_series(tmp_path, x, name=name, encoding=encoding) for name, x in scenes.items()
    ]
    (tmp_path / "._IM0").write_bytes(b"\0\5\x16\7" + bytes(4092))
    (tmp_path / "notes").write_text("not DICOM")
    assert sorted(dicom_series(tmp_path)) == sorted(written)
    for files, pixels in zip(written, scenes.values(), strict=True):
        assert companions(files[0]) == files[1:]
        with open_slide(files[0]) as slide:
            assert_shows(slide, pixels, downsamples=(1,))
    with pytest.raises(InputError, match="not of one DICOM series"):
        slide_in_folder(tmp_path)


def test_a_series_is_known_by_all_of_its_files(tmp_path):
    files = write_series(tmp_path, chart())
    assert slide_in_folder(tmp_path) == files[0]
    before = {fingerprint_slide(file) for file in files}
    write_series(tmp_path, chart()[::-1])
    assert len(before) == 1 and fingerprint_slide(files[0]) not in before


@both_readers
def test_a_damaged_frame_spoils_no_other(tmp_path, encoding):
    path = write_series(tmp_path, chart(), encoding=encoding)[-1]
    frame = next(pydicom.encaps.generate_frames(pydicom.dcmread(path).PixelData))
    path.write_bytes(path.read_bytes().replace(frame, frame[:800].ljust(len(frame), b"\0")))
    with open_slide(path) as slide:
        with pytest.raises(UnreadableRegionError):
            slide.read(Level0Box(0, 0, 64, 64), 64, 64)
        np.testing.assert_allclose(
            slide.read(Level0Box(272, 16, 8, 8), 8, 8), chart()[16:24, 272:280], atol=3
        )


@both_readers
@pytest.mark.parametrize("has_its_size", [False, True])
def test_a_level_that_is_half_copied_is_refused(tmp_path, encoding, has_its_size):
    path = write_series(tmp_path, chart(), encoding=encoding)[-1]
    whole = path.read_bytes()
    path.write_bytes(whole[: len(whole) // 2].ljust(len(whole) * has_its_size, b"\0"))
    with pytest.raises(InputError, match="truncated"), open_slide(path):
        pass


def test_a_label_alone_is_refused(tmp_path):
    label, _, *levels = write_series(tmp_path, chart())
    for level in levels:
        level.unlink()
    with pytest.raises(InputError, match="only a label"), open_slide(label):
        pass


def test_a_fluorescence_series_is_not_colour(tmp_path):
    grey = {"SamplesPerPixel": 1, "PhotometricInterpretation": "MONOCHROME2"}
    with pytest.raises(NotColourError), open_slide(write_series(tmp_path, chart(), **grey)[0]):
        pass


def test_jpeg_2000_with_halved_chroma_is_converted_once():
    # From OpenJPEG's opj_compress: 16 by 16 px at 4:2:2, with Y 150, Cb 140 and Cr 180.
    frame = bytes.fromhex(
        "ff4fff51002f0000000000100000001000000000000000000000001000000010000000000000000000030701"
        "01070201070201ff52000c00000001000204040001ff5c000a4040484850484850ff640005000178ff90000a"
        "00000000002e0001ff93c3e71014005272c4e0183fc1f20313ff64c7d40c13ff63e61edd808080808080ffd9"
    )
    rgb = decode_jpeg2000(frame, (16, 16), stored_as_rgb=False)
    np.testing.assert_allclose(rgb, np.full((16, 16, 3), (223, 109, 171)), atol=1)
