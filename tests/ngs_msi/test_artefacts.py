"""What a library or an aligner does to reads must not pass for MSI, nor hide it."""

from collections import Counter

import numpy as np
import pysam
import pytest

from ngs_msi.copies import match_rare_reads, unmarked_duplicates
from ngs_msi.decision import decide
from ngs_msi.length_test import run_length_test
from ngs_msi.loci import Locus, read_loci
from ngs_msi.pairing import PairedLocus, read_pair
from ngs_msi.settings import ReadSettings
from ngs_msi.stacks import Stack
from tests.builders.reads import rewrite_bam


def if_the_network_says_msi(loci):
    test = run_length_test(loci)
    return test.unstable_percent, *decide("MSI-H", "MSI-H", test, None, ReadSettings())


def heavy_stutter(ratio, msi_share):
    """Geometric stutter of up to three repeats, which is not the simulator's shape."""
    rng = np.random.default_rng(5)

    def stack(rate, somatic_share):
        slips = np.minimum(rng.geometric(1 - min(rate, 0.6), 700) - 1, 3)
        lost = slips + 5 * (rng.random(700) < somatic_share)
        return Stack(None, None, Counter((-lost).tolist()))

    return [
        PairedLocus(Locus("1", 0, 20, 1), stack(ratio * rate, msi_share * (n % 2)), stack(rate, 0))
        for n, rate in enumerate(rng.uniform(0.15, 0.3, 80))
    ]


@pytest.mark.parametrize("ratio", [2, 3])
def test_stutter_that_fools_the_length_test_is_not_msi_and_hides_none(ratio):
    percent, call, reason = if_the_network_says_msi(heavy_stutter(ratio, 0))
    assert (percent > 10, call) == (True, "indeterminate")
    assert "stutter" in reason
    assert if_the_network_says_msi(heavy_stutter(ratio, 0.3))[1] == "MSI-H"


def deleted_bp(read):
    return sum(length for operation, length in read.cigartuples if operation == 2)


def test_unmarked_duplicates_are_not_msi_and_hide_none(lab, tmp_path):
    jackpots = rewrite_bam(
        lab.stable,
        tmp_path / "a.bam",
        times=lambda read: 12 if deleted_bp(read) and read.reference_start % 4 == 0 else 1,
    )
    loci = read_loci(lab.loci)
    _, call, reason = if_the_network_says_msi(read_pair(jackpots, lab.normal, loci).loci)
    assert call == "indeterminate"
    assert "markdup" in reason
    msi = lab.sequence(purity=0.5, instability=1, duplicate_share=0.4, mark_duplicates=False)
    assert if_the_network_says_msi(read_pair(msi, lab.normal, loci).loci)[1] == "MSI-H"


def amplicon(depth, seed, error_rate=0.002):
    """Reads of one start and either strand, and what each one's repeat has gained."""
    rng = np.random.default_rng(seed)
    reads, gains = [], (-rng.poisson(0.2, depth)).tolist()
    for gained_bp in gains:
        bases = np.array(list("GATC" * 10 + "A" * (20 + gained_bp) + "CTGA" * 10))
        errors = rng.random(len(bases)) < error_rate
        bases[errors] = rng.choice(list("ACGT"), errors.sum())
        read = pysam.AlignedSegment()
        read.reference_start, read.query_sequence = 100, "".join(bases)
        read.cigarstring = f"40M{-gained_bp}D{60 + gained_bp}M" if gained_bp else "100M"
        read.is_reverse = rng.random() < 0.5
        reads.append(read)
    return reads, gains


@pytest.mark.parametrize(("depths", "error_rate"), [((300, 300), 0.002), ((200, 4000), 0.004)])
def test_amplicons_are_neither_the_same_reads_nor_duplicates(depths, error_rate):
    (one, _), (other, gains) = (amplicon(n, seed, error_rate) for seed, n in enumerate(depths))
    independent = match_rare_reads(one, other)
    assert independent[True] < 0.6 * independent.total()
    assert match_rare_reads(other[::2], other).keys() == {True}
    assert not unmarked_duplicates(other, gains)


def test_the_same_reads_under_other_names(lab, call, tmp_path):
    def rename(read):
        read.query_name = f"{read.query_name}/1"

    for keep in (None, lambda read: read.is_reverse):
        result = call(lab.msi, rewrite_bam(lab.msi, tmp_path / "a.bam", rename, keep=keep))
        assert result.call == "not_assessable"
        assert "same reads" in result.reason


@pytest.mark.parametrize("clip", "SH")
def test_deletions_that_are_clipped_away_withhold_mss(lab, tmp_path, clip):
    def clip_at_the_gap(read):
        if deleted_bp(read) >= 2 and len(read.cigartuples) == 3:
            aligned, bases = read.cigartuples[0][1] + 3, read.query_sequence
            read.cigarstring = f"{aligned}M{len(bases) - aligned}{clip}"
            read.query_sequence = bases if clip == "S" else bases[:aligned]

    tumor = rewrite_bam(
        lab.sequence(purity=0.3, instability=1, depth=300), tmp_path / "a.bam", clip_at_the_gap
    )
    for files, sample in (((tumor, lab.normal), "tumour"), ((lab.normal, tumor), "normal")):
        test = run_length_test(read_pair(*files, read_loci(lab.loci)).loci)
        result, reason = decide("MSS", "MSS", test, None, ReadSettings())
        assert result == "indeterminate"
        assert f"the {sample} alone has reads clipped" in reason


def test_clips_that_fall_anywhere_withhold_nothing(lab, call):
    assert call(lab.sequence(clipped_share=0.3)).call == "MSS"
