"""Small real slide files, in the layouts that scanners and converters write."""

import functools
import math

import cv2
import numpy as np
import tifffile

from wsi_msi.geometry import Level0Box
from wsi_msi.result import Drop
from wsi_msi.synthetic.scene import SceneSpec, draw_scene
from wsi_msi.synthetic.writer import write_slide
from wsi_msi.tile_quality import focus_or_fault


@functools.lru_cache(maxsize=8)
def scene(**spec):
    """About 2 mm² of tissue at 2 µm/px, unless `spec` says otherwise."""
    return draw_scene(SceneSpec(**{"mpp": 2.0, "stain_strength": 1.0, "stain_hue": 0.0} | spec))


def slide_file(path, *, marked=False, scanner=None, **spec):
    write_slide(path, scene(**spec).pixels, spec.get("mpp", 2.0), scanner, marked=marked)
    return path


def write_tiff(path, pixels, mpp=2.0, *, downsamples=(1,), pad_to=1, missing=None, **options):
    """A generic pyramid. `missing` says of a tile's pixels whether to leave it out."""
    options = {"tile": (256, 256), "compression": "zlib", "photometric": "rgb"} | options
    with tifffile.TiffWriter(path) as file:
        for factor in downsamples:
            level = shrunk(pixels, factor)
            below, right = (-side % pad_to for side in level.shape[:2])
            level = np.pad(level, ((0, below), (0, right), (0, 0)), constant_values=255)
            if mpp:
                options |= {"resolution": (1e4 / mpp / factor,) * 2, "resolutionunit": "CENTIMETER"}
            data = (None if missing(t) else t for t in tiles_of(level)) if missing else level
            reduced = int(factor > 1)
            file.write(
                data, shape=level.shape, dtype="u1", subfiletype=reduced, metadata=None, **options
            )
    return path


def damage_tiles(path, indices, *, level=0):
    """Overwrite the second half of some stored tiles, as a failing disk would."""
    with tifffile.TiffFile(path) as file:
        page = [page for page in file.pages if page.is_tiled][level]
        spans = list(zip(page.dataoffsets, page.databytecounts, strict=True))
    with path.open("r+b") as file:
        for offset, length in np.array(spans)[indices]:
            file.seek(offset + length // 2)
            file.write(bytes(length - length // 2))


def shrunk(pixels, factor):
    size = [math.ceil(side / factor) for side in pixels.shape[1::-1]]
    return cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)


def tiles_of(pixels, side=256):
    """Row by row. Those at the edge are filled out by repeating it."""
    for y in range(0, pixels.shape[0], side):
        for x in range(0, pixels.shape[1], side):
            tile = pixels[y : y + side, x : x + side]
            yield np.pad(tile, [(0, side - len(tile)), (0, side - tile.shape[1]), (0, 0)], "edge")


@functools.cache
def chart():
    """1,280 by 776 px of flat colours in squares of 64. A shift, flip or swap of colours shows."""
    colours = np.random.default_rng(0).integers(40, 230, (13, 20, 3), np.uint8)
    pixels = colours.repeat(64, axis=0).repeat(64, axis=1)[:776]
    pixels.flags.writeable = False
    return pixels


def assert_shows(slide, pixels, corner=(0, 0), downsamples=(1, 2, 4, 8)):
    """At each scale, the slide has `pixels` at `corner`: to within compression and half a pixel."""
    box = Level0Box(corner[0] + 96, corner[1] + 160, 1024, 576)
    for factor in downsamples:
        seen = slide.read(box, 1024 // factor, 576 // factor)
        expected = shrunk(pixels[160:736, 96:1120], factor)
        assert np.median(cv2.absdiff(seen, expected)) <= 2, f"colours differ at {factor}"
        greys = [image.mean(axis=2) for image in (seen, expected)]
        shift, _ = cv2.phaseCorrelate(*greys)
        assert np.abs(shift).max() < 0.5, f"shifted by {shift} at {factor}"


def fault_of(tile, mpp):
    """Why a tile would be dropped, or None."""
    verdict = focus_or_fault(tile, mpp)
    return verdict if isinstance(verdict, Drop) else None
