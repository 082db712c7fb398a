from collections import Counter

import numpy as np
import pysam
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ngs_msi.alignments import MAX_DEPTH, check_alignments
from ngs_msi.cigar import aligned_blocks, read_window
from ngs_msi.encoding import BagEncoder
from ngs_msi.loci import Locus, read_loci
from ngs_msi.pairing import PairedLocus, read_pair
from ngs_msi.stacks import stack_reads
from tests.builders.reads import rewrite_bam, write_bam

LOCUS = Locus("1", 1000, 1012, 1)
OPERATIONS = st.lists(st.tuples(st.integers(1, 12), st.sampled_from("MIDN=X")), max_size=6)


def columns(cigar, like_mimsi, lead_bp=2):
    return "".join(map(str, read_window(cigar, lead_bp, 10, like_mimsi).operations))


def stack(tmp_path, reads, like_mimsi=False):
    dropped = Counter()
    (spanning,) = check_alignments(write_bam(tmp_path / "a.bam", reads)).reads_at([LOCUS])
    return stack_reads(spanning, LOCUS, dropped, like_mimsi=like_mimsi)[0], dropped


def encoder(loci, like_mimsi=False, **options):
    return BagEncoder(loci, **{"reads": 20, "bags": 3, "seed": 0} | options, like_mimsi=like_mimsi)


@pytest.mark.parametrize(
    ("cigar", "theirs", "ours"),
    [
        ("2M3D50M", "2220000000", "2220000000"),
        ("2M2I50M", "1100000000", "1100000000"),
        ("5S2M3D50M", "4440022200", "2220000000"),
        ("20S2M3D50M", "4444444444", "2220000000"),
        ("3H2M3D50M", "5002220000", "2220000000"),
        ("1M2I1M3D50M", "1022200000", "2000000000"),  # gaps at the edge are the repeat's too
        ("9M3D50M", "0000000222", "2220000000"),
        ("2=3D4=1X45=", "2227777877", "2220000000"),
    ],
)
def test_windows(cigar, theirs, ours):
    assert (columns(cigar, True), columns(cigar, False)) == (theirs, ours)


@given(OPERATIONS, st.integers(0, 30), st.integers(1, 30))
def test_mimsi_windows_are_a_slice_of_the_unrolled_cigar(operations, lead_bp, clip_bp):
    operations = [(clip_bp, "S"), (1, "M"), *operations, (40, "M")]
    unrolled = "".join(str("MIDNSHP=X".index(letter)) * length for length, letter in operations)
    cigar = "".join(f"{length}{letter}" for length, letter in operations)
    assert columns(cigar, True, lead_bp) == unrolled[lead_bp : lead_bp + 10]


@given(OPERATIONS, st.integers(1, 30), st.integers(1, 9))
def test_nothing_ahead_of_the_locus_moves_the_default_window(operations, clip_bp, inserted_bp):
    rest = "".join(f"{length}{letter}" for length, letter in operations) + "40M"
    plain = "20M" + rest.replace("=", "M").replace("X", "M")
    awkward = f"{clip_bp}S5={inserted_bp}I3D12M{rest}7S"
    assert read_window(awkward, 20, 10, False)[:2] == read_window(plain, 20, 10, False)[:2]


@given(st.integers(1, 6), st.sampled_from("ID"), st.integers(-2, 12), st.booleans())
def test_a_gap_anywhere_in_the_repeat_is_drawn_at_its_start(gap_bp, kind, offset, is_split):
    offset = min(offset, 12 - gap_bp) if kind == "D" else offset
    anywhere = f"{20 + offset}M{gap_bp}{kind}40M"
    if is_split and gap_bp > 1 and offset > 0:
        anywhere = f"20M1{kind}{offset}M{gap_bp - 1}{kind}40M"
    leftmost = read_window(f"20M{gap_bp}{kind}40M", 20, 10, True)
    assert read_window(anywhere, 20, 10, False) == leftmost


@given(st.lists(st.tuples(st.integers(1, 12), st.sampled_from("MID=X")), max_size=6), st.booleans())
def test_blocks_and_gaps_agree_with_htslib(operations, is_clipped):
    read = pysam.AlignedSegment()
    middle = "".join(f"{length}{letter}" for length, letter in operations)
    read.cigarstring = f"{'3H4S' * is_clipped}20M{middle}30M"
    read.reference_start = 0
    blocks = aligned_blocks(read.cigarstring)
    pairs = [(query + n, start + n) for start, query, length in blocks for n in range(length)]
    assert pairs == read.get_aligned_pairs(matches_only=True)
    locus_bp = read.reference_length - 40
    window = read_window(read.cigarstring, 20, locus_bp, False)
    assert len(window.operations) == locus_bp
    assert window.gained_bp == read.infer_query_length() - 4 * is_clipped - read.reference_length


@pytest.mark.parametrize(
    ("cigar", "gained_bp"),
    [
        ("40M", 0),
        ("10M3D30M", -3),
        ("20M2I20M", 2),  # at the repeat's right end, as some aligners put it
        ("3M2D35M", 0),
        ("24M9S", None),
        ("12M4N30M", None),
    ],
)
def test_repeat_length_needs_both_flanks(cigar, gained_bp):
    assert read_window(cigar, 10, 10, False).gained_bp == gained_bp


def test_a_read_must_span_the_locus_exactly(tmp_path):
    reads = [(1000, "12M"), (1001, "50M"), (990, "21M"), (990, "21M30S"), (900, "50M100D9M")]
    found, _ = stack(tmp_path, [{"start": start, "cigar": cigar} for start, cigar in reads])
    assert found.depth == 2


def test_flagged_reads_are_dropped_and_counted_except_by_mimsi(tmp_path):
    reads = [{"start": 980, "cigar": "60M", "flag": f} for f in (0, 16, 256, 512, 1024, 2048)]
    ours, dropped = stack(tmp_path, reads)
    theirs, none = stack(tmp_path, reads, like_mimsi=True)
    assert dropped == {"secondary": 1, "failed QC": 1, "duplicate": 1, "supplementary": 1}
    assert (ours.depth, theirs.depth, none) == (2, 6, {})
    assert ours.lengths == theirs.lengths == {0: 2}


def test_a_locus_at_the_depth_limit_is_read_whole(tmp_path):
    one = write_bam(tmp_path / "one.bam", [{"start": 980, "cigar": "60M"}])
    deep = rewrite_bam(one, tmp_path / "deep.bam", times=lambda _: MAX_DEPTH)
    (reads,) = check_alignments(deep).reads_at([LOCUS])
    found, _ = stack_reads(reads, LOCUS, Counter(), like_mimsi=False, is_tumor=True)
    assert (found.depth, found.lengths) == (MAX_DEPTH, {0: MAX_DEPTH})


def mates(name, forward="20M1D40M", reverse="20M1D40M"):
    return [
        {"start": 980, "cigar": cigar, "flag": flag, "name": name}
        for cigar, flag in ((forward, 99), (reverse, 147))
    ]


def test_overlapping_mates_are_one_molecule_and_two_rows_only_for_mimsi(tmp_path):
    ours, dropped = stack(tmp_path, mates("x"))
    theirs, none = stack(tmp_path, mates("x"), like_mimsi=True)
    assert (ours.depth, ours.lengths, dropped) == (1, {-1: 1}, {"overlapping mate": 1})
    assert (theirs.depth, theirs.lengths, none) == (2, {-1: 1}, {})
    assert theirs.reverse.tolist() == [0, 1]


def test_fragments_read_from_both_ends_fill_both_strands(tmp_path):
    cigars = [f"20M{gap_bp}D40M" for gap_bp in (1, 1, 1, 2, 3, 4)]
    found, _ = stack(tmp_path, [m for n, c in enumerate(cigars) for m in mates(f"x{n}", c, c)])
    assert (found.depth, found.counts @ found.reverse) == (6, 3)


@pytest.mark.parametrize("step", [1, -1])
def test_mates_that_disagree_give_one_answer_in_either_order(tmp_path, step):
    reads = mates("unanchored", forward="33M9S", reverse="20M3D40M") + mates("error", reverse="60M")
    found, _ = stack(tmp_path, reads[::step])
    assert found.lengths == {-3: 1, -1: 1}
    assert (found.operations > 0).sum(axis=1).tolist() == [1, 3]


def test_a_fragments_clips_count_once_and_not_if_its_mate_shows_the_length(tmp_path):
    reads = [
        *mates("hidden", "26M30S", "26M30S"),
        *mates("shown", forward="26M30S"),
        *mates("adapter", "60M", "9S60M"),
        *mates("chimera", "9S60M", "9S60M"),
    ]
    found, _ = stack(tmp_path, reads)
    assert (found.depth, found.clips_inside, found.clips_nearby) == (3, 1, 2)


def test_items_are_standardised_over_the_whole_bag_with_the_tumour_first(tmp_path):
    tumor, _ = stack(tmp_path, [{"start": 980, "cigar": "20M2D40M", "mapq": 30, "flag": 16}])
    normal, _ = stack(tmp_path, [{"start": 980, "cigar": "60M", "mapq": 50}])
    raw = np.zeros((3, 40, 40))
    raw[0, :20, :2], raw[1, :20, :12], raw[1, 20:, :12], raw[2, :20, :12] = 2, 30, 50, 1
    expected = (raw - raw.mean(axis=(1, 2), keepdims=True)) / raw.std(axis=(1, 2), keepdims=True)
    found = encoder([PairedLocus(LOCUS, tumor, normal)], like_mimsi=True)
    np.testing.assert_allclose(found.items(0)[1], expected, atol=1e-6)
    np.testing.assert_array_equal(found.items(0, 16), found.items(0)[..., :16])


def test_rows_are_drawn_uniformly_and_differ_between_resamples(tmp_path):
    reads = [{"start": 980, "cigar": "20M2D40M" if n < 3 else "60M"} for n in range(10)]
    found, _ = stack(tmp_path, reads)
    deleted = (
        encoder([PairedLocus(LOCUS, found, found)], reads=100, bags=50).items(0)[:, 0, :, 0] > 0
    )
    assert deleted.mean() == pytest.approx(0.3, abs=0.015)
    assert deleted.mean(axis=1).std() == pytest.approx(np.sqrt(0.3 * 0.7 / 200), rel=0.3)


def test_both_encodings_give_one_tensor_on_plain_reads(lab, tmp_path):
    files = [
        rewrite_bam(bam, tmp_path / bam.name, keep=lambda read: read.query_alignment_start == 0)
        for bam in (lab.msi, lab.normal)
    ]
    tensors = []
    for like_mimsi in (False, True):
        loci = read_pair(*files, read_loci(lab.loci), like_mimsi=like_mimsi).loci
        tensors.append(np.stack([encoder(loci, like_mimsi).items(n) for n in (0, 30, 69)]))
    np.testing.assert_array_equal(*tensors)


def test_a_bag_without_gaps_has_no_nan(tmp_path):
    found, _ = stack(tmp_path, [{"start": 980, "cigar": "60M", "mapq": 0}])
    bag = encoder([PairedLocus(LOCUS, found, found)])
    assert bag.has_constant_channel
    assert np.isfinite(bag.items(0)).all()
    assert bag.items(0)[:, 1:].std(axis=(0, 2, 3)) == pytest.approx([1, 1], abs=1e-3)
