"""The command groups, and the options that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer(
    help="Find MSI-high prostate cancer: rank cases from H&E slides, confirm them from reads. "
    "For research use.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
train_app = typer.Typer(help="Train a model on your own data.", no_args_is_help=True)
study_app = typer.Typer(help="Repeat the papers' experiments.", no_args_is_help=True)
models_app = typer.Typer(help="List and fetch models.", no_args_is_help=True)
app.add_typer(train_app, name="train")
app.add_typer(study_app, name="study")
app.add_typer(models_app, name="models")


class Arithmetic(StrEnum):
    AUTO = "auto"
    FLOAT32 = "float32"


Precision = Annotated[
    Arithmetic | None, typer.Option("--precision", help="float32 is slower, and uses no fast path.")
]
OutFolder = Annotated[Path, typer.Option("--out", metavar="DIR", help="The folder to write to.")]
OutBundle = Annotated[
    Path, typer.Option("--out", metavar="BUNDLE", help="A new folder for the model.")
]
Config = Annotated[
    Path | None, typer.Option("--config", metavar="YAML", help="A settings file or recipe.")
]
RunArgument = Annotated[Path, typer.Argument(metavar="RUN", help="A folder that `run` wrote.")]
Workers = Annotated[
    int | None, typer.Option("--workers", min=1, help="Processes to use. Default: one a core.")
]
Cores = Annotated[int | None, typer.Option("--workers", min=1, help="Cores to use. Default: all.")]
Scheduler = Annotated[
    str | None, typer.Option("--scheduler", metavar="ADDRESS", help="Work on this Dask cluster.")
]


def keep_training_to(cores: int | None) -> None:
    """Obey `Cores`. That loads torch, so call it once the request has been checked."""
    if cores:
        from msi_core.training.loop import limit_cores

        limit_cores(cores)
