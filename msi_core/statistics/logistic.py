"""Logistic regression that has an answer even when a term separates the classes.

With 2% positives, a small scanner or Gleason group often holds none. Maximum likelihood then
runs off to infinity, and Firth's penalised likelihood, which statsmodels lacks, is used instead.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtrc

from msi_core.pooling import sigmoid
from msi_core.statistics.binomial import Z_95
from msi_core.statistics.cohort import Estimate, Floats, Mask

_MAX_STEPS = {False: 25, True: 200}  # By `firth`. Without it, more steps only mean divergence.
_LONGEST_STEP = 2.0
_CONVERGED = 1e-7


@dataclass(frozen=True)
class LogisticFit:
    """The intercept comes first in each array."""

    coefficients: Floats
    standard_errors: Floats
    log_likelihood: float
    firth: bool

    def estimate(self, term: int) -> Estimate:
        """A coefficient with its Wald interval."""
        value, half = float(self.coefficients[term]), Z_95 * float(self.standard_errors[term])
        return Estimate(value, (value - half, value + half))

    def odds_ratio(self, term: int) -> Estimate:
        logs = self.estimate(term)
        with np.errstate(over="ignore"):
            value, low, high = np.exp([logs.value, *logs.ci]).tolist()
        return Estimate(value, (low, high))

    def p_value(self, term: int) -> float:
        return float(chdtrc(1, (self.coefficients[term] / self.standard_errors[term]) ** 2))

    def p_value_against(self, smaller: LogisticFit) -> float:
        """The likelihood-ratio test against a model that has only some of these terms."""
        gain = max(0.0, 2 * (self.log_likelihood - smaller.log_likelihood))
        return float(chdtrc(len(self.coefficients) - len(smaller.coefficients), gain))


def independent(terms: list[Floats]) -> bool:
    """Whether each term says something that the others and an intercept do not."""
    if any(term.size == 0 or np.ptp(term) == 0 for term in terms):
        return False
    return bool(np.linalg.eigvalsh(np.atleast_2d(np.corrcoef(terms))).min() > 1e-8)


def fit_logistic(
    terms: list[Floats],
    labels: Mask,
    *,
    weights: Floats | None = None,
    patients: NDArray[np.intp] | None = None,
) -> LogisticFit | None:
    """Fit an intercept and `terms`, or None if they have no single answer.

    With `patients`, the standard errors are robust to weights and to several cases a patient.
    """
    if labels.all() or not labels.any() or not independent(terms):
        return None
    design = np.column_stack([np.ones(len(labels)), *terms])
    masses = np.ones(len(labels)) if weights is None else weights / weights.mean()
    for firth in (False, True):
        if solution := _newton(design, labels, masses, firth=firth):
            break
    else:
        return None
    coefficients, covariance = solution
    logits = design @ coefficients
    # Under separation the residuals vanish, and robust errors would vanish with them.
    if patients is not None and not firth:
        residuals = masses * (labels - sigmoid(logits))
        by_patient = np.array([np.bincount(patients, residuals * term) for term in design.T])
        covariance = covariance @ by_patient @ by_patient.T @ covariance
    log_likelihood = np.sum(masses * (labels * logits - np.logaddexp(0, logits)))
    return LogisticFit(coefficients, np.sqrt(np.diag(covariance)), float(log_likelihood), firth)


def _newton(
    design: Floats, labels: Mask, masses: Floats, *, firth: bool
) -> tuple[Floats, Floats] | None:
    """The coefficients and their covariance, if the steps settle."""
    coefficients = np.zeros(design.shape[1])
    for _ in range(_MAX_STEPS[firth]):
        fitted = sigmoid(design @ coefficients)
        variances = masses * fitted * (1 - fitted)
        try:
            covariance = np.linalg.inv(design.T @ (variances[:, None] * design))
        except np.linalg.LinAlgError:
            return None
        residuals = masses * (labels - fitted)
        step_matrix = covariance
        if firth:
            leverages = variances * np.sum(design @ covariance * design, axis=1)
            residuals += leverages * (0.5 - fitted)
            # The penalty acts as extra cases; without their curvature, small groups oscillate.
            curvature = variances + leverages * fitted * (1 - fitted)
            step_matrix = np.linalg.pinv(design.T @ (curvature[:, None] * design))
        step = step_matrix @ (design.T @ residuals)
        length = np.abs(step).max()
        if length < _CONVERGED:
            return coefficients, covariance.astype(np.float64)
        coefficients = coefficients + step * min(1.0, _LONGEST_STEP / length)
    return None
