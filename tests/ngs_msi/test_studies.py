import csv
from dataclasses import replace

import numpy as np
import pysam
import pytest

from msi_core.errors import InputError
from ngs_msi.cohort import ReadCase
from ngs_msi.loci import read_loci
from ngs_msi.pairing import read_pair
from ngs_msi.simulation.reads import simulate_pair
from ngs_msi.studies.mixing import diluted, thinned
from ngs_msi.studies.run import OwnCases, Simulated, run_study


@pytest.fixture
def study(lab, caller, tmp_path):
    def study(name, *levels, others=()):
        cases = [ReadCase("msi", "1", lab.msi, lab.normal, True), *others]
        summary = run_study(name, OwnCases(cases, lab.loci), caller, tmp_path / name, levels=levels)
        return {row["condition"]: row for row in summary if row["label"] == "MSI-H"}

    return study


def test_the_simulator_is_seeded(tmp_path):
    def tumor(name, seed):
        pair = simulate_pair(tmp_path, msi=True, seed=seed, loci=4, name=name)
        return pair.tumor.read_bytes()

    assert tumor("a", 1) == tumor("b", 1) != tumor("c", 2)


def test_simulated_alignments_match_the_genome(lab):
    wrong = bases = 0
    with pysam.AlignmentFile(lab.msi) as bam:
        for read in bam.fetch("1", 0, 12_000):
            sequence, genome = read.query_sequence, lab.panel.genome["1"]
            pairs = read.get_aligned_pairs(matches_only=True)
            wrong += sum(sequence[query] != genome[reference] for query, reference in pairs)
            bases += len(pairs)
    assert 0.001 < wrong / bases < 0.005  # errors and SNPs


def test_dilution_uses_no_read_twice(lab):
    pair = read_pair(lab.msi, lab.normal, read_loci(lab.loci))
    mixed = diluted(pair, 0, np.random.default_rng(0))
    for before, after in zip(pair.loci, mixed.loci, strict=True):
        assert after.tumor.depth + after.normal.depth == before.normal.depth
        for length, count in before.normal.lengths.items():
            assert after.tumor.lengths.get(length, 0) + after.normal.lengths.get(length, 0) == count


def test_dilution_takes_the_signal_away(lab, caller, tmp_path):
    tumor, normal = lab.sequence(purity=0.3, instability=1), lab.sequence(depth=400)
    cases = OwnCases([ReadCase("a", "a", tumor, normal, True)], lab.loci)
    whole, none = run_study("dilution", cases, caller, tmp_path, levels=(1, 0))
    assert (whole["MSI-H"], none["MSS"]) == (1, 1)


def test_few_loci_and_low_depth_show_the_network_beside_the_withheld_call(study):
    loci = study("loci", 20, 70, 71)
    assert (loci["20"]["not_assessable"], loci["20"]["network_MSI-H"]) == (3, 3)
    assert (loci["70"]["MSI-H"], list(loci)) == (1, ["20", "70"])
    depth = study("depth", 40, 150)
    assert (depth["40"]["not_assessable"], depth["150"]["MSI-H"]) == (1, 1)
    with pytest.raises(InputError, match="levels of dilution"):
        study("dilution", 50)


def test_normals(lab, study):
    others = [
        ReadCase(str(n), str(n), lab.sequence(patient=n), lab.sequence(patient=n, seed=0), False)
        for n in (2, 3)
    ]
    found = study("normals", others=others)
    assert (found["matched"]["MSI-H"], found["unmatched"]["not_assessable"]) == (1, 1)
    assert found["pooled"]["trials"] == 1


def test_concordance_on_a_simulated_cohort(caller, tmp_path):
    simulated = Simulated(cases=2, loci=55, depth=170, purities=(0.4,))
    summary = run_study("concordance", simulated, caller, tmp_path)
    assert [(row["network_auc"], row["synthetic"]) for row in summary] == [(1, True)] * 2
    with (tmp_path / "concordance.csv").open() as file:
        table = {row["network"]: row for row in csv.DictReader(file)}
    assert table["MSI-H"]["length_unstable"] == table["MSS"]["length_stable"] == "1"
    assert (tmp_path / "scores.png").stat().st_size > 10_000


def test_thinning_keeps_count_of_unmarked_duplicates(lab):
    pair = read_pair(lab.msi, lab.normal, read_loci(lab.loci))
    first = pair.loci[0]
    copied = replace(first.tumor, lengths={-4: 100, 0: 100}, duplicates={-4: 90})
    pair = replace(pair, loci=[replace(first, tumor=copied)])
    whole, half = (
        thinned(pair, copied.depth // part, np.random.default_rng(0)).loci[0].tumor
        for part in (1, 2)
    )
    assert whole.duplicates == {-4: 90}
    assert half.lengths[-4] < 75 and half.lengths[-4] - half.duplicates[-4] == 10
