"""What the bases around a locus show: the repeat itself, and SNPs that identify the patient."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pysam
from numpy.typing import NDArray

from ngs_msi.cigar import ANCHOR_BP, aligned_blocks
from ngs_msi.loci import UNKNOWN_UNIT, Locus

_FLANK_BP = 60
_READS = 48  # enough to see both alleles of a SNP
_MIN_SNP_DEPTH = 12
_CLEAR_SHARE = 0.3  # an allele that is certainly there
_PRESENT_SHARE = 0.15
_FAINT_READS = 3
_VARIABLE_BELOW = 0.96  # the commonest base's share in both samples together
_MAX_UNIT_BP = 6
_MIN_REPEAT_IDENTITY = 0.75  # leaves room for a SNP inside a short repeat
_BASES = np.frombuffer(b"ACGT", np.uint8)[:, None, None]

Pileup = NDArray[np.int64]  # (base, position), over the locus and both flanks


def pile_up(reads: Sequence[pysam.AlignedSegment], locus: Locus) -> Pileup:
    """Count the bases of an even sample of `reads`."""
    first, width = locus.start - _FLANK_BP, locus.length + 2 * _FLANK_BP
    sample = reads[:: -(-len(reads) // _READS) or 1]
    grid = bytearray(len(sample) * width)
    for row, read in enumerate(sample):
        bases = (read.query_sequence or "").encode()
        shift = read.reference_start - first
        for reference, query, length in aligned_blocks(read.cigarstring):
            column = shift + reference
            overhang = -column if column < 0 else 0
            piece = bases[query + overhang : query + max(0, min(length, width - column))]
            at = row * width + column + overhang
            grid[at : at + len(piece)] = piece
    cells = np.frombuffer(grid, np.uint8).reshape(len(sample), width)
    counts: Pileup = (cells == _BASES).sum(axis=1)
    return counts


def repeat_unit_bp(pileup: Pileup, locus: Locus) -> int | None:
    """The unit length of the repeat that the reads show: 0 for no repeat, None for no bases."""
    inside = pileup[:, _FLANK_BP:-_FLANK_BP]
    consensus = inside.argmax(axis=0)[inside.any(axis=0)]
    units = range(1, _MAX_UNIT_BP + 1) if locus.unit_bp == UNKNOWN_UNIT else [locus.unit_bp]
    identity = {
        unit_bp: np.count_nonzero(consensus[unit_bp:] == consensus[:-unit_bp])
        / (len(consensus) - unit_bp)
        for unit_bp in units
        if len(consensus) >= 2 * unit_bp
    }
    if not identity:
        return None
    return next((bp for bp, share in identity.items() if share >= _MIN_REPEAT_IDENTITY), 0)


def starts_earlier(pileup: Pileup, unit_bp: int) -> bool:
    """Whether the repeat takes in the base ahead of the locus, as when its start is one-based."""
    ahead, one_unit_on = pileup[:, [_FLANK_BP - 1, _FLANK_BP - 1 + unit_bp]].T
    return bool(ahead.any() and ahead.argmax() == one_unit_on.argmax())


def compare_snps(tumor: Pileup, normal: Pileup) -> Counter[str]:
    """Count flanking sites: heterozygous in `both`, or with an allele in only one sample.

    Such an allele is clear (`tumor_only`) or in a minority of reads (`tumor_faint`).
    """
    both = np.stack([tumor, normal])  # (sample, base, position)
    depth = both.sum(axis=1)
    usable = (depth.min(axis=0) >= _MIN_SNP_DEPTH) & (
        both.sum(axis=0).max(axis=0) < _VARIABLE_BELOW * depth.sum(axis=0)
    )
    usable[_FLANK_BP - ANCHOR_BP : ANCHOR_BP - _FLANK_BP] = False  # gaps shift bases there
    sites: Counter[str] = Counter()
    for position in np.flatnonzero(usable):
        in_tumor, in_normal = both[:, :, position] / depth[:, position, None]
        sites["tumor_only"] += bool(np.any((in_tumor >= _CLEAR_SHARE) & (in_normal == 0)))
        sites["normal_only"] += bool(np.any((in_normal >= _CLEAR_SHARE) & (in_tumor == 0)))
        for name, own, other in (
            ("tumor_faint", tumor, in_normal),
            ("normal_faint", normal, in_tumor),
        ):
            reads = own[:, position]
            is_faint = (reads >= _FAINT_READS) & (reads < _CLEAR_SHARE * reads.sum()) & (other == 0)
            sites[name] |= bool(is_faint.any())  # once a locus, as errors come in runs
        sites["both"] += int(np.sum(np.minimum(in_tumor, in_normal) >= _PRESENT_SHARE)) >= 2
    return sites
