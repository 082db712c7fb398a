"""The ROC and precision-recall curves of a cohort, and of many resamples at once.

Only the scores of positives are corners of those curves, so all the negatives between two
positives are summed first. One sparse product then tallies a whole block of resamples.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from msi_core.errors import InputError
from msi_core.statistics.cohort import Cohort, Floats

ROUNDING = 1e-9


@dataclass(frozen=True)
class Tally:
    """Weighted counts with axes (threshold, resample), from the highest threshold down."""

    positives_at: Floats
    negatives_at: Floats
    true_positives: Floats
    """At or above the threshold, like `false_positives`."""
    false_positives: Floats
    negatives: Floats
    """All of them, for each resample."""

    @property
    def positives(self) -> Floats:
        return np.asarray(self.true_positives[-1])

    def auc(self) -> Floats:
        """The chance that a positive outscores a negative. A tie counts as half."""
        lost = _dot(self.positives_at, self.false_positives)
        tied = _dot(self.positives_at, self.negatives_at)
        return np.asarray(1 - (lost - tied / 2) / (self.positives * self.negatives))

    def average_precision(self) -> Floats:
        flagged = np.maximum(self.true_positives + self.false_positives, ROUNDING)
        return _dot(self.positives_at, self.true_positives / flagged) / self.positives

    def reaching(self, sensitivities: ArrayLike) -> NDArray[np.intp]:
        """The highest threshold that has each sensitivity, with axes (sensitivity, resample)."""
        shares = np.maximum(np.asarray(sensitivities) - ROUNDING, ROUNDING)
        rows = [np.searchsorted(found, shares * found[-1]) for found in self.true_positives.T]
        return np.stack(rows, axis=1)

    def rates(self, rows: NDArray[np.intp]) -> tuple[Floats, Floats]:
        """Sensitivity and specificity at the thresholds that `reaching` gave."""
        found = np.take_along_axis(self.true_positives, rows, axis=0)
        false_alarms = np.take_along_axis(self.false_positives, rows, axis=0)
        return found / self.positives, 1 - false_alarms / self.negatives


def _dot(first: Floats, second: Floats) -> Floats:
    return np.asarray(np.einsum("tr,tr->r", first, second))


class Ranking:
    """A cohort sorted once, from which any statistic of a `Tally` is measured and resampled."""

    def __init__(self, cohort: Cohort) -> None:
        if not cohort.has_both_classes:
            raise InputError("a ranking cannot be judged without both MSI-H and MSS cases")
        self._resamples = cohort.resamples
        self.thresholds: Floats = np.unique(cohort.scores[cohort.labels])[::-1]
        steps = len(self.thresholds)
        step = np.searchsorted(-self.thresholds, -cohort.scores)
        tied = self.thresholds[np.minimum(step, steps - 1)] == cohort.scores
        # Three runs of bins: positives at each threshold, negatives at it, and negatives just
        # above it. One more bin holds the negatives below every positive.
        bins = step + steps * np.where(cohort.labels, 0, np.where(tied, 1, 2))
        self._present, columns = np.unique(cohort.patients, return_inverse=True)
        # Plain counts are exact in single precision, and take half the time in it.
        self._type = np.float32 if (cohort.weights == 1).all() else np.float64
        self._bins_by_patient = sparse.csc_array(
            (cohort.weights.astype(self._type), (bins, columns)),
            shape=(3 * steps + 1, len(self._present)),
        )
        self.observed = self._tally(np.ones((len(self._present), 1), np.uint8))

    def resample(self, statistic: Callable[[Tally], Floats]) -> Floats:
        """A statistic of every resample, along the last axis. NaN where a class is missing."""
        with np.errstate(divide="ignore", invalid="ignore"):
            blocks = [
                statistic(self._tally(counts.take(self._present, axis=0)))
                for counts in self._resamples
            ]
        return np.concatenate(blocks, axis=-1)

    def _tally(self, draws: NDArray[np.uint8]) -> Tally:
        totals = (self._bins_by_patient @ draws.astype(self._type)).astype(np.float64)
        positives_at, negatives_at, negatives_above = np.split(totals[:-1], 3)
        false_positives = np.cumsum(negatives_at + negatives_above, axis=0)
        return Tally(
            positives_at,
            negatives_at,
            np.cumsum(positives_at, axis=0),
            false_positives,
            negatives=false_positives[-1] + totals[-1],
        )
