"""A case's result in plain words. The review page, the report and FHIR all say the same."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterator

from msi_core.operating_point import OperatingPoint
from msi_screen.next_step import ADVICE, Action, NextStep
from msi_screen.pages.content import SYNTHETIC, UNVALIDATED, Banner
from msi_screen.pages.wording import ABSENT, interval, percent, significant
from msi_screen.runs.ledger import Decision
from msi_screen.runs.records import ModelCopy
from msi_screen.runs.views import CaseView, SlideView
from msi_screen.triage import Triage
from ngs_msi.result import Call, ReadResult

Fact = tuple[str, str]
"""A label and its value."""

TRIAGE_WORDS = {
    Triage.FLAGGED: "Flagged",
    Triage.NOT_FLAGGED: "Not flagged",
    Triage.UNVALIDATED: "Unvalidated",
    Triage.INCOMPLETE: "Incomplete",
}
ACTION_WORDS = {
    Action.SEND: "Sent to sequencing",
    Action.DECLINE: "Declined",
    Action.RESCAN: "Rescan requested",
}
CALL_WORDS: dict[Call, str] = {
    "MSI-H": "MSI-H",
    "MSS": "MSS",
    "indeterminate": "Indeterminate",
    "not_assessable": "Not assessable",
    "failed": "Failed",
}
STATUS_WORDS = {
    "scored": "Scored",
    "not_assessable": "Not assessable",
    "failed": "Failed",
    "waiting": "Not scored yet",
}
_COLOUR_WORDS = {
    "embedded": "corrected with the file’s profile",
    "settings": "corrected with the scanner’s profile",
    "none": "as scanned (no profile)",
    "damaged": "as scanned (damaged profile)",
}


def sentence(text: str) -> str:
    """A reason, which tables keep in lower case, as it stands by itself."""
    return f"{text[:1].upper()}{text[1:].rstrip('.')}." if text else ""


def score_text(score: float | None) -> str:
    """To three digits, like a threshold. No score is certain, so none reads as 0 or 1."""
    if score is None:
        return ABSENT
    if 0.001 <= score <= 0.999:
        return f"{score:#.3g}"
    return "<0.001" if score < 0.5 else ">0.999"


def _score_range(low: float, high: float) -> str:
    ends = score_text(low), score_text(high)
    return ends[0] if ends[0] == ends[1] else " to ".join(ends)


def advice(view: CaseView) -> str:
    """The next step. A slide that only waits for its run needs no rescan."""
    if view.next_step is NextStep.RESCAN and view.is_waiting and view.decision is None:
        return "Wait for the run to finish"
    return ADVICE[view.next_step]


def signature(view: CaseView) -> Decision | None:
    """The decision that signs this very result. A request to rescan signs nothing."""
    decision = view.decision
    if decision and decision.result_id == view.result_id and decision.action is not Action.RESCAN:
        return decision
    return None


def step_remarks(view: CaseView) -> str:
    """The case's reason, less what a page already says beside the score, the call and on top."""
    reason = view.reason.removeprefix("SYNTHETIC DATA").removesuffix(view.triage_reason)
    if view.reads:
        reason = reason.replace(f" ({view.reads.reason})", "")
    return sentence(reason.strip("; "))


def warnings(model: ModelCopy, *, synthetic: bool, unvalidated: bool) -> list[Banner]:
    """What a reader must know before looking at any score."""
    banners = [SYNTHETIC] if synthetic else []
    if unvalidated:
        about = "" if model.spec.operating_point else model.spec.description
        banners.append(Banner(UNVALIDATED.heading, f"{UNVALIDATED.text} {about}".strip()))
    return banners


def case_warnings(view: CaseView) -> list[Banner]:
    no_threshold = view.model.spec.operating_point is None and bool(view.slides)
    unvalidated = no_threshold or view.triage is Triage.UNVALIDATED
    return warnings(view.model, synthetic=view.synthetic, unvalidated=unvalidated)


def applied_point(view: CaseView) -> OperatingPoint | None:
    """The model's validation, if it speaks for this case."""
    decided = view.triage in (Triage.FLAGGED, Triage.NOT_FLAGGED)
    return view.model.spec.operating_point if decided else None


def member_scores(view: CaseView) -> list[float]:
    """The score that each member of the ensemble would give alone."""
    logits = view.bag.logits if view.bag else ()
    return [view.model.spec.calibration.score(logit) for logit in logits]


def meaning(view: CaseView) -> str:
    """What the score says about MSI-H. Where the validation does not apply, it gives no rate."""
    if view.score is None:
        return "There is no slide score, so the slides say nothing about MSI status."
    if view.triage is Triage.INCOMPLETE:
        return "Some tissue went unscored, so this score does not show that the risk is low."
    point = applied_point(view)
    if point is None:
        return "This score only orders cases. It is not a risk, and it rules nothing out."
    cases = "synthetic validation cases" if view.model.synthetic else "validation cases"
    band = next(
        (b for b in point.bands if b.low <= view.score < b.high or b.high == view.score == 1), None
    )
    if band is None:
        return f"None of the {cases} had a score like this one."
    low, high = math.floor(100 * band.rate_ci[0]), math.ceil(100 * band.rate_ci[1])
    alike = f"{cases} with a score like this"
    # "Fewer than 1 in 100" would claim far too much for none of 20.
    if band.positives == 0:
        rate = f"None of the {band.cases:,} {alike} was MSI-high, but up to {high} in 100 may be."
    elif band.positives == band.cases:
        rate = f"All {band.cases:,} {alike} were MSI-high; expect at least {low} in 100."
    else:
        rate = (
            f"{_in_100(band.rate).capitalize()} {alike} were MSI-high "
            f"(95% interval {low} to {high}, from {band.cases:,} cases)."
        )
    return f"{rate} The whole validation cohort had {_in_100(point.prevalence)}."


def _in_100(share: float) -> str:
    if share < 0.01:
        return "fewer than 1 in 100"
    return "more than 99 in 100" if share > 0.99 else f"about {round(100 * share)} in 100"


def score_facts(view: CaseView, ranked_cases: int) -> Iterator[Fact]:
    """Where the score stands: in the run, in the validation, and among the members."""
    if view.score is None:
        return
    point, members = applied_point(view), member_scores(view)
    yield "Rank in this run", f"{view.rank:,} of {ranked_cases:,} scored"
    if point:
        # The middle of a tie, so that a score shared by many is neither top nor bottom.
        quantiles = point.score_quantiles
        place = (bisect_left(quantiles, view.score) + bisect_right(quantiles, view.score)) // 2
        yield "In the validation cohort", f"percentile {min(max(place - 1, 0), 100)}"
    if len(members) > 1:
        spread = _score_range(min(members), max(members))
        if point:
            spread += f"; {sum(score >= point.threshold for score in members)} would flag"
        yield f"The model’s {len(members)} members", spread


def model_facts(model: ModelCopy) -> Iterator[Fact]:
    """Which model scored the slides, and how well it did on cases that it had not seen."""
    yield "Slide model", f"{model.name} ({model.checksum[:12]})"
    if point := model.spec.operating_point:
        kind = "synthetic cases" if model.synthetic else "cases"
        yield "Validated on", f"{point.cases:,} {kind}, {point.positives:,} MSI-high"
        yield "Threshold", significant(point.threshold)
        for name, share, bounds in (
            ("Sensitivity", point.sensitivity, point.sensitivity_ci),
            ("Specificity", point.specificity, point.specificity_ci),
        ):
            yield name, f"{percent(share)} ({interval(bounds, percent)})"
    else:
        yield "Threshold", "none has been validated"


def case_facts(view: CaseView) -> Iterator[Fact]:
    """What the sheet says. Its `label` is left out: that is for evaluation, and would bias."""
    case = view.case
    if case.patient_id != case.case_id:
        yield "Patient", case.patient_id
    if case.outside_result:
        yield case.outside_method or "Outside result", str(case.outside_result)
    if case.tumor_percent is not None:
        yield "Tumour content", f"{case.tumor_percent:g}%"
    if view.pick:
        why = "at random, for the audit" if view.pick.kind == "audit" else "by rank"
        yield "Picked for sequencing", f"{why}, on {view.pick.time[:10]}"
    for column, cell in case.carried.items():
        if cell:
            yield column.replace("_", " ").capitalize(), cell


def slide_status(slide: SlideView) -> str:
    """A key of STATUS_WORDS. The tables count a slide that waits for its run as failed."""
    return slide.result.status if slide.stored else "waiting"


def slide_notes(slide: SlideView) -> str:
    """Why a slide has no score, or what to bear in mind beside its score."""
    notes = [sentence(slide.result.reason)]
    if slide.score is not None and not slide.in_bag:
        why = "the sheet marks it as benign" if slide.entry.benign else "it is a copy of another"
        notes.append(f"It does not count towards the case: {why}.")
    return " ".join(filter(None, notes))


def slide_facts(slide: SlideView) -> Iterator[Fact]:
    result = slide.result
    if slide.entry.block:
        yield "Block", slide.entry.block
    if result.tissue_mm2 is not None:
        yield "Tissue found", _area(result.tissue_mm2)
    if result.marker_mm2:
        yield "Marker ink", _area(result.marker_mm2)
    if result.tiles:
        yield "Tiles in the score", f"{result.tiles:,} of {result.tiles + result.unsampled:,}"
    if result.mpp:
        yield "Scan", f"{result.mpp:.3g} µm/px"
    if result.icc:
        yield "Colour", _COLOUR_WORDS.get(result.icc, result.icc)


def _area(mm2: float) -> str:
    return "<0.01 mm²" if 0 < mm2 < 0.01 else f"{mm2:.{2 if mm2 < 10 else 1}f} mm²"


def read_facts(reads: ReadResult) -> Iterator[Fact]:
    """The figures behind a sequencing call. One that was not measured is left out."""
    if reads.score is not None:
        yield "Network score", score_text(reads.score)
    if reads.ci_low is not None and reads.ci_high is not None:
        yield "Its interval", _score_range(reads.ci_low, reads.ci_high)
    if reads.loci_used is not None:
        yield "Loci used", f"{reads.loci_used:,}"
    if reads.unstable_percent is not None:
        yield "Unstable by length", f"{reads.unstable_percent:.1f}% of loci"
    if reads.tumor_depth is not None and reads.normal_depth is not None:
        yield "Depth, tumour / normal", f"{reads.tumor_depth:.0f}× / {reads.normal_depth:.0f}×"
    if reads.model:
        yield "Reads model", reads.model
