"""Scored, labelled cases, and the bootstrap resamples of their patients."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from msi_core.errors import InputError
from msi_core.operating_point import Interval

RESAMPLES = 1000  # Hu et al.
_RESAMPLES_A_BLOCK = 40

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Resamples:
    """How often each patient is drawn. Drawn once, for all scores and subgroups of a cohort."""

    patients: int

    @cached_property
    def _counts(self) -> list[NDArray[np.uint8]]:
        rng = np.random.default_rng(0)
        blocks = []
        for _ in range(RESAMPLES // _RESAMPLES_A_BLOCK):
            drawn = (
                rng.integers(self.patients, size=self.patients) for _ in range(_RESAMPLES_A_BLOCK)
            )
            counts = [np.bincount(row, minlength=self.patients).astype(np.uint8) for row in drawn]
            blocks.append(np.ascontiguousarray(np.transpose(counts)))
        return blocks

    def __iter__(self) -> Iterator[NDArray[np.uint8]]:
        """Blocks with axes (patient, resample), small enough for a large cohort."""
        return iter(self._counts)


@dataclass(frozen=True)
class Cohort:
    """One entry a case in each array. Build it with `Cohort.of`."""

    scores: Floats
    labels: Mask
    """True for MSI-H."""
    patients: NDArray[np.intp]
    weights: Floats
    """How many cases each stands for."""
    resamples: Resamples

    @classmethod
    def of(
        cls,
        scores: ArrayLike,
        labels: ArrayLike,
        patient_ids: ArrayLike | None = None,
        weights: ArrayLike | None = None,
    ) -> Cohort:
        """Without `patient_ids`, each case is its own patient. Order changes no statistic."""
        values = np.asarray(scores, dtype=np.float64)
        truth = np.asarray(labels)
        masses = np.ones_like(values) if weights is None else np.asarray(weights, dtype=np.float64)
        if patient_ids is None and truth.shape == masses.shape == values.shape:
            patient_ids = np.argsort(np.lexsort((masses, truth, values)))
        ids = np.asarray(patient_ids)
        if not values.shape == truth.shape == masses.shape == ids.shape == (values.size,):
            raise InputError("scores, labels, patient IDs and weights must be lists of one length")
        if not np.isfinite(values).all():
            raise InputError("every score must be a finite number")
        if not np.isin(truth, (0, 1)).all():
            raise InputError("every label must be true (MSI-H) or false (MSS)")
        if not (np.isfinite(masses) & (masses > 0)).all():
            raise InputError("every weight must be a number above 0")
        names, patients = np.unique(ids, return_inverse=True)
        return cls(values, truth.astype(bool), patients, masses, Resamples(len(names)))

    def subset(self, keep: Mask | NDArray[np.intp]) -> Cohort:
        return Cohort(
            self.scores[keep],
            self.labels[keep],
            self.patients[keep],
            self.weights[keep],
            self.resamples,
        )

    def rescored(self, scores: ArrayLike) -> Cohort:
        """The same cases and resamples under another score, for comparison in pairs."""
        return replace(self, scores=np.asarray(scores, dtype=np.float64))

    def count_patients(self, among: Mask | None = None) -> int:
        patients = self.patients if among is None else self.patients[among]
        return int(np.count_nonzero(np.bincount(patients)))

    @property
    def has_both_classes(self) -> bool:
        return bool(self.labels.any() and not self.labels.all())

    @property
    def prevalence(self) -> float:
        return float(np.average(self.labels, weights=self.weights))

    def score_quantiles(self, levels: ArrayLike) -> Floats:
        """Observed scores at `levels` from 0 to 1, by weight."""
        shares = np.asarray(levels, dtype=np.float64)
        return np.quantile(self.scores, shares, weights=self.weights, method="inverted_cdf")

    def totals(self, *quantities: Floats | Mask) -> tuple[Floats, Floats]:
        """Each quantity's weighted sum over the cases: as observed, and in every resample."""
        by_patient = np.array(
            [
                np.bincount(self.patients, self.weights * quantity, self.resamples.patients)
                for quantity in quantities
            ]
        )
        resampled = [by_patient @ counts.astype(np.float64) for counts in self.resamples]
        return by_patient.sum(axis=1), np.concatenate(resampled, axis=1)


@dataclass(frozen=True)
class Estimate:
    """A statistic and its 95% interval."""

    value: float
    ci: Interval

    @classmethod
    def from_resamples(cls, value: float, resampled: Floats) -> Estimate:
        """The percentile interval. Resamples that lack a class, and so give NaN, are left out."""
        defined = resampled[np.isfinite(resampled)]
        low, high = np.percentile(defined, (2.5, 97.5)) if defined.size else (value, value)
        return cls(float(value), (float(low), float(high)))

    def widened(self, other: Interval) -> Estimate:
        """The same value, with an interval that also covers `other`."""
        low, high = np.fmin(self.ci[0], other[0]), np.fmax(self.ci[1], other[1])
        return Estimate(self.value, (float(low), float(high)))
