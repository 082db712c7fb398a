"""Finds a table's header row, and knows its columns whatever their spelling."""

import itertools
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from msi_core.errors import InputError
from msi_core.grids import DELIMITERS, Grid

_WITHIN_ROWS = 50


def column_key(header: str) -> str:
    """The name by which a header is known: `Case ID` gives `case_id`."""
    return re.sub(r"[\W_]+", "_", header.lower()).strip("_")


def bare_key(header: str) -> str:
    """What two spellings of one header share: `Case ID` and `CaseID` give `caseid`."""
    return column_key(header).replace("_", "")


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
    return Header(grid_name, top[best][1], merits[best][0], body)
