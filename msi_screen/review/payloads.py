"""What the page is told, as JSON. The words are settled here, and the page only lays them out."""

from dataclasses import asdict
from typing import Any

import numpy as np
from numpy.typing import NDArray

from msi_core.drawing import Colour
from msi_screen.exports import explanation as words
from msi_screen.exports.qupath import why_no_geojson
from msi_screen.exports.slide_map import Polygon, SlideMap
from msi_screen.exports.sources import READ_PICTURES, SLIDE_PICTURES
from msi_screen.next_step import ADVICE
from msi_screen.review.listing import PAGE_SIZE, Query
from msi_screen.review.live_run import LiveRun, Snapshot
from msi_screen.review.slide_images import OVERLAP_PX, TILE_PX, SlideImage
from msi_screen.runs.ledger import Decision
from msi_screen.runs.views import CaseView, SlideView
from ngs_msi.result import TABLE
from wsi_msi import stored
from wsi_msi.pictures import scales

Json = dict[str, Any]


def run_status(run: LiveRun) -> Json:
    """What the page polls for."""
    revision, snapshot = run.revision, run.snapshot
    worklist, model = snapshot.worklist, snapshot.worklist.manifest.model
    expected = len(worklist.manifest.slide_keys) + len(worklist.manifest.read_keys)
    no_threshold = model.spec.operating_point is None and bool(worklist.manifest.slide_keys)
    banners = words.warnings(
        model, synthetic=snapshot.listing.any_synthetic, unvalidated=no_threshold
    )
    return {
        "revision": revision,
        "name": run.folder.path.name,
        "busy": run.busy,
        "trouble": run.trouble,
        "whyNoSigning": words.sentence(run.why_no_signing),
        "done": len(worklist.results.slides) + len(worklist.results.reads),
        "expected": expected,
        "skipped": len(worklist.manifest.skipped),
        "model": model.name,
        "banners": [asdict(banner) for banner in banners],
        "counts": snapshot.listing.counts(),
        "choices": {"call": words.CALL_WORDS, "review": words.ACTION_WORDS, "step": ADVICE},
    }


def worklist_page(snapshot: Snapshot, query: Query) -> Json:
    views, page, total = snapshot.listing.page(query)
    return {
        "cases": [_row(view) for view in views],
        "page": page,
        "size": PAGE_SIZE,
        "total": total,
    }


def _row(view: CaseView) -> Json:
    pictured = [slide for slide in view.slides if slide.result.size]
    shown = view.best_slide or next(iter(pictured or view.slides), None)
    faults = [
        f"{slide.entry.slide_id}: {slide.result.reason}"
        if len(view.slides) > 1
        else slide.result.reason
        for slide in view.slides
        if slide.has_fault
    ]
    if view.reads_fault:
        faults.append(f"reads: {view.reads_fault}")
    outside = view.case.outside_result
    return {
        "id": view.case.case_id,
        "patient": view.case.patient_id,
        "rank": view.rank,
        "score": view.score,
        "scoreText": words.score_text(view.score),
        "triage": {"code": view.triage, "text": words.TRIAGE_WORDS[view.triage]},
        "waiting": view.is_waiting,
        "faults": faults,
        "call": view.reads and {"code": view.reads.call, "text": words.CALL_WORDS[view.reads.call]},
        "outside": outside and f"{view.case.outside_method or 'Outside result'}: {outside}",
        "step": {"code": view.next_step, "text": words.advice(view)},
        "decision": view.decision and _decision(view, view.decision),
        "slideCount": len(view.slides),
        "mainSlide": shown and _slide_name(shown),
    }


def case_details(snapshot: Snapshot, view: CaseView, query: Query) -> Json:
    chart = snapshot.chart.draw(view)
    return {
        **_row(view),
        "resultId": view.result_id,
        "place": asdict(snapshot.listing.place_of(view.case.case_id, query)),
        "banners": [asdict(banner) for banner in words.case_warnings(view)],
        "triageReason": words.sentence(view.triage_reason),
        "reason": words.step_remarks(view),
        "meaning": words.meaning(view),
        "chart": chart and asdict(chart),
        "scoreFacts": list(words.score_facts(view, snapshot.chart.ranked_cases)),
        "caseFacts": list(words.case_facts(view)),
        "modelFacts": list(words.model_facts(view.model)),
        "slides": [_slide(slide) for slide in view.slides],
        "reads": _reads(snapshot, view),
        "readsWaiting": view.reads_pending,
        "decisions": [_decision(view, decision) for decision in view.decisions],
    }


def _slide_name(slide: SlideView) -> Json:
    """`version` goes into the URLs of its images, so that a browser keeps none of an old scan."""
    version = slide.stored.key[:16] if slide.stored and slide.result.size else None
    return {"id": slide.entry.slide_id, "version": version}


def _slide(slide: SlideView) -> Json:
    status = words.slide_status(slide)
    return {
        **_slide_name(slide),
        "status": {"code": status, "text": words.STATUS_WORDS[status]},
        "scoreText": slide.score is not None and words.score_text(slide.score),
        "inBag": slide.in_bag,
        "notes": words.slide_notes(slide),
        "facts": list(words.slide_facts(slide)),
        "forQupath": why_no_geojson(slide) is None,
    }


def _reads(snapshot: Snapshot, view: CaseView) -> Json | None:
    if view.reads is None:
        return None
    reads, files = view.reads, snapshot.worklist.results.reads[view.case.case_id].files
    return {
        "reason": words.sentence(reads.reason),
        "score": reads.score,
        "low": reads.ci_low,
        "high": reads.ci_high,
        "facts": list(words.read_facts(reads)),
        "pictures": [[name, caption] for name, caption in READ_PICTURES.items() if name in files],
        "table": TABLE if TABLE in files else None,
    }


def _decision(view: CaseView, decision: Decision) -> Json:
    return {
        "code": decision.action,
        "text": words.ACTION_WORDS[decision.action],
        "reviewer": decision.reviewer,
        "comment": decision.comment,
        "time": decision.time,
        "earlier": decision.result_id != view.result_id,
        "scoreText": words.score_text(decision.score),
    }


def slide_layers(slide: SlideView, image: SlideImage, found: SlideMap) -> Json:
    """All that the viewer draws over a slide. Every position is in level-0 pixels."""
    pictures = dict(SLIDE_PICTURES)
    has_sheet = slide.stored is not None and stored.TILE_SHEET in slide.stored.files
    if not len(found.evidence) or (image.fault and not has_sheet):
        del pictures[stored.TILE_SHEET]
    return {
        "size": image.size,
        "mpp": slide.result.mpp,
        "deepZoom": {"tileSize": TILE_PX, "tileOverlap": OVERLAP_PX},
        "fault": words.sentence(image.fault),
        "finestDownsample": image.finest_downsample,
        "mosaic": slide.entry.is_tile_folder,
        "pictures": list(pictures.items()),
        "tileSide": found.tiles.size_level0,
        "corners": found.tiles.coords.tolist(),
        "inBag": (found.tiles.bag.weights > 0).tolist(),
        "attention": _heat(found.attention, scales.attention_scale(found.attention)),
        "evidence": _heat(found.evidence, scales.evidence_scale(found.evidence)),
        "supporting": found.supporting,
        "opposing": found.opposing,
        "tissue": _rings(found.tissue),
        "marker": _rings(found.marker),
        "colours": {
            "tissue": _hex(scales.TISSUE_OUTLINE_COLOUR),
            "marker": _hex(scales.MARKER_COLOUR),
            "unscored": _hex(scales.UNSCORED_COLOUR),
        },
    }


def _heat(values: NDArray[np.float64], scale: scales.Scale) -> Json:
    return {
        "values": values.round(3).tolist(),
        "colours": [_hex(colour) for colour in scale(values).tolist()],
        "ramp": [_hex(colour) for colour in scale.colours[::15].tolist()],
        "high": scale.high,
    }


def _rings(polygons: list[Polygon]) -> list[list[list[float]]]:
    return [ring.round(1).tolist() for rings in polygons for ring in rings]


def _hex(colour: Colour) -> str:
    return f"#{bytes(colour).hex()}"
