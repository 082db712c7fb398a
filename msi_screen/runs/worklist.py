"""The worklist: every case of a run, best first, derived from what is stored."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from msi_core.errors import InputError
from msi_screen.next_step import Action
from msi_screen.runs.folder import LEDGER, RunFolder
from msi_screen.runs.ledger import Decision, Ledger, Pick
from msi_screen.runs.records import Manifest, Stored
from msi_screen.runs.views import CaseView, view_case
from ngs_msi.result import ReadResult
from wsi_msi.result import SlideResult


@dataclass
class Results:
    """The stored results that count, by slide and by case."""

    slides: dict[str, Stored[SlideResult]] = field(default_factory=dict)
    reads: dict[str, Stored[ReadResult]] = field(default_factory=dict)

    def everything(self) -> list[Stored[SlideResult] | Stored[ReadResult]]:
        return [*self.slides.values(), *self.reads.values()]

    def load_missing(self, folder: RunFolder, manifest: Manifest) -> None:
        """Read the results that are not yet in hand."""
        for slide_id, key in manifest.slide_keys.items():
            if slide_id not in self.slides and (slide := folder.slides.load(slide_id, key)):
                self.slides[slide_id] = slide
        for case_id, key in manifest.read_keys.items():
            if case_id not in self.reads and (reads := folder.reads.load(case_id, key)):
                self.reads[case_id] = reads


class Worklist:
    """`cases` is ranked by score; those without one come last. No slide is read to build it."""

    def __init__(self, folder: RunFolder, manifest: Manifest, results: Results) -> None:
        self.folder = folder
        self.manifest = manifest
        self.results = results
        self.ledger = Ledger(folder.path / LEDGER)
        views = (
            view_case(
                case,
                [results.slides.get(slide.slide_id) for slide in case.slides],
                reads.result if (reads := results.reads.get(case.case_id)) else None,
                manifest.model,
                rationed=manifest.settings.capacity is not None,
            )
            for case in manifest.cases
        )
        self.cases = sorted(views, key=_best_first)
        self.by_id: Mapping[str, CaseView] = {view.case.case_id: view for view in self.cases}
        for rank, view in enumerate(self.cases, 1):
            view.rank = rank if view.bag else None
        self.read_ledger()

    def read_ledger(self) -> None:
        """Take in the picks and decisions, including those that others have added since."""
        for pick in self.ledger.entries(Pick):
            if view := self.by_id.get(pick.case_id):
                view.pick = view.pick or pick
        decisions = defaultdict(list)
        for decision in self.ledger.entries(Decision):
            decisions[decision.case_id].append(decision)
        for case_id in decisions.keys() & self.by_id.keys():
            self.by_id[case_id].decisions = tuple(decisions[case_id])

    def decide(self, case_id: str, action: Action, reviewer: str, comment: str = "") -> Decision:
        """Record a decision on a case as it stands here. `write_tables` then shows it."""
        if case_id not in self.by_id:
            raise InputError(f"the run has no case {case_id}")
        view = self.by_id[case_id]
        decision = Decision(
            case_id=case_id,
            action=action,
            reviewer=reviewer,
            comment=comment,
            result_id=view.result_id,
            score=view.score,
            triage=view.triage,
        )
        self.ledger.add([decision])
        self.read_ledger()
        return decision


def open_run(path: str | Path) -> Worklist:
    """The worklist of a run folder, finished or not."""
    folder = RunFolder(Path(path))
    manifest = folder.read_manifest()
    results = Results()
    results.load_missing(folder, manifest)
    return Worklist(folder, manifest, results)


def _best_first(view: CaseView) -> tuple[bool, float, str]:
    # By logit, since scores near 1 round to the same number.
    return view.bag is None, -view.bag.mean_logit if view.bag else 0.0, view.case.case_id
