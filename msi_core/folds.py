"""Splits cases into folds that keep groups whole and strata balanced."""

import warnings
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import StratifiedGroupKFold

from msi_core.errors import InputError


def assign_folds(
    labels: Sequence[bool],
    groups: Sequence[str],
    *,
    folds: int,
    seed: int,
    strata: Sequence[str] | None = None,
) -> NDArray[np.int64]:
    """Each case's fold. No group (a patient, a site) is split, and each fold has both labels.

    Labels are balanced first; `strata` (say, scanner and grade in one string) are balanced
    within each label wherever there are enough cases to give every fold one.
    """
    for label, name in ((True, "MSI-H"), (False, "MSS")):
        holders = {group for group, other in zip(groups, labels, strict=True) if other == label}
        if len(holders) < folds:
            raise InputError(
                f"{folds} folds need {name} cases from at least {folds} patients or sites, "
                f"but there are {len(holders)}; add cases or use fewer folds"
            )
    plain = np.array([str(int(label)) for label in labels])
    fine = np.char.add(plain, np.array([f"|{s}" for s in strata]) if strata else "")
    _, stratum, sizes = np.unique(fine, return_inverse=True, return_counts=True)
    for classes in (np.where(sizes[stratum] >= folds, fine, plain), plain):
        assigned = _split(classes, groups, folds, seed)
        if all(len(set(plain[assigned == fold])) == 2 for fold in range(folds)):
            return assigned
    raise InputError(f"the cases cannot give each of {folds} folds both labels; use fewer folds")


def _split(
    classes: NDArray[np.str_], groups: Sequence[str], folds: int, seed: int
) -> NDArray[np.int64]:
    splitter = StratifiedGroupKFold(folds, shuffle=True, random_state=seed % 2**32)
    assigned = np.zeros(len(classes), dtype=np.int64)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")
        for fold, (_, members) in enumerate(splitter.split(classes, classes, groups)):
            assigned[members] = fold
    return assigned
