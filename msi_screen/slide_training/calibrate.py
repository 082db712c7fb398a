"""The function behind `msi-screen calibrate`."""

import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from msi_core import atomic
from msi_core.bundle import Bundle, open_bundle, seal_bundle
from msi_core.errors import InputError
from msi_core.operating_point import NoThreshold
from msi_core.statistics.calibration import fit_operating_point
from msi_core.statistics.verification import sampling_weights
from msi_screen.evaluation.command import evaluate
from msi_screen.gleason import case_grade, grade_outside
from msi_screen.runs.records import ModelCopy
from msi_screen.slide_training.findings import threshold_sentence
from msi_screen.slide_training.labelled_run import RunCase, open_labelled_run
from msi_screen.slide_training.recipe import DEFAULT_SENSITIVITY, Exclusions
from msi_screen.slide_training.score_table import case_row, write_rows
from wsi_msi.appearance import Appearance
from wsi_msi.model import Discrimination, Population, SlideModel


@dataclass(frozen=True)
class CalibratedModel:
    """What `calibrate` wrote."""

    bundle: Bundle
    """The run's weights with a new threshold, beside `report.html` and `metrics.json`."""
    model: SlideModel
    notes: list[str]
    """Which labels were not used, and whether the others were reweighted."""


def calibrate(
    run: Path | str,
    labels: Path | str,
    out: Path | str,
    *,
    label: str | None = None,
    sensitivity: float = DEFAULT_SENSITIVITY,
    model: Path | str | None = None,
) -> CalibratedModel:
    """Fit calibrated scores and a threshold on a run's labelled cases. No slide is read.

    Raises `InputError`, and writes nothing, if these cases cannot support a threshold.

    Args:
        labels: A case sheet with `case_id` and `label`.
        label: The header of its labels, if that is not `label`.
        model: Where the run's bundle is, if it has moved.
    """
    out = Path(out)
    atomic.require_vacant(out)
    labelled_run = open_labelled_run(run, labels, label)
    source = _open_source(labelled_run.worklist.manifest.model, model)
    spec = source.spec(SlideModel)

    scored = [own for own in labelled_run.cases if own.view.bag]
    least = spec.population.min_gleason
    covered = [own for own in scored if not grade_outside(own.case.carried, least)]
    logits = np.array([own.view.bag.mean_logit for own in covered if own.view.bag])
    notes = _notes(labelled_run.cases, scored, covered, labelled_run.unmatched)
    audited = [own.view.pick is not None and own.view.pick.kind == "audit" for own in covered]
    weights = sampling_weights(logits, [own.labelled for own in covered], audited)
    if isinstance(weights, NoThreshold):
        raise _refusal(weights, notes)
    used = [own for own, weight in zip(covered, weights, strict=True) if weight]
    logits, weights = logits[weights > 0], weights[weights > 0]
    fit = fit_operating_point(
        logits,
        [own.positive for own in used],
        [own.case.patient_id for own in used],
        target_sensitivity=sensitivity,
        weights=weights,
    )
    if isinstance(fit, NoThreshold):
        raise _refusal(fit, notes)
    if weights.max() > 1:
        notes.append(f"An audited case stands for up to {weights.max():.1f} cases of the run.")

    calibration, point = fit
    measured = Discrimination(**point.model_dump(include=set(Discrimination.model_fields)))
    validation = spec.validation.model_copy(update={"holdout": measured, "no_threshold": ""})
    spec = spec.model_copy(
        update={"calibration": calibration, "operating_point": point, "validation": validation}
        | _scope(used, spec)
    )
    synthetic = source.manifest.synthetic or any(
        slide.result.synthetic for own in used for slide in own.view.slides
    )
    with atomic.atomic_folder(out) as draft:
        for name in source.manifest.files:
            shutil.copyfile(source.folder / name, draft / name)
        seal_bundle(
            draft,
            kind="slide",
            name=out.absolute().name,
            networks=source.manifest.networks,
            spec=spec,
            synthetic=synthetic,
        )
        _write_report(draft, spec, used, logits, weights, notes, synthetic=synthetic)
    return CalibratedModel(open_bundle(out), spec, notes)


def _open_source(copy: ModelCopy, moved_to: Path | str | None) -> Bundle:
    remedy = "name the folder of the model that scored the run with --model"
    try:
        bundle = open_bundle(moved_to or copy.folder, "slide")
    except InputError as error:
        raise InputError(f"{error}; {remedy}") from error
    if bundle.checksum != copy.checksum:
        raise InputError(f"{bundle.folder} is not the model that scored the run; {remedy}")
    return bundle


def _scope(used: Sequence[RunCase], model: SlideModel) -> dict[str, object]:
    """A threshold holds for cases like those that it was set on, whatever the model trained on."""
    traits = [slide.result.traits for own in used for slide in own.view.slides if slide.in_bag]
    scope: dict[str, object] = {"appearance": Appearance.of(traits)}
    grades = [grade for own in used if (grade := case_grade(own.case.carried))]
    usual = Exclusions().min_gleason
    has_lower = any(usual and grade.score and grade.score < usual for grade in grades)
    if model.population.min_gleason is None and grades and not has_lower:
        scope["population"] = Population(min_gleason=usual)
    return scope


def _notes(
    cases: Sequence[RunCase],
    scored: Sequence[RunCase],
    covered: Sequence[RunCase],
    unmatched: Sequence[str],
) -> list[str]:
    labelled = [sum(own.labelled for own in group) for group in (cases, scored, covered)]
    unused = {
        "are not in the run": len(unmatched),
        "have no score": labelled[0] - labelled[1],
        "have a grade that is unclear, or under the model's lowest": labelled[1] - labelled[2],
    }
    return [
        f"Not used: {count:,} labelled cases that {why}." for why, count in unused.items() if count
    ]


def _refusal(refused: NoThreshold, notes: Sequence[str]) -> InputError:
    return InputError("\n  ".join([f"no threshold was set: {refused.reason}", *notes]))


def _write_report(
    bundle: Path,
    model: SlideModel,
    used: Sequence[RunCase],
    logits: NDArray[np.float64],
    weights: NDArray[np.float64],
    notes: Sequence[str],
    *,
    synthetic: bool,
) -> None:
    assert model.operating_point
    rows = [
        case_row(
            own.case,
            (slide.result for slide in own.view.slides if slide.in_bag),
            score=model.calibration.score(logit),
            weight=weight,
        )
        for own, logit, weight in zip(used, logits, weights, strict=True)
    ]
    # The table names patients, so it stays out of the bundle.
    with tempfile.TemporaryDirectory() as scratch:
        evaluate(
            write_rows(Path(scratch) / "calibration.csv", rows, synthetic=synthetic),
            bundle,
            weight="weight" if weights.max() > 1 else None,
            threshold=model.operating_point.threshold,
            title="Calibration report",
            notes=[
                "The model never trained on these cases. Its calibration and threshold were "
                "fitted on them.",
                threshold_sentence(model),
                *notes,
            ],
        )
