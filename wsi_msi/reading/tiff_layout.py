"""Which pages of a TIFF file are the scan, and at what scale."""

import re
from typing import Any

import numpy as np

from msi_core.errors import InputError

JPEG, _APERIO_JPEG2000_YCBCR = 7, 33003  # values of the Compression tag
RGB, _YCBCR = 2, 6  # and of PhotometricInterpretation
_MICRONS_PER_RESOLUTION_UNIT = {2: 25_400.0, 3: 10_000.0, 4: 1_000.0, 5: 1.0}
_MICRONS_PER_OME_UNIT = {"nm": 1e-3, "µm": 1.0, "μm": 1.0, "um": 1.0, "mm": 1e3, "cm": 1e4}


class NotColourError(InputError):
    """A TIFF file whose pixels this reader does not take as 8-bit colour."""


def ome_image(file: Any) -> int:
    """Which of an OME-TIFF's images is the scan. Others may be its label, or its reductions."""
    scans = [
        (series.keyframe.imagewidth, series.keyframe.imagelength, index)
        for index, series in enumerate(file.series)
        if not re.search("label|macro|overview|thumbnail", series.name, re.IGNORECASE)
        or len(file.series) == 1
    ]
    width, height, largest = max(scans, default=(0, 0, 0))
    scenes = [1 for w, h, _ in scans if w > 0.6 * width or abs(h - w * height / width) > 1.5]
    if len(scenes) != 1:
        raise InputError(f"the file holds {len(scenes)} scans; export each as a file of its own")
    return largest


def channel_pages(file: Any, image: int | None) -> list[list[Any]]:
    """Each level's red, green and blue pages, where OME-TIFF keeps them apart."""
    if image is None:
        return []
    series = file.series[image]
    if series.axes != "CYX" or series.shape[0] != 3 or series.dtype != np.uint8:
        return []
    return [[page.aspage() for page in level.pages] for level in series.levels]


def level_pages(file: Any, image: int | None) -> list[Any]:
    """The full image and its reductions, but never a label or macro image."""
    if not len(file.pages):
        raise InputError("the file is damaged or truncated: it holds no image; copy it again")
    full = file.pages.first if image is None else file.series[image].keyframe
    if full.subifds or image is not None:
        reductions = list(full.pages or ())
    else:
        reductions = [
            page
            for page in file.pages[1:]
            if page.is_tiled
            and (file.is_svs or page.is_reduced)
            and not re.search(r"(^|\n)\s*(label|macro)", page.description, re.IGNORECASE)
        ]
    if not _is_colour(full):
        raise NotColourError(
            "not an 8-bit colour image, so not a brightfield scan that can be read "
            f"(channels: {full.samplesperpixel}, bits: {full.bitspersample})"
        )
    usable = [p for p in reductions if _is_colour(p) and not (file.is_svs and _has_holes(p, full))]
    return [full, *sorted(usable, key=lambda page: -page.imagewidth)]


def _has_holes(reduced: Any, full: Any) -> bool:
    """Some Aperio software leaves out reduced tiles over tissue, which would pass for glass."""
    stored = np.array(reduced.databytecounts) > 0
    if stored.all() or not full.is_tiled or len(stored) != np.prod(reduced.chunked):
        return False
    rows, columns = np.divmod(np.flatnonzero(full.databytecounts), full.chunked[1])
    scale = reduced.imagewidth / full.imagewidth
    rows = ((rows + 0.5) * full.tilelength * scale / reduced.tilelength).astype(int)
    columns = ((columns + 0.5) * full.tilewidth * scale / reduced.tilewidth).astype(int)
    over_pixels = np.ravel_multi_index((rows, columns), reduced.chunked[:2], mode="clip")
    return not stored[over_pixels].all()


def _is_colour(page: Any) -> bool:
    rgb = page.photometric == RGB and page.compression != _APERIO_JPEG2000_YCBCR
    decoded_to_rgb = page.photometric == _YCBCR and page.compression == JPEG
    return (rgb or decoded_to_rgb) and page.dtype == np.uint8 and page.samplesperpixel in (3, 4)


def stated_mpp(file: Any, page: Any, image: int | None) -> tuple[float, float] | None:
    """Microns per pixel, across and down, as the file states them."""
    if file.is_svs:
        stated = re.search(r"\|\s*MPP\s*=\s*(\d*[.,]?\d+)", page.description)
        return (float(stated[1].replace(",", ".")),) * 2 if stated else None
    if image is not None:
        from xml.etree import ElementTree

        sizes = ElementTree.fromstring(file.ome_metadata).findall(".//{*}Pixels")[image].attrib
        across, down = (
            float(sizes.get(f"PhysicalSize{axis}", 0))
            * _MICRONS_PER_OME_UNIT.get(sizes.get(f"PhysicalSize{axis}Unit", "µm"), 0)
            for axis in "XY"
        )
        if across and down:
            return across, down
    microns = _MICRONS_PER_RESOLUTION_UNIT.get(page.resolutionunit)
    if microns and "XResolution" in page.tags and all(page.resolution):
        return microns / page.resolution[0], microns / page.resolution[1]
    return None
