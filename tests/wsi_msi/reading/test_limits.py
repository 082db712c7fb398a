"""Files past a limit, files that lie and files with random faults, under caps on memory and CPU."""

import itertools
import re
import struct
import zlib

import imagecodecs
import numpy as np
import tifffile

from tests.builders import dicom
from tests.builders.broken_slides import mutated, outcomes_under_caps, with_tags
from tests.builders.slides import chart, write_tiff

SMALL = chart()[:256, :256]


def write_encoded(path, segment, compression, side=256, **options):
    """Every tile holds the same bytes."""
    options = {"tile": (256, 256), "photometric": "rgb", "metadata": None} | options
    segments = itertools.repeat(segment, (-(-side // 256)) ** 2 if options["tile"] else 1)
    shape = (side, side, 3)
    tifffile.imwrite(path, segments, shape=shape, dtype="u1", compression=compression, **options)
    return path


def claiming(encoded, after, skip, form, side):
    """An encoded picture whose header, `skip` bytes from a marker, gives another size."""
    at, size = encoded.index(after) + skip, struct.pack(form, side, side)
    return encoded[:at] + size + encoded[at + len(size) :]


def zlib_bomb(megabytes):
    packer = zlib.compressobj()
    first, later = (packer.compress(bytes(10**6)) + packer.flush(zlib.Z_FULL_FLUSH) for _ in "ab")
    return first + later * (megabytes - 1)


def in_a_circle(path):
    with tifffile.TiffFile(path, mode="r+") as file:
        first, link_at = file.pages[0].offset, file.pages.next_page_offset
        file.filehandle.seek(link_at)
        file.filehandle.write(struct.pack("<I", first))
    return path


def ome_claiming(path, old, new):
    tifffile.imwrite(path, SMALL, ome=True)
    return with_tags(path, ImageDescription=tifffile.tiffcomment(path).replace(old, new))


def many_pages(path):
    tifffile.imwrite(path, np.zeros((2_001, 2, 2, 3), np.uint8), photometric="rgb", metadata=None)
    return path


def test_what_is_past_a_limit_is_refused_before_it_costs_anything(tmp_path):
    paths = (tmp_path / f"{number}.tif" for number in itertools.count())
    jpeg = imagecodecs.jpeg8_encode(SMALL)
    jpeg2000 = imagecodecs.jpeg2k_encode(SMALL, codecformat="j2k")
    huge = {"ImageWidth": 2_000_000_000, "ImageLength": 2_000_000_000}
    giant = {"ImageWidth": 40_000, "ImageLength": 40_000}
    giant_tile = giant | {"TileWidth": 40_000, "TileLength": 40_000}
    raw, one_strip = {"tile": None, "compression": None}, {"tile": None, "rowsperstrip": 256}
    expected = {
        with_tags(write_tiff(next(paths), SMALL), **huge): "claims 2,000,000,000 by",
        with_tags(write_tiff(next(paths), SMALL, **raw), ImageLength=2**31): "truncated",
        with_tags(write_tiff(next(paths), SMALL), **giant_tile): "40,000 by 40,000 px, over the",
        with_tags(
            write_tiff(next(paths), SMALL, **one_strip), **giant, RowsPerStrip=40_000
        ): "over the limit of 400 MB",
        with_tags(
            write_encoded(next(paths), jpeg2000, 33003, description="Aperio \n|MPP = 0.5"),
            **giant_tile,
        ): "over the limit of 400 MB",
        dicom.write_instance(
            tmp_path / "a.dcm", [jpeg], (40_000, 40_000), 0.5, Rows=40_000, Columns=40_000
        ): "over the limit of 400 MB",
        write_tiff(next(paths), np.zeros((16, 3000, 3), np.uint8), 39): "110 mm a side",
        write_encoded(next(paths), zlib_bomb(2_000), "zlib"): "cannot be decoded",
        write_encoded(
            next(paths), claiming(jpeg, b"\xff\xc0", 5, ">HH", 60_000), "jpeg"
        ): "cannot be decoded",
        write_encoded(
            next(paths), claiming(jpeg2000, b"\xff\x51", 6, ">II", 9_000), "jpeg2000"
        ): "claims 9,000 by 9,000",
        in_a_circle(write_tiff(next(paths), SMALL, downsamples=(1, 2))): "in a circle",
        many_pages(next(paths)): "over 2,000 images",
        ome_claiming(next(paths), 'SizeZ="1"', 'SizeZ="2000000000"'): "more pixels than it holds",
        ome_claiming(next(paths), 'PlaneCount="1"', 'PlaneCount="2000000000"'): "more pixels",
    }
    outcomes = outcomes_under_caps(list(expected), memory_mb=500, cpu_seconds=20)
    for (path, message), outcome in zip(expected.items(), outcomes, strict=True):
        assert re.search(message, outcome), path.name


def test_slides_without_a_pyramid_are_read_in_little_memory(tmp_path):
    tile = imagecodecs.jpeg8_encode(np.full((256, 256, 3), 200, np.uint8))
    tiled = write_encoded(tmp_path / "tiled.tif", tile, "jpeg", side=40_000)
    raw = tmp_path / "raw.tif"  # one strip of 507 MB, which takes no room on disk
    tifffile.imwrite(raw, shape=(13_000, 13_000, 3), dtype="u1", photometric="rgb")
    assert outcomes_under_caps([tiled, raw], memory_mb=600, cpu_seconds=40) == ["read", "read"]


def sound_files(folder):
    pixels, small_tiles = chart()[:100, :150], {"tile": (48, 48)}
    aperio = {"description": "Aperio Image Library\n150x100|AppMag = 20|MPP = 0.499"}
    yield write_tiff(folder / "a", pixels, downsamples=(1, 4), iccprofile=b"x" * 9, **small_tiles)
    yield write_tiff(
        folder / "b", pixels, downsamples=(1, 2), compression="jpeg", **aperio, **small_tiles
    )
    yield write_tiff(folder / "c", pixels, tile=None, compression=None, rowsperstrip=40)
    deep = np.dstack([pixels, pixels[..., :1]]).transpose(2, 0, 1).astype(np.uint16)
    imagej = {"description": "ImageJ=1\nunit=micron\n", "resolution": (2, 2), "resolutionunit": 1}
    tifffile.imwrite(folder / "d", deep, photometric="rgb", compression="lzw", **imagej)
    yield folder / "d"
    with tifffile.TiffWriter(folder / "e", ome=True) as file:
        planes = pixels.transpose(2, 0, 1)
        metadata = {"axes": "CYX", "PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5}
        options = {"photometric": "minisblack", **small_tiles}
        file.write(planes, subifds=1, metadata=metadata, **options)
        file.write(planes[:, ::2, ::2], subfiletype=1, **options)
    yield folder / "e"


def test_random_faults_give_pixels_or_one_of_our_errors(tmp_path):
    rng, sound = np.random.default_rng(0), list(sound_files(tmp_path))
    paths = [tmp_path / f"{number}.tif" for number in range(400)]
    for path, original in zip(paths, itertools.cycle(sound)):
        path.write_bytes(mutated(original, rng))
    outcomes = outcomes_under_caps(sound + paths, memory_mb=600, cpu_seconds=40)
    assert outcomes[: len(sound)] == ["read"] * len(sound)
    assert 50 < outcomes.count("read") < 350
