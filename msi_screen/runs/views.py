"""A case as it stands: its slides pooled and triaged, with its tests and decisions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from msi_core.fingerprint import digest
from msi_core.labels import Label
from msi_core.pooling import BagSummary, merge
from msi_screen.cases import Case, SlideEntry
from msi_screen.gleason import grade_outside
from msi_screen.next_step import Action, CaseState, NextStep, next_step
from msi_screen.runs.ledger import Decision, Pick
from msi_screen.runs.records import ModelCopy, Stored
from msi_screen.triage import SlideFindings, Triage, triage
from ngs_msi.result import ReadResult
from wsi_msi.margin import is_near_threshold
from wsi_msi.result import Cause, SlideResult

_PENDING = SlideResult(status="failed", reason="not scored yet: the run has not finished")


class SlideView(NamedTuple):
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

    @property
    def has_fault(self) -> bool:
        """The run has examined it, and gave it no score, or left tissue of it unscored."""
        return self.stored is not None and (self.score is None or self.result.tissue_unscored)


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
    borderline: tuple[str, ...]
    """The slides whose fast path may have moved the case across the threshold."""
    reads: ReadResult | None
    model: ModelCopy
    rationed: bool
    synthetic: bool
    """Whether anything here rests on generated data."""
    rank: int | None = None
    pick: Pick | None = None
    decisions: tuple[Decision, ...] = ()
    """Oldest first."""

    @property
    def reads_pending(self) -> bool:
        return self.reads is None and self.case.tumor_bam is not None

    @property
    def reads_fault(self) -> str:
        """Why its reads failed or could not be assessed, if that is so."""
        if self.reads and self.reads.call in ("failed", "not_assessable"):
            return self.reads.reason or self.reads.call
        return ""

    @property
    def is_waiting(self) -> bool:
        """The run has yet to reach some of its slides or its reads, or to rescore them."""
        unscored = any(slide.stored is None for slide in self.slides)
        return unscored or self.reads_pending or bool(self.borderline)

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
                reads_pending=self.reads_pending,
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
        if Label.MSI_H in results:
            return Label.MSI_H
        return Label.MSS if Label.MSS in results else None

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
    slides = _view_slides(case, stored, model)
    counted = [slide for slide in slides if slide.in_bag]
    bags = [bag for slide in counted if (bag := slide.result.bag)]
    pooled, point = merge(bags) if bags else None, model.spec.operating_point
    borderline = _borderline(counted, pooled, model)
    gaps = [gap for slide in slides if (gap := _gap(slide, any_scored=bool(bags)))]
    if borderline:
        gaps.append("it is near the threshold, and has yet to be scored in float32")
    findings = SlideFindings(
        score=model.spec.calibration.score(pooled.mean_logit) if pooled else None,
        threshold=point.threshold if point else None,
        gaps=tuple(gaps),
        strange=tuple(why for slide in counted if (why := _strangeness(slide, model))),
        outside_population=_outside_population(case, model.spec.population.min_gleason),
    )
    verdict, reason = triage(findings)
    if bags:
        reason = "; ".join([reason, *filter(None, map(_other_stain, slides))])
    synthetic_slides = any(model.synthetic or slide.result.synthetic for slide in slides)
    return CaseView(
        case=case,
        slides=slides,
        bag=pooled,
        score=findings.score,
        triage=verdict,
        triage_reason=reason,
        has_gaps=bool(findings.gaps),
        borderline=borderline,
        reads=reads,
        model=model,
        rationed=rationed,
        synthetic=synthetic_slides or (reads is not None and reads.synthetic),
    )


def _view_slides(
    case: Case, stored: Sequence[Stored[SlideResult] | None], model: ModelCopy
) -> tuple[SlideView, ...]:
    slides, scans_in_bag = [], set()
    for entry, record in zip(case.slides, stored, strict=True):
        if record is None or record.result.bag is None:
            slides.append(SlideView(entry, record, score=None, in_bag=False))
            continue
        # A fingerprint only samples a file, so a copy must also have as much tissue.
        scan = (record.fingerprint, record.result.tissue_mm2)
        in_bag = not entry.benign and scan not in scans_in_bag
        if in_bag:
            scans_in_bag.add(scan)
        score = model.spec.calibration.score(record.result.bag.mean_logit)
        slides.append(SlideView(entry, record, score, in_bag))
    return tuple(slides)


def _borderline(
    counted: Sequence[SlideView], pooled: BagSummary | None, model: ModelCopy
) -> tuple[str, ...]:
    fast = {
        s.entry.slide_id: s.result.numeric_path or "" for s in counted if s.result.is_approximate
    }
    near = pooled and fast and is_near_threshold(pooled.mean_logit, fast.values(), model.spec)
    return tuple(fast) if near else ()


def _other_stain(slide: SlideView) -> str | None:
    if slide.result.cause is Cause.NOT_HE and not slide.result.tissue_unscored:
        return f"slide {slide.entry.slide_id} is left out, as it is not H&E"
    return None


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


def _outside_population(case: Case, least: int | None) -> str | None:
    if not (grade := grade_outside(case.carried, least)):
        return None
    written = f"{grade.column} is '{grade.written}'"
    return f"the model is validated for Gleason {least} and up, and {written}"
