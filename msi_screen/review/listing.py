"""Search, filter and sort over the worklist, in arrays, so that 100,000 cases stay quick."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field

from msi_screen.next_step import Action, NextStep
from msi_screen.runs.views import CaseView
from msi_screen.runs.worklist import Worklist
from msi_screen.triage import Triage
from ngs_msi.result import Call

PAGE_SIZE = 50

Group = Literal["all", "flagged", "problem", "unvalidated", "not_flagged", "waiting"]
Sort = Literal["rank", "case", "triage", "call", "step", "review"]
Flags = NDArray[np.bool_]

_NONE = "none"
# Each in the order in which it sorts: what most needs a pathologist comes first.
_TRIAGES = (Triage.FLAGGED, Triage.INCOMPLETE, Triage.UNVALIDATED, Triage.NOT_FLAGGED)
_CALLS = ("MSI-H", "indeterminate", "not_assessable", "failed", "MSS", _NONE)
_REVIEWS = (_NONE, *Action)
_STEPS = tuple(NextStep)


class Query(BaseModel):
    """One view of the worklist, as its URL holds it."""

    group: Group = "all"
    search: str = Field("", max_length=200)
    call: Call | Literal["none"] | None = None
    review: Action | Literal["none"] | None = None
    step: NextStep | None = None
    sort: Sort = "rank"
    reverse: bool = False
    page: int = Field(1, ge=1)


@dataclass(frozen=True)
class Place:
    """Where a case stands among those that match a query."""

    position: int | None
    """From 1. None if the case does not match, as when it has just been decided."""
    total: int
    previous: str | None
    next: str | None


def has_problem(view: CaseView) -> bool:
    """A slide or the reads failed, or could not be assessed, whatever the case's triage."""
    return (
        any(slide.has_fault for slide in view.slides)
        or bool(view.reads_fault)
        or (view.has_gaps and not view.is_waiting)
    )


class Listing:
    """A column for each thing that can be filtered or sorted, with the cases in rank order."""

    def __init__(self, worklist: Worklist) -> None:
        self._cases = cases = worklist.cases
        self._rows = {view.case.case_id: row for row, view in enumerate(cases)}
        self._texts = [_searchable(view) for view in cases]
        self._triage = np.array([_TRIAGES.index(view.triage) for view in cases])
        self._call = np.array([_CALLS.index(v.reads.call if v.reads else _NONE) for v in cases])
        self._step = np.array([_STEPS.index(view.next_step) for view in cases])
        self._review = np.zeros(len(cases), int)
        self._groups: dict[Group, Flags] = {
            "all": np.ones(len(cases), bool),
            "flagged": self._triage == _TRIAGES.index(Triage.FLAGGED),
            "problem": np.array([has_problem(view) for view in cases], bool),
            "unvalidated": self._triage == _TRIAGES.index(Triage.UNVALIDATED),
            "not_flagged": self._triage == _TRIAGES.index(Triage.NOT_FLAGGED),
            "waiting": np.array([view.is_waiting for view in cases], bool),
        }
        self.any_synthetic = any(view.synthetic for view in cases)
        self._entered = worklist.entered
        self._taken_in = 0
        self.take_in_ledger()

    def take_in_ledger(self) -> bool:
        """Call after `Worklist.read_ledger`. Says whether anything was new."""
        new = self._entered[self._taken_in :]
        self._taken_in += len(new)
        for view in new:
            row, decision = self._rows[view.case.case_id], view.decision
            self._review[row] = _REVIEWS.index(decision.action if decision else _NONE)
            self._step[row] = _STEPS.index(view.next_step)
        return bool(new)

    def counts(self) -> dict[Group, dict[str, int]]:
        """The size of each group, and how many in it a reviewer has decided."""
        decided = self._review > 0
        return {
            name: {"cases": int(members.sum()), "decided": int((members & decided).sum())}
            for name, members in self._groups.items()
        }

    def page(self, query: Query) -> tuple[list[CaseView], int, int]:
        """One page of cases, its number (the last, if asked for one beyond), and the total."""
        order = self._order(query)
        rows = order[self._matches(query)[order]]
        number = min(query.page, max(-(-len(rows) // PAGE_SIZE), 1))
        shown = rows[(number - 1) * PAGE_SIZE : number * PAGE_SIZE]
        return [self._cases[row] for row in shown], number, len(rows)

    def place_of(self, case_id: str, query: Query) -> Place:
        order = self._order(query)
        matches = self._matches(query)[order]
        at = int(np.argmax(order == self._rows[case_id]))
        before, after = order[:at][matches[:at]], order[at + 1 :][matches[at + 1 :]]
        return Place(
            position=len(before) + 1 if matches[at] else None,
            total=int(matches.sum()),
            previous=self._cases[before[-1]].case.case_id if len(before) else None,
            next=self._cases[after[0]].case.case_id if len(after) else None,
        )

    def _matches(self, query: Query) -> Flags:
        matches = self._groups[query.group].copy()
        if query.call:
            matches &= self._call == _CALLS.index(query.call)
        if query.review:
            matches &= self._review == _REVIEWS.index(query.review)
        if query.step:
            matches &= self._step == _STEPS.index(query.step)
        for word in query.search.casefold().split():
            matches &= np.array([word in text for text in self._texts], bool)
        return matches

    def _order(self, query: Query) -> NDArray[np.intp]:
        if query.sort == "rank":
            keys = np.arange(len(self._cases))
        elif query.sort == "case":
            keys = self._places_by_id
        else:
            columns = {"triage": self._triage, "call": self._call, "step": self._step}
            keys = columns.get(query.sort, self._review).astype(np.int8)
        return np.argsort(-keys if query.reverse else keys, kind="stable")  # ties stay by rank

    @cached_property
    def _places_by_id(self) -> NDArray[np.intp]:
        rows = [self._rows[case_id] for case_id in sorted(self._rows, key=str.casefold)]
        return np.argsort(rows)


def _searchable(view: CaseView) -> str:
    case = view.case
    slides = (f"{slide.slide_id} {slide.block or ''}" for slide in case.slides)
    return " ".join([case.case_id, case.patient_id, *slides, *case.carried.values()]).casefold()
