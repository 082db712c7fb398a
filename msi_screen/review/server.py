"""`review`: serves one run to this machine's browser."""

import socket
from pathlib import Path

import uvicorn

from msi_core.errors import InputError
from msi_core.progress import Progress, silent
from msi_screen.review.app import create_app
from msi_screen.review.guard import LOOPBACK, Access
from msi_screen.review.live_run import LiveRun

_SHUTDOWN_WAIT_S = 5


class ReviewServer:
    """Reads the run and takes its port at once, so `url` can be opened before `serve` is called.

    Args:
        port: On the loopback interface, the only one that is served. 0 takes any free port.
    """

    def __init__(
        self,
        run: str | Path,
        *,
        port: int = 0,
        access: Access | None = None,
        progress: Progress = silent,
    ) -> None:
        access = access or Access()
        config = uvicorn.Config(
            create_app(LiveRun(run, progress), access),
            log_level="warning",
            access_log=False,  # it would hold the token and patients' IDs
            proxy_headers=False,
            ws="none",
            timeout_graceful_shutdown=_SHUTDOWN_WAIT_S,
        )
        self._server = uvicorn.Server(config)
        try:
            self._socket = socket.create_server((LOOPBACK, port))
        except OSError as error:
            raise InputError(
                f"port {port} is taken or not allowed; name another with --port, or leave it out"
            ) from error
        # Connections inherit this. Without it each small answer waits 40 ms for an acknowledgement.
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.url = f"http://{LOOPBACK}:{self._socket.getsockname()[1]}/{access.token}/"

    def serve(self) -> None:
        """Until Ctrl+C, SIGTERM or `stop`. The tables hold every decision when it ends."""
        with self._socket:
            self._server.run([self._socket])

    def stop(self) -> None:
        """From another thread."""
        self._server.should_exit = True
