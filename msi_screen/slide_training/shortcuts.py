"""How well the label can be told with no look at the tissue. A model would learn that too."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from msi_core.statistics.auc import auc, auc_interval
from msi_core.statistics.cohort import Cohort, Estimate
from msi_screen.slide_training.recipe import Split
from msi_screen.slide_training.selection import Specimen, cell
from msi_screen.slide_training.splitting import deal_folds
from wsi_msi.training.slide.bags import TrainingCase

COLUMNS = ("site", "scanner", "procedure")

_WORRYING_AUC = 0.6


@dataclass(frozen=True)
class Shortcut:
    """One thing that is not the tumour, as a predictor of the label."""

    name: str
    auc: Estimate

    @property
    def is_worrying(self) -> bool:
        return self.auc.value >= _WORRYING_AUC and self.auc.ci[0] > 0.5

    def __str__(self) -> str:
        low, high = self.auc.ci
        return (
            f"{self.name} alone predicts the label with AUC {self.auc.value:.2f} "
            f"(95% interval {low:.2f} to {high:.2f})"
        )


def find_shortcuts(
    specimens: Sequence[Specimen], cases: Sequence[TrainingCase], folds: int
) -> list[Shortcut]:
    """Those that vary in this cohort, strongest first."""
    labels = np.array([specimen.positive for specimen in specimens])
    results = [[slide.result for slide in case.slides] for case in cases]
    measures: dict[str, list[float]] = {
        "tile count": [sum(r.tiles + r.unsampled for r in own) for own in results],
        "marker area": [sum(r.marker_mm2 or 0 for r in own) for own in results],
    }
    scores = {}
    for name, values in measures.items():
        if len(set(values)) > 1:
            scores[name] = np.array(values) * (1 if auc(values, labels) >= 0.5 else -1)
    fold_of = deal_folds(specimens, Split(stratify_by=()), folds)
    for column in COLUMNS:
        levels = [cell(specimen.case, column).casefold() for specimen in specimens]
        if column == "scanner":
            levels = [
                level or own[0].vendor or "" for level, own in zip(levels, results, strict=True)
            ]
        if len(set(levels)) > 1:
            scores[column] = _excess_prevalence(np.array(levels), labels, fold_of)
    patients = [specimen.patient for specimen in specimens]
    found = [Shortcut(n, auc_interval(Cohort.of(s, labels, patients))) for n, s in scores.items()]
    return sorted(found, key=lambda shortcut: -shortcut.auc.value)


def _excess_prevalence(
    levels: NDArray[np.str_], labels: NDArray[np.bool_], fold_of: NDArray[np.int64]
) -> NDArray[np.float64]:
    """How far each case's level exceeds the prevalence, among the cases of the other folds.

    A case's own label must not count, or any column with many levels would look like a shortcut.
    """
    excess = np.zeros(len(levels))
    for fold in np.unique(fold_of):
        others = fold_of != fold
        sizes, positives = Counter(levels[others]), Counter(levels[others & labels])
        prevalence = labels[others].mean()
        excess[~others] = [
            (positives[level] - prevalence * sizes[level]) / (sizes[level] + 1)
            for level in levels[~others]
        ]
    return excess
