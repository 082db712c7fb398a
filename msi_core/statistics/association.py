"""Tests of whether two things go together, chosen as in Hu et al."""

from dataclasses import dataclass

import numpy as np
import scipy  # It loads scipy.stats, which takes a second, only when that is used.
from numpy.typing import ArrayLike
from scipy import special

from msi_core.statistics.cohort import Cohort, Estimate, Floats
from msi_core.statistics.ranking import ROUNDING

_MIN_EXPECTED_FOR_CHI_SQUARED = 5
_FISHER_DRAWS = 50_000


@dataclass(frozen=True)
class Significance:
    test: str
    p_value: float


def rank_sum_test(first: Floats, second: Floats) -> Significance | None:
    """The two-sided Wilcoxon rank-sum, or Mann-Whitney U, test. None if a side is empty."""
    if not (first.size and second.size):
        return None
    all_tied = np.ptp(np.concatenate([first, second])) == 0
    p_value = 1.0 if all_tied else float(scipy.stats.mannwhitneyu(first, second).pvalue)
    return Significance("Wilcoxon rank-sum", p_value)


def contingency_test(positives: ArrayLike, negatives: ArrayLike) -> Significance | None:
    """From counts by level: Pearson's chi-squared, or Fisher's if an expected count is under 5."""
    table = np.column_stack([positives, negatives]).astype(np.int64)
    table = table[table.any(axis=1)]
    if len(table) < 2 or not table.any(axis=0).all():
        return None
    if scipy.stats.contingency.expected_freq(table).min() >= _MIN_EXPECTED_FOR_CHI_SQUARED:
        result = scipy.stats.chi2_contingency(table, correction=False)
        return Significance("Pearson’s chi-squared", float(result.pvalue))
    if len(table) == 2:
        return Significance("Fisher’s exact", float(scipy.stats.fisher_exact(table).pvalue))
    # Larger tables are too many to list, so draw them with the same margins.
    sizes = table.sum(axis=1)
    rng = np.random.default_rng(0)
    drawn = rng.multivariate_hypergeometric(sizes, int(table[:, 0].sum()), size=_FISHER_DRAWS)
    tables = np.vstack([table[:, 0], drawn])
    rarity = (special.gammaln(tables + 1) + special.gammaln(sizes - tables + 1)).sum(axis=1)
    return Significance("Fisher’s, simulated", float(np.mean(rarity >= rarity[0] - 1e-7)))


def pearson_r(cohort: Cohort, other_scores: Floats) -> Estimate | None:
    """The correlation of two scores, with its patient-bootstrap interval. None if one is flat."""
    if np.ptp(cohort.scores) == 0 or np.ptp(other_scores) == 0:
        return None
    x, y = ((scores - scores.mean()) / scores.std() for scores in (cohort.scores, other_scores))

    def correlation(totals: Floats) -> Floats:
        with np.errstate(invalid="ignore", divide="ignore"):
            mean_x, mean_y, xx, yy, xy = totals[1:] / totals[0]
            spread = np.sqrt((xx - mean_x**2) * (yy - mean_y**2))
            r = np.clip((xy - mean_x * mean_y) / spread, -1, 1)
        return np.where(spread > ROUNDING, r, np.nan)

    observed, resampled = cohort.totals(np.ones_like(x), x, y, x * x, y * y, x * y)
    return Estimate.from_resamples(float(correlation(observed)), correlation(resampled))
