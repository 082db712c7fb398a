"""`run`: from slides and reads to the worklist, doing only the work that is not yet done."""

import math
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from msi_core.outcomes import Failed
from msi_core.progress import Progress, silent
from msi_core.runtime import Precision
from msi_screen.derived import write_derived
from msi_screen.inputs import Inputs
from msi_screen.picking import pick_for_audit, pick_for_capacity
from msi_screen.planning.plan import Plan
from msi_screen.planning.stock import Stock
from msi_screen.profiles import unused_profile_notices
from msi_screen.runs.worklist import Results, Worklist
from msi_screen.settings import RunSettings
from msi_screen.triage import Triage
from msi_screen.work.dispatch import Dispatcher
from msi_screen.work.tasks import CompleteHeatmap, Drafted, ScoreSlide
from wsi_msi.result import SlideResult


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
    inputs: Inputs,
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
        slides, reads = self.slides.reuse(manifest.slide_keys), self.reads.reuse(manifest.read_keys)
        reused = self.slides.reused + self.reads.reused
        self._note_abandoned()

        for name, scored in self._score("Scoring slides", slides):
            self.slides.receive(name, scored)
        for name, outcome in self.dispatcher.each("Calling reads", reads, self.plan.reads.task):
            self.reads.receive(name, outcome)
        worklist = self._settle_borderline_cases(self._worklist())
        self._pick(worklist)
        with folder.tables_lock():
            write_derived(worklist)
        self._complete_heatmaps(worklist)
        self._note_unused_mpp()
        vendors = filter(None, (stored.result.vendor for stored in self.results.slides.values()))
        entries = self.plan.slides.entries.values()
        self.notices += unused_profile_notices(self.settings, entries, vendors)
        return RunReport(worklist, reused, self.notices)

    def _worklist(self) -> Worklist:
        return Worklist(self.plan.folder, self.plan.manifest, self.results)

    def _note_abandoned(self) -> None:
        if abandoned := self.slides.abandoned + self.reads.abandoned:
            self.notices.append(
                f"{abandoned} inputs have failed {self.settings.max_attempts} times and were not "
                "tried again. Replace them, or raise max_attempts or timeout_s."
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

    def _score(
        self, stage: str, slide_ids: list[str], precision: Precision | None = None
    ) -> Iterator[tuple[str, Drafted[SlideResult] | Failed]]:
        def task_for(slide_id: str) -> ScoreSlide:
            job = self.plan.slides.job(slide_id, precision)
            return ScoreSlide(job, pictures=self.settings.pictures == "always")

        return self.dispatcher.each(stage, slide_ids, task_for)

    def _settle_borderline_cases(self, worklist: Worklist) -> Worklist:
        """A slide that fails here keeps its score, and its case stays undecided."""
        slide_ids = [slide_id for view in worklist.cases for slide_id in view.borderline]
        for name, outcome in self._score(
            "Rescoring cases near the threshold", slide_ids, "float32"
        ):
            if isinstance(outcome, Failed):
                self.notices.append(f"{name} could not be scored in float32: {outcome.reason}")
            else:
                self.slides.receive(name, outcome)
        return self._worklist() if slide_ids else worklist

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
