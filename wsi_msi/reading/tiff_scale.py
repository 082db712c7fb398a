"""The pixel size that a TIFF file states. The objective's power is never taken for one."""

import re
from contextlib import suppress
from typing import Any

from wsi_msi.reading.tiff_layout import ome_pixels, size_of

Mpp = tuple[float, float]
"""Microns per pixel, across and down."""

_RESOLUTION_UNITS = {2: "inch", 3: "cm", 4: "mm", 5: "um"}
_MICRONS_PER_UNIT = {"nm": 1e-3, "mm": 1e3, "cm": 1e4, "m": 1e6, "in": 25_400.0, "inch": 25_400.0}
# The micro sign, the Greek letter, and ImageJ's spellings.
_MICRONS_PER_UNIT |= dict.fromkeys(["µm", "μm", "um", "micron", "microns", r"\u00B5m"], 1.0)


def stated_mpp(file: Any, page: Any) -> Mpp | None:
    """From the format's own field if that has a value, or else from the resolution tags."""
    for statement in (_in_aperio_description, _in_ome_xml, _in_resolution_tags):
        with suppress(KeyError, ValueError, TypeError, ZeroDivisionError):  # unreadable: not stated
            mpp = statement(file, page)
            if mpp and all(mpp):
                return mpp
    return None


def _in_aperio_description(_file: Any, page: Any) -> Mpp | None:
    values = re.findall(r"\|\s*MPP\s*=([^|;]*)", page.description) if page.is_svs else []
    if not values:
        return None
    mpp = float(values[-1].replace(",", "."))  # of several, OpenSlide too takes the last
    return mpp, mpp


def _in_ome_xml(file: Any, page: Any) -> Mpp | None:
    for pixels in ome_pixels(file) if file.is_ome else []:
        if (int(pixels.attrib["SizeX"]), int(pixels.attrib["SizeY"])) == size_of(page):
            across, down = (
                float(pixels.attrib[f"PhysicalSize{axis}"])
                * _MICRONS_PER_UNIT[pixels.get(f"PhysicalSize{axis}Unit", "µm")]
                for axis in "XY"
            )
            return across, down
    return None


def _in_resolution_tags(_file: Any, page: Any) -> Mpp | None:
    if "XResolution" not in page.tags or "YResolution" not in page.tags:
        return None
    unit = _RESOLUTION_UNITS.get(page.resolutionunit, "")
    if page.is_imagej and (named := re.search(r"^unit=(.*)", page.description, re.MULTILINE)):
        unit = unit or named[1]
    across, down = (_MICRONS_PER_UNIT[unit] / pixels for pixels in page.resolution)
    return across, down
