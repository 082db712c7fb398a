"""A labelled, simulated cohort on one panel."""

from collections.abc import Sequence
from pathlib import Path

from msi_core.progress import Progress, silent
from msi_core.tables import write_table
from ngs_msi.cohort import ReadCase
from ngs_msi.simulation.panel import make_panel
from ngs_msi.simulation.reads import Library, write_library

LOCI_FILE, SHEET_FILE = "loci.list", "cases.csv"
_STABLE_PURITIES = (0.3, 0.6, 0.9)
_STUTTERS = (1.0, 0.6, 1.6, 1.0, 2.2)  # of both libraries, as between laboratories
_TUMOR_STUTTERS = (1.0, 1.1, 0.95, 1.2)  # of the tumour's library over the normal's


def simulate_cohort(
    folder: Path,
    *,
    cases: int,
    loci: int,
    depth: int,
    purities: Sequence[float] = (0.15,),
    seed: int = 0,
    progress: Progress = silent,
) -> list[ReadCase]:
    """Write pairs, MSI and stable by turns, with loci.list and the case sheet cases.csv.

    MSI tumours take `purities` in turn. Cohorts with the same number of `loci` share a panel,
    and those with different seeds share no patient.
    """
    panel = make_panel(loci)
    panel.write_loci(folder / LOCI_FILE)
    cohort = []
    for index in range(cases):
        progress("Simulating", index, cases)
        turn, is_stable = divmod(index, 2)
        choices = _STABLE_PURITIES if is_stable else purities
        purity, stutter = choices[turn % len(choices)], _STUTTERS[turn % len(_STUTTERS)]
        normal = Library(patient=seed * 100_000 + index, depth=depth, stutter=stutter)
        tumor = normal.model_copy(
            update={
                "seed": 1,
                "purity": purity,
                "instability": float(not is_stable),
                "stutter": stutter * _TUMOR_STUTTERS[turn % len(_TUMOR_STUTTERS)],
            }
        )
        name = f"simulated-{normal.patient:03}"
        files = (
            write_library(panel, tumor, folder / f"{name}.tumor.bam"),
            write_library(panel, normal, folder / f"{name}.normal.bam"),
        )
        cohort.append(ReadCase(name, name, *files, not is_stable, round(100 * purity, 3)))
    progress("Simulating", cases, cases)
    rows = [
        {
            "case_id": case.case_id,
            "tumor_bam": case.tumor.name,
            "normal_bam": case.normal.name,
            "label": "MSI-H" if case.is_msi else "MSS",
            "tumor_percent": case.tumor_percent,
        }
        for case in cohort
    ]
    write_table(folder / SHEET_FILE, list(rows[0]), rows)
    return cohort
