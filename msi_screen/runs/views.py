"""A case as it stands: its slides pooled and triaged, with its tests and decisions."""

from collections.abc import Sequence
from dataclasses import dataclass

from msi_core.fingerprint import digest
from msi_core.labels import Label
from msi_core.pooling import BagSummary, merge
from msi_core.tables import is_missing
from msi_screen.cases import Case, SlideEntry
from msi_screen.gleason import gleason_score, least_score_of_grade_group
from msi_screen.next_step import Action, CaseState, NextStep, next_step
from msi_screen.runs.ledger import Decision, Pick
from msi_screen.runs.records import ModelCopy, Stored
from msi_screen.triage import SlideFindings, Triage, triage
from ngs_msi.result import ReadResult
from wsi_msi.result import SlideResult

_PENDING = SlideResult(status="failed", reason="not scored yet: the run has not finished")


@dataclass(frozen=True, slots=True)
class SlideView:
    """One slide of a case."""

    entry: SlideEntry
    stored: Stored[SlideResult] | None
    """None while the slide waits for a run."""
    score: float | None
    in_bag: bool
    """It counts towards its case: scored, not benign, and not a copy of another slide."""

    @property
    def result(self) -> SlideResult:
        return self.stored.result if self.stored else _PENDING


@dataclass(slots=True)
class CaseView:
    """One row of the worklist. The worklist sets the fields that have defaults."""

    case: Case
    slides: tuple[SlideView, ...]
    bag: BagSummary | None
    """The pooled bag of all its slides, with each member's logit."""
    score: float | None
    triage: Triage
    triage_reason: str
    has_gaps: bool
    reads: ReadResult | None
    model: ModelCopy
    rationed: bool
    rank: int | None = None
    pick: Pick | None = None
    decisions: tuple[Decision, ...] = ()
    """Oldest first."""

    @property
    def synthetic(self) -> bool:
        """Whether anything here rests on generated data."""
        slides = any(slide.result.synthetic for slide in self.slides)
        reads = self.reads is not None and self.reads.synthetic
        return slides or reads or (self.model.synthetic and bool(self.slides))

    @property
    def best_slide(self) -> SlideView | None:
        """The slide to take material from: the one in the bag with the highest score."""
        return max((s for s in self.slides if s.in_bag), key=lambda s: s.score or 0, default=None)

    @property
    def result_id(self) -> str:
        """Changes with the slides (its first half) or with what was made of them (its second)."""
        scans = sorted(slide.stored.fingerprint or "" for slide in self.slides if slide.stored)
        call = self.reads and self.reads.call
        findings = digest(self.model.checksum, self.score, self.triage, call)
        return f"{digest(scans)[:12]}-{findings[:12]}"

    @property
    def decision(self) -> Decision | None:
        """The latest decision, unless it was not to sequence and its grounds have changed.

        New slides meet a request to rescan. They also reopen a declined case, as a new flag does.
        """
        latest = self.decisions[-1] if self.decisions else None
        if latest is None or latest.action is Action.SEND:
            return latest
        same_scans = latest.result_id.split("-")[0] == self.result_id.split("-")[0]
        newly_flagged = self.triage is Triage.FLAGGED and latest.triage != Triage.FLAGGED
        return latest if same_scans and not newly_flagged else None

    @property
    def next_step(self) -> NextStep:
        decision = self.decision
        return next_step(
            CaseState(
                triage=self.triage,
                has_gaps=self.has_gaps,
                ngs_call=self.reads.call if self.reads else None,
                reads_pending=self.reads is None and self.case.tumor_bam is not None,
                outside_result=self.case.outside_result,
                action=decision.action if decision else None,
                picked=self.pick is not None,
                rationed=self.rationed,
            )
        )

    @property
    def confirmed(self) -> Label | None:
        """MSI-H if any test says so; otherwise MSS if one does."""
        results = (self.reads and self.reads.call, self.case.outside_result)
        return next((label for label in (Label.MSI_H, Label.MSS) if label in results), None)

    @property
    def reason(self) -> str:
        """Why the case stands as it does, most decisive first."""
        parts = ["SYNTHETIC DATA"] if self.synthetic else []
        outside = self.case.outside_result
        if self.reads and {self.reads.call, outside} == {Label.MSI_H, Label.MSS}:
            parts.append("the two tests disagree")
        if self.confirmed is Label.MSI_H and self.triage is Triage.NOT_FLAGGED:
            parts.append("the slides missed this case")
        if self.reads:
            parts.append(f"sequencing: {self.reads.call} ({self.reads.reason})")
        if outside:
            parts.append(f"{self.case.outside_method or 'outside result'}: {outside}")
        if decision := self.decision:
            earlier = "" if decision.result_id == self.result_id else ", on an earlier result"
            parts.append(f"reviewer's decision: {decision.action}{earlier}")
        if self.next_step is NextStep.SEQUENCE and (best := self.best_slide):
            audit = "audit sample: " if self.pick and self.pick.kind == "audit" else ""
            block = f"block {best.entry.block}, " if best.entry.block else ""
            parts.append(f"{audit}sequence {block}slide {best.entry.slide_id}")
        if self.slides or not (self.reads or outside):
            parts.append(self.triage_reason)
        return "; ".join(parts)


def view_case(
    case: Case,
    stored: Sequence[Stored[SlideResult] | None],
    reads: ReadResult | None,
    model: ModelCopy,
    *,
    rationed: bool,
) -> CaseView:
    """Pool a case's stored slides, one for each of `case.slides`, and triage it."""
    spec = model.spec
    slides = []
    bags: dict[str | None, BagSummary] = {}
    for entry, record in zip(case.slides, stored, strict=True):
        bag = record.result.bag if record else None
        in_bag = False
        if record and bag and not entry.benign and record.fingerprint not in bags:
            bags[record.fingerprint], in_bag = bag, True
        score = spec.calibration.score(bag.mean_logit) if bag else None
        slides.append(SlideView(entry, record, score, in_bag))
    pooled = merge(list(bags.values())) if bags else None
    findings = SlideFindings(
        score=spec.calibration.score(pooled.mean_logit) if pooled else None,
        threshold=spec.operating_point.threshold if spec.operating_point else None,
        gaps=tuple(filter(None, (_gap(slide, any_scored=bool(bags)) for slide in slides))),
        strange=tuple(filter(None, (_strangeness(s, model) for s in slides if s.in_bag))),
        outside_population=_outside_population(case, model),
    )
    verdict, why = triage(findings)
    has_gaps = bool(findings.gaps)
    return CaseView(
        case, tuple(slides), pooled, findings.score, verdict, why, has_gaps, reads, model, rationed
    )


def _gap(slide: SlideView, *, any_scored: bool) -> str | None:
    """Why this slide leaves the case incomplete. Beside a scored one, blank glass does not."""
    name, result = f"slide {slide.entry.slide_id}", slide.result
    if slide.entry.benign:
        return None if any_scored else f"{name} is marked as benign"
    if result.status == "failed" or result.tissue_unscored or not any_scored:
        return f"{name}: {result.reason}"
    return None


def _strangeness(slide: SlideView, model: ModelCopy) -> str | None:
    name = f"slide {slide.entry.slide_id}"
    if model.synthetic and not slide.result.synthetic:
        return f"{name} is real, and the model was trained on synthetic slides"
    appearance = model.spec.appearance
    if appearance and (departures := appearance.departures(slide.result.traits)):
        return f"{name} is unlike the model's training slides ({', '.join(departures)} theirs)"
    return None


def _outside_population(case: Case, model: ModelCopy) -> str | None:
    least = model.spec.population.min_gleason
    for column, score_of in ("gleason", gleason_score), ("grade_group", least_score_of_grade_group):
        written = case.carried.get(column, "")
        if least is None or is_missing(written) or written.lower() == "unknown":
            continue
        if (score_of(written) or 0) >= least:
            return None
        return f"the model is validated for Gleason {least} and up, and {column} is '{written}'"
    return None  # Hu et al. kept cases of unknown grade
