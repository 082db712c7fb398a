from collections import Counter

import numpy as np
import pytest
from scipy import stats

from ngs_msi.length_test import _likelihood_ratio, run_length_test
from ngs_msi.loci import Locus, read_loci
from ngs_msi.pairing import PairedLocus, read_pair
from ngs_msi.significance import discovery_limit
from ngs_msi.stacks import Stack
from ngs_msi.stutter import germline_alleles


def paired(tumor, normal):
    return PairedLocus(Locus("1", 0, 20, 1), Stack(None, None, tumor), Stack(None, None, normal))


def measured(lab, **tumor):
    return run_length_test(read_pair(lab.sequence(**tumor), lab.normal, read_loci(lab.loci)).loci)


@pytest.mark.parametrize(
    ("tumor", "normal", "is_unstable"),
    [
        ({-4: 40, -1: 45, 0: 400}, {-1: 50, 0: 450}, True),
        ({-6: 500}, {0: 500}, True),
        ({-1: 55, 0: 445}, {-1: 50, 0: 450}, False),
        ({-4: 90, -3: 410}, {-4: 45, -3: 205, -1: 45, 0: 205}, False),  # the long allele is lost
        ({-2: 25, -1: 115, 0: 360}, {-3: 12, -2: 70, -1: 238, 0: 180}, False),  # its neighbour
        ({-4: 200, -2: 100, 0: 200}, {-4: 250, 0: 250}, True),  # a new allele between the two
        ({-3: 200, 0: 99_800}, {0: 100_000}, False),  # significant, but tiny
        ({-2: 1, 0: 19}, {0: 600}, False),
    ],
)
def test_one_locus(tumor, normal, is_unstable):
    (locus,) = run_length_test([paired(tumor, normal)]).loci
    assert locus.is_unstable == is_unstable


def test_shallow_loci_are_not_tested():
    assert run_length_test([paired({-5: 19}, {0: 500})]).unstable_percent is None


def test_stutter_does_not_hide_a_distant_allele():
    assert germline_alleles({-1: 150, 0: 300, 4: 40, 5: 90}, 1) == [0, 5]
    assert germline_alleles({-2: 100, 0: 300}, 2) == [0]


def test_statistics_agree_with_scipy():
    table = [[12, 300], [3, 410]]
    expected = stats.chi2_contingency(table, correction=False, lambda_="log-likelihood").statistic
    assert _likelihood_ratio(*table[0], *table[1]) == pytest.approx(expected)
    p_values = np.random.default_rng(0).random(200) ** 4
    accepted = stats.false_discovery_control(p_values) <= 0.05
    assert 0 < accepted.sum() < 200
    assert (accepted == (p_values <= discovery_limit(p_values.tolist()))).all()


def test_lost_heterozygosity_everywhere_is_stable_and_msi_is_not(lab):
    assert measured(lab, purity=1, loh_share=1).unstable_percent < 3
    assert measured(lab, purity=0.15, instability=1).unstable_percent > 10


@pytest.mark.parametrize("ratio", [0.5, 1, 2, 3])
def test_stutter_of_another_form_is_measured_and_is_not_instability(ratio):
    rng = np.random.default_rng(1)

    def lengths(rate):
        return Counter((-rng.geometric(0.7, 500) * (rng.random(500) < rate)).tolist())

    rates = rng.uniform(0.01, 0.12, 300)
    test = run_length_test([paired(lengths(ratio * rate), lengths(rate)) for rate in rates])
    assert test.stutter.ratio == pytest.approx(ratio, rel=0.2)
    assert test.unstable_percent < 3


def test_instability_is_not_taken_for_stutter(lab):
    stutter = measured(lab, purity=0.15, instability=1).stutter
    assert stutter.pooled_ratio > 1.4
    assert stutter.ratio < 1.25


@pytest.mark.parametrize("losses", [[3], [1, 2, 3, 4]])
def test_instability_at_every_locus_alike_is_not_stutter(losses):
    rng = np.random.default_rng(1)

    def lengths(purity):
        somatic = rng.choice(losses, 500) * (rng.random(500) < purity)
        return Counter((-somatic - (rng.random(500) < 0.05)).tolist())

    test = run_length_test([paired(lengths(0.15), lengths(0)) for _ in range(60)])
    assert test.unstable_percent > 80
