"""Reads an Excel workbook's cells as the text that Excel shows."""

import datetime
import functools
import re
import warnings
import zipfile
import zlib
from contextlib import closing
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

import openpyxl
from openpyxl.cell.read_only import ReadOnlyCell
from openpyxl.worksheet._reader import FORMULA_TAG, WorkSheetParser
from openpyxl.xml.constants import SHEET_MAIN_NS

from msi_core.errors import InputError, describe
from msi_core.grids import UNCALCULATED, Grid, Limits, Reformatted
from msi_core.text import plain_text

MAX_UNPACKED_MB = 200

_TEXT_TAG = f"{{{SHEET_MAIN_NS}}}t"
_EXACT_BELOW = 1e15  # Excel keeps 15 digits of a number.
_DECIMALS = re.compile(r"(0+)\.(0+)")
# A number format's parts: a quoted text, an escaped or a plain sign, or the place of a digit.
_FORMAT_PART = re.compile(r'"([^"]*)"|\\(.)|([-/ ()])|0')
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, SyntaxError),
    *(ArithmeticError, AttributeError, LookupError, TypeError, ValueError),
)


def worksheet_grids(path: Path, limits: Limits) -> dict[str, Grid]:
    """The rows of each visible worksheet. Hidden rows count: a filter is only a view."""
    try:
        with zipfile.ZipFile(path) as archive:
            unpacked_bytes = sum(member.file_size for member in archive.infolist())
        if unpacked_bytes > MAX_UNPACKED_MB * 1_000_000:
            raise InputError(
                f"{path} unpacks to more than the limit of {MAX_UNPACKED_MB} MB; "
                "save the table as CSV"
            )
        with (
            warnings.catch_warnings(action="ignore"),  # of styles and extensions, which we skip
            closing(openpyxl.load_workbook(path, read_only=True, keep_links=False)) as workbook,
        ):
            visible = [sheet for sheet in workbook.worksheets if sheet.sheet_state == "visible"]
            return {f"worksheet '{sheet.title}'": _grid(path, sheet, limits) for sheet in visible}
    except _DAMAGE as error:
        raise InputError(
            f"{path} cannot be read as an xlsx workbook ({describe(error)}); "
            "save it as xlsx or CSV, without a password"
        ) from error


class _Parser(WorkSheetParser):  # type: ignore[misc]
    """The parser behind openpyxl's streaming reader.

    That reader itself gives a blank for a merged cell, and for a formula without a result.
    """

    def parse_cell(self, element: Element) -> dict[str, Any]:
        # Scripts write text into the cell itself, and openpyxl reads all that as rich text, slowly.
        plain = None
        if element.get("t") == "inlineStr" and len(element) == 1 == len(element[0]):
            plain = element[0].findtext(_TEXT_TAG)
        if plain is not None:
            del element[0]
        cell: dict[str, Any] = super().parse_cell(element)
        if plain is not None:
            cell["value"] = plain
        is_blank_text = cell["data_type"] == "str"
        if cell["value"] is None and not is_blank_text and element.find(FORMULA_TAG) is not None:
            cell["value"] = UNCALCULATED
        return cell


def _grid(path: Path, sheet: Any, limits: Limits) -> Grid:
    @functools.lru_cache(maxsize=10_000, typed=True)  # Most columns repeat a few values.
    def shown(value: object, style_id: int) -> str:
        return _shown(ReadOnlyCell(sheet, 0, 0, value, style_id=style_id))

    book, width = sheet.parent, 0
    rows: dict[int, dict[int, str]] = {}
    with sheet._get_source() as source:
        parser = _Parser(
            source,
            sheet._shared_strings,
            data_only=True,
            epoch=book.epoch,
            date_formats=book._date_formats,
        )
        for line, cells in parser.parse():
            texts = {
                cell["column"]: text
                for cell in cells
                if cell["value"] is not None and (text := shown(cell["value"], cell["style_id"]))
            }
            if texts:
                rows.setdefault(line, {}).update(texts)
                width = max(width, *texts)
                limits.check(path, rows=len(rows) - 1, columns=width)

    # A cell merged downwards, such as a patient's ID, belongs to each of its rows.
    merges = parser.merged_cells.mergeCell if parser.merged_cells else []
    spans = [(merge, range(merge.min_row, merge.max_row + 1)) for merge in merges]
    limits.check(path, cells=sum(len(lines) for _, lines in spans))
    for merge, lines in spans:
        if text := rows.get(merge.min_row, {}).get(merge.min_col, ""):
            for line in filter(rows.__contains__, lines):
                rows[line][merge.min_col] = text
    columns = range(1, width + 1)
    return ((line, [rows[line].get(column, "") for column in columns]) for line in sorted(rows))


def _shown(cell: Any) -> str:
    value = cell.value
    if isinstance(value, datetime.date | datetime.time):
        return Reformatted(value.isoformat().removesuffix("T00:00:00"))
    if isinstance(value, bool) or not isinstance(value, int | float):
        return plain_text(str(value)).strip()
    number_format = cell.number_format or ""
    if re.search(r"(?<!\\)%$", number_format):
        return f"{value * 100:.12g}%"
    if abs(value) >= _EXACT_BELOW:
        return f"{value:.14E}"
    plain = str(int(value)) if value == int(value) else repr(value)
    if number_format.lower() in ("general", "@"):
        return plain
    return _formatted(plain, number_format) or Reformatted(plain)


def _formatted(number: str, number_format: str) -> str | None:
    """The number under a format such as `000`, `00-00000` or `0.00`, as IDs have them.

    None for any other format, and where a measurement would be rounded or gain a unit.
    """
    whole, _, decimals = number.partition(".")
    if not (whole + decimals).isdigit():
        return None
    if decimals:
        places = _DECIMALS.fullmatch(number_format)
        if not places or len(decimals) > len(places[2]):
            return None
        return f"{whole.zfill(len(places[1]))}.{decimals.ljust(len(places[2]), '0')}"
    if _FORMAT_PART.sub("", number_format) or not number_format.endswith("0"):
        return None
    parts = list(_FORMAT_PART.finditer(number_format))
    count = sum(part[0] == "0" for part in parts)
    padded = whole.zfill(count)
    first = len(padded) - count + 1  # The first place takes any digits that are left over.
    digits = iter([padded[:first], *padded[first:]])
    return "".join(next(digits) if part[0] == "0" else "".join(part.groups("")) for part in parts)
