"""Overlapping mates are one molecule, with one PCR history. This makes them count once."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence

import pysam

from ngs_msi.cigar import Window

_PAIRED = 0x1
_NO_NAME = "*"
_ODD_ENDINGS = frozenset({"/1", "/2", _NO_NAME})
FORWARD, REVERSE, BOTH_STRANDS = range(3)

Sighting = tuple[pysam.AlignedSegment, Window, int]
"""A read, what it shows of a locus, and its strand. A plain tuple, as there are millions."""


def one_per_fragment(sightings: Iterable[Sighting]) -> list[Sighting]:
    """Join the mates among one locus's `sightings`, with the same result whichever comes first."""
    fragments: list[Sighting] = []
    places: dict[Hashable, int] = {}
    nameless: Counter[Hashable] = Counter()
    for sighting in sightings:
        read = sighting[0]
        if read.flag & _PAIRED:
            name = read.query_name or _NO_NAME
            key: Hashable = name
            if name[-2:] in _ODD_ENDINGS:  # spares the usual read a call
                key = _shared_name(read) or _place_in_turn(read, nameless)
            place = places.setdefault(key, len(fragments))
            if place < len(fragments):
                fragments[place] = _joined(fragments[place], sighting)
                continue
        fragments.append(sighting)
    return fragments


def count_other_fragments(
    reads: Sequence[pysam.AlignedSegment], known: Iterable[pysam.AlignedSegment]
) -> int:
    """The fragments behind `reads`, less those that have a mate among the `known`."""
    names = [name for read in reads if read.flag & _PAIRED and (name := _shared_name(read))]
    unpaired = len(reads) - len(names)
    if not names:
        return unpaired
    return unpaired + len(set(names).difference(map(_shared_name, known)))


def _shared_name(read: pysam.AlignedSegment) -> str:
    """What both mates are called. Blank, if the file keeps no names."""
    name = read.query_name or _NO_NAME
    return name[:-2] if name[-2:] in _ODD_ENDINGS else name


def _place_in_turn(read: pysam.AlignedSegment, seen: Counter[Hashable]) -> Hashable:
    """Stands in for a name. Many fragments may share a place, so their mates pair off in turn."""
    starts = read.reference_start, read.next_reference_start
    place = starts if read.is_read1 else starts[::-1]
    seen[place, read.is_read1] += 1
    return place, seen[place, read.is_read1]


def _joined(one: Sighting, other: Sighting) -> Sighting:
    if _precedence(other) < _precedence(one):
        one, other = other, one
    (read, window, strand), (_, mates_window, mates_strand) = one, other
    # An adapter clips one mate only, and a chimera both at the same place.
    if mates_window.clips_nearby > window.clips_nearby:
        window = window._replace(clips_nearby=mates_window.clips_nearby)
    return read, window, strand if strand == mates_strand else BOTH_STRANDS


def _precedence(sighting: Sighting) -> tuple[bool, int, int]:
    """A mate with both anchors, then the forward one: so copies of a molecule all start alike."""
    read, window, strand = sighting
    return window.gained_bp is None, strand, read.flag
