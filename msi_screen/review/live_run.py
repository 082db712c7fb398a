"""A run folder as it stands now, while a run may be at work in it and reviewers decide."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from msi_core.errors import InputError, MsiError, describe
from msi_screen.exports.score_chart import ScoreChart
from msi_screen.exports.sources import StaleResultError
from msi_screen.next_step import Action
from msi_screen.review.listing import Listing
from msi_screen.runs.folder import CASES_TABLE, LEDGER, MANIFEST, RunFolder
from msi_screen.runs.ledger import Decision
from msi_screen.runs.tables import write_tables
from msi_screen.runs.views import CaseView
from msi_screen.runs.worklist import Results, Worklist, open_run

_log = logging.getLogger(__name__)

_LEAST_REST_S = 1.0
_REST_PER_WORK = 4  # so that following a huge run takes a fifth of a core at most

Stamp = tuple[int, int, int] | None


class NotFoundError(InputError):
    """The run has no such case, slide or picture."""


@dataclass(frozen=True)
class Snapshot:
    """All that a request reads. New results make a new one, so a request never sees a mixture."""

    worklist: Worklist
    listing: Listing
    chart: ScoreChart

    @classmethod
    def of(cls, worklist: Worklist) -> "Snapshot":
        return cls(worklist, Listing(worklist), ScoreChart(worklist))

    def case(self, case_id: str) -> CaseView:
        if case_id not in self.worklist.by_id:
            raise NotFoundError(f"this run has no case {case_id}")
        return self.worklist.by_id[case_id]


@dataclass(frozen=True)
class _Phase:
    """Within one phase results are only added. Between two, any may have been replaced."""

    manifest: Stamp
    busy: bool
    has_tables: bool


class LiveRun:
    """Reads a run folder, and inside `following()` keeps up with it and with its tables."""

    def __init__(self, path: str | Path) -> None:
        self.folder = RunFolder(Path(path))
        self.folder.read_manifest()  # to refuse another kind of folder before locking it
        self._lock = threading.RLock()
        self._phase = self._read_phase()
        self._ledger_stamp = self._stamp(LEDGER)
        self.snapshot = Snapshot.of(open_run(path))
        self.revision = 0
        """Rises whenever a page may be out of date."""
        self.trouble = ""
        """Why the last attempt to follow the run or to write its tables failed, if it did."""
        # A server that was killed may have recorded a decision and not yet written it out.
        self._tables_due = (self._ledger_stamp or ()) > (self._stamp(CASES_TABLE) or ())

    @property
    def busy(self) -> bool:
        return self._phase.busy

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
            if self._tables_due:
                with self.folder.tables_lock():
                    pass  # if the run is writing them, wait and see them
            self._take_in_results()
            with self._lock:
                self._take_in_ledger()
            # A run with no tables yet will write them itself, with the decisions in them.
            if self._tables_due and (self._phase.has_tables or not self._phase.busy):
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
        with self._lock:
            if self._read_phase() != self._phase or self._differs_on_disk(case_id):
                self._reload()
            self._take_in_ledger()
            view = self.snapshot.case(case_id)
            if view.result_id != result_id:
                raise StaleResultError(
                    "this case’s result has changed since you opened it, so nothing was recorded; "
                    "look at the new result and decide again"
                )
            if len(view.decisions) > seen:
                raise StaleResultError(
                    f"{view.decisions[-1].reviewer} has just decided this case, so nothing was "
                    "recorded; read that decision, and sign again to overrule it"
                )
            decision = self.snapshot.worklist.decide(case_id, action, reviewer, comment)
            self.snapshot.listing.take_in_ledger()
            self._tables_due = True
            self.revision += 1
            return decision

    def _write_tables(self) -> None:
        self._tables_due = False  # first, so that a decision made meanwhile is not forgotten
        worklist = self.snapshot.worklist
        try:
            write_tables(worklist)
        except BaseException:
            self._tables_due = True
            raise
        with self._lock:  # `write_tables` read the ledger too, and may have raced a decision
            self._ledger_stamp = None
            self._take_in_ledger()

    def _take_in_results(self) -> None:
        if self._read_phase() != self._phase:
            self._reload()
        elif self._phase.busy:
            old = self.snapshot.worklist
            results = Results(dict(old.results.slides), dict(old.results.reads))
            results.load_missing(self.folder, old.manifest)
            if _count(results) > _count(old.results):
                self._show(Worklist(self.folder, old.manifest, results), self._phase, over=old)

    def _reload(self) -> None:
        phase, old = self._read_phase(), self.snapshot.worklist
        self._show(open_run(self.folder.path), phase, over=old)

    def _show(self, worklist: Worklist, phase: _Phase, *, over: Worklist) -> None:
        """The slow part needs no lock, so a decision does not wait for it."""
        snapshot = Snapshot.of(worklist)
        with self._lock:
            if self.snapshot.worklist is over:  # otherwise a later reading got here first
                self.snapshot, self._phase, self._ledger_stamp = snapshot, phase, None
                self._take_in_ledger()
                self.revision += 1

    def _take_in_ledger(self) -> None:
        stamp = self._stamp(LEDGER)
        if stamp != self._ledger_stamp:
            self.snapshot.worklist.read_ledger()
            self.snapshot.listing.take_in_ledger()
            self._ledger_stamp = stamp
            self.revision += 1

    def _differs_on_disk(self, case_id: str) -> bool:
        """A run may have added or rescored one of the case's results since the last look."""
        worklist, view = self.snapshot.worklist, self.snapshot.case(case_id)
        for slide in view.slides:
            slide_id = slide.entry.slide_id
            stored = self.folder.slides.load(slide_id, worklist.manifest.slide_keys[slide_id])
            if stored != slide.stored:
                return True
        key = worklist.manifest.read_keys.get(case_id)
        reads = self.folder.reads.load(case_id, key) if key else None
        return reads != worklist.results.reads.get(case_id)

    def _read_phase(self) -> _Phase:
        with self._lock:  # two threads that probed the run's lock at once would see each other
            busy = self.folder.is_busy()
        return _Phase(self._stamp(MANIFEST), busy, self._stamp(CASES_TABLE) is not None)

    def _stamp(self, name: str) -> Stamp:
        return file_stamp(self.folder.path / name)


def file_stamp(path: Path) -> Stamp:
    """Changes when a file is written or replaced. Stamps compare by age."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size, status.st_ino


def _count(results: Results) -> int:
    return len(results.slides) + len(results.reads)
