"""The per-locus table, and the choice of loci to show."""

from pathlib import Path

from msi_core.tables import write_table
from ngs_msi.coverage import Coverage
from ngs_msi.length_test import LengthTest
from ngs_msi.pairing import PairReads
from ngs_msi.plots import PANELS, plot_lengths, plot_reads
from ngs_msi.result import LENGTHS_PLOT, READS_PLOT, TABLE
from ngs_msi.scoring import NetworkScore
from ngs_msi.stutter import Lengths

COLUMNS = (
    "contig",
    "start",
    "end",
    "unit_bp",
    "tumor_depth",
    "normal_depth",
    "attention",
    "evidence",
    "p_value",
    "unstable",
    "shift_bp",
    "tumor_lengths",
    "normal_lengths",
    "synthetic",
)


def write_evidence(
    folder: Path,
    pair: PairReads,
    coverage: Coverage,
    test: LengthTest,
    network: NetworkScore | None,
    is_synthetic: bool,
) -> None:
    """Write a row for each locus with reads, strongest first, and plot the first few.

    A locus is as strong as its share of the logit or, without one, its p-value is small.
    """
    measures: dict[int, dict[str, float]] = {id(paired): {} for paired in pair.loci}
    for locus in test.loci:
        measures[id(locus.paired)] |= {
            "p_value": locus.p_value,
            "unstable": int(locus.is_unstable),
            "shift_bp": locus.shift_bp,
        }
    if network:
        shares = network.bag.attention().tolist(), network.bag.evidence().tolist()
        for paired, attention, evidence in zip(coverage.loci, *shares, strict=True):
            measures[id(paired)] |= {"attention": attention, "evidence": evidence}

    def weakness(measure: dict[str, float]) -> tuple[float, float]:
        return -measure.get("evidence", float("-inf")), measure.get("p_value", 2)

    ranked = [(paired, measures[id(paired)]) for paired in pair.loci]
    ranked.sort(key=lambda entry: weakness(entry[1]))
    rows = (
        {
            **paired.locus._asdict(),
            **measure,
            "tumor_depth": paired.tumor.depth,
            "normal_depth": paired.normal.depth,
            "tumor_lengths": _listed(paired.tumor.lengths, paired.locus.length),
            "normal_lengths": _listed(paired.normal.lengths, paired.locus.length),
            "synthetic": is_synthetic,
        }
        for paired, measure in ranked
    )
    write_table(folder / TABLE, COLUMNS, rows)
    shown = [(paired, _caption(measure)) for paired, measure in ranked[:PANELS]]
    plot_lengths(shown, folder / LENGTHS_PLOT, is_synthetic=is_synthetic)
    plot_reads(shown, folder / READS_PLOT, is_synthetic=is_synthetic)


def _listed(lengths: Lengths, reference_bp: int) -> str:
    return " ".join(f"{reference_bp + gained}bp={count}" for gained, count in lengths.items())


def _caption(measure: dict[str, float]) -> str:
    test = "not run"
    if "unstable" in measure:
        test = "unstable" if measure["unstable"] else "stable"
    if "evidence" in measure:
        return f"logit {measure['evidence']:+.2f}, length test {test}"
    return f"length test {test}"
