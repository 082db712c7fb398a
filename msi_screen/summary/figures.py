"""The counts that summarise a run, for the terminal and the summary page alike."""

import bisect
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from msi_core.labels import Label
from msi_core.operating_point import OperatingPoint
from msi_screen.next_step import NextStep
from msi_screen.runs.views import CaseView, SlideView
from msi_screen.runs.worklist import Worklist
from msi_screen.triage import Triage

FEWEST_FOR_DRIFT = 30


@dataclass(frozen=True)
class Funnel:
    """Each counter parts a whole: the files seen, the slides, or the cases."""

    files: dict[str, int]
    slides: dict[str, int]
    triage: dict[str, int]
    tests: dict[str, int]
    next_steps: dict[str, int]


def funnel(worklist: Worklist) -> Funnel:
    """From the files seen to the cases confirmed."""
    cases = worklist.cases
    slides = Counter(slide.result.status for view in cases for slide in view.slides)
    triages = Counter(view.triage for view in cases)
    tests = Counter(_test_state(view) for view in cases)
    steps = Counter(view.next_step for view in cases)
    return Funnel(
        files={"slides": slides.total(), "skipped": len(worklist.manifest.skipped)},
        slides={status: slides[status] for status in ("scored", "not_assessable", "failed")},
        triage={triage.value: triages[triage] for triage in Triage},
        tests={state: tests[state] for state in ("MSI-H", "MSS", "no answer", "not tested")},
        next_steps={step.value: steps[step] for step in NextStep},
    )


def _test_state(view: CaseView) -> str:
    if view.confirmed:
        return view.confirmed.value
    return "no answer" if view.reads or view.case.outside_result else "not tested"


@dataclass
class ScannerGroup:
    """The slides of one scanner."""

    scores: list[float] = field(default_factory=list)
    unscored: Counter[str] = field(default_factory=Counter)


def by_scanner(cases: Sequence[CaseView]) -> dict[str, ScannerGroup]:
    """Grouped by the sheet's `scanner` column or, without one, by file format."""
    groups: dict[str, ScannerGroup] = defaultdict(ScannerGroup)
    for view in cases:
        for slide in view.slides:
            group = groups[slide.entry.carried.get("scanner") or slide.result.vendor or "unknown"]
            if slide.score is None:
                group.unscored[slide.result.cause or "failed"] += 1
            else:
                group.scores.append(slide.score)
    return dict(sorted(groups.items()))


def missed_cases(cases: Sequence[CaseView]) -> list[CaseView]:
    """Confirmed MSI-high, though the slides did not flag them."""
    return [v for v in cases if v.confirmed is Label.MSI_H and v.triage is Triage.NOT_FLAGGED]


def copied_slides(cases: Sequence[CaseView]) -> list[list[SlideView]]:
    """Groups of slides whose files have the same content."""
    groups = defaultdict(list)
    for slide in (slide for view in cases for slide in view.slides):
        if slide.stored and not slide.stored.failed:
            groups[slide.stored.fingerprint].append(slide)
    return [group for group in groups.values() if len(group) > 1]


@dataclass(frozen=True)
class Drift:
    """A two-sample Kolmogorov-Smirnov test of this run's scores against the validation cohort's."""

    distance: float
    critical: float
    """The distance that chance alone exceeds once in a hundred runs."""

    @property
    def drifted(self) -> bool:
        return self.distance > self.critical


def drift(scores: Sequence[float], point: OperatingPoint) -> Drift | None:
    """None if there are too few scores to tell."""
    if len(scores) < FEWEST_FOR_DRIFT:
        return None
    ordered, quantiles = sorted(scores), point.score_quantiles
    distance = max(
        abs(bisect.bisect_right(ordered, quantile) / len(ordered) - step / (len(quantiles) - 1))
        for step, quantile in enumerate(quantiles)
    )
    return Drift(distance, 1.63 * (1 / len(scores) + 1 / point.cases) ** 0.5)
