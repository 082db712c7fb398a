"""Writes `summary.html`."""

import statistics
from collections import Counter
from collections.abc import Sequence

from msi_core import atomic
from msi_core.labels import Label
from msi_core.operating_point import OperatingPoint
from msi_screen.next_step import ADVICE
from msi_screen.pages import content, wording
from msi_screen.pages.content import Block, DataTable, KeyFigure, KeyFigures, Picture, Section
from msi_screen.pages.render import render_page, render_sections
from msi_screen.picking import outlook
from msi_screen.runs.folder import CASES_TABLE, SUMMARY
from msi_screen.runs.worklist import Worklist
from msi_screen.summary import figures
from msi_screen.summary.lists import MOST_ROWS, cases_to_act_on, first_rows, inputs_to_look_at
from msi_screen.summary.score_axis import ScoreAxis
from msi_screen.triage import Triage
from wsi_msi.result import Cause

_BINS = 40
_AXIS_PX = (190, 850)


def write_summary(worklist: Worklist) -> None:
    """The funnel, what to act on, and what a validated model lets us expect."""
    model = worklist.manifest.model
    point = model.spec.operating_point
    banners = [content.SYNTHETIC] if any(view.synthetic for view in worklist.cases) else []
    if point is None:
        banners.append(content.UNVALIDATED)
    parts = (
        _funnel(worklist),
        cases_to_act_on(worklist),
        inputs_to_look_at(worklist),
        _scanners(worklist),
        point and _misses(worklist),
        point and _drift(worklist, point),
    )
    sections = [section for section in parts if section and section.blocks]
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
            [_heading(name), count, wording.percent(count / total)]
            for name, count in counts.items()
            if count
        ]
    # "Flagged: 0" would read as good news, from a model that can flag nobody.
    leading = Triage.FLAGGED if worklist.manifest.model.spec.operating_point else Triage.UNVALIDATED
    headline = [
        KeyFigure("Cases", f"{len(worklist.cases):,}"),
        KeyFigure(
            "Slides scored", f"{funnel.slides['scored']:,}", f"of {funnel.files['slides']:,}"
        ),
        KeyFigure(_heading(leading), f"{funnel.triage[leading]:,}"),
        KeyFigure("Incomplete", f"{funnel.triage[Triage.INCOMPLETE]:,}"),
        KeyFigure("Confirmed MSI-H", f"{funnel.tests[Label.MSI_H]:,}"),
    ]
    table = DataTable(["", "Count", "Share"], rows, "Each group adds up to its heading.")
    return Section("From files to confirmed cases", [KeyFigures(headline), table])


def _heading(code: str) -> str:
    words = "not H&E" if code == Cause.NOT_HE else code.replace("_", " ")
    return words[0].upper() + words[1:]


def _scanners(worklist: Worklist) -> Section:
    groups = figures.by_scanner(worklist.cases)
    causes = sorted({cause for group in groups.values() for cause in group.unscored})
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
    columns = ["Scanner", "Slides", "Scored", "Median score", *map(_heading, causes)]
    caption = "Slides by the sheet's scanner column or, without one, by file format."
    blocks = first_rows(columns, rows, caption, text_columns=1)
    if scores := [(name, len(g.scores), g.scores) for name, g in groups.items() if g.scores]:
        blocks.append(_histogram(worklist, scores[:MOST_ROWS], "Slides' scores, by scanner."))
    return Section("Scores and quality by scanner", blocks)


def _misses(worklist: Worklist) -> Section:
    cases = worklist.cases
    expected, missed = outlook(cases), figures.missed_cases(cases)
    blocks: list[Block] = [
        KeyFigures(
            [
                KeyFigure("To sequence", f"{expected.to_sequence:,}"),
                KeyFigure("Expected to be found", f"{expected.expected_found:,.1f}", "MSI-high"),
                KeyFigure("Expected to be missed", f"{expected.expected_missed:,.1f}", "MSI-high"),
                KeyFigure("Confirmed misses", f"{len(missed):,}"),
            ]
        ),
        "The expected numbers add up the scores of cases with no test result yet. Those missed "
        "lie among the cases that are not flagged, are declined, or wait for capacity. Unvalidated "
        "and incomplete cases are in neither number. Both hold only as far as these cases are "
        "like those that the model was calibrated on.",
    ]
    if audited := [view for view in cases if view.pick and view.pick.kind == "audit"]:
        blocks.append(_audit(len(audited), Counter(view.confirmed for view in audited)))
    rows = [(view.case.case_id, view.score) for view in missed]
    caption = "MSI-high, though not flagged."
    blocks += first_rows(("Case", "Score"), rows, caption, CASES_TABLE, text_columns=1)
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


def _drift(worklist: Worklist, point: OperatingPoint) -> Section:
    spec = worklist.manifest.model.spec
    scores = [view.score for view in worklist.cases if view.score is not None]
    drift = figures.drift(scores, point)
    verdict = f"Drift is not judged on fewer than {figures.FEWEST_FOR_DRIFT} scored cases."
    if drift:
        finding = "have drifted from" if drift.drifted else "show no drift from"
        verdict = (
            f"These scores {finding} the validation cohort's: the Kolmogorov-Smirnov distance "
            f"is {drift.distance:.2f}, and chance alone reaches {drift.critical:.2f} once in 100."
        )
    both = [("This run", len(scores), scores), ("Validation", point.cases, point.score_quantiles)]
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


def _histogram(
    worklist: Worklist, groups: Sequence[tuple[str, int, Sequence[float]]], caption: str
) -> Picture:
    """A row for each group, which is a name, a number of cases or slides, and their scores."""
    point = worklist.manifest.model.spec.operating_point
    threshold = point.threshold if point else None
    shown = [score for _, _, scores in groups for score in scores]
    if threshold is not None:
        shown.append(threshold)
        caption += " The dashed line is the threshold."
    axis = ScoreAxis(min(shown), max(shown), *_AXIS_PX)
    rows = [
        ("".join(filter(str.isprintable, name)), count, axis.bars(sorted(scores), _BINS))
        for name, count, scores in groups
    ]
    svg = render_page(
        __package__, "histogram.svg", title="", axis=axis, rows=rows, threshold=threshold
    )
    caption += " Bars grow with the root of their count."
    return Picture.of(svg.encode(), "image/svg+xml", caption)
