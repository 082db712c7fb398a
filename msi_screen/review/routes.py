"""The server's API. IDs travel in the query, and are only ever looked up in the run."""

import mimetypes
from typing import Annotated
from urllib.parse import quote

import fastapi
from fastapi import APIRouter, Depends, Request, Response
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field

from msi_core.errors import InputError
from msi_screen.exports import sources
from msi_screen.exports.export import documents
from msi_screen.exports.formats import Format
from msi_screen.exports.slide_map import read_slide_map
from msi_screen.next_step import Action
from msi_screen.review import payloads
from msi_screen.review.listing import Query
from msi_screen.review.live_run import LiveRun, NotFoundError, Snapshot
from msi_screen.review.slide_images import SlideImage, jpeg
from msi_screen.runs.views import CaseView, SlideView
from ngs_msi.result import EVIDENCE_FILES
from wsi_msi import stored
from wsi_msi.geometry import Level0Box

router = APIRouter(prefix="/api")

_GALLERY_PX = 192
_KEPT = {"Cache-Control": "private, max-age=3600"}


class CaseQuery(Query):
    """A case, and the view of the worklist that its neighbours come from."""

    case: str


class Signing(BaseModel):
    """A decision, with what was on screen when it was made."""

    case: str
    action: Action
    reviewer: str = ""
    comment: str = ""
    result_id: str
    decisions_seen: int = Field(ge=0)


# Those that do no input or output are async, which spares each a trip to a thread.
async def _run(request: Request) -> LiveRun:
    run: LiveRun = request.app.state.run
    return run


Run = Annotated[LiveRun, Depends(_run)]


async def _snapshot(run: Run) -> Snapshot:
    return run.snapshot


Now = Annotated[Snapshot, Depends(_snapshot)]


async def _case(now: Now, case: str) -> CaseView:
    return now.case(case)


Case = Annotated[CaseView, Depends(_case)]


async def _slide(view: Case, slide: str, version: str) -> SlideView:
    found = next((each for each in view.slides if each.entry.slide_id == slide), None)
    if found is None or found.stored is None or found.result.size is None:
        raise NotFoundError(f"case {view.case.case_id} has no image of a slide {slide}")
    if not found.stored.key.startswith(version):
        raise sources.StaleResultError(f"slide {slide} has been scored again")
    return found


OneSlide = Annotated[SlideView, Depends(_slide)]


def _image(request: Request, now: Now, slide: OneSlide) -> SlideImage:
    image: SlideImage = request.app.state.images.get(now.worklist, slide)
    return image


async def _image_as_promised(
    image: Annotated[SlideImage, Depends(_image)], full: bool
) -> SlideImage:
    """If the file goes while it is on screen, the page must say so, and not just turn blurred."""
    if full == bool(image.fault):
        raise sources.StaleResultError(image.fault or "the slide file is back")
    return image


Pixels = Annotated[SlideImage, Depends(_image_as_promised)]


def _signed_in(request: Request) -> str | None:
    header = request.app.state.access.user_header
    if header is None:
        return None
    # HTTP libraries read headers as Latin-1, and proxies write names in UTF-8.
    return request.headers.get(header, "").encode("latin-1").decode(errors="replace")


@router.get("/run")
def run_status(request: Request, run: Run) -> Response:
    return JSONResponse({**payloads.run_status(run), "reviewer": _signed_in(request)})


@router.get("/cases")
def worklist_page(now: Now, query: Annotated[Query, fastapi.Query()]) -> Response:
    return JSONResponse(payloads.worklist_page(now, query))


@router.get("/case")
def case_details(now: Now, query: Annotated[CaseQuery, fastapi.Query()]) -> Response:
    return JSONResponse(payloads.case_details(now, now.case(query.case), query))


@router.post("/decisions", status_code=201)
def decide(request: Request, run: Run, signing: Signing) -> dict[str, object]:
    signed_in = _signed_in(request)
    if signed_in == "":
        raise InputError("the proxy did not say who is signed in, so nothing was recorded")
    decision = run.decide(
        signing.case,
        signing.action,
        signed_in or signing.reviewer,
        signing.comment,
        result_id=signing.result_id,
        seen=signing.decisions_seen,
    )
    return decision.model_dump(mode="json")


@router.get("/slide")
def layers(now: Now, slide: OneSlide, image: Annotated[SlideImage, Depends(_image)]) -> Response:
    found = read_slide_map(sources.slide_folder(now.worklist, slide), image.size)
    return JSONResponse(payloads.slide_layers(slide, image, found))


@router.get("/slide/tile")
def viewer_tile(image: Pixels, level: int, column: int, row: int) -> Response:
    return Response(jpeg(image.tile(level, column, row)), media_type="image/jpeg", headers=_KEPT)


@router.get("/slide/square")
def gallery_square(image: Pixels, x: int, y: int, side: int) -> Response:
    width, height = image.size
    if not (0 <= x < width and 0 <= y < height and 0 < side <= max(width, height, 8192)):
        raise NotFoundError("that square is not on the slide")
    pixels = image.read(Level0Box(x, y, side, side), _GALLERY_PX, _GALLERY_PX)
    return Response(jpeg(pixels), media_type="image/jpeg", headers=_KEPT)


@router.get("/slide/thumbnail")
def thumbnail(now: Now, slide: OneSlide) -> Response:
    file = sources.slide_folder(now.worklist, slide) / stored.THUMBNAIL
    return Response(file.read_bytes(), media_type="image/jpeg", headers=_KEPT)


@router.get("/slide/picture")
def stored_picture(now: Now, slide: OneSlide, name: str) -> Response:
    pictures = sources.slide_pictures(now.worklist, slide)
    if name not in pictures:
        raise NotFoundError(f"slide {slide.entry.slide_id} has no picture {name}")
    return Response(pictures[name], media_type=mimetypes.guess_type(name)[0])


@router.get("/reads")
def reads_evidence(now: Now, view: Case, name: str) -> Response:
    if view.reads is None or name not in EVIDENCE_FILES:
        raise NotFoundError(f"case {view.case.case_id} has no {name}")
    file = sources.reads_folder(now.worklist, view.case.case_id) / name
    return Response(file.read_bytes(), media_type=mimetypes.guess_type(name)[0])


@router.get("/export")
def export(now: Now, view: Case, form: Format, index: int = 0) -> Response:
    """`index` is the slide's place in its case, for QuPath."""
    files = list(documents(now.worklist, view, form, now.chart))
    if not 0 <= index < len(files):
        raise NotFoundError(f"case {view.case.case_id} has no such export")
    attachment = f"attachment; filename*=UTF-8''{quote(files[index].name, safe='')}"
    return Response(
        files[index].make(),
        media_type=mimetypes.guess_type(files[index].name)[0] or "application/geo+json",
        headers={"Content-Disposition": attachment},
    )
