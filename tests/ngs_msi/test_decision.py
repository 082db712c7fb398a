import numpy as np
import pytest
from scipy import stats

from msi_core.pooling import Bag, sigmoid
from ngs_msi.decision import class_without_clonal_loci, decide
from ngs_msi.length_test import LengthTest, LocusTest
from ngs_msi.loci import Locus
from ngs_msi.pairing import PairedLocus
from ngs_msi.scoring import Interval
from ngs_msi.settings import ReadSettings
from ngs_msi.stutter import Stutter


def decided(
    network, percent, tumor_percent=None, stutter=1.0, lengthened=0, rest=None, tested=100, **found
):
    if network == "MSI-H":  # as dilute MSI gives
        found.setdefault("shortening_z", 2)
    locus = PairedLocus(Locus("1", 0, 20, 1), None, None)
    loci = [
        LocusTest(locus, 1, 0, n < percent, False, 1 if n < lengthened else -1)
        for n in range(tested)
    ]
    test = LengthTest(loci, Stutter(ratio=stutter, pooled_ratio=stutter), **found)
    return decide(network, rest or network, test, tumor_percent, ReadSettings())


@pytest.mark.parametrize(
    ("network", "calls"),
    [
        ("MSI-H", ["MSI-H", "MSI-H", "MSI-H"]),
        ("indeterminate", ["indeterminate"] * 3),
        ("MSS", ["MSS", "MSS", "indeterminate"]),
    ],
)
def test_the_three_by_three_table(network, calls):
    for percents, expected in zip(((0, 2), (3, 10), (11, 100)), calls, strict=True):
        assert [decided(network, percent)[0] for percent in percents] == [expected] * 2


def test_the_network_alone_says_so_and_advises_ihc():
    for percent in (0, 5):
        assert "network alone" in decided("MSI-H", percent)[1]
        assert "IHC" in decided("MSI-H", percent)[1]
    assert "alone" not in decided("MSI-H", 30)[1]


def test_the_network_alone_needs_some_shortened_repeats():
    calls = [decided("MSI-H", 0, shortening_z=z)[0] for z in (-1.4, 0.5, 1.5)]
    assert calls == ["indeterminate", "indeterminate", "MSI-H"]
    assert decided("MSI-H", 5, shortening_z=-1.4)[0] == "MSI-H"


def test_a_panel_with_few_homopolymers_rules_nothing_out():
    mono, di = (
        LocusTest(PairedLocus(Locus("1", 0, 20, unit_bp), None, None), 1, 0, False, False, 0)
        for unit_bp in (1, 2)
    )
    for homopolymers, expected in ((19, "indeterminate"), (20, "MSS")):
        test = LengthTest([mono] * homopolymers + [di] * 60, Stutter())
        assert decide("MSS", "MSS", test, None, ReadSettings())[0] == expected


def test_low_tumour_content_withholds_only_mss():
    assert [decided("MSS", 0, content)[0] for content in (0, 9.9, 10)] == [
        "indeterminate",
        "indeterminate",
        "MSS",
    ]
    assert decided("MSI-H", 0, 5)[0] == "MSI-H"


def test_unequal_stutter():
    assert decided("MSI-H", 5, stutter=1.4)[0] == "indeterminate"
    assert decided("MSI-H", 30, stutter=1.4, separate_peaks=2)[0] == "indeterminate"
    assert decided("MSI-H", 30, stutter=1.4, separate_peaks=3)[0] == "MSI-H"
    assert decided("MSS", 0, stutter=1.4)[0] == "MSS"
    assert decided("MSS", 0, stutter=0.5)[0] == "indeterminate"


def test_extra_single_slips_are_taken_for_msi_only_beside_longer_losses():
    locus = LocusTest(PairedLocus(Locus("1", 0, 20, 1), None, None), 1, 0, False, False, -1)
    for shortening_z, expected in ((0, "indeterminate"), (4, "MSI-H")):
        test = LengthTest([locus] * 100, Stutter(ratio=1, pooled_ratio=1.5), shortening_z)
        assert decide("MSI-H", "MSI-H", test, None, ReadSettings())[0] == expected


def test_lengthened_homopolymers_are_not_msi():
    assert decided("MSI-H", 30, lengthened=15)[0] == "indeterminate"
    assert decided("MSI-H", 30, lengthened=5)[0] == "MSI-H"


def test_the_interval_is_students_and_decides_the_class():
    logits = np.linspace(-1, 2, 10)
    scores = sigmoid(logits)
    found = Interval.of(logits, 0.95)
    expected = stats.t.interval(0.95, 9, scores.mean(), stats.sem(scores))
    assert (found.low, found.high) == pytest.approx(expected)
    classes = [Interval.of(logits + shift, 0.95).network_class for shift in (-2, -1, 0, 1)]
    assert classes == ["MSS", "indeterminate", "indeterminate", "MSI-H"]
    assert Interval.of([50, 60], 0.95) == Interval(1 - 1e-5, 1 - 1e-5, 1 - 1e-5)


def test_one_clonal_locus_cannot_make_a_stable_tumour_msi():
    loci = [PairedLocus(Locus("1", start, start + 20, 1), None, None) for start in range(50)]
    attention, logits = np.zeros((50, 10)), np.full((50, 10), -10.0)
    attention[0], logits[0] = 6, 40
    bag = Bag(attention, logits, np.ones(50))
    for excess_share, expected in ((0.3, "MSS"), (0.05, "MSI-H")):
        test = LengthTest([LocusTest(loci[0], 0, excess_share, True, False, -1)], Stutter())
        assert class_without_clonal_loci(bag, loci, test, ReadSettings()) == expected
    assert decided("MSI-H", 2, rest="MSS")[0] == "indeterminate"
    assert decided("MSI-H", 30, rest="MSS")[0] == "MSI-H"


def test_a_length_test_of_too_few_loci_vouches_for_nothing():
    assert [decided("MSS", 0, tested=n)[0] for n in (1, 49, 50)] == ["indeterminate"] * 2 + ["MSS"]
    assert "too few loci" in decided("MSS", 0, tested=1)[1]
    assert decided("MSI-H", 1, stutter=1.4, tested=1)[0] == "indeterminate"
    assert decided("MSI-H", 1, tested=1)[0] == "MSI-H"
