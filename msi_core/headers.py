"""Finds a table's header row, and knows its columns whatever their spelling."""

import itertools
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from msi_core.errors import InputError
from msi_core.grids import DELIMITERS, Grid
from msi_core.text import plain_text

COMMENT_MARKS = ("# ", "##")

_SEPARATORS = re.compile(r"[\W_]+")
_WITHIN_ROWS = 50


def column_key(header: str) -> str:
    """The name by which a header is known: `Case ID` gives `case_id`."""
    return _SEPARATORS.sub("_", header.lower()).strip("_")


def bare_key(header: str) -> str:
    """What two spellings of one header share: `Case ID` and `CaseID` give `caseid`."""
    return _SEPARATORS.sub("", plain_text(header).lower().replace("%", "percent"))


class Names:
    """The columns that a reader looks for. See `tables.read_table` for the arguments."""

    def __init__(
        self, known: Collection[str], aliases: Mapping[str, str], chosen: Mapping[str, str]
    ) -> None:
        self.known = list(known)
        # In order of precedence: the user's word, a column's own name, an alias.
        self._spellings = [
            *((bare_key(header), name) for name, header in chosen.items()),
            *((bare_key(name), name) for name in known),
            *((bare_key(header), name) for header, name in aliases.items()),
        ]
        self._chosen = set(self._spellings[: len(chosen)])
        self.keys = {spelling for spelling, _ in self._spellings}

    def recognised(self, header: list[str]) -> dict[str, list[int]]:
        """The places in `header` of each column that is looked for. Two places are a fault."""
        places: dict[str, list[int]] = {}
        for place, cell in enumerate(header):
            places.setdefault(bare_key(cell), []).append(place)
        found: dict[str, list[int]] = {}
        for spelling, name in self._spellings:
            if spelling not in places or name in found:
                continue
            if places[spelling] not in found.values() or (spelling, name) in self._chosen:
                found[name] = places[spelling]
        return found

    def columns(self, header: list[str]) -> dict[str, int]:
        """The place of every column that has a header, from left to right."""
        columns = {name: places[0] for name, places in self.recognised(header).items()}
        displaced, taken = set(columns), set(columns.values())
        for place, cell in enumerate(header):
            if (name := column_key(cell)) and place not in taken:
                name = f"sheet_{name}" if name in displaced else name
                columns[f"{name}_{place + 1}" if name in columns else name] = place
        return dict(sorted(columns.items(), key=lambda column: column[1]))


@dataclass(frozen=True)
class Header:
    """The header row of one of a file's grids."""

    grid_name: str
    cells: list[str]
    known_columns: int
    body: Grid
    line: int = 0
    above: Sequence[tuple[int, list[str]]] = ()


def find_header(path: Path, grids: Mapping[str, Grid], names: Names) -> Header:
    """Choose the delimiter or worksheet, and the row near its top that names most columns."""
    headers = [_best_row(name, grid, names) for name, grid in grids.items()]
    most = max((header.known_columns for header in headers), default=0)
    if most == 0:
        raise InputError(f"{path} has no header row with any of: {', '.join(names.known)}")
    rivals = [header.grid_name for header in headers if header.known_columns >= min(most, 2)]
    if len(rivals) > 1 and rivals[0] not in DELIMITERS:
        raise InputError(
            f"{path}: {' and '.join(rivals)} could each be the table; hide or delete all but one"
        )
    return max(headers, key=lambda header: (header.known_columns, len(header.cells)))


def _best_row(grid_name: str, grid: Grid, names: Names) -> Header:
    top = list(itertools.islice(grid, _WITHIN_ROWS))
    if not top:
        return Header(grid_name, [], 0, grid)
    # A comment that lists the columns loses a tie with the header itself.
    merits = [
        (len(names.recognised(cells)), not "".join(cells).startswith("#")) for _, cells in top
    ]
    best = merits.index(max(merits))
    body = itertools.chain(top[best + 1 :], grid)
    line, cells = top[best]
    return Header(grid_name, cells, merits[best][0], body, line, top[:best])


def rows_under(path: Path, header: Header, names: Names) -> Grid:
    """The rows below the header, less its repeats.

    Another header, as when two exports are joined, is refused: its rows would be lost or misread.
    """

    def two_headers(first: int, second: int) -> InputError:
        return InputError(
            f"{path}: row {first} and row {second} are different headers; "
            "put all rows under one, in the same order of columns"
        )

    above = [row for row in header.above if any(row[1]) and not row[1][0].startswith(COMMENT_MARKS)]
    for line, cells in above[:-1]:  # The last has no rows of its own to lose.
        if names.recognised(cells):
            raise two_headers(line, header.line)

    found = names.recognised(header.cells)
    place = next(found[name][0] for name in (*names.known, *found) if name in found)
    for line, cells in header.body:
        if not _is_header(cells, header.cells, place, names):
            yield line, cells
        elif _spelling(cells) != _spelling(header.cells):
            raise two_headers(header.line, line)


def _is_header(cells: list[str], header: list[str], place: int, names: Names) -> bool:
    """Judged by the foremost column, at `place`: other data may spell a name, as `benign` does."""
    key = bare_key(cells[place]) if place < len(cells) else ""
    if key not in names.keys and header[place] not in cells:
        return False
    named = {*names.keys, *map(bare_key, header)}.intersection(filter(None, map(bare_key, cells)))
    return key == bare_key(header[place]) or len(named) > 1


def _spelling(header: list[str]) -> str:
    return ",".join(map(bare_key, header)).rstrip(",")
