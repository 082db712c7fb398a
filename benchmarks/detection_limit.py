"""How often simulated MSI at a low tumour content would be called MSS, and stable tumours not.

`python -m benchmarks.detection_limit`. The network is taken to say MSS every time, so this
measures the read lengths' own safeguards. Every patient has a panel of their own.
"""

from collections import Counter

from ngs_msi.decision import decide
from ngs_msi.identity import check_identity
from ngs_msi.length_test import run_length_test
from ngs_msi.pairing import PairReads
from ngs_msi.settings import ReadSettings
from ngs_msi.simulation.panel import make_panel
from ngs_msi.simulation.reads import Library, simulate_lengths
from tests.builders.reads import lengths_only

ASSAYS = ((50, 150, 40), (150, 300, 40), (1000, 600, 8))  # loci, depth, patients
LABORATORIES = (0.6, 1.0, 1.6, 2.2)  # the stutter of both libraries
FIRST_SEED = 6000  # the rule was tuned on other panels and patients
# Each tumour's purity, its instability, and its stutter over the normal's.
TUMOURS = {
    "MSI at 1%": (0.01, 1, 1),
    "MSI at 2%": (0.02, 1, 1),
    "MSI at 4%": (0.04, 1, 1),
    "MSI at 8%": (0.08, 1, 1),
    "MSI at 12%": (0.12, 1, 1),
    "MSI at 4%, 1.5 times the stutter": (0.04, 1, 1.5),
    "Stable": (0.6, 0, 1),
    "Stable, 1.3 times the stutter": (0.6, 0, 1.3),
    "Stable, twice the stutter": (0.6, 0, 2),
    "Stable, three times the stutter": (0.6, 0, 3),
}


def count_mss(loci: int, depth: int, patients: int) -> Counter[str]:
    """How many of each kind of tumour are called MSS."""
    called: Counter[str] = Counter()
    for seed in range(FIRST_SEED, FIRST_SEED + patients):
        panel = make_panel(loci, seed)
        stutter = LABORATORIES[seed % len(LABORATORIES)]
        normal = simulate_lengths(panel, Library(patient=seed, depth=depth, stutter=stutter))
        for name, (purity, instability, ratio) in TUMOURS.items():
            library = Library(
                patient=seed,
                seed=1,
                depth=depth,
                purity=purity,
                instability=instability,
                stutter=stutter * ratio,
            )
            pair = PairReads(lengths_only(panel, simulate_lengths(panel, library), normal))
            test = run_length_test(pair.loci)
            call, _ = decide("MSS", "MSS", test, None, ReadSettings())
            called[name] += call == "MSS" and not check_identity(pair, test)
    return called


if __name__ == "__main__":
    for loci, depth, patients in ASSAYS:
        print(f"Called MSS, of {patients} patients with {loci} loci at {depth}x", flush=True)
        for name, count in count_mss(loci, depth, patients).items():
            print(f"  {name}: {count}", flush=True)
