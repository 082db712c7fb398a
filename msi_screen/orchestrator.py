"""`run`: from slides and reads to the worklist, doing only the work that is not yet done."""

import math
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from msi_core.outcomes import Failed
from msi_core.progress import Progress, silent
from msi_screen.picking import pick_for_audit, pick_for_capacity
from msi_screen.planning.plan import Plan
from msi_screen.planning.stock import Stock
from msi_screen.runs.tables import write_tables
from msi_screen.runs.worklist import Results, Worklist
from msi_screen.settings import RunSettings
from msi_screen.summary.page import write_summary
from msi_screen.triage import Triage
from msi_screen.work.dispatch import Dispatcher
from msi_screen.work.tasks import CompleteHeatmap, ScoreSlide
from wsi_msi.margin import is_near_threshold


@dataclass(frozen=True)
class RunReport:
    """What one call of `run` left behind."""

    worklist: Worklist
    reused: int
    """Results, of slides and of reads, that an earlier run had already made."""
    notices: list[str] = field(default_factory=list)

    @property
    def failures(self) -> int:
        return sum(stored.failed for stored in self.worklist.results.everything())


def run(
    inputs: Sequence[str | Path],
    out: str | Path,
    settings: RunSettings | None = None,
    *,
    progress: Progress = silent,
) -> RunReport:
    """Score slides, call reads, and write the worklist into the run folder `out`.

    Each input is a slide, a folder of slides or a case sheet. A bad request raises `InputError`
    before any work. A bad slide or pair of read files gets a `failed` row, and the rest go on.
    """
    plan = Plan(inputs, Path(out), settings or RunSettings(), progress)
    with plan.folder.exclusive(), closing(Dispatcher(plan.settings, progress)) as dispatcher:
        return _Run(plan, dispatcher).finish()


class _Run:
    """The stages of a run, in order. Each can be killed and taken up again."""

    def __init__(self, plan: Plan, dispatcher: Dispatcher) -> None:
        self.plan = plan
        self.settings = plan.settings
        self.dispatcher = dispatcher
        self.results = Results()
        self.notices = list(plan.notices)
        self.slides = Stock(plan.slides, self.results.slides)
        self.reads = Stock(plan.reads, self.results.reads)

    def finish(self) -> RunReport:
        folder, manifest = self.plan.folder, self.plan.manifest
        folder.begin(manifest)
        slides = self.slides.reuse(manifest.slide_keys, self.settings.max_attempts)
        reads = self.reads.reuse(manifest.read_keys, self.settings.max_attempts)
        if self.settings.precision == "float32":
            slides += [name for name, s in self.results.slides.items() if s.result.is_approximate]
        reused = sum(not stored.failed for stored in self.results.everything())
        self._note_abandoned()

        self._score("Scoring slides", slides)
        for name, outcome in self.dispatcher.each("Calling reads", reads, self.plan.reads.task):
            self.reads.receive(name, outcome)
        worklist = self._worklist()
        if borderline := self._borderline_slides(worklist):
            self._score("Rescoring cases near the threshold", borderline, exact=True)
            worklist = self._worklist()
        self._pick(worklist)
        write_tables(worklist)
        write_summary(worklist)
        self._complete_heatmaps(worklist)
        self._note_unused_mpp()
        return RunReport(worklist, reused, self.notices)

    def _worklist(self) -> Worklist:
        return Worklist(self.plan.folder, self.plan.manifest, self.results)

    def _note_abandoned(self) -> None:
        if abandoned := self.slides.abandoned + self.reads.abandoned:
            self.notices.append(
                f"{abandoned} inputs have failed {self.settings.max_attempts} times and were not "
                "tried again. Replace them, or raise max_attempts."
            )

    def _note_unused_mpp(self) -> None:
        stated = [
            name
            for name, stored in self.results.slides.items()
            if self.settings.mpp and stored.result.mpp and not self.plan.slides.entries[name].mpp
            if not math.isclose(stored.result.mpp, self.settings.mpp, rel_tol=0.05)
        ]
        if stated:
            self.notices.append(
                f"Slides that state a pixel size other than --mpp, and keep it: {len(stated):,} "
                f"(such as {stated[0]}). Only the sheet's mpp column overrules a file."
            )

    def _score(self, stage: str, slide_ids: list[str], *, exact: bool = False) -> None:
        def task_for(slide_id: str) -> ScoreSlide:
            job = self.plan.slides.job(slide_id, "float32" if exact else None)
            return ScoreSlide(job, pictures=self.settings.pictures == "always")

        for slide_id, outcome in self.dispatcher.each(stage, slide_ids, task_for):
            self.slides.receive(slide_id, outcome)

    def _borderline_slides(self, worklist: Worklist) -> list[str]:
        """Those whose fast path could have moved their case across the threshold."""
        borderline = []
        for view in worklist.cases:
            fast = [slide for slide in view.slides if slide.in_bag and slide.result.is_approximate]
            paths = {slide.result.numeric_path or "" for slide in fast}
            if view.bag and fast and is_near_threshold(view.bag.mean_logit, paths, self.plan.model):
                borderline += [slide.entry.slide_id for slide in fast]
        return borderline

    def _pick(self, worklist: Worklist) -> None:
        settings = self.settings
        picks = pick_for_audit(worklist.cases, settings.audit_share, settings.audit_seed)
        if settings.capacity is not None:
            picks += pick_for_capacity(worklist.cases, settings.capacity)
        if picks:
            worklist.ledger.add(picks)
        wanted = settings.capacity is not None or settings.audit_share
        if wanted and self.plan.model.operating_point is None:
            self.notices.append("Nobody was picked, as the model has no validated threshold.")

    def _complete_heatmaps(self, worklist: Worklist) -> None:
        """Last, since nothing in the worklist depends on it."""
        stored = self.results.slides
        partial = [
            slide.entry.slide_id
            for view in worklist.cases
            if view.triage is Triage.FLAGGED
            for slide in view.slides
            if slide.in_bag and slide.result.unsampled
            if not stored[slide.entry.slide_id].whole_heatmap
        ]

        def task_for(slide_id: str) -> CompleteHeatmap:
            folder = self.plan.folder.slides.folder(slide_id)
            return CompleteHeatmap(self.plan.slides.job(slide_id), folder, stored[slide_id].result)

        for slide_id, outcome in self.dispatcher.each("Completing heatmaps", partial, task_for):
            if isinstance(outcome, Failed):
                self.notices.append(f"The heatmap of {slide_id} is partial: {outcome.reason}")
            else:
                self.slides.receive_heatmap(slide_id, outcome)
