"""Small real slide files, in the layouts that scanners and converters write."""

import functools

import cv2
import numpy as np
import tifffile

from wsi_msi.synthetic.scene import SceneSpec, draw_scene
from wsi_msi.synthetic.writer import write_slide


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
            size = [int(np.ceil(side / factor)) for side in pixels.shape[1::-1]]
            level = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)
            right, below = (-side % pad_to for side in size)
            level = np.pad(level, ((0, below), (0, right), (0, 0)), constant_values=255)
            if mpp:
                options |= {"resolution": (1e4 / mpp / factor,) * 2, "resolutionunit": "CENTIMETER"}
            data = _tiles(level, missing) if missing else level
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


def _tiles(level, missing):
    for y in range(0, level.shape[0], 256):
        for x in range(0, level.shape[1], 256):
            tile = level[y : y + 256, x : x + 256]
            yield None if missing(tile) else np.ascontiguousarray(tile)
