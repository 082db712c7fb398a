"""Which pages of a TIFF file are the scan."""

import math
import re
from typing import Any

import numpy as np

from msi_core.errors import InputError
from wsi_msi.geometry import is_reduction
from wsi_msi.reading.source import NotColourError, require_one_scan

MAX_PAGES = 2_000

_PAGE_OF_A_SIDE_PICTURE = re.compile(r"^\s*(label|macro)\b", re.IGNORECASE | re.MULTILINE)
_NAME_OF_A_SIDE_PICTURE = re.compile(
    r"(?<![a-z])(label|macro|overview|thumbnail)(?![a-z])", re.IGNORECASE
)
# A page with no name, and not of the scan's scale, is a label or macro image if within both.
_SIDE_PICTURE_PX, _SIDE_PICTURE_SHARE = 5_000, 0.4
_PRINT_DPI = 600
_THUMBNAIL_DOWNSAMPLE = 10


def scan_pages(file: Any) -> list[list[Any]]:
    """The scan's levels, finest first: each one page, or three for red, green and blue."""
    pages = _all_pages(file)
    if file.is_ome:
        _require_ome_pixels(file, pages)
        # Where the XML names pages that it cannot find, tifffile disregards it, and so do we.
        if images := [series for series in file.series if series.kind == "ome"]:
            return [_one_plane(level) for level in _ome_scan(file, images).levels]
    return [[page] for page in _plain_levels(pages, aperio=file.is_svs)]


def doubtful_reduction(file: Any, full: Any) -> Any | None:
    """The largest page that has the shape of a level, but the tags of a scan in its own right."""
    if file.is_svs or file.is_ome:
        return None
    pages = [
        page
        for page in file.pages
        if not (page.is_reduced or page.is_mask or _says_side_picture(page))
        if is_reduction(size_of(page), size_of(full)) and _states_the_same_scale(page, full)
        if _THUMBNAIL_DOWNSAMPLE * page.imagewidth > full.imagewidth
    ]
    return max(pages, key=size_of, default=None)


def size_of(page: Any) -> tuple[int, int]:
    return int(page.imagewidth), int(page.imagelength)


def ome_pixels(file: Any) -> list[Any]:
    """The OME-XML's description of each image."""
    from xml.etree import ElementTree

    return ElementTree.fromstring(file.ome_metadata).findall(".//{*}Pixels")


def _all_pages(file: Any) -> list[Any]:
    by_offset: dict[int, Any] = {}
    for page in file.pages:
        if page.offset in by_offset:
            raise InputError("the file is damaged: its list of images runs in a circle")
        if len(by_offset) == MAX_PAGES:
            raise InputError(f"the file holds over {MAX_PAGES:,} images; export the scan alone")
        by_offset[page.offset] = page
    pages = list(by_offset.values())
    if not pages or any(min(size_of(page)) < 1 for page in pages) or _leads_on(file):
        raise InputError("the file is damaged or truncated: an image is missing; copy it again")
    return pages


def _leads_on(file: Any) -> bool:
    """Whether the last page that could be read points to another. tifffile only logs it."""
    file.filehandle.seek(file.pages.next_page_offset)
    return bool(file.filehandle.read(file.tiff.offsetsize) != bytes(file.tiff.offsetsize))


def _plain_levels(pages: list[Any], *, aperio: bool) -> list[Any]:
    """The largest page and its reductions. A label, a macro image or a thumbnail may come first."""
    candidates = [page for page in pages if page.is_tiled or not _says_side_picture(page)]
    full = max(candidates or pages, key=lambda page: math.prod(size_of(page)))
    others = [page for page in pages if page is not full and not _says_side_picture(page)]
    if not aperio:  # whose pages of full size are focal planes, with the baseline first
        more_scans = sum(_is_another_scan(page, full) for page in others)
        if more_scans and full.samplesperpixel == 1:
            raise NotColourError(_not_colour(1 + more_scans))
        require_one_scan(1 + more_scans)
    if full.subifds:
        reductions = list(full.pages[:MAX_PAGES])
    else:
        reductions = [page for page in others if page.is_tiled and (aperio or page.is_reduced)]
    return [full, *sorted(reductions, key=size_of, reverse=True)]


def _says_side_picture(page: Any) -> bool:
    return bool(_PAGE_OF_A_SIDE_PICTURE.search(page.description))


def _is_another_scan(page: Any, full: Any) -> bool:
    if page.is_reduced or page.is_mask or is_reduction(size_of(page), size_of(full)):
        return False
    if _states_the_same_scale(page, full):
        return True
    share = math.prod(size_of(page)) / math.prod(size_of(full))
    return share > _SIDE_PICTURE_SHARE or max(size_of(page)) > _SIDE_PICTURE_PX


def _states_the_same_scale(page: Any, full: Any) -> bool:
    """A label is seldom tiled, and shares no resolution with the scan but a writer's default."""
    own_scale = page.is_tiled or min(full.resolution) > _PRINT_DPI
    return bool(own_scale and page.resolution == full.resolution != (1, 1))


def _require_ome_pixels(file: Any, pages: list[Any]) -> None:
    """tifffile lists every plane that the XML claims, however many."""
    samples_stored = sum(page.size for page in pages)
    for pixels in ome_pixels(file):
        samples = math.prod(int(pixels.get(f"Size{axis}", 1)) for axis in "XYZCT")
        planes = max((int(data.get("PlaneCount", 0)) for data in pixels), default=0)
        if samples > samples_stored or planes > MAX_PAGES:
            raise InputError(
                "the OME-TIFF describes more pixels than it holds: it is truncated, or one of "
                "several files; copy it again, or export the scan as one file"
            )


def _ome_scan(file: Any, images: list[Any]) -> Any:
    """The image that is the scan. The others may be its label, or its reductions."""
    scans = [image for image in images if not _NAME_OF_A_SIDE_PICTURE.search(image.name)] or images
    sizes = [size_of(scan.keyframe) for scan in scans]
    scales = {
        (int(pixels.get("SizeX")), int(pixels.get("SizeY"))): pixels.get("PhysicalSizeX")
        for pixels in ome_pixels(file)
    }
    full = max(sizes)
    at_full_scale = [size for size, scale in scales.items() if scale and scale == scales.get(full)]
    require_one_scan(sum(size in at_full_scale or not is_reduction(size, full) for size in sizes))
    return scans[sizes.index(full)]


def _one_plane(level: Any) -> list[Any]:
    """The pages of a level's middle focal plane."""
    page = level.keyframe
    axes = level.axes[: -len(page.axes)]  # those along which there are several pages
    numbers = np.arange(len(level.pages)).reshape(level.shape[: len(axes)])
    if "Z" in axes:
        numbers = numbers.take(numbers.shape[axes.index("Z")] // 2, axis=axes.index("Z"))
    if page.samplesperpixel > 1:
        require_one_scan(numbers.size)
    elif numbers.size > 1 and (axes.replace("Z", ""), numbers.size, page.dtype) != ("C", 3, "u1"):
        raise NotColourError(_not_colour(numbers.size))
    return [level.pages[number].aspage() for number in numbers.ravel().tolist()]


def _not_colour(planes: int) -> str:
    return f"not a brightfield colour scan: it holds {planes} grey planes"
