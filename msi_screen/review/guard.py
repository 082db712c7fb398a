"""Who may talk to the server: whoever has its token, from its own page."""

import re
import secrets
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from msi_core.errors import InputError

LOOPBACK = "127.0.0.1"
MAX_BODY_BYTES = 200_000

_LOOPBACK_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?")  # any port, for an SSH tunnel
_HEADERS = {
    # OpenSeadragon writes one style element, and decodes images in a worker made from a blob.
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; connect-src 'self'; "
    "style-src 'self' 'unsafe-inline'; img-src 'self' data: blob:; worker-src blob:; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


@dataclass(frozen=True)
class Access:
    """The token is the first part of every path.

    A cookie would go to every other server on this machine, since cookies ignore ports.
    """

    token: str = field(default_factory=lambda: secrets.token_urlsafe(24))
    origin: str | None = None
    """Where a reverse proxy shows the page, such as `https://pathology.example.org`."""
    user_header: str | None = None
    """The header in which that proxy names who is signed in. It then signs each decision."""

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[A-Za-z0-9_-]{20,200}", self.token):
            raise InputError("the token must be 20 to 200 letters, digits, hyphens or underscores")
        if self.origin and not re.fullmatch(r"https?://[a-z0-9.-]+(:\d+)?", self.origin):
            raise InputError(
                f"{self.origin} is not an origin; give the scheme and the host alone, in lower "
                "case, such as https://pathology.example.org"
            )
        if self.user_header and not self.origin:
            raise InputError("only a proxy can vouch for a name: --user-header needs --origin")


class Guard:
    """Middleware that turns away other requests, and marks what the browser may load."""

    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app = app
        self._access = access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)

        async def send_marked(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                headers.setdefault("Cache-Control", "no-store")
            await send(message)

        refusal = self._refusal(scope)
        answer = PlainTextResponse(refusal[1], refusal[0]) if refusal else self._app
        return await answer(scope, receive, send_marked)

    def _refusal(self, scope: Scope) -> tuple[int, str] | None:
        headers, public = Headers(scope=scope), self._access.origin
        host, origin = headers.get("host", ""), headers.get("origin")
        if not _LOOPBACK_HOST.fullmatch(host) and not (public and host == urlsplit(public).netloc):
            return 403, "This server does not answer to that host name."
        if origin is not None and origin not in (public, f"http://{host}"):
            return 403, "This server answers only its own page."
        given = scope["path"].removeprefix("/").partition("/")[0]
        if not secrets.compare_digest(given.encode(), self._access.token.encode()):
            return 403, "Open the whole address that `msi-screen review` printed."
        # A chunked body can be of any length, whatever Content-Length says beside it.
        if "transfer-encoding" in headers or int(headers.get("content-length", 0)) > MAX_BODY_BYTES:
            return 413, f"A request must state its length, of {MAX_BODY_BYTES:,} bytes at most."
        return None
