import itertools

import numpy as np
import pytest
from scipy import stats

from msi_core.statistics.association import contingency_test, pearson_r, rank_sum_test
from msi_core.statistics.cohort import Cohort


@pytest.mark.parametrize(
    ("positives", "negatives", "test", "printed", "places"),
    [
        ([3, 11, 57], [67, 461, 1896], "Fisher", 0.5, 1),  # race
        ([135, 2, 1, 0, 0], [5317, 17, 50, 3, 13], "Fisher", 0.2, 1),  # histology
        ([18, 80, 38], [578, 2910, 1691], "Pearson", 0.5, 1),  # procedure
        ([21, 78], [448, 2749], "Pearson", 0.043, 3),  # hormone therapy
        ([118, 20], [3909, 1491], "Pearson", 0.001, 3),  # scanner, printed as <0.001
    ],
)
def test_the_papers_cohort_tables(positives, negatives, test, printed, places):
    result = contingency_test(positives, negatives)
    assert result.test.startswith(test)
    assert round(result.p_value, places) == printed


def test_simulated_fisher_agrees_with_listing_every_table():
    positives, sizes = (4, 1, 0), (6, 9, 7)
    tables = [t for t in itertools.product(range(6), repeat=3) if sum(t) == 5]
    chances = stats.multivariate_hypergeom.pmf(tables, sizes, 5)
    exact = chances[chances <= chances[tables.index(positives)] * (1 + 1e-9)].sum()
    result = contingency_test(positives, np.subtract(sizes, positives))
    assert result.p_value == pytest.approx(exact, abs=0.002)


def test_small_cases_worked_by_hand():
    assert contingency_test([3, 1, 0], [1, 3, 0]).p_value == pytest.approx(34 / 70)
    assert contingency_test([3], [9]) is None
    assert rank_sum_test(np.array([4.0, 5, 6]), np.array([1.0, 2, 3])).p_value == pytest.approx(0.1)
    assert rank_sum_test(np.ones(30), np.ones(30)).p_value == 1


def test_pearson_r_agrees_with_scipy():
    rng = np.random.default_rng(0)
    first = rng.normal(size=300)
    second = first + rng.normal(size=300)
    cohort = Cohort.of(first, first > 0)
    expected = stats.pearsonr(first, second)
    assert pearson_r(cohort, second).value == pytest.approx(expected.statistic)
    assert pearson_r(cohort, second).ci == pytest.approx(expected.confidence_interval(), abs=0.02)
    assert pearson_r(cohort, np.ones(300)) is None
