from types import SimpleNamespace

import pysam
import pytest

from ngs_msi.fragments import BOTH_STRANDS, count_other_fragments, one_per_fragment


def mates(name, ends=("", "")):
    """Two that overlap, at the same place for every fragment, as in an amplicon."""
    for end, flag, starts in zip(ends, (0x41, 0x91), ((100, 120), (120, 100)), strict=True):
        read = pysam.AlignedSegment()
        read.query_name, read.flag = name + end, flag
        read.reference_start, read.next_reference_start = starts
        yield read


@pytest.mark.parametrize(
    ("names", "ends"), [("abc", ("", "")), ("abc", ("/1", "/2")), ("***", ("", ""))]
)
def test_mates_count_once_however_they_are_named(names, ends):
    reads = [read for name in names for read in mates(name, ends)]
    reads.sort(key=lambda read: read.reference_start)
    window = SimpleNamespace(gained_bp=0, clips_nearby=0)
    fragments = one_per_fragment((read, window, int(read.is_reverse)) for read in reads)
    assert [strand for *_, strand in fragments] == [BOTH_STRANDS] * 3


def test_a_clipped_read_is_known_by_its_mate_only_if_it_has_a_name():
    first, second = mates("a", ("/1", "/2"))
    assert count_other_fragments([first, second], []) == 1
    assert count_other_fragments([first], [second]) == 0
    first, second = mates("*")
    assert count_other_fragments([first, first], [second]) == 2
