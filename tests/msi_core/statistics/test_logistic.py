import numpy as np
import pytest
from scipy.stats import chi2
from statsmodels.discrete.discrete_model import Logit

from msi_core.statistics.logistic import fit_logistic


def test_agrees_with_statsmodels():
    rng = np.random.default_rng(0)
    first, second = rng.normal(size=(2, 400))
    labels = rng.random(400) < 1 / (1 + np.exp(2 - first - 0.3 * second))
    design = np.column_stack([np.ones(400), first, second])
    expected = Logit(labels, design).fit(disp=False)
    fit = fit_logistic([first, second], labels)
    assert not fit.firth
    assert fit.coefficients == pytest.approx(expected.params, rel=1e-5)
    assert fit.odds_ratio(1).ci == pytest.approx(tuple(np.exp(expected.conf_int()[1])), rel=1e-5)
    assert fit.p_value(2) == pytest.approx(expected.pvalues[2], rel=1e-4)

    alone = fit_logistic([second], labels)
    gain = 2 * (expected.llf - Logit(labels, design[:, [0, 2]]).fit(disp=False).llf)
    assert fit.p_value_against(alone) == pytest.approx(chi2.sf(gain, 1), rel=1e-4, abs=0)

    patients = np.arange(400) // 4
    options = {"groups": patients, "use_correction": False}
    robust = Logit(labels, design).fit(disp=False, cov_type="cluster", cov_kwds=options)
    fit = fit_logistic([first, second], labels, patients=patients)
    assert fit.standard_errors == pytest.approx(robust.bse, rel=1e-5)


@pytest.mark.parametrize("exposed", [1, 12])
def test_an_empty_cell_gives_firths_answer_of_a_half_more_in_each(exposed):
    term = np.r_[np.ones(exposed), np.zeros(50)]
    labels = np.r_[np.zeros(exposed, bool), np.arange(50) < 10]
    fit = fit_logistic([term], labels)
    assert fit.firth
    assert fit.odds_ratio(1).value == pytest.approx(0.5 / (exposed + 0.5) / (10.5 / 40.5), rel=1e-4)


def test_perfect_separation_is_finite_and_repeated_terms_have_no_answer():
    term = np.r_[np.linspace(-2, -1, 40), np.linspace(1, 2, 10)]
    assert 1 < fit_logistic([term], term > 0).coefficients[1] < 10
    assert fit_logistic([term, 2 * term + 1], term > 0) is None
