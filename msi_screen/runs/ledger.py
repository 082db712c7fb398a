"""Reviewers' decisions and the worklist's picks: dated, and only ever added to."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, StringConstraints

from msi_core.errors import MsiError
from msi_core.records import Record
from msi_screen.next_step import Action


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


class Decision(Record):
    """What a reviewer decided on seeing one result."""

    case_id: str
    action: Action
    reviewer: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200)]
    comment: str = Field("", max_length=10_000)
    result_id: str
    """`CaseView.result_id` of what was on screen."""
    score: float | None
    triage: str
    time: str = Field(default_factory=_now)


class Pick(Record):
    """A case chosen for sequencing: from the top of the worklist, or at random for the audit."""

    case_id: str
    kind: Literal["capacity", "audit"]
    score: float
    time: str = Field(default_factory=_now)


_TABLES: dict[type[Record], str] = {Decision: "decisions", Pick: "picks"}


class Ledger:
    """One SQLite file, in the default journal mode, which unlike WAL works across machines."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def add(self, entries: Iterable[Decision | Pick]) -> None:
        """Append all of the entries, or none."""
        remedy = "nothing was recorded, so check that its disk has room, and try again"
        with self._connect(remedy) as database, database:
            database.execute("BEGIN IMMEDIATE")
            _create_tables(database)
            for entry in entries:
                values = entry.model_dump(mode="json")
                names, slots = ", ".join(values), ", ".join(f":{name}" for name in values)
                table = _TABLES[type(entry)]
                database.execute(f"INSERT INTO {table} ({names}) VALUES ({slots})", values)

    def entries[Entry: (Decision, Pick)](self, kind: type[Entry], *, after: int = 0) -> list[Entry]:
        """The decisions or the picks, oldest first, less the first `after` of them."""
        if not self._path.exists():
            return []
        with self._connect("if it is damaged, put back a copy from your backup") as database:
            if not database.execute("PRAGMA user_version").fetchone()[0]:
                return []  # its first entry was never committed
            database.row_factory = sqlite3.Row
            columns = ", ".join(kind.model_fields)
            query = f"SELECT {columns} FROM {_TABLES[kind]} WHERE number > ? ORDER BY number"
            return [kind(**row) for row in database.execute(query, [after])]

    @contextmanager
    def _connect(self, remedy: str) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(self._path, timeout=30, isolation_level=None)) as database:
                yield database
        except sqlite3.Error as error:
            raise MsiError(f"{self._path}: {error}; {remedy}") from error


def _create_tables(database: sqlite3.Connection) -> None:
    for kind, table in _TABLES.items():
        columns = ", ".join(kind.model_fields)
        database.execute(
            f"CREATE TABLE IF NOT EXISTS {table} (number INTEGER PRIMARY KEY, {columns})"
        )
        for change in ("update", "delete"):
            database.execute(
                f"CREATE TRIGGER IF NOT EXISTS {table}_no_{change} BEFORE {change} ON {table} "
                f"BEGIN SELECT RAISE(ABORT, '{table} are append-only'); END"
            )
    database.execute("PRAGMA user_version = 1")
