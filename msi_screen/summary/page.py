"""Writes `summary.html`."""

import statistics
from collections import Counter
from collections.abc import Mapping, Sequence

from msi_core import atomic
from msi_core.labels import Label
from msi_screen.next_step import ADVICE
from msi_screen.pages import content, wording
from msi_screen.pages.content import Block, DataTable, KeyFigure, KeyFigures, Picture, Section
from msi_screen.pages.render import render_page, render_sections
from msi_screen.picking import outlook
from msi_screen.runs.folder import SUMMARY
from msi_screen.runs.worklist import Worklist
from msi_screen.summary import figures
from msi_screen.triage import Triage
from wsi_msi.result import Cause

_BINS = 40
_LISTED = 200


def write_summary(worklist: Worklist) -> None:
    """The funnel, the scores and quality by scanner, and what a validated model lets us expect."""
    model = worklist.manifest.model
    banners = [content.SYNTHETIC] if any(view.synthetic for view in worklist.cases) else []
    sections = [_funnel(worklist), _scanners(worklist)]
    if model.spec.operating_point:
        sections += [_misses(worklist), _drift(worklist)]
    else:
        banners.append(content.UNVALIDATED)
    if copies := figures.copied_slides(worklist.cases):
        rows = [[", ".join(slide.entry.slide_id for slide in group)] for group in copies[:_LISTED]]
        sections.append(Section("Copies", [DataTable(["Slides with the same content"], rows)]))
    subtitle = f"Model: {model.name}. {model.spec.description}"
    page = render_sections(sections, title="Run summary", subtitle=subtitle, banners=banners)
    atomic.write_text(worklist.folder.path / SUMMARY, page)


def _funnel(worklist: Worklist) -> Section:
    funnel = figures.funnel(worklist)
    rows: list[Sequence[object] | content.Subheading] = []
    for title, counts in (
        ("Files seen", funnel.files),
        ("Slides", funnel.slides),
        ("Cases, by triage", funnel.triage),
        ("Cases, by test result", funnel.tests),
        ("Cases, by next step", {text: funnel.next_steps[step] for step, text in ADVICE.items()}),
    ):
        total = sum(counts.values())
        rows.append(content.Subheading([title, total, ""]))
        rows += [
            [name.replace("_", " "), count, wording.percent(count / total)]
            for name, count in counts.items()
            if count
        ]
    headline = [
        KeyFigure("Cases", f"{len(worklist.cases):,}"),
        KeyFigure(
            "Slides scored", f"{funnel.slides['scored']:,}", f"of {funnel.files['slides']:,}"
        ),
        KeyFigure("Flagged", f"{funnel.triage[Triage.FLAGGED]:,}"),
        KeyFigure("Incomplete", f"{funnel.triage[Triage.INCOMPLETE]:,}"),
        KeyFigure("Confirmed MSI-H", f"{funnel.tests[Label.MSI_H]:,}"),
    ]
    table = DataTable(["", "Count", "Share"], rows, "Each group adds up to its heading.")
    return Section("From files to confirmed cases", [KeyFigures(headline), table])


def _scanners(worklist: Worklist) -> Section:
    groups = figures.by_scanner(worklist.cases)
    causes = [*Cause, "failed"]
    rows = [
        [
            name,
            len(group.scores) + group.unscored.total(),
            len(group.scores),
            statistics.median(group.scores) if group.scores else None,
            *(group.unscored[cause] for cause in causes),
        ]
        for name, group in groups.items()
    ]
    names = ("Not H&E" if c == Cause.NOT_HE else c.replace("_", " ").capitalize() for c in causes)
    columns = ["Scanner", "Slides", "Scored", "Median score", *names]
    blocks: list[Block] = [DataTable(columns, rows, "Slides without a score, by cause.")]
    if scores := {name: group.scores for name, group in groups.items() if group.scores}:
        blocks.append(_histogram(worklist, scores, "Slides' scores, by scanner."))
    return Section("Scores and quality by scanner", blocks)


def _misses(worklist: Worklist) -> Section:
    cases = worklist.cases
    expected, missed = outlook(cases), figures.missed_cases(cases)
    blocks: list[Block] = [
        KeyFigures(
            [
                KeyFigure("To sequence", f"{expected.to_sequence:,}"),
                KeyFigure("Expected to be found", f"{expected.expected_found:.1f}"),
                KeyFigure("Expected to be missed", f"{expected.expected_missed:.1f}"),
                KeyFigure("Confirmed misses", f"{len(missed):,}"),
            ]
        ),
        "The expected numbers add up the scores of cases with no test result yet. They hold "
        "only as far as these cases are like those that the model was calibrated on.",
    ]
    if audited := [view for view in cases if view.pick and view.pick.kind == "audit"]:
        blocks.append(_audit(len(audited), Counter(view.confirmed for view in audited)))
    if missed:
        rows = [[view.case.case_id, view.score] for view in missed[:_LISTED]]
        blocks.append(DataTable(["Case", "Score"], rows, "MSI-high, though not flagged."))
    return Section("Found and missed", blocks)


def _audit(drawn: int, results: Counter[Label | None]) -> str:
    from msi_core.statistics.binomial import exact_interval

    misses, tested = results[Label.MSI_H], results[Label.MSI_H] + results[Label.MSS]
    text = f"Unflagged cases drawn at random for the audit: {drawn:,}. With a result: {tested:,}."
    if not tested:
        return text
    interval = wording.percent_interval(exact_interval(misses, tested))
    share = wording.percent(misses / tested)
    return f"{text} MSI-high: {misses:,}, or {share} (95% interval {interval})."


def _drift(worklist: Worklist) -> Section:
    spec = worklist.manifest.model.spec
    point = spec.operating_point
    assert point
    scores = [view.score for view in worklist.cases if view.score is not None]
    drift = figures.drift(scores, point)
    verdict = f"Drift is not judged on fewer than {figures.FEWEST_FOR_DRIFT} scored cases."
    if drift:
        finding = "have drifted from" if drift.drifted else "show no drift from"
        verdict = (
            f"These scores {finding} the validation cohort's: the Kolmogorov-Smirnov distance "
            f"is {drift.distance:.2f}, and chance alone reaches {drift.critical:.2f} once in 100."
        )
    both = {"This run": scores, "Validation percentiles": point.score_quantiles}
    blocks: list[Block] = [verdict, _histogram(worklist, both, "Cases' scores.")]
    traits = [s.result.traits for view in worklist.cases for s in view.slides if s.result.traits]
    if spec.appearance and traits:
        centre, spread = spec.appearance.centre, spec.appearance.spread
        rows = [
            [name.capitalize(), (statistics.median(t[name] for t in traits) - mean) / spread[name]]
            for name, mean in centre.items()
        ]
        caption = "How the median slide looks, against the training slides."
        blocks.append(DataTable(["Trait", "Standard deviations away"], rows, caption))
    return Section("Drift from the validation data", blocks)


def _histogram(worklist: Worklist, groups: Mapping[str, Sequence[float]], caption: str) -> Picture:
    rows = []
    for name, scores in groups.items():
        counts = Counter(min(int(score * _BINS), _BINS - 1) for score in scores)
        printable = "".join(filter(str.isprintable, name))
        rows.append((printable, len(scores), [counts[place] for place in range(_BINS)]))
    point = worklist.manifest.model.spec.operating_point
    threshold = point.threshold if point else None
    svg = render_page(__package__, "histogram.svg", title="", rows=rows, threshold=threshold)
    line = " The dashed line is the threshold." if point else ""
    return Picture.of(svg.encode(), "image/svg+xml", caption + line)
