"""Deals cases to the holdout, to folds, and to early stopping."""

import datetime
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from msi_core.errors import InputError
from msi_core.fingerprint import digest
from msi_core.folds import assign_folds
from msi_core.statistics.calibration import MIN_NEGATIVE_PATIENTS, MIN_POSITIVE_PATIENTS
from msi_screen.gleason import case_grade
from msi_screen.slide_training.recipe import Holdout, Split
from msi_screen.slide_training.selection import Specimen, cell, linked_groups, require_column

_STOPPING_FOLDS = 6


def where[T](items: Sequence[T], keep: Sequence[bool] | NDArray[np.bool_]) -> list[T]:
    """The items for which `keep` is true."""
    return [item for item, kept in zip(items, keep, strict=True) if kept]


def hold_out(specimens: Sequence[Specimen], split: Split) -> tuple[list[Specimen], list[Specimen]]:
    """The development cases, and the holdout.

    With a holdout by column, a held-out patient's other cases are in neither.
    """
    rule = split.holdout
    if rule.column:
        require_column([specimen.case for specimen in specimens], rule.column, "split.holdout")
        holdout = [s for s in specimens if _is_held_out(s, rule.column, rule)]
        if len({specimen.positive for specimen in holdout}) < 2:
            raise InputError(
                f"split.holdout matches {len(holdout)} cases, but needs both MSI-H and MSS ones; "
                f"check its rule against the column '{rule.column}'"
            )
    else:
        holdout = _random_holdout(specimens, rule.share, split.seed)
    held = {specimen.patient for specimen in holdout}
    return [specimen for specimen in specimens if specimen.patient not in held], holdout


def patients_by_lot(specimens: Sequence[Specimen], seed: object) -> tuple[list[str], list[str]]:
    """The MSI-H patients and the others, each shuffled.

    A patient's lot is their own, so adding or losing a case hardly changes who is drawn.
    """
    positive = {specimen.patient for specimen in specimens if specimen.positive}
    ordered = sorted({s.patient for s in specimens}, key=lambda patient: digest(seed, patient))
    return [p for p in ordered if p in positive], [p for p in ordered if p not in positive]


def deal_folds(specimens: Sequence[Specimen], split: Split, folds: int) -> NDArray[np.int64]:
    """Each case's fold."""
    keys = [[specimen.patient] for specimen in specimens]
    if split.group_by:
        require_column([s.case for s in specimens], split.group_by, "split.group_by")
        keys = [[s.patient, *cell(s.case, split.group_by).split("; ")] for s in specimens]
    return assign_folds(
        [specimen.positive for specimen in specimens],
        [specimens[first].content for first in linked_groups(keys)],
        folds=folds,
        seed=split.seed,
        strata=[_stratum(specimen, split) for specimen in specimens],
    )


def for_early_stopping(specimens: Sequence[Specimen], split: Split) -> NDArray[np.bool_]:
    """About a sixth of a member's own training patients. Its reported fold must stay unseen."""
    fewest = min(len(patients) for patients in patients_by_lot(specimens, split.seed))
    if fewest < 2:
        raise InputError(
            "too few patients of one label are left to stop early on; "
            "add cases, or set loop.patience to null"
        )
    by_patient = split.model_copy(update={"group_by": None})
    return np.asarray(deal_folds(specimens, by_patient, min(fewest, _STOPPING_FOLDS)) == 0)


def _random_holdout(specimens: Sequence[Specimen], share: float, seed: int) -> list[Specimen]:
    classes = patients_by_lot(specimens, seed)
    if not share or not all(classes):
        return []
    needed = max(MIN_POSITIVE_PATIENTS / len(classes[0]), MIN_NEGATIVE_PATIENTS / len(classes[1]))
    if needed <= 0.5:
        share = max(share, needed)
    held = {p for patients in classes for p in patients[: max(round(share * len(patients)), 1)]}
    return [specimen for specimen in specimens if specimen.patient in held]


def _is_held_out(specimen: Specimen, column: str, rule: Holdout) -> bool:
    texts = cell(specimen.case, column).split("; ")
    if rule.since is None:
        return any(text.casefold() == value.casefold() for text in texts for value in rule.values)
    try:
        if isinstance(rule.since, datetime.date):
            return max(datetime.datetime.fromisoformat(t).date() for t in texts) >= rule.since
        return max(float(text) for text in texts) >= rule.since
    except ValueError as error:
        kind = "a date such as 2022-07-01" if isinstance(rule.since, datetime.date) else "a number"
        raise InputError(
            f"the {column} of case {specimen.case.case_id} is '{texts[0]}', "
            f"but split.holdout.since needs {kind}"
        ) from error


def _stratum(specimen: Specimen, split: Split) -> str:
    values = {column: cell(specimen.case, column).casefold() for column in split.stratify_by}
    if "gleason" in values:
        grade = case_grade(specimen.case.carried)
        values["gleason"] = str(grade and grade.score)
    return "|".join(values.values())
