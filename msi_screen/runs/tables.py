"""Writes a run's CSV files. They are derived from the worklist here, and nowhere else."""

from collections.abc import Iterable, Mapping, Sequence

from msi_core.tables import write_table
from msi_screen.runs.folder import CASES_TABLE, NGS_TABLE, SKIPPED_TABLE, SLIDES_TABLE
from msi_screen.runs.views import CaseView, SlideView
from msi_screen.runs.worklist import Worklist
from ngs_msi.result import NGS_COLUMNS, ngs_row
from wsi_msi.result import Drop

SLIDE_COLUMNS = (
    *("slide_id", "case_id", "status", "reason", "score", "tissue_mm2", "marker_mm2", "tiles"),
    *("tiles_unsampled", *(f"dropped_{drop}" for drop in Drop)),
    *("in_bag", "block", "mpp", "icc", "numeric_path", "synthetic"),
)
CASE_COLUMNS = (
    *("case_id", "rank", "score", "triage", "ngs_call", "next_step", "reason", "patient_id"),
    *("slides", "slides_in_bag", "tissue_mm2", "best_slide", "best_block", "pick", "picked_on"),
    *("decision", "reviewer", "decided_on", "comment", "outside_result", "outside_method"),
    *("tumor_percent", "label", "synthetic"),
)


def write_csv_files(worklist: Worklist) -> None:
    """Write the tables, and remove those that would have no row."""
    folder, cases = worklist.folder, worklist.cases
    carried = list(dict.fromkeys(name for view in cases for name in view.case.carried))

    def write(name: str, columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> None:
        extra = [_carried_name(column) for column in carried]
        write_table(folder.path / name, [*columns, *extra], rows)

    write(CASES_TABLE, CASE_COLUMNS, map(case_row, cases))
    slide_rows = (slide_row(view, slide) for view in cases for slide in view.slides)
    write(SLIDES_TABLE, SLIDE_COLUMNS, slide_rows)
    calls = [ngs_row(view.case.case_id, view.reads) for view in cases if view.reads]
    skipped = [{"file": f, "reason": why} for f, why in worklist.manifest.skipped.items()]
    optional = ((NGS_TABLE, NGS_COLUMNS, calls), (SKIPPED_TABLE, ("file", "reason"), skipped))
    for name, columns, rows in optional:
        if rows:
            write_table(folder.path / name, columns, rows)
        else:
            (folder.path / name).unlink(missing_ok=True)


def case_row(view: CaseView) -> dict[str, object]:
    """A case's row in `cases.csv`."""
    case, best, pick, decision = view.case, view.best_slide, view.pick, view.decision
    in_bag = [slide for slide in view.slides if slide.in_bag]
    return {
        "case_id": case.case_id,
        "rank": view.rank,
        "score": view.score,
        "triage": view.triage,
        "ngs_call": view.reads and view.reads.call,
        "next_step": view.next_step,
        "reason": view.reason,
        "patient_id": case.patient_id,
        "slides": len(view.slides),
        "slides_in_bag": len(in_bag),
        "tissue_mm2": sum(slide.result.tissue_mm2 or 0.0 for slide in in_bag) if in_bag else None,
        "best_slide": best and best.entry.slide_id,
        "best_block": best and best.entry.block,
        "pick": pick and pick.kind,
        "picked_on": pick and pick.time,
        "decision": decision and decision.action,
        "reviewer": decision and decision.reviewer,
        "decided_on": decision and decision.time,
        "comment": decision and decision.comment,
        "outside_result": case.outside_result,
        "outside_method": case.outside_method,
        "tumor_percent": case.tumor_percent,
        "label": case.label,
        "synthetic": view.synthetic,
        **_carried(case.carried),
    }


def slide_row(view: CaseView, slide: SlideView) -> dict[str, object]:
    """A slide's row in `slides.csv`."""
    result = slide.result
    return {
        "slide_id": slide.entry.slide_id,
        "case_id": view.case.case_id,
        "status": result.status,
        "reason": result.reason,
        "score": slide.score,
        "tissue_mm2": result.tissue_mm2,
        "marker_mm2": result.marker_mm2,
        "tiles": result.tiles,
        "tiles_unsampled": result.unsampled,
        **{f"dropped_{drop}": count for drop, count in result.dropped.items()},
        "in_bag": slide.in_bag,
        "block": slide.entry.block,
        "mpp": result.mpp,
        "icc": result.icc,
        "numeric_path": result.numeric_path,
        "synthetic": result.synthetic or view.model.synthetic,
        **_carried(slide.entry.carried),
    }


def _carried(cells: Mapping[str, str]) -> dict[str, str]:
    return {_carried_name(column): cell for column, cell in cells.items()}


def _carried_name(column: str) -> str:
    """A sheet's own `score` or `status` must not pass for ours."""
    return f"sheet_{column}" if column in CASE_COLUMNS or column in SLIDE_COLUMNS else column
