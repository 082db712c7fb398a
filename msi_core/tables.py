"""The one reader and writer of tables: case sheets, labels, scores and results.

Cells are always read as text, so that `007` and `7` stay apart.
"""

import csv
import itertools
import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from msi_core.atomic import atomic_file
from msi_core.disk_names import DiskNames
from msi_core.errors import InputError, refuse_faults
from msi_core.footers import is_decoration, may_label_a_total, totals
from msi_core.grids import DELIMITERS, UNCALCULATED, Grid, Limits, Reformatted, text_grids
from msi_core.headers import COMMENT_MARKS, Names, bare_key, find_header, rows_under
from msi_core.numerals import NUMBER, decimal_signs, doubtful_sign, parse_number

# The last three cannot be read, and are refused as workbooks rather than tried as slides.
_WORKBOOK_SUFFIXES = frozenset({".xlsx", ".xlsm", ".xls", ".xlsb", ".ods"})
TABLE_SUFFIXES = _WORKBOOK_SUFFIXES | {".csv", ".tsv", ".tab", ".txt"}

_USUAL_LIMITS = Limits()
_MISSING = frozenset(
    {"", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", "none", "unknown", "not available"}
    | {"-", "--", "–", "—", ".", "?", "[not available]", "[not applicable]", "[unknown]"}
)
_MONTH = "(Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)"
# What a spreadsheet makes of 120000000001, of 3-1 and 3-23, and of a failed formula.
_SPOILT_ID = re.compile(
    rf"\d([.,]\d+)?[Ee]\+\d\d|\d\d?-{_MONTH}|{_MONTH}-\d\d|#(REF!|VALUE!|NAME\?|NUM!|DIV/0!)"
)
_FOOTER_ROWS = 5
_WINDOWS_ROOT = re.compile(r"[A-Za-z]:[\\/]|\\\\")
# Spreadsheets run a cell that starts like this; a leading apostrophe keeps it text.
_FORMULA = re.compile(r"'*[=+\-@\t\r]")


def is_missing(cell: str) -> bool:
    """Whether a cell is blank or holds one of the usual spellings of "no value"."""
    return cell.lower() in _MISSING


@dataclass(slots=True)
class Row:
    """One row. A column that the table lacks reads as blank."""

    line: int
    """The row's number as an editor or a spreadsheet shows it."""
    cells: dict[str, str]

    def __getitem__(self, column: str) -> str:
        return self.cells.get(column, "")

    def fault(self, column: str, problem: str) -> InputError:
        """An error that names the row, the column and the cell."""
        text = self[column]
        shown = f"'{text}'" if text.isprintable() else repr(text)
        return InputError(f"row {self.line}: {column} {shown} {problem}")

    def identifier(self, column: str) -> str | None:
        """A cell as an ID, or None if it is missing. A spoilt one could merge two patients."""
        text = self[column]
        if isinstance(text, Reformatted) or _SPOILT_ID.fullmatch(text):
            raise self.fault(
                column, "is a spreadsheet's date, error or reformatted number; enter the ID as text"
            )
        return None if is_missing(text) else text


@dataclass(frozen=True)
class Table:
    """A table's cells, by columns that are named by `column_key`."""

    path: Path
    cells: dict[str, list[str]]
    lines: list[int]
    """Each row's number."""
    header: Sequence[str] = ()
    """As it is written."""
    usual_decimal_sign: str = "."
    """For a column whose own numbers do not show it. Semicolons go with decimal commas."""
    _decimal_signs: dict[str, set[str]] = field(default_factory=dict)
    _disk: DiskNames = field(default_factory=DiskNames)

    @property
    def columns(self) -> list[str]:
        return list(self.cells)

    @cached_property
    def rows(self) -> list[Row]:
        rows = zip(self.lines, zip(*self.cells.values(), strict=True), strict=True)
        return [Row(line, dict(zip(self.cells, cells, strict=True))) for line, cells in rows]

    def column(self, name: str) -> list[str]:
        """A column's cells: all blank, if the table lacks it."""
        return self.cells.get(name) or [""] * len(self.lines)

    def parsed[T](
        self, column: str, parse: Callable[[Row, str], T], faults: list[str]
    ) -> list[T | None]:
        """A column's values. Each spelling is parsed once, and each faulty row joins `faults`."""
        values: dict[tuple[type, str], T] = {}
        spellings = [(type(cell), cell) for cell in self.column(column)]  # `Reformatted` apart
        for line, spelling in zip(self.lines, spellings, strict=True):
            if spelling not in values:
                try:
                    values[spelling] = parse(Row(line, {column: spelling[1]}), column)
                except InputError as error:
                    faults.append(str(error))
        return list(map(values.get, spellings))

    def has_header(self, text: str) -> bool:
        return bare_key(text) in map(bare_key, self.header)

    def number(self, row: Row, column: str) -> float | None:
        """A cell as a number, or None if it is missing. `30%` gives 0.3."""
        text = row[column]
        number = parse_number(text)
        if number is None and not is_missing(text):
            raise row.fault(column, "is not a number")
        if sign := doubtful_sign(text):
            if column not in self._decimal_signs:
                self._decimal_signs[column] = decimal_signs(self.column(column))
            if (self._decimal_signs[column] or {self.usual_decimal_sign}) != {sign}:
                raise row.fault(
                    column, "is ambiguous; write thousands without a separator, or add a decimal"
                )
        return number

    def file(self, row: Row, column: str, within: Path | None = None) -> Path | None:
        """A cell as a path, relative to `within` or else the table, or None if it is missing."""
        if is_missing(row[column]):
            return None
        if isinstance(row[column], Reformatted):
            raise row.fault(column, "is a date or reformatted number; enter the name as text")
        text = row[column].strip('"')
        written = text.replace("\\", "/")
        if _WINDOWS_ROOT.match(text) and os.name != "nt":
            if within is None:
                raise row.fault(
                    column,
                    "is on a Windows drive; write the path on this machine, or from the sheet",
                )
            written = written.rpartition("/")[2]
        folder = within.absolute() if within else self._folder
        return Path(self._disk.spelling(os.path.join(folder, written)))  # noqa: PTH118

    @cached_property
    def _folder(self) -> Path:
        return self.path.absolute().parent


def read_table(
    path: Path,
    known: Collection[str],
    *,
    ids: Sequence[str] = (),
    aliases: Mapping[str, str] | None = None,
    chosen: Mapping[str, str] | None = None,
    faults: list[str] | None = None,
    limits: Limits = _USUAL_LIMITS,
) -> Table:
    """Read a CSV, TSV or xlsx file as people and their programs save it.

    Args:
        known: The columns that are looked for. The header is the row that names most of them.
        ids: Those that say whose a row is, foremost first. By default, all in their order.
        aliases: The column for other headers. One applies only if that column is absent.
        chosen: The user's own header for a column. It wins over any other.
        faults: Gathers the faults of the header and rows, for a caller that will refuse the
            table with its own faults added. Without it, they are refused here.
    """
    if path.suffix.lower() in _WORKBOOK_SUFFIXES:
        from msi_core.excel import worksheet_grids

        grids = worksheet_grids(path, limits)
    else:
        grids = text_grids(path, limits)
    names = Names(known, aliases or {}, chosen or {})
    header = find_header(path, grids, names)
    found = [] if faults is None else faults
    found += [
        f"column '{name}' stands twice; rename one"
        for name, places in names.recognised(header.cells).items()
        if len(places) > 1
    ]
    lines, flat = _body(rows_under(path, header, names), len(header.cells), found)
    columns = names.columns(header.cells)
    id_places = [columns[name] for name in ids or known if name in columns]
    found += _total_faults(lines, flat, len(header.cells), id_places)
    if faults is None:
        refuse_faults(path, found)
    cells = {
        name: [_read(cell) if "'" in cell else cell for cell in flat[place :: len(header.cells)]]
        for name, place in columns.items()
    }
    return Table(path, cells, lines, header.cells, "," if header.grid_name == ";" else ".")


def write_table(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> None:
    """Write a CSV file atomically. None is a blank cell, and no text can run as a formula."""
    with atomic_file(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        plain = csv.writer(file, lineterminator="\n")
        # `plain` may leave a carriage return unquoted, and readers would end the row there.
        quoted = csv.writer(file, lineterminator="\n", quoting=csv.QUOTE_ALL)
        for values in itertools.chain([columns], (map(row.get, columns) for row in rows)):
            cells = ["" if value is None else _written(value) for value in values]
            (quoted if "\r" in "".join(cells) else plain).writerow(cells)


def _written(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.6g}"
    text = str(value)
    return f"'{text}" if _FORMULA.match(text) and not NUMBER.fullmatch(text) else text


def _read(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def _body(rows: Grid, width: int, faults: list[str]) -> tuple[list[int], list[str]]:
    """The number of each sound row, and all their cells in one list, a header's width each."""
    lines: list[int] = []
    flat: list[str] = []
    for line, cells in rows:
        if is_decoration(cells) or _is_comment(cells):
            continue
        if problem := _row_problem(cells, width):
            faults.append(f"row {line} {problem}")
            continue
        lines.append(line)
        flat += cells if len(cells) == width else (cells + [""] * width)[:width]
    return lines, flat


def _is_comment(cells: list[str]) -> bool:
    """A row with a second cell may be data, even if its ID starts like a comment."""
    return cells[0].startswith(COMMENT_MARKS) and not any(cells[1:])


def _total_faults(lines: list[int], flat: list[str], width: int, id_places: list[int]) -> list[str]:
    order = list(dict.fromkeys([*id_places, *range(width)]))

    def suspects() -> Iterator[tuple[int, list[str]]]:
        for row, foremost in enumerate(flat[order[0] :: width]):
            if is_missing(foremost) or may_label_a_total(foremost):
                cells = (flat[row * width + place] for place in order)
                if filled := [cell for cell in cells if not is_missing(cell)]:
                    yield lines[row], filled

    return [
        f"row {line} ('{label}') seems to sum up the others; delete it, or give a case another ID"
        for line, label in totals(suspects(), max(lines, default=0))
        # Without IDs, `total` may be a kind of resection, unless it is new and near the end.
        if id_places or (line in lines[-_FOOTER_ROWS:] and flat.count(label) == 1)
    ]


def _row_problem(cells: list[str], width: int) -> str | None:
    if len(cells) != width and cells[0].startswith(COMMENT_MARKS) and cells[0].count(" ") > 1:
        return "could be a comment or data; move a comment that holds the delimiter to the top"
    if len(cells) > width and any(cells[width:]):
        return (
            f"has {len(cells)} cells but the header has {width}; "
            "put quotation marks around a value that holds the delimiter"
        )
    if len(cells) < width and any(delimiter in cells[0] for delimiter in DELIMITERS):
        return "is not split into cells as the header is; use one delimiter throughout"
    if UNCALCULATED in cells:
        return "has a formula without a saved result; open the workbook in Excel and save it"
    return None
