"""Gathers the commands."""

import importlib

from msi_screen.cli.app import app

__all__ = ["app"]

# Importing a module adds its commands. This is their order in --help.
for _name in (
    *("screening", "review", "export", "confirm", "calibrate", "evaluate", "demo", "models"),
    *("train_slide", "train_segmenter", "train_ngs", "study_slides", "study_reads"),
):
    importlib.import_module(f"msi_screen.cli.{_name}")
