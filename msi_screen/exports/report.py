"""A case's report: one HTML file that needs no other, and prints."""

import mimetypes
from collections.abc import Mapping

from msi_screen.exports import explanation, sources
from msi_screen.exports.score_chart import ScoreChart
from msi_screen.pages.content import DataTable, KeyFigure, KeyFigures, Picture
from msi_screen.pages.render import render_page
from msi_screen.pages.wording import significant
from msi_screen.runs.views import CaseView, SlideView
from msi_screen.runs.worklist import Worklist
from wsi_msi.stored import TILE_SHEET


def case_report(worklist: Worklist, view: CaseView, chart: ScoreChart) -> str:
    """The HTML of the report. `chart` is the run's `ScoreChart`."""
    signed = explanation.signature(view)
    slides = [(slide, *_slide_pictures(worklist, slide)) for slide in view.slides]
    plots = sources.read_pictures(worklist, view.case.case_id)
    banners = explanation.case_warnings(view)
    running_head = ". ".join([f"Case {view.case.case_id}", *(each.heading for each in banners)])
    return render_page(
        "msi_screen.exports",
        "case_report.html",
        title=f"Case {view.case.case_id}",
        subtitle=f"MSI screening report. Signed by {signed.reviewer}, {_when(signed.time)}."
        if signed
        else "MSI screening report. Preliminary: no reviewer has signed this result.",
        banners=banners,
        running_head=_css_text(running_head),
        view=view,
        words=explanation,
        figures=_key_figures(view),
        chart=chart.draw(view),
        score_facts=explanation.score_facts(view, chart.ranked_cases),
        decisions=_decisions(view),
        slides=slides,
        plots=_pictures(plots, sources.READ_PICTURES),
    )


def _slide_pictures(worklist: Worklist, slide: SlideView) -> tuple[list[Picture], str]:
    """A slide's pictures, and why its strongest tiles are not among them."""
    files = sources.slide_pictures(worklist, slide)
    lacks_tiles = files and slide.result.tiles and TILE_SHEET not in files
    fault = sources.why_unopened(worklist, slide) if lacks_tiles else ""
    return _pictures(files, sources.SLIDE_PICTURES), fault


def _key_figures(view: CaseView) -> KeyFigures:
    point = explanation.applied_point(view)
    threshold = f"threshold {significant(point.threshold)}" if point else "no threshold applies"
    call = explanation.CALL_WORDS[view.reads.call] if view.reads else "None yet"
    return KeyFigures(
        [
            KeyFigure("Slide screen", explanation.TRIAGE_WORDS[view.triage], "not a diagnosis"),
            KeyFigure("Slide score", explanation.score_text(view.score), threshold),
            KeyFigure("Sequencing call", call, "from tumour and normal reads"),
        ]
    )


def _decisions(view: CaseView) -> DataTable:
    rows = [
        (
            _when(decision.time),
            decision.reviewer,
            explanation.ACTION_WORDS[decision.action],
            "this one"
            if decision.result_id == view.result_id
            else f"an earlier one (score {explanation.score_text(decision.score)})",
            decision.comment,
        )
        for decision in reversed(view.decisions)
    ]
    return DataTable(("When", "Reviewer", "Decision", "On result", "Comment"), rows, text_columns=5)


def _css_text(text: str) -> str:
    """Every character as an escape, since HTML's escaping means nothing in a stylesheet."""
    return "".join(f"\\{ord(letter):06x}" for letter in text)


def _when(time: str) -> str:
    return f"{time[:10]} {time[11:16]} UTC"


def _pictures(files: Mapping[str, bytes], captions: Mapping[str, str]) -> list[Picture]:
    return [
        Picture.of(content, str(mimetypes.guess_type(name)[0]), f"{captions[name]}.")
        for name, content in files.items()
    ]
