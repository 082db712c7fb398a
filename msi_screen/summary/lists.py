"""The summary's lists of single cases and files, which somebody must do something about."""

from collections.abc import Sequence

from msi_screen.next_step import ADVICE, NextStep
from msi_screen.pages.content import Block, Cell, DataTable, Section
from msi_screen.runs.folder import CASES_TABLE, NGS_TABLE, SKIPPED_TABLE, SLIDES_TABLE
from msi_screen.runs.views import CaseView
from msi_screen.runs.worklist import Worklist
from msi_screen.summary import figures
from msi_screen.triage import Triage

MOST_ROWS = 100


def cases_to_act_on(worklist: Worklist) -> Section:
    """Those to refer, and those to send to sequencing."""
    referrals, orders = [], []
    for view in worklist.cases:
        case, step = view.case, view.next_step
        if step is NextStep.REFER:
            referrals.append((case.case_id, case.patient_id))
        elif step is NextStep.SEQUENCE:
            best = view.best_slide  # none, if a picked case's slides have since gone
            material = (best.entry.slide_id, best.entry.block) if best else (None, None)
            orders.append((case.case_id, *material, _why_picked(view)))
    refer = f"Confirmed by a test. {ADVICE[NextStep.REFER]}."
    send = "To send to sequencing, best first, with the slide to take material from."
    blocks = [
        *first_rows(("Case", "Patient"), referrals, refer, CASES_TABLE),
        *first_rows(("Case", "Slide", "Block", "Why"), orders, send, CASES_TABLE, text_columns=4),
    ]
    return Section("Cases to act on", blocks)


def _why_picked(view: CaseView) -> str:
    if view.pick and view.pick.kind == "audit":
        return "Drawn for the audit"
    return "Flagged" if view.triage is Triage.FLAGGED else "Picked while it was flagged"


def inputs_to_look_at(worklist: Worklist) -> Section:
    """What failed, went unscored, was skipped or came twice."""
    cases = worklist.cases
    faulty = [(view.case, slide) for view in cases for slide in view.slides if slide.has_fault]
    # Failures can be mended, so an archive's other stains must not crowd them out.
    faulty.sort(key=lambda pair: pair[1].result.status != "failed")
    slides = [
        (slide.entry.slide_id, case.case_id, Cell(slide.result.reason, str(slide.entry.path)))
        for case, slide in faulty
    ]
    reads = [(view.case.case_id, view.reads_fault) for view in cases if view.reads_fault]
    skipped = list(worklist.manifest.skipped.items())
    copies = [
        [", ".join(slide.entry.slide_id for slide in group)]
        for group in figures.copied_slides(cases)
    ]
    unscored = "Slides with no score, or with tissue that went unscored. Failures come first."
    headings = ("Slide", "Case", "Reason and file")
    blocks = [
        *first_rows(headings, slides, unscored, SLIDES_TABLE, text_columns=3),
        *first_rows(("Case", "Reason"), reads, "Reads that could not be called.", NGS_TABLE),
        *first_rows(("File", "Reason"), skipped, "Files that were skipped.", SKIPPED_TABLE),
        *first_rows(("Slides",), copies, "Slides with the same content."),
    ]
    return Section("Inputs to look at", blocks)


def first_rows(
    columns: Sequence[str],
    rows: Sequence[Sequence[object]],
    caption: str,
    whole_table: str = "",
    *,
    text_columns: int = 2,
) -> list[Block]:
    """A table of the first rows, if there are any. It says when it leaves some out."""
    footnote = ""
    if len(rows) > MOST_ROWS:
        where = f"; {whole_table} has them all" if whole_table else ""
        footnote = f"These are the first {MOST_ROWS} of {len(rows):,}{where}."
    return [DataTable(columns, rows[:MOST_ROWS], caption, footnote, text_columns)] if rows else []
