"""`msi-screen train segmenter`."""

from pathlib import Path
from typing import Annotated

import typer

from msi_screen.cli.app import Config, Cores, OutBundle, keep_training_to, train_app
from msi_screen.cli.terminal import console, print_table, progress_bars

Sheet = Annotated[
    Path,
    typer.Argument(
        metavar="SHEET",
        help="A table with `image` and `mask`, and optionally `case_id` and `split`.",
    ),
]


@train_app.command("segmenter")
def segmenter(sheet: Sheet, out: OutBundle, workers: Cores = None, config: Config = None) -> None:
    """Train the U-Net on overviews and masks of 0 (background), 1 (tissue) and 2 (marker)."""
    from msi_core.settings import load_settings
    from wsi_msi.training.segmenter.settings import SegmenterSettings

    settings = load_settings(SegmenterSettings, config)

    from wsi_msi.training.segmenter.train import train_segmenter

    keep_training_to(workers)
    with progress_bars() as progress:
        bundle, figures = train_segmenter(sheet, out, settings, progress)
    if figures.images:
        print_table([f"On {figures.images} held-out images", "Share"], figures.shares.items())
    else:
        console.print("No image was kept out of training, so the model is not validated.")
    console.print(f"Wrote {bundle.folder}")
