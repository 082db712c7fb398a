"""Train, screen, sequence and screen again, by the same calls that a programme would make."""

from collections.abc import Callable
from pathlib import Path

from msi_core import atomic
from msi_core.errors import MsiError
from msi_core.progress import Progress, silent
from msi_screen.demonstration import cohort
from msi_screen.next_step import NextStep
from msi_screen.orchestrator import RunReport, run
from msi_screen.settings import RunSettings
from msi_screen.slide_training.recipe import load_recipe
from msi_screen.slide_training.train import train_slide
from ngs_msi.simulation.reads import simulate_pair
from ngs_msi.training.mimsi import LICENCE_NOTICE, get_mimsi

RUN = "run"

_MODEL = "synthetic-model"
_NOTE = "SYNTHETIC.txt"
_CAPACITY, _AUDIT_SHARE = 3, 0.3


def demo(
    out: str | Path = "demo",
    *,
    reads_model: str | Path | None = None,
    progress: Progress = silent,
    tell: Callable[[str], object] = lambda _: None,
) -> RunReport:
    """Run the whole flow in the folder `out`, or take it up where it stopped.

    Unless another `reads_model` is named, MiMSI's weights are fetched, once.
    """
    home = Path(out).absolute()
    if not (home / _NOTE).exists():
        atomic.require_vacant(home)
        atomic.write_text(home / _NOTE, "All in this folder is generated. It shows no patient.\n")
    if reads_model is None:
        tell(f"Getting the sequencing model. {LICENCE_NOTICE}")
        get_mimsi()

    tell("1/4 Training a model on synthetic slides with a planted pattern.")
    if not (home / _MODEL).exists():
        training = cohort.training_slides()
        cohort.write_slides(home, training, "Drawing training slides", progress)
        sheet = cohort.write_sheet(home / "training.csv", training, labelled=True)
        recipe = load_recipe("quick", description="It was trained on synthetic slides.")
        train_slide(sheet, home / _MODEL, recipe, progress=progress, tell=tell)

    tell(f"2/4 Screening new cases, with capacity to sequence {_CAPACITY} and a small audit.")
    slides = cohort.screening_slides()
    cohort.write_slides(home, slides, "Drawing new slides", progress)
    sheet = cohort.write_sheet(home / "cases.csv", slides)
    settings = RunSettings(
        model=home / _MODEL, reads_model=reads_model, capacity=_CAPACITY, audit_share=_AUDIT_SHARE
    )
    cases = run([sheet], home / RUN, settings, progress=progress).worklist.cases
    picked = [view.case.case_id for view in cases if view.next_step is NextStep.SEQUENCE]
    if not picked:
        raise MsiError(f"no case was picked; see {home / _MODEL / 'report.html'}")

    tell(f"3/4 Simulating tumour and normal reads for {', '.join(picked)}.")
    (home / "reads").mkdir(exist_ok=True)
    patients = {slide.case_id: slide for slide in slides}
    pairs = {
        name: simulate_pair(
            home / "reads", msi=patients[name].is_msi, seed=patients[name].scene.seed, name=name
        )
        for name in picked
    }

    tell("4/4 Adding the reads to the sheet and running again: only they are new work.")
    cohort.write_sheet(sheet, slides, reads=pairs)
    settings = settings.model_copy(update={"loci": pairs[picked[0]].loci})
    return run([sheet], home / RUN, settings, progress=progress)
