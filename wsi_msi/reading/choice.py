"""Chooses the reader for a file."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import openslide

from msi_core.errors import InputError, describe
from wsi_msi.formats import CLOSED_SUFFIXES
from wsi_msi.geometry import PixelBox
from wsi_msi.identity import companions, is_dicom
from wsi_msi.reading.openslide_source import OpenSlideSource
from wsi_msi.reading.source import Source, UnreadableRegionError
from wsi_msi.reading.tiff_colours import UnusualEncodingError
from wsi_msi.reading.tiff_source import TiffSource
from wsi_msi.reading.tile_folder_source import TileFolderSource

_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
# Other vendors' TIFF files overlap, pad or stitch their tiles in ways that OpenSlide knows.
_PLAIN_TIFF_VENDORS = ("aperio", "generic-tiff", None)


def open_source(path: Path) -> Source:
    """Open a slide file or a folder of tiles, or say why it cannot be opened."""
    if path.is_dir():
        return TileFolderSource(path)
    signature = _signature(path)
    if path.suffix.lower() in CLOSED_SUFFIXES:
        raise InputError(f"{path.suffix} files cannot be read; export the slide as TIFF or DICOM")
    if path.suffix.lower() == ".mrxs" and not companions(path):
        raise InputError(f"its pixels belong in a folder '{path.stem}' beside it; copy that too")
    if is_dicom(path):
        from wsi_msi.reading.dicom_stain import states_another_stain  # slow to import

        series = _unless_truncated(_open_dicom(path))
        series.header = replace(series.header, other_stain=states_another_stain(path))
        return series
    vendor = openslide.OpenSlide.detect_format(path)
    if signature in _TIFF_SIGNATURES and vendor in _PLAIN_TIFF_VENDORS:
        try:
            return TiffSource(path)
        except UnusualEncodingError:
            if vendor is None:
                raise
    return OpenSlideSource(path)


def _signature(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            signature = file.read(4)
    except OSError as error:
        raise InputError(describe(error)) from error
    if not signature:
        raise InputError("the file is empty")
    return signature


def _open_dicom(path: Path) -> Source:
    with suppress(InputError):
        return OpenSlideSource(path)
    from wsi_msi.reading.dicom_source import DicomSource  # slow to import

    return DicomSource(path)


def _unless_truncated(series: Source) -> Source:
    """DICOM opens without its last frames. Both ends of the last row tell that from one fault."""
    width, height = series.header.level_sizes[0]
    for x in (0, width - 1):
        with suppress(UnreadableRegionError):
            series.read(0, PixelBox(x, height - 1, 1, 1))
            return series
    series.close()
    raise InputError("the DICOM series is truncated or damaged at its end; copy it again")
