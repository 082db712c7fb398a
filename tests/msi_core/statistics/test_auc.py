import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest
from sklearn.metrics import average_precision_score, roc_auc_score

from msi_core.errors import InputError
from msi_core.statistics.auc import auc, auc_difference, auc_interval
from msi_core.statistics.binomial import exact_interval, share
from msi_core.statistics.cohort import Cohort
from msi_core.statistics.ranking import Ranking, Tally


def delong_components(scores, labels):
    wins = np.sign(scores[labels][:, None] - scores[~labels]) / 2 + 0.5
    return wins.mean(axis=1), wins.mean(axis=0)


def half_width(*components):
    return 1.96 * np.sqrt(sum(part.var(ddof=1) / part.size for part in components))


@pytest.fixture
def cases():
    labels = np.arange(500) < 100
    return np.random.default_rng(0).normal(size=500) + labels, labels


@given(st.lists(st.tuples(st.integers(0, 6), st.booleans(), st.integers(1, 9)), max_size=30))
def test_areas_equal_scikit_learns_with_ties_and_weights(rows):
    scores, labels, weights = zip(*rows, (3, True, 1), (3, False, 1), strict=True)
    expected = roc_auc_score(labels, scores, sample_weight=weights)
    assert auc(scores, labels, weights) == pytest.approx(expected)
    tally = Ranking(Cohort.of(scores, labels, weights=weights)).observed
    expected = average_precision_score(labels, scores, sample_weight=weights)
    assert tally.average_precision()[0] == pytest.approx(expected)


def test_a_resample_equals_the_cohort_of_its_drawn_patients(cases):
    scores, labels = cases
    cohort = Cohort.of(scores.round(1), labels, np.arange(500) % 170)
    resampled = Ranking(cohort).resample(Tally.auc)
    rows = np.repeat(np.arange(500), next(iter(cohort.resamples))[cohort.patients, 3])
    assert resampled.shape == (1000,)
    assert resampled[3] == pytest.approx(roc_auc_score(labels[rows], cohort.scores[rows]))


def test_interval_agrees_with_delongs(cases):
    low, high = auc_interval(Cohort.of(*cases)).ci
    assert (high - low) / 2 == pytest.approx(half_width(*delong_components(*cases)), rel=0.1)


def test_paired_difference_agrees_with_delongs(cases):
    scores, labels = cases
    noisier = scores + np.random.default_rng(1).normal(size=500)
    difference = auc_difference(Cohort.of(scores, labels), noisier)
    parts = zip(delong_components(scores, labels), delong_components(noisier, labels), strict=True)
    expected = half_width(*(first - second for first, second in parts))
    assert difference.value == pytest.approx(auc(scores, labels) - auc(noisier, labels))
    assert np.ptp(difference.ci) / 2 == pytest.approx(expected, rel=0.1)
    assert difference.p_value < 0.05
    assert auc_difference(Cohort.of(scores, labels), 2 * scores).p_value == 1


@pytest.mark.parametrize("positives", [1, 2, 3])
def test_with_few_positives_two_noise_scores_seldom_differ(positives):
    rng = np.random.default_rng(0)
    cohort = Cohort.of(np.zeros(60), np.arange(60) < positives, np.arange(60))
    found = [auc_difference(cohort.rescored(rng.random(60)), rng.random(60)) for _ in range(40)]
    assert sum(not own.ci[0] <= 0 <= own.ci[1] for own in found) <= 6  # 2 are expected
    assert {own.p_value for own in found} == {None}


def test_two_perfect_scores_are_not_proved_equal():
    scores = np.arange(100)
    low, high = auc_difference(Cohort.of(scores, scores >= 80), scores).ci
    assert low < -0.01 and high > 0.01


def test_neither_order_nor_repeated_slides_change_the_interval(cases):
    scores, labels = cases
    assert auc_interval(Cohort.of(scores[::-1], labels[::-1])) == auc_interval(Cohort.of(*cases))
    once = auc_interval(Cohort.of(scores, labels, np.arange(500)))
    rows = np.tile(np.arange(500), 4)
    assert auc_interval(Cohort.of(scores[rows], labels[rows], rows)).ci == pytest.approx(once.ci)


def test_one_positive_at_the_top_proves_nothing():
    estimate = auc_interval(Cohort.of(np.arange(100), np.arange(100) == 99))
    assert estimate.value == 1
    assert estimate.ci[0] < 0.5


def test_neither_few_positives_nor_perfect_separation_give_a_narrow_interval():
    scores = np.arange(100)
    assert auc_interval(Cohort.of(scores, np.isin(scores, (90, 91, 92)))).ci[0] < 0.7
    assert 0.9 < auc_interval(Cohort.of(scores, scores >= 80)).ci[0] < 0.99


def test_a_sensitivity_allows_for_a_miss_among_the_thinly_sampled():
    labels = np.arange(40) < 30
    cohort = Cohort.of(labels, labels, weights=np.where(labels, 1, 20))
    estimate = share(cohort, hit=labels, among=labels)
    assert estimate.value == 1
    assert estimate.ci[0] < 30 / (30 + 20) < exact_interval(30, 30)[0]


@pytest.mark.parametrize(
    ("scores", "labels"),
    [([1, 2], [1, 1]), ([1, np.nan], [0, 1]), ([1, 2], [0, 2]), ([1, 2, 3], [0, 1])],
)
def test_unusable_input_is_refused(scores, labels):
    with pytest.raises(InputError):
        auc(scores, labels)


@pytest.mark.parametrize(("hits", "trials"), [(0, 20), (3, 20), (20, 20), (81, 263)])
def test_binomial_intervals_equal_scipys(hits, trials):
    test = binomtest(hits, trials)
    assert exact_interval(hits, trials) == pytest.approx(tuple(test.proportion_ci()))
    cohort = Cohort.of(np.arange(trials), np.ones(trials))
    estimate = share(cohort, cohort.scores < hits, among=cohort.labels)
    assert estimate.ci == pytest.approx(tuple(test.proportion_ci()))
