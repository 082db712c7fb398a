"""`demo`."""

from pathlib import Path

from msi_screen.cli.app import OutFolder, app
from msi_screen.cli.terminal import errors, progress_bars


@app.command()
def demo(out: OutFolder = Path("demo")) -> None:
    """Train, screen and confirm on a synthetic cohort, in a few minutes."""
    from msi_screen.cli.run_report import print_report
    from msi_screen.demonstration import flow

    with progress_bars() as progress:
        report = flow.demo(out, progress=progress, tell=errors.print)
    print_report(report, out / flow.RUN)
