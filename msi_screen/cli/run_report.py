"""What `run` prints when it ends."""

import shlex
from collections.abc import Mapping, Sequence
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING

from msi_screen.cli.terminal import console, print_table
from msi_screen.picking import outlook
from msi_screen.runs.folder import CASES_TABLE, SKIPPED_TABLE, SUMMARY
from msi_screen.runs.worklist import Worklist
from msi_screen.summary import figures

if TYPE_CHECKING:
    from msi_screen.orchestrator import RunReport
    from msi_screen.rehearsal import Estimate

_ROWS = 15


def print_report(report: RunReport, out: Path) -> None:
    """The top of the worklist, what went wrong, the totals, and where to look next."""
    worklist = report.worklist
    cases = worklist.cases
    rows = [
        (v.rank, v.case.case_id, v.score, v.triage, v.reads and v.reads.call, v.next_step)
        for v in cases
    ]
    _print_top(("rank", "case", "score", "triage", "sequencing", "next step"), rows)
    problems: list[Sequence[object]] = [
        (slide.entry.slide_id, slide.result.status, slide.result.reason)
        for view in cases
        for slide in view.slides
        if slide.result.reason
    ]
    problems += [
        (f"reads of {view.case.case_id}", view.reads.call, view.reads_fault)
        for view in cases
        if view.reads and view.reads_fault
    ]
    problems.sort(key=lambda row: ("failed", "not_assessable", "scored").index(str(row[1])))
    _print_top(("input", "status", "reason"), problems)
    funnel = figures.funnel(worklist)
    console.print(f"Slides: {_counts(funnel.slides)}. Cases: {_counts(funnel.triage)}.")
    if funnel.tests["not tested"] < len(cases):
        console.print(f"Tests: {_counts(funnel.tests)}.")
    if report.reused:
        console.print(f"Results reused from earlier runs: {report.reused:,}.")
    for notice in (*_findings(worklist), *report.notices):
        console.print(notice, style="yellow")
    console.print(f"Worklist: {out / CASES_TABLE}    Summary: {out / SUMMARY}")
    console.print(f"To review: msi-screen review {shlex.quote(str(out))}")


def print_estimate(estimate: Estimate) -> None:
    """What a dry run found."""
    if estimate.faults:  # all of them, since no file is written
        print_table(("input that would fail", "reason"), estimate.faults.items())
    _print_top(("skipped file", "reason"), list(estimate.skipped.items()))
    for notice in estimate.notices:
        console.print(notice, style="yellow")
    console.print(
        f"Cases: {estimate.cases:,}. Slides to score: {estimate.slides_to_score:,}. "
        f"Read pairs to call: {estimate.pairs_to_call:,}. Already done: {estimate.reused:,}."
    )
    console.print(
        f"The slides should take about {timedelta(seconds=round(estimate.seconds_here))} here "
        f"({estimate.core_seconds / 3600:,.2f} core-hours), and {estimate.disk_mb:,.0f} MB of "
        "disk. Nothing was written."
    )


def _findings(worklist: Worklist) -> list[str]:
    cases, model = worklist.cases, worklist.manifest.model
    lines = []
    if any(view.synthetic for view in cases):
        lines.append("SYNTHETIC DATA: these results say nothing about real patients.")
    if point := model.spec.operating_point:
        expected = outlook(cases)
        lines.append(
            f"To sequence: {expected.to_sequence:,}. Among untested cases, expect to find "
            f"{expected.expected_found:.1f} MSI-high and to miss {expected.expected_missed:.1f}."
        )
        drift = figures.drift([view.score for view in cases if view.score is not None], point)
        if drift and drift.drifted:
            lines.append("The scores have drifted from the validation cohort's; see the summary.")
    elif worklist.manifest.slide_keys:
        lines.append(
            f"The model '{model.name}' has no validated threshold, so it ranks cases and decides "
            f"nothing. {model.spec.description}".rstrip()
        )
    if missed := figures.missed_cases(cases):
        lines.append(f"Confirmed MSI-high but not flagged: {len(missed):,}; see the summary.")
    if copies := figures.copied_slides(cases):
        first = " and ".join(slide.entry.slide_id for slide in copies[0][:2])
        lines.append(f"Some slides are copies of one file, such as {first}; see the summary.")
    if skipped := worklist.manifest.skipped:
        names = ", ".join(Path(file).name for file in list(skipped)[:3])
        lines.append(f"Files skipped: {len(skipped):,} ({names}); {SKIPPED_TABLE} lists them all.")
    return lines


def _counts(counts: Mapping[str, int]) -> str:
    parts = [f"{count:,} {name.replace('_', ' ')}" for name, count in counts.items() if count]
    return ", ".join(parts) or "none"


def _print_top(columns: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    if rows:
        print_table(columns, rows[:_ROWS])
    if len(rows) > _ROWS:
        console.print(f"  and {len(rows) - _ROWS:,} more\n")
