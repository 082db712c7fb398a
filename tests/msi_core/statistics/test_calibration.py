import numpy as np
import pytest
from scipy.stats import norm

from msi_core.errors import InputError
from msi_core.operating_point import NoThreshold
from msi_core.statistics.calibration import fit_operating_point
from msi_core.statistics.verification import sampling_weights


def normal_classes(rng, positives, negatives, shift=1.5):
    labels = np.arange(positives + negatives) < positives
    return rng.normal(size=labels.size) + shift * labels, labels


def fit(logits, labels, target=0.9, patients=None, weights=None):
    patients = np.arange(len(labels)) if patients is None else patients
    return fit_operating_point(logits, labels, patients, target_sensitivity=target, weights=weights)


def threshold_logit(calibration, point):
    return (np.log(point.threshold / (1 - point.threshold)) - calibration.b) / calibration.a


def test_recovers_the_true_log_odds_of_two_normal_classes():
    logits, labels = normal_classes(np.random.default_rng(0), 1500, 4500)
    calibration, point = fit(logits, labels)
    assert calibration.a == pytest.approx(1.5, abs=0.1)
    assert calibration.b == pytest.approx(np.log(1 / 3) - 1.5**2 / 2, abs=0.12)
    flagged = np.array([calibration.score(logit) for logit in logits]) >= point.threshold
    assert point.sensitivity == pytest.approx(flagged[labels].mean())
    assert point.specificity == pytest.approx(1 - flagged[~labels].mean())
    assert len(point.score_quantiles) == 101
    assert sum(band.cases for band in point.bands) == 6000
    assert sum(band.positives for band in point.bands) == 1500
    assert point.threshold in [band.low for band in point.bands]
    assert [band.rate for band in point.bands] == sorted(band.rate for band in point.bands)


def test_new_cases_reach_the_target_and_fall_in_the_interval():
    rng = np.random.default_rng(1)
    true, covered = [], []
    for _ in range(80):
        calibration, point = fit(*normal_classes(rng, 20, 60, shift=2))
        true.append(norm.sf(threshold_logit(calibration, point) - 2))
        covered.append(point.sensitivity_ci[0] <= true[-1] <= point.sensitivity_ci[1])
    assert np.mean(true) >= 0.89
    assert np.mean(covered) >= 0.93


@pytest.mark.parametrize("target", [0.5, 0.9, 1.0])
def test_separated_classes_get_a_threshold_in_the_middle_of_the_gap(target):
    logits = np.r_[np.linspace(30, 40, 20), np.linspace(-40, -10, 50)]
    calibration, point = fit(logits, logits > 0, target)
    assert threshold_logit(calibration, point) == pytest.approx(10)
    assert calibration.score(40) < 0.999
    assert point.sensitivity == point.specificity == point.auc == 1
    assert point.sensitivity_ci == pytest.approx((0.025 ** (1 / 20), 1))
    assert point.auc_ci[0] < 0.97


def test_tied_scores_fall_on_one_side():
    logits = np.r_[[2.0] * 15, [1.0] * 10, [1.0] * 10, [0.0] * 40]
    calibration, point = fit(logits, np.arange(75) < 25, 0.7)
    assert threshold_logit(calibration, point) == pytest.approx(0.5)
    assert (point.sensitivity, point.specificity) == (1, 0.8)


def test_an_outlier_cannot_reverse_the_order():
    logits, labels = normal_classes(np.random.default_rng(2), 40, 60, shift=3)
    logits[0] = -1e4
    calibration, point = fit(logits, labels)
    assert calibration.a > 0
    assert point.sensitivity >= 0.9
    assert point.specificity > 0.8


def test_order_changes_nothing_and_repeated_cases_add_no_certainty():
    rng = np.random.default_rng(3)
    logits, labels = normal_classes(rng, 25, 80)
    calibration, point = fit(logits, labels)
    order = rng.permutation(105)
    assert fit(logits[order], labels[order], patients=order) == (calibration, point)
    thrice = np.tile(np.arange(105), 3)
    _, repeated = fit(logits[thrice], labels[thrice], patients=thrice)
    assert repeated.sensitivity_ci == pytest.approx(point.sensitivity_ci)
    assert repeated.auc_ci == pytest.approx(point.auc_ci)


@pytest.mark.parametrize(
    ("positives", "negatives", "shift", "code"),
    [
        (19, 200, 3, "too_few_positives"),
        (0, 0, 3, "too_few_positives"),
        (30, 19, 3, "too_few_negatives"),
        (30, 200, 0, "no_better_than_chance"),
        (30, 200, -3, "no_better_than_chance"),
    ],
)
def test_refusals(positives, negatives, shift, code):
    assert fit(*normal_classes(np.random.default_rng(4), positives, negatives, shift)).code == code


def test_positives_are_counted_as_patients_and_equal_scores_are_chance():
    logits, labels = normal_classes(np.random.default_rng(5), 38, 100, shift=3)
    assert fit(logits, labels, patients=np.arange(138) // 2).code == "too_few_positives"
    assert fit(np.zeros(138), labels).code == "no_better_than_chance"
    with pytest.raises(InputError, match=r"such as 0\.9"):
        fit(logits, labels, target=90)


def screened(rng, shift, audit_size, cases=4000):
    """A run whose top fifth was sequenced, with an audit of the rest."""
    labels = rng.random(cases) < 0.05
    logits = rng.normal(size=cases) + shift * labels
    flagged = logits > np.quantile(logits, 0.8)
    audited = np.isin(np.arange(cases), rng.choice(np.flatnonzero(~flagged), audit_size, False))
    return logits, labels, flagged, audited


def test_labels_for_all_or_for_a_random_part_weigh_one():
    rng = np.random.default_rng(6)
    scores = rng.random(500)
    for labelled in (np.ones(500, bool), rng.random(500) < 0.2, scores > 0.02):
        assert sampling_weights(scores, labelled).tolist() == labelled.tolist()


def test_labels_for_the_top_are_refused_unless_the_rest_was_audited():
    logits, _, flagged, audited = screened(np.random.default_rng(7), 1.5, 320)
    for labelled in (flagged, flagged | audited, logits > np.quantile(logits, 0.2)):
        assert sampling_weights(logits, labelled).code == "labels_favour_top_ranks"
    weights = sampling_weights(logits, flagged | audited, audited)
    assert weights.tolist() == (flagged + 10 * audited).tolist()


def test_an_audit_does_not_speak_for_flagged_cases_that_were_never_sequenced():
    logits, _, _, audited = screened(np.random.default_rng(8), 1.5, 320)
    sequenced = logits > np.quantile(logits, 0.95)
    assert "still open" in sampling_weights(logits, sequenced | audited, audited).reason


def test_an_audit_labelled_from_its_top_down_is_refused():
    logits, _, flagged, audited = screened(np.random.default_rng(9), 1.5, 320)
    labelled = flagged | (audited & (logits > 0))
    assert "rest of the audit" in sampling_weights(logits, labelled, audited).reason


def test_weights_recover_the_whole_run():
    logits, labels, flagged, audited = screened(np.random.default_rng(10), 1.5, 800)
    known = flagged | audited
    weights = sampling_weights(logits, known, audited)[known]
    calibration, point = fit(logits[known], labels[known], 0.7, weights=weights)
    true = norm.sf(threshold_logit(calibration, point) - 1.5)
    assert point.sensitivity_ci[0] < true < point.sensitivity_ci[1]
    assert point.prevalence == pytest.approx(labels.mean(), abs=0.01)
    assert point.auc == pytest.approx(norm.cdf(1.5 / np.sqrt(2)), abs=0.04)


def test_a_small_audit_without_a_positive_does_not_validate_a_useless_model():
    logits, labels, flagged, audited = screened(np.random.default_rng(11), 0, 15)
    labels &= ~audited
    known = flagged | audited
    weights = sampling_weights(logits, known, audited)[known]
    assert fit(logits[known], labels[known], weights=weights).code == "no_better_than_chance"


def test_a_thin_audit_supports_a_low_sensitivity_but_not_a_high_one():
    logits, labels, flagged, audited = screened(np.random.default_rng(12), 2.5, 40)
    known = flagged | audited
    cases, weights = (logits[known], labels[known]), sampling_weights(logits, known, audited)[known]
    assert fit(*cases, 0.9, weights=weights).code == "audit_too_small"
    assert not isinstance(fit(*cases, 0.5, weights=weights), NoThreshold)
