"""Puts the review page's files, its API and its guard together."""

import mimetypes
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from pydantic import ValidationError

from msi_core.errors import InputError, MsiError, describe
from msi_screen.exports.sources import StaleResultError
from msi_screen.review.guard import Access, Guard
from msi_screen.review.live_run import LiveRun, NotFoundError
from msi_screen.review.routes import router
from msi_screen.review.slide_images import SlideImages

STATIC = Path(__file__).parent / "static"
VIEWER = STATIC / "vendor" / "openseadragon.min.js"
PALETTE = STATIC.parents[1] / "pages" / "templates" / "palette.css"  # the reports' colours too

_STATUSES = {  # the most particular first
    NotFoundError: 404,
    FileNotFoundError: 404,
    StaleResultError: 409,
    InputError: 422,
    ValidationError: 422,
    RequestValidationError: 422,
    MsiError: 500,
    OSError: 500,
}

# Some Windows registries call scripts text/plain, and browsers then refuse them as modules.
mimetypes.add_type("text/javascript", ".js")


def create_app(run: LiveRun, access: Access) -> FastAPI:
    """The page is at `/TOKEN/`. While the app is up, it follows the run."""
    if not VIEWER.is_file():
        raise MsiError(f"{VIEWER} is missing; install msi-screen again with pip, which packs it")

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        with run.following():
            yield

    app = FastAPI(lifespan=lifespan, openapi_url=None)  # whose pages would load from a CDN
    app.state.run, app.state.access, app.state.images = run, access, SlideImages()
    app.include_router(router, prefix=f"/{access.token}")
    app.add_route(f"/{access.token}/palette.css", lambda _: FileResponse(PALETTE))
    app.mount(f"/{access.token}", StaticFiles(directory=STATIC, html=True))
    app.add_middleware(Guard, access=access)
    for kind in _STATUSES:
        app.add_exception_handler(kind, _explain)
    return app


async def _explain(_: Request, error: Exception) -> JSONResponse:
    status = next(code for kind, code in _STATUSES.items() if isinstance(error, kind))
    if isinstance(error, ValidationError | RequestValidationError):
        message = "; ".join(f"{fault['loc'][-1]}: {fault['msg']}" for fault in error.errors())
    else:
        message = describe(error)
    return JSONResponse({"detail": message}, status)
