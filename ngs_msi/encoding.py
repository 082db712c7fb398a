"""From read stacks to the network's input: draw rows, pad, and standardise over the bag."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ngs_msi.loci import MAX_LOCUS_BP
from ngs_msi.pairing import PairedLocus
from ngs_msi.stacks import Stack

CHANNELS = 3  # CIGAR operation, MAPQ, strand
_TYPICAL_MAPQ = 60  # BWA's, on which MiMSI was trained
_MAPQ_UNAVAILABLE = 255
_MIN_STRAND_SHARE = 0.2

Items = NDArray[np.float32]  # (item, channel, row, column); the tumour's rows come first


@dataclass(frozen=True)
class Scale:
    """Each channel's mean and standard deviation over a whole bag, with axes (bag, channel)."""

    mean: NDArray[np.float64]
    deviation: NDArray[np.float64]


@dataclass(frozen=True)
class _Repair:
    """What makes one sample look like those that the network was trained on."""

    mapq: NDArray[np.float64]  # the value to use for each of the 256 possible ones
    is_one_strand: bool = False


_NO_REPAIR = _Repair(np.arange(256.0))


class BagEncoder:
    """Draws `bags` resamples of the loci, `reads` rows a sample, and encodes them on demand.

    Draws are made twice, for the scale and for the items, so that nothing is kept in between.
    Each locus has its own seed: its rows depend on neither the list nor the order of work.
    """

    def __init__(
        self, loci: Sequence[PairedLocus], *, reads: int, bags: int, seed: int, like_mimsi: bool
    ) -> None:
        self.loci = loci
        self._reads, self.bags, self._seed = reads, bags, seed
        self._repairs = [_NO_REPAIR, _NO_REPAIR]
        if not like_mimsi:
            self._repairs = [
                _plan_repair([paired.tumor for paired in loci]),
                _plan_repair([paired.normal for paired in loci]),
            ]
        self.scale = self._measure_scale()

    @property
    def has_constant_channel(self) -> bool:
        """MiMSI divides by zero on such a bag. Here that channel is left at zero."""
        return not self.scale.deviation.all()

    def items(self, index: int, columns: int = MAX_LOCUS_BP) -> Items:
        """One locus in every bag. Fewer `columns` leave off padding, and change no value."""
        rows, picks = self._draw(self.loci[index])
        padded = np.zeros((CHANNELS, len(rows), columns))
        padded[:, :, : rows.shape[2]] = rows.transpose(1, 0, 2)
        tables = standardise(padded, self.scale)
        items = np.empty((self.bags, CHANNELS, 2 * self._reads, columns), np.float32)
        for table, chosen, item in zip(tables, picks, items, strict=True):
            table.take(chosen, axis=1, out=item, mode="clip")
        return items

    def _measure_scale(self) -> Scale:
        sums = np.zeros((2, self.bags, CHANNELS))
        for paired in self.loci:
            rows, picks = self._draw(paired)
            times_drawn = np.stack([np.bincount(chosen, minlength=len(rows)) for chosen in picks])
            sums += times_drawn @ np.stack([rows.sum(axis=2), (rows**2).sum(axis=2)])
        mean, mean_square = sums / (len(self.loci) * 2 * self._reads * MAX_LOCUS_BP)
        return Scale(mean, np.sqrt(np.maximum(mean_square - mean**2, 0)))

    def _draw(self, paired: PairedLocus) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
        """Distinct rows (row, channel, column), and which fill each bag's image (bag, row)."""
        locus = paired.locus
        rng = np.random.default_rng([self._seed, zlib.crc32(locus.contig.encode()), locus.start])
        quantiles = rng.random((self.bags, 2, self._reads))
        tables, picks, first_row = [], [], 0
        for sample, stack in enumerate((paired.tumor, paired.normal)):
            rows, counts = _repaired_rows(stack, self._repairs[sample])
            ends = counts.cumsum()
            picks.append(first_row + ends.searchsorted(quantiles[:, sample] * ends[-1], "right"))
            tables.append(rows)
            first_row += len(rows)
        return np.concatenate(tables), np.concatenate(picks, axis=1)


def standardise(cells: NDArray[np.floating], scale: Scale) -> Items:
    """(channel, row, column) on each bag's scale. Padding is shifted like any other cell."""
    deviation = np.where(scale.deviation > 0, scale.deviation, 1)
    scaled = (cells - scale.mean[:, :, None, None]) / deviation[:, :, None, None]
    return scaled.astype(np.float32)


def _plan_repair(stacks: Sequence[Stack]) -> _Repair:
    reads_by_mapq = np.zeros(256)
    reverse_reads = 0
    for stack in stacks:
        reads_by_mapq += np.bincount(stack.mapq, stack.counts, minlength=256)
        reverse_reads += int(stack.counts @ stack.reverse)
    reads = reads_by_mapq.sum()
    # The upper quartile is the aligner's mark for a unique hit: 60, 42 or 255.
    typical = int(reads_by_mapq.cumsum().searchsorted(0.75 * reads))
    mapq = np.full(256, float(_TYPICAL_MAPQ))
    if typical:
        unit = 1.0 if typical == _MAPQ_UNAVAILABLE else _TYPICAL_MAPQ / typical
        mapq[:_MAPQ_UNAVAILABLE] = np.arange(_MAPQ_UNAVAILABLE) * unit
    rarer_strand = min(reverse_reads, reads - reverse_reads)
    return _Repair(mapq, bool(rarer_strand < _MIN_STRAND_SHARE * reads))


def _repaired_rows(stack: Stack, repair: _Repair) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    rows = np.empty((len(stack.rows), CHANNELS, stack.operations.shape[1]))
    rows[:, 0] = stack.operations
    rows[:, 1] = repair.mapq[stack.mapq, None]
    rows[:, 2] = stack.reverse[:, None]
    if not repair.is_one_strand:
        return rows, stack.counts
    # Strand says nothing of instability, but the network has only ever seen both: offer each
    # read on either.
    rows = rows.repeat(2, axis=0)
    rows[0::2, 2], rows[1::2, 2] = 0, 1
    return rows, stack.counts.repeat(2)
