"""Which files make up a slide, and a fingerprint of their content."""

import functools
from contextlib import suppress
from pathlib import Path

from msi_core.errors import InputError
from msi_core.fingerprint import digest, fingerprint_file
from wsi_msi.formats import PICTURE_SUFFIXES, SLIDE_SUFFIXES, tile_files

_DICOM_SIGNATURE_AT = 128


def is_dicom(path: Path) -> bool:
    """Whether this is a DICOM file. Archives often give them no extension, or a UID for a name."""
    suffix = path.suffix.lower()
    if suffix == ".dcm":
        return True
    if suffix in SLIDE_SUFFIXES | PICTURE_SUFFIXES:
        return False
    with suppress(OSError):  # opening it as a slide will name the cause
        if path.is_file():
            with path.open("rb") as file:
                file.seek(_DICOM_SIGNATURE_AT)
                return file.read(4) == b"DICM"
    return False


def dicom_series(folder: Path) -> list[list[Path]]:
    """The DICOM files of a folder, by series. A damaged file is a series of its own."""
    return _dicom_series(folder, folder.stat().st_mtime_ns)


@functools.lru_cache(maxsize=16)
def _dicom_series(folder: Path, _changed_at: int) -> list[list[Path]]:
    """Remembered, or a folder of many series would be read once for each of them."""
    series: dict[object, list[Path]] = {}
    for file in sorted(filter(is_dicom, folder.glob("[!.]*"))):
        if file.name != "DICOMDIR":
            series.setdefault(_series_uid(file) or file, []).append(file)
    return list(series.values())


def mirax_file_of(path: Path) -> Path | None:
    """The .mrxs file beside `path`, if that is a MIRAX slide's folder of data."""
    file = path.parent / f"{path.name}.mrxs"
    return file if path.is_dir() and file.is_file() else None


def slide_in_folder(path: Path) -> Path:
    """The file by which a slide is opened, where `path` is a DICOM or MIRAX slide's folder."""
    if not path.is_dir():
        return path
    if mirax := mirax_file_of(path):
        return mirax
    slides = [*(files[0] for files in dicom_series(path)), *path.glob("[!.]*.mrxs")]
    if len(slides) != 1:
        raise InputError(
            f"{path} is a folder, but not of one DICOM series or MIRAX slide; "
            "name a slide file, or put a folder of tiles in the tiles column"
        )
    return slides[0]


def companions(path: Path) -> list[Path]:
    """The other files that hold a slide's pixels."""
    suffix = path.suffix.lower()
    if suffix == ".mrxs":
        parts = path.with_suffix("").glob("[!.]*")
        return sorted(file for file in parts if file.suffix.lower() in (".dat", ".ini"))
    if suffix in (".vms", ".vmu"):
        siblings = (file for file in path.parent.iterdir() if file.name.startswith(path.stem))
        return sorted(file for file in siblings if file.suffix.lower() in (".jpg", ".ngr"))
    if is_dicom(path):
        mine = next((files for files in dicom_series(path.parent) if path in files), [])
        return [file for file in mine if file != path]
    return []


def fingerprint_slide(path: Path) -> str:
    """Identify a slide or a tile folder by its content. Raises OSError if it cannot be read."""
    files = tile_files(path) if path.is_dir() else [path, *companions(path)]
    return digest(sorted(fingerprint_file(file) for file in files))


def _series_uid(file: Path) -> str | None:
    import pydicom

    if not file.is_file():
        return None
    try:
        header = pydicom.dcmread(file, stop_before_pixels=True, specific_tags=["SeriesInstanceUID"])
        return str(header.SeriesInstanceUID)
    except Exception:  # opening the slide will name the cause
        return None
