"""`review`."""

import os
import sys
import threading
from contextlib import suppress
from typing import Annotated

import typer

from msi_screen.cli.app import RunArgument, app
from msi_screen.cli.terminal import console, progress_bars

TOKEN_VARIABLE = "MSI_SCREEN_REVIEW_TOKEN"

# At Python's usual 5 ms, a request waits that long at each of its dozens of system calls while
# an archive is reread in the background.
_THREAD_TURN_S = 0.0005


@app.command()
def review(
    run: RunArgument,
    port: Annotated[
        int, typer.Option(min=0, max=65535, show_default=False, help="Default: any free port.")
    ] = 0,
    browser: Annotated[bool, typer.Option(help="Open the page in your browser.")] = True,
    origin: Annotated[
        str | None,
        typer.Option(metavar="URL", help="Behind a reverse proxy: the origin that it serves."),
    ] = None,
    user_header: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The header in which that proxy names the reviewer."),
    ] = None,
) -> None:
    """Look at a run's cases in your browser, and sign a decision for each."""
    import webbrowser

    from msi_screen.review.guard import Access
    from msi_screen.review.server import ReviewServer

    token = os.environ.get(TOKEN_VARIABLE) or Access().token
    access = Access(token, origin, user_header)
    with progress_bars() as progress:
        server = ReviewServer(run, port=port, access=access, progress=progress)
    sys.setswitchinterval(_THREAD_TURN_S)
    console.print(f"The review page is at {server.url}")
    console.print("Whoever has that address on this machine can see the run.")
    console.print("Ctrl+C stops the server, once cases.csv holds every decision.")
    if browser:
        # In a thread, since some browsers do not return until they are closed.
        threading.Thread(target=webbrowser.open, args=[server.url], daemon=True).start()
    with suppress(KeyboardInterrupt):
        server.serve()
