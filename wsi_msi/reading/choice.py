"""Chooses the reader for a file."""

from pathlib import Path

import openslide

from msi_core.errors import InputError, describe
from wsi_msi.identity import is_dicom
from wsi_msi.reading.openslide_source import OpenSlideSource
from wsi_msi.reading.source import Source
from wsi_msi.reading.tiff_layout import NotColourError
from wsi_msi.reading.tiff_source import TiffSource
from wsi_msi.reading.tile_folder_source import TileFolderSource

_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
# Other vendors' TIFF files overlap, pad or stitch their tiles in ways that OpenSlide knows.
_PLAIN_TIFF_VENDORS = ("aperio", "generic-tiff", None)


def open_source(path: Path) -> Source:
    """Open a slide file or a folder of tiles, or say why it cannot be opened."""
    if path.is_dir():
        return TileFolderSource(path)
    try:
        with path.open("rb") as file:
            signature = file.read(4)
    except OSError as error:
        raise InputError(describe(error)) from error
    if not signature:
        raise InputError("the file is empty")
    vendor = openslide.OpenSlide.detect_format(path)
    if signature in _TIFF_SIGNATURES and vendor in _PLAIN_TIFF_VENDORS:
        try:
            return TiffSource(path)
        except NotColourError:
            if vendor is None:
                raise
    try:
        return OpenSlideSource(path)
    except InputError:
        if not is_dicom(path):
            raise
    from wsi_msi.reading.dicom_source import DicomSource

    return DicomSource(path)
