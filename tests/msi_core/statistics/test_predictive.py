import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn.metrics import roc_curve

from msi_core.statistics.cohort import Cohort
from msi_core.statistics.predictive import at_sensitivities, of_fixed_rule, predictive_values


def test_the_papers_operating_point():
    ppv, npv = predictive_values(0.5, 0.868, 0.023)
    assert ppv == pytest.approx(0.08, abs=0.003)
    assert npv == pytest.approx(0.986, abs=0.001)


def test_targets_agree_with_scikit_learns_curve_and_a_plain_bootstrap():
    rng = np.random.default_rng(0)
    labels = np.arange(600) < 100
    scores = (rng.normal(size=600) + labels).round(2)

    def plain(rows, target):
        fpr, tpr, thresholds = roc_curve(labels[rows], scores[rows], drop_intermediate=False)
        first = np.argmax(tpr >= target)
        return thresholds[first], tpr[first], 1 - fpr[first]

    points = at_sensitivities(Cohort.of(scores, labels), [0.07, 0.7, 1.0], 0.023)
    for point in points:
        measured = point.threshold, point.sensitivity.value, point.specificity.value
        assert measured == pytest.approx(plain(np.arange(600), point.target_sensitivity))
        flagged = scores >= point.threshold
        assert point.in_cohort.ppv.value == pytest.approx(labels[flagged].mean())
        assert point.in_cohort.npv.value == pytest.approx(1 - labels[~flagged].mean())
        assert point.in_cohort.tests_per_case_found.value == pytest.approx(
            1 / labels[flagged].mean()
        )
    resampled = [plain(rng.integers(600, size=600), 0.7)[2] for _ in range(400)]
    expected = np.percentile(resampled, (2.5, 97.5))
    assert points[1].specificity.ci == pytest.approx(tuple(expected), abs=0.025)


def test_a_rule_without_a_mistake_is_not_certain():
    labels = np.arange(60) < 20
    point = of_fixed_rule(Cohort.of(labels, labels), labels, 0.023, rule="perfect")
    assert point.specificity.ci == pytest.approx(tuple(binomtest(40, 40).proportion_ci()))
    assert point.at_prevalence.ppv.ci[0] < 0.25
    assert point.in_cohort.npv.ci[0] < 0.95


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("flag", [False, True])
def test_flagging_none_or_all_leaves_one_predictive_value_undefined(flag):
    labels = np.arange(60) < 20
    values = of_fixed_rule(Cohort.of(labels, labels), np.full(60, flag), 0.1, rule="x").in_cohort
    defined, undefined = (values.ppv, values.npv) if flag else (values.npv, values.ppv)
    assert np.isnan(undefined.value)
    assert defined.value == pytest.approx(1 / 3 if flag else 2 / 3)
