"""`msi-screen calibrate`."""

from pathlib import Path
from typing import Annotated

import typer

from msi_screen.cli.app import OutBundle, RunArgument, app
from msi_screen.cli.terminal import console
from msi_screen.cli.train_slide import Sensitivity

Labels = Annotated[
    Path, typer.Option("--labels", metavar="SHEET", help="A table with `case_id` and `label`.")
]
LabelColumn = Annotated[
    str | None, typer.Option(metavar="COLUMN", help="The labels' header, if it is not `label`.")
]


@app.command()
def calibrate(
    run: RunArgument,
    labels: Labels,
    out: OutBundle,
    label: LabelColumn = None,
    sensitivity: Sensitivity = None,
    model: Annotated[
        Path | None, typer.Option(metavar="BUNDLE", help="The run's model, if it has moved.")
    ] = None,
) -> None:
    """Give a run's model a threshold, from labelled cases that it never trained on."""
    from msi_screen.slide_training import calibrate as command
    from msi_screen.slide_training.findings import auc_sentence, threshold_sentence
    from msi_screen.slide_training.recipe import DEFAULT_SENSITIVITY

    target = DEFAULT_SENSITIVITY if sensitivity is None else sensitivity
    calibrated = command.calibrate(run, labels, out, label=label, sensitivity=target, model=model)
    for note in calibrated.notes:
        console.print(note)
    if measured := calibrated.model.validation.holdout:
        console.print(auc_sentence(measured))
    console.print(threshold_sentence(calibrated.model))
    if calibrated.bundle.manifest.synthetic:
        console.print("SYNTHETIC DATA: the threshold rests on generated slides.")
    console.print(f"Model: {out}\nReport: {out / 'report.html'}")
