"""The worklist: every case of a run, best first, derived from what is stored."""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import ValidationError

from msi_core.errors import InputError
from msi_core.progress import Progress, silent
from msi_screen.cases import Case
from msi_screen.next_step import Action
from msi_screen.runs.folder import LEDGER, RunFolder
from msi_screen.runs.ledger import Decision, Ledger, Pick
from msi_screen.runs.records import Manifest, Stored
from msi_screen.runs.views import CaseView, view_case
from ngs_msi.result import ReadResult
from wsi_msi.result import SlideResult

_CASES_A_STEP = 1000


@dataclass
class Results:
    """The stored results that count, by slide and by case."""

    slides: dict[str, Stored[SlideResult]] = field(default_factory=dict)
    reads: dict[str, Stored[ReadResult]] = field(default_factory=dict)

    def everything(self) -> list[Stored[SlideResult] | Stored[ReadResult]]:
        return [*self.slides.values(), *self.reads.values()]

    def load_missing(
        self,
        folder: RunFolder,
        manifest: Manifest,
        cases: Sequence[Case],
        progress: Progress = silent,
    ) -> None:
        """Read the results of these cases that are not yet in hand."""
        for done, case in enumerate(cases, 1):
            for entry in case.slides:
                name, key = entry.slide_id, manifest.slide_keys[entry.slide_id]
                if name not in self.slides and (slide := folder.slides.load(name, key)):
                    self.slides[name] = slide
            name, key = case.case_id, manifest.read_keys.get(case.case_id, "")
            if key and name not in self.reads and (reads := folder.reads.load(name, key)):
                self.reads[name] = reads
            if len(cases) > _CASES_A_STEP and (done % _CASES_A_STEP == 0 or done == len(cases)):
                progress("Reading cases", done, len(cases))

    def view(self, case: Case, manifest: Manifest) -> CaseView:
        """A case with these results, and as yet no rank, pick or decision."""
        reads = self.reads.get(case.case_id)
        return view_case(
            case,
            [self.slides.get(slide.slide_id) for slide in case.slides],
            reads.result if reads else None,
            manifest.model,
            rationed=manifest.settings.capacity is not None,
        )


class Worklist:
    """`cases` is ranked by score; those without one come last. No slide is read to build it."""

    def __init__(self, folder: RunFolder, manifest: Manifest, results: Results) -> None:
        self.folder = folder
        self.manifest = manifest
        self.results = results
        self.ledger = Ledger(folder.path / LEDGER)
        self.cases = sorted(
            (results.view(case, manifest) for case in manifest.cases), key=_best_first
        )
        self.by_id: Mapping[str, CaseView] = {view.case.case_id: view for view in self.cases}
        for rank, view in enumerate(self.cases, 1):
            view.rank = rank if view.bag else None
        self.entered: list[CaseView] = []
        """The case of each pick and decision, in the order in which they were taken in."""
        self._picks_read = self._decisions_read = 0
        self._reading_ledger = threading.Lock()
        self.read_ledger()

    def read_ledger(self) -> None:
        """Take in the picks and decisions that anyone has added since the last time."""
        with self._reading_ledger:
            for pick in self.ledger.entries(Pick, after=self._picks_read):
                self._picks_read += 1
                if view := self.by_id.get(pick.case_id):
                    view.pick = view.pick or pick
                    self.entered.append(view)
            for decision in self.ledger.entries(Decision, after=self._decisions_read):
                self._decisions_read += 1
                if view := self.by_id.get(decision.case_id):
                    view.decisions += (decision,)
                    self.entered.append(view)

    def decide(self, case_id: str, action: Action, reviewer: str, comment: str = "") -> Decision:
        """Record a decision on a case as it stands here. `write_tables` then shows it."""
        if case_id not in self.by_id:
            raise InputError(f"the run has no case {case_id}")
        view = self.by_id[case_id]
        try:
            decision = Decision(
                case_id=case_id,
                action=action,
                reviewer=reviewer,
                comment=comment,
                result_id=view.result_id,
                score=view.score,
                triage=view.triage,
            )
        except ValidationError as error:
            fault = error.errors()[0]
            raise InputError(f"the decision's {fault['loc'][0]}: {fault['msg']}") from error
        self.ledger.add([decision])
        self.read_ledger()
        return decision


def open_run(path: str | Path, *, progress: Progress = silent) -> Worklist:
    """The worklist of a run folder, finished or not."""
    folder = RunFolder(Path(path))
    return load_worklist(folder, folder.read_manifest(), progress)


def load_worklist(folder: RunFolder, manifest: Manifest, progress: Progress) -> Worklist:
    """The worklist of the cases in `manifest`, with their stored results."""
    results = Results()
    results.load_missing(folder, manifest, manifest.cases, progress)
    return Worklist(folder, manifest, results)


def _best_first(view: CaseView) -> tuple[bool, float, str]:
    # By logit, since scores near 1 round to the same number.
    return view.bag is None, -view.bag.mean_logit if view.bag else 0.0, view.case.case_id
