"""The one reader and writer of tables: case sheets, labels, scores and results.

Cells are always read as text, so that `007` and `7` stay apart.
"""

import csv
import io
import itertools
import math
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from msi_core.atomic import atomic_file
from msi_core.errors import InputError, refuse_faults
from msi_core.text import read_text

MAX_ROWS = 2_000_000
MAX_MB = 500
TABLE_SUFFIXES = frozenset({".csv", ".tsv", ".txt", ".xlsx"})

_HEADER_WITHIN_ROWS = 50
_DELIMITERS = ",\t;|"
_MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "–", "."})
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d{1,3})?", re.IGNORECASE)
# Thousands are told from decimals only where a number has both.
_GROUPED = re.compile(r"[+-]?\d{1,3}((?P<separator>[.,'\s])\d{3})+(?!(?P=separator))[.,]\d+")
_THOUSANDS_OR_DECIMAL = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
# Spreadsheets run a cell that starts like this; a leading apostrophe keeps it text.
_FORMULA = re.compile(r"'*[=+\-@\t\r]")

NumberedRows = Iterator[tuple[int, list[str]]]


def is_missing(cell: str) -> bool:
    """Whether a cell is blank or holds one of the usual spellings of "no value"."""
    return cell.lower() in _MISSING


def column_key(header: str) -> str:
    """The name by which a header is known: `Case ID` gives `case_id`."""
    return re.sub(r"[\W_]+", "_", header.lower()).strip("_")


@dataclass(frozen=True, slots=True)
class Row:
    """One row. A column that the table lacks reads as blank."""

    line: int
    """The row's number as an editor or a spreadsheet shows it."""
    cells: dict[str, str]

    def __getitem__(self, column: str) -> str:
        return self.cells.get(column, "")


@dataclass(frozen=True)
class Table:
    """A table's rows, with columns named by `column_key`."""

    path: Path
    columns: list[str]
    rows: list[Row]
    decimal_comma: bool
    """Semicolons part the cells, as they do where a comma is the decimal sign."""
    headers: Sequence[str] = ()
    """The columns before any alias was applied."""

    def number(self, row: Row, column: str) -> float | None:
        """A cell as a number, or None if it is missing. `30%` gives 30."""
        if is_missing(row[column]):
            return None
        text = row[column].removesuffix("%").strip().replace("−", "-")
        where = f"row {row.line}: {column} '{row[column]}'"
        if grouped := _GROUPED.fullmatch(text):
            text = text.replace(grouped["separator"], "")
        if not _NUMBER.fullmatch(text) or math.isinf(float(text.replace(",", "."))):
            raise InputError(f"{where} is not a number")
        if not self.decimal_comma and _THOUSANDS_OR_DECIMAL.fullmatch(text):
            raise InputError(f"{where} is ambiguous; write a decimal point, or no separator")
        return float(text.replace(",", "."))

    def file(self, row: Row, column: str, within: Path | None = None) -> Path | None:
        """A cell as a path, relative to `within` or else the table, or None if it is missing."""
        if is_missing(row[column]):
            return None
        if "\0" in row[column]:
            raise InputError(f"row {row.line}: {column} has a character that no path can hold")
        written = Path(row[column].strip('"').replace("\\", "/"))
        return ((within or self.path.parent) / written).absolute()


def read_table(
    path: Path,
    known: Collection[str],
    *,
    aliases: Mapping[str, str] | None = None,
    chosen: Mapping[str, str] | None = None,
) -> Table:
    """Read a CSV, TSV or xlsx file as people and their programs save it.

    The header is the row, near the top, that names the most of the `known` columns.
    `aliases` maps other headers to known columns; one applies only if that column is absent.
    `chosen` does the same at the user's word, so its headers must be there and always win.
    """
    names = _Names(known, aliases or {}, chosen or {})
    grids = _excel_grids(path) if path.suffix.lower() == ".xlsx" else _text_grids(path)
    try:
        name, header_line, header, rest = _find_header(path, grids, names)
        columns = names.columns(header)
        repeated = {column for column in columns if column and columns.count(column) > 1}
        faults = [f"column '{column}' stands twice" for column in sorted(repeated)]
        faults += [f"it has no column '{absent}'" for absent in names.chosen_but_absent(header)]
        refuse_faults(path, faults)
        body = ((line, cells) for line, cells in rest if line > header_line and cells != header)
        rows = _rows(path, columns, body)
    except csv.Error as error:
        raise InputError(
            f"{path} has a quotation mark that is never closed in its row ({error})"
        ) from error
    headers = [column_key(cell) for cell in header if column_key(cell)]
    return Table(path, [column for column in columns if column], rows, name == ";", headers)


def write_table(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> None:
    """Write a CSV file atomically. None is a blank cell, and no text can run as a formula."""
    with atomic_file(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(columns)
        writer.writerows([_written(row.get(column)) for column in columns] for row in rows)


def _written(value: object) -> object:
    if isinstance(value, float):
        return f"{value:.6g}"
    if isinstance(value, str) and _FORMULA.match(value) and not _NUMBER.fullmatch(value):
        return f"'{value}"
    return value


def _read(cell: str) -> str:
    cell = cell.strip()
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


class _Names:
    """Recognises columns whatever their letter case, spacing and punctuation."""

    def __init__(
        self, known: Collection[str], aliases: Mapping[str, str], chosen: Mapping[str, str]
    ) -> None:
        self._chosen_headers = list(chosen)
        self._chosen = {self._bare(header): name for header, name in chosen.items()}
        self.known = list(known)
        self._known = {self._bare(name): name for name in known}
        self._aliases = {self._bare(header): name for header, name in aliases.items()}

    @staticmethod
    def _bare(header: str) -> str:
        return column_key(header).replace("_", "")

    def columns(self, header: list[str]) -> list[str]:
        columns = [self._known.get(self._bare(cell), column_key(cell)) for cell in header]
        columns = [
            self._chosen.get(self._bare(cell))
            or (f"sheet_{name}" if name in self._chosen.values() else name)
            for cell, name in zip(header, columns, strict=True)
        ]
        for alias, name in self._aliases.items():
            for position, cell in enumerate(header):
                if self._bare(cell) == alias and name not in columns and alias not in self._chosen:
                    columns[position] = name
        return columns

    def chosen_but_absent(self, header: list[str]) -> list[str]:
        present = set(map(self._bare, header))
        return [cell for cell in self._chosen_headers if self._bare(cell) not in present]

    def count(self, cells: list[str]) -> int:
        return len(set(self.columns(cells)) & set(self.known))


def _text_grids(path: Path) -> dict[str, NumberedRows]:
    """The file as each delimiter would split it."""
    text = read_text(path, limit_mb=MAX_MB)
    odd_quotes = text.count('"') % 2

    def split(delimiter: str) -> NumberedRows:
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        line = 1
        for cells in reader:
            if reader.line_num > line and (odd_quotes or _holds_rows(cells, delimiter)):
                raise csv.Error(f"row {line}")
            yield line, [_read(cell) for cell in cells]
            line = reader.line_num + 1

    return {delimiter: split(delimiter) for delimiter in _DELIMITERS}


def _holds_rows(cells: list[str], delimiter: str) -> bool:
    """Whether a stray quotation mark seems to have drawn the rows after it into one cell."""
    later_lines = (part for cell in cells for part in cell.split("\n")[1:])
    return any(part.count(delimiter) >= len(cells) - 1 > 0 for part in later_lines)


def _excel_grids(path: Path) -> dict[str, NumberedRows]:
    from msi_core.excel import read_worksheets

    return {
        f"worksheet '{title}'": enumerate(([_read(cell) for cell in row] for row in rows), 1)
        for title, rows in read_worksheets(path, limit_mb=MAX_MB).items()
    }


def _find_header(
    path: Path, grids: Mapping[str, NumberedRows], names: _Names
) -> tuple[str, int, list[str], NumberedRows]:
    """Choose the delimiter or worksheet, and its header row."""
    candidates = []
    for name, grid in grids.items():
        top = list(itertools.islice(grid, _HEADER_WITHIN_ROWS))
        ranked = [
            ((names.count(cells), not cells[0].startswith("#")), line, cells)
            for line, cells in top
            if cells
        ]
        if ranked:
            merit, line, cells = max(ranked, key=lambda entry: entry[0])
            candidates.append((merit, name, line, cells, itertools.chain(top, grid)))
    best = max((merit for merit, *_ in candidates), default=(0, False))
    if best[0] == 0:
        raise InputError(f"{path} has no header row with any of: {', '.join(names.known)}")
    tables = [name for merit, name, *_ in candidates if merit[0] >= min(best[0], 2)]
    if len(tables) > 1 and tables[0] not in _DELIMITERS:
        sheets = " and ".join(tables)
        raise InputError(f"{path}: {sheets} could each be the table; keep one in the file")
    return next(entry[1:] for entry in candidates if entry[0] == best)


def _rows(path: Path, columns: list[str], body: NumberedRows) -> list[Row]:
    rows: list[Row] = []
    faults = []
    for line, cells in body:
        if not any(cells[1:]) and (not cells or not cells[0] or cells[0].startswith("# ")):
            continue
        if any(cells[len(columns) :]):
            faults.append(
                f"row {line} has {len(cells)} cells but the header has {len(columns)}; "
                "put quotation marks around a value that holds the delimiter"
            )
        rows.append(Row(line, {k: cell for k, cell in zip(columns, cells, strict=False) if k}))
        if len(rows) > MAX_ROWS:
            raise InputError(f"{path} has more than the limit of {MAX_ROWS:,} rows; split it")
    refuse_faults(path, faults)
    return rows
