"""Splits a table's file into numbered rows of text, and holds the limits on its size."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from msi_core.errors import InputError
from msi_core.text import plain_text, read_text

MAX_COLUMNS = 16_384  # Excel's own limit

DELIMITERS = ",\t;|"
UNCALCULATED = "#UNCALCULATED!"
"""Stands for a workbook's formula that was saved without its result."""

Grid = Iterator[tuple[int, list[str]]]
"""Each row's number, as an editor or a spreadsheet shows it, and its cells."""


class Reformatted(str):
    """A workbook's date, or a number that it shows otherwise. It may not be what was typed."""


@dataclass(frozen=True)
class Limits:
    """How large a table may be. A reader that holds more for each row sets lower ones."""

    rows: int = 2_000_000
    cells: int = 50_000_000
    text_mb: int = 500

    def check(self, path: Path, *, rows: int = 0, columns: int = 0, cells: int = 0) -> None:
        """Refuse a table that is past one."""
        for unit, count, limit in (
            ("rows", rows, self.rows),
            ("columns", columns, MAX_COLUMNS),
            ("cells", cells or rows * columns, self.cells),
        ):
            if count > limit:
                remedy = "split it" if unit == "rows" else "delete the columns that are not needed"
                raise InputError(f"{path} has more than the limit of {limit:,} {unit}; {remedy}")


def text_grids(path: Path, limits: Limits) -> dict[str, Grid]:
    """The file as each delimiter would split it."""
    text = plain_text(read_text(path, limit_mb=limits.text_mb))
    rows = text.count("\n", 0, -1)
    limits.check(path, rows=rows, cells=max(map(text.count, DELIMITERS)))
    lines = re.findall(r".*\n|.+", text)  # `splitlines` would also split at a form feed
    odd_quotes = text.count('"') % 2

    def split(delimiter: str) -> Grid:
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        line, widest = 1, 0
        try:
            for cells in reader:
                if reader.line_num > line and (odd_quotes or _holds_rows(cells, delimiter)):
                    raise InputError(
                        f"{path}: row {line} has a quotation mark that is never closed"
                    )
                if len(cells) > widest:
                    widest = len(cells)
                    limits.check(path, rows=rows, columns=widest)
                yield line, list(map(str.strip, cells))
                line = reader.line_num + 1
        except csv.Error as error:
            raise InputError(
                f"{path}: row {line} is too long, or has a quotation mark that is never closed"
            ) from error

    # A delimiter that the file lacks would take each whole line for a cell.
    return {sign: split(sign) for sign in DELIMITERS if sign in text} or {",": split(",")}


def _holds_rows(cells: list[str], delimiter: str) -> bool:
    """Whether a stray quotation mark seems to have drawn the rows after it into one cell."""
    later_lines = (part for cell in cells for part in cell.split("\n")[1:])
    return any(part.count(delimiter) >= len(cells) - 1 > 0 for part in later_lines)
