"""A run folder as it stands now, while a run may be at work in it and reviewers decide."""

import logging
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path

from msi_core.errors import InputError, MsiError, describe
from msi_core.progress import Progress, silent
from msi_screen.derived import write_derived
from msi_screen.exports.score_chart import ScoreChart
from msi_screen.exports.sources import StaleResultError
from msi_screen.next_step import Action
from msi_screen.review.listing import Listing
from msi_screen.review.rereading import Reading, Stamp, file_stamp, read_run
from msi_screen.runs.folder import CASES_TABLE, LEDGER, MANIFEST, RunFolder
from msi_screen.runs.ledger import Decision
from msi_screen.runs.views import CaseView
from msi_screen.runs.worklist import Worklist

_log = logging.getLogger(__name__)

_LEAST_REST_S = 1.0
_REST_PER_WORK = 4  # so that following a huge run takes a fifth of a core at most


class NotFoundError(InputError):
    """The run has no such case, slide or picture."""


@dataclass(frozen=True)
class Snapshot:
    """All that a request reads. New results make a new one, so a request never sees a mixture."""

    reading: Reading
    listing: Listing
    chart: ScoreChart

    @classmethod
    def of(cls, reading: Reading) -> Snapshot:
        return cls(reading, Listing(reading.worklist), ScoreChart(reading.worklist))

    @property
    def worklist(self) -> Worklist:
        return self.reading.worklist

    def case(self, case_id: str) -> CaseView:
        if case_id not in self.worklist.by_id:
            raise NotFoundError(f"this run has no case {case_id}")
        return self.worklist.by_id[case_id]


@dataclass(frozen=True)
class _Glance:
    """What takes no time to check. While it stays the same, so do the results."""

    stamps: tuple[Stamp, ...]
    busy: bool
    has_tables: bool

    @classmethod
    def at(cls, folder: RunFolder) -> _Glance:
        paths = (folder.path / MANIFEST, folder.slides.root, folder.reads.root)
        has_tables = (folder.path / CASES_TABLE).exists()
        return cls(tuple(map(file_stamp, paths)), folder.is_busy(), has_tables)


class LiveRun:
    """Reads a run folder, and inside `following()` keeps up with it and with its tables.

    All work that grows with the run is done in `catch_up`, and never under the lock that a
    decision needs.
    """

    def __init__(self, path: str | Path, progress: Progress = silent) -> None:
        self.folder = RunFolder(Path(path))
        self.snapshot = Snapshot.of(read_run(self.folder, progress=progress))
        self._lock = threading.Lock()
        self._glance = _Glance.at(self.folder)
        self._results_due = True  # one may have come between that reading and that glance
        self.revision = 0
        """Rises whenever a page may be out of date."""
        self.trouble = ""
        """Why the last attempt to follow the run or to write its tables failed, if it did."""
        # A server that was killed may have recorded a decision and not yet written it out.
        ledger, table = (file_stamp(self.folder.path / name) for name in (LEDGER, CASES_TABLE))
        self._tables_due = (ledger or ()) > (table or ()) and not self.why_no_signing

    @property
    def busy(self) -> bool:
        """Whether a run is at work in the folder."""
        return self._glance.busy

    @property
    def why_no_signing(self) -> str:
        for path in (self.folder.path, self.folder.path / LEDGER):
            if path.exists() and not os.access(path, os.W_OK):
                return (
                    "this run is read-only, so cases can be viewed but not signed; "
                    f"ask for permission to write {path}"
                )
        return ""

    @contextmanager
    def following(self) -> Iterator[None]:
        """Follow in the background, and leave the tables up to date."""
        stop = threading.Event()

        def follow() -> None:
            rest_s = _LEAST_REST_S
            while not stop.wait(rest_s):
                started = time.monotonic()
                self.catch_up()
                rest_s = max(_LEAST_REST_S, _REST_PER_WORK * (time.monotonic() - started))

        thread = threading.Thread(target=follow, name="follow-run", daemon=True)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()
            if self._tables_due:
                self.catch_up()

    def catch_up(self) -> None:
        """Take in what is new, then write every decision since the last time in one go."""
        try:
            due = self._tables_due
            # Read under the lock too, or a run's newer tables could be written over.
            with self.folder.tables_lock() if due else nullcontext():
                self._take_in_results()
                with self._lock:
                    self._take_in_ledger()
                # A run with no tables yet will write them itself, with the decisions in them.
                if due and (self._glance.has_tables or not self._glance.busy):
                    self._write_tables()
            self.trouble = ""
        except (MsiError, OSError) as error:
            if self.trouble != describe(error):
                _log.warning("The worklist or its tables may be out of date: %s", describe(error))
            self.trouble = describe(error)

    def decide(
        self,
        case_id: str,
        action: Action,
        reviewer: str,
        comment: str,
        *,
        result_id: str,
        seen: int,
    ) -> Decision:
        """Record a decision, unless the case is no longer as the reviewer saw it.

        Args:
            result_id: `CaseView.result_id` of what was on screen.
            seen: How many decisions the case had on screen.
        """
        if why := self.why_no_signing:
            raise InputError(why)
        with self._lock:
            self._take_in_ledger()
            view = self.snapshot.case(case_id)
            is_current = self.snapshot.reading.still_holds(view)
            if not is_current:
                self.snapshot.reading.forget(view)
                self._results_due = True
            if not is_current or view.result_id != result_id:
                raise StaleResultError(
                    "this case’s result has changed since you opened it, so nothing was recorded; "
                    "decide again once the new result shows"
                )
            if len(view.decisions) > seen:
                raise StaleResultError(
                    f"{view.decisions[-1].reviewer} has just decided this case, so nothing was "
                    "recorded; read that decision, and sign again to overrule it"
                )
            decision = self.snapshot.worklist.decide(case_id, action, reviewer, comment)
            self._tables_due = True
            self._take_in_ledger()
            return decision

    def _write_tables(self) -> None:
        self._tables_due = False  # first, so that a decision made meanwhile is not forgotten
        try:
            write_derived(self.snapshot.worklist)
        except BaseException:
            self._tables_due = True
            raise

    def _take_in_results(self) -> None:
        glance = _Glance.at(self.folder)
        if glance == self._glance and not self._results_due:
            return
        reading = read_run(self.folder, self.snapshot.reading)
        snapshot = self.snapshot if reading is self.snapshot.reading else Snapshot.of(reading)
        with self._lock:
            self._glance, self._results_due = glance, False
            if snapshot is not self.snapshot:
                self.snapshot = snapshot
                self.revision += 1
                self._take_in_ledger()

    def _take_in_ledger(self) -> None:
        self.snapshot.worklist.read_ledger()
        if self.snapshot.listing.take_in_ledger():
            self.revision += 1
