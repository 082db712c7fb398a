import pytest

from ngs_msi.decision import decide
from ngs_msi.length_test import run_length_test
from ngs_msi.settings import ReadSettings
from ngs_msi.shortening import shortening_z
from ngs_msi.simulation.panel import make_panel
from ngs_msi.simulation.reads import Library, simulate_lengths
from tests.builders.reads import lengths_only

PANEL = make_panel(150, seed=300)
NORMAL = {-1: 20, 0: 400}


def if_the_network_says_mss(patient, *, swapped=False, **tumor):
    normal = Library(patient=patient, depth=300)
    libraries = normal.model_copy(update={"seed": 1, **tumor}), normal
    lengths = [simulate_lengths(PANEL, library) for library in libraries]
    test = run_length_test(lengths_only(PANEL, *(lengths[::-1] if swapped else lengths)))
    return decide("MSS", "MSS", test, None, ReadSettings())


@pytest.mark.parametrize("patient", [300, 301, 302])
def test_msi_at_4_percent_is_not_mss_either_way_round(patient):
    call, reason = if_the_network_says_mss(patient, purity=0.04, instability=1)
    assert call == "indeterminate"
    assert "IHC" in reason
    call, reason = if_the_network_says_mss(patient, swapped=True, purity=0.04, instability=1)
    assert call == "indeterminate"
    assert "swapped" in reason


@pytest.mark.parametrize(
    "tumor", [{}, {"stutter": 1.3}, {"stutter": 2}, {"stutter": 3}, {"purity": 1, "loh_share": 1}]
)
def test_a_stable_tumour_stays_mss_and_is_told_the_limit(tumor):
    call, reason = if_the_network_says_mss(303, **{"purity": 0.6} | tumor)
    assert call == "MSS"
    assert "can be missed" in reason


@pytest.mark.parametrize(
    ("tumor", "loci", "stutter_ratio", "is_significant"),
    [
        ({-3: 3, -1: 20, 0: 400}, 30, 1, True),
        ({-3: 30, -1: 20, 0: 400}, 1, 1, False),  # one locus, however clear
        ({-3: 200, -1: 20, 0: 200}, 30, 1, False),  # clonal: for the test of single loci
        ({-1: 40, 0: 400}, 30, 1, False),
        ({-1: 20, 0: 400, 3: 3}, 30, 1, False),
        ({-3: 3, -1: 60, 0: 400}, 30, 3, False),
    ],
)
def test_only_faint_and_widespread_losses_count(tumor, loci, stutter_ratio, is_significant):
    z = shortening_z([(tumor, NORMAL, 1)] * loci, stutter_ratio)
    assert (z > ReadSettings().max_shortening_z) == is_significant
