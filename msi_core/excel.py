"""Reads an Excel workbook's cells as the text that Excel shows."""

import datetime
import re
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import openpyxl

from msi_core.errors import InputError, describe

_DAMAGE = (OSError, LookupError, SyntaxError, ValueError, zipfile.BadZipFile, zlib.error)


def read_worksheets(path: Path, *, limit_mb: int) -> dict[str, Iterator[list[str]]]:
    """The rows of each visible worksheet, by its title."""
    try:
        with zipfile.ZipFile(path) as archive:
            unpacked_bytes = sum(member.file_size for member in archive.infolist())
        if unpacked_bytes > limit_mb * 1_000_000:
            raise InputError(f"{path} unpacks to more than the limit of {limit_mb} MB")
        workbook = openpyxl.load_workbook(path, read_only=True, data_only=True)
    except _DAMAGE as error:
        raise _unreadable(path, error) from error
    return {
        sheet.title: _rows(path, sheet)
        for sheet in workbook.worksheets
        if sheet.sheet_state == "visible"
    }


def _rows(path: Path, sheet: Any) -> Iterator[list[str]]:
    # Some programs state a wrong size for a worksheet, and openpyxl would stop there.
    sheet.reset_dimensions()
    try:
        for row in sheet.iter_rows():
            yield [_shown(cell.value, cell.number_format or "") for cell in row]
    except _DAMAGE as error:
        raise _unreadable(path, error) from error


def _unreadable(path: Path, error: Exception) -> InputError:
    return InputError(f"{path} cannot be read as a workbook ({describe(error)})")


def _shown(value: object, number_format: str) -> str:
    if value is None:
        return ""
    if isinstance(value, datetime.datetime):
        return value.isoformat().removesuffix("T00:00:00")
    if isinstance(value, bool) or not isinstance(value, int | float):
        return str(value)
    if number_format.endswith("%"):
        return f"{value * 100:.12g}%"
    if value != int(value):
        return repr(value)
    # The ID 007 is the number 7 under the format 000.
    return str(int(value)).zfill(len(number_format) if re.fullmatch("0+", number_format) else 0)
