"""Thins and mixes samples in memory. No read is ever used twice."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ngs_msi.pairing import PairedLocus, PairReads
from ngs_msi.stacks import Stack


def diluted(pair: PairReads, fraction: float, rng: np.random.Generator) -> PairReads:
    """`fraction` of the tumour's reads stay; the rest come from up to half of the normal's."""

    def dilute(paired: PairedLocus) -> PairedLocus:
        depth = min(paired.tumor.depth, paired.normal.depth // 2)
        from_tumor = int(rng.binomial(depth, fraction))
        tumor, _ = _split(paired.tumor, from_tumor, rng)
        added, normal = _split(paired.normal, depth - from_tumor, rng)
        return PairedLocus(paired.locus, _merged([tumor, added]), normal)

    return _with_loci(pair, dilute)


def thinned(pair: PairReads, depth: int, rng: np.random.Generator) -> PairReads:
    """Both samples thinned evenly, to a median of at most `depth` spanning reads."""

    def share(stacks: Sequence[Stack]) -> float:
        return min(1.0, depth / max(1.0, float(np.median([s.depth for s in stacks] or [0]))))

    shares = share([p.tumor for p in pair.loci]), share([p.normal for p in pair.loci])

    def thin(paired: PairedLocus) -> PairedLocus:
        tumor, normal = (
            _split(stack, int(rng.binomial(stack.depth, kept)), rng)[0]
            for stack, kept in zip((paired.tumor, paired.normal), shares, strict=True)
        )
        return PairedLocus(paired.locus, tumor, normal)

    return _with_loci(pair, thin)


def against_pool(
    pair: PairReads, others: Sequence[PairReads], rng: np.random.Generator
) -> PairReads:
    """The tumour against equal parts of the `others`' normals. A pool's SNPs are not known."""
    normals = [{paired.locus: paired.normal for paired in other.loci} for other in others]

    def pool(paired: PairedLocus) -> PairedLocus:
        stacks = [normal[paired.locus] for normal in normals if paired.locus in normal]
        parts = [_split(stack, stack.depth // len(stacks), rng)[0] for stack in stacks]
        nothing = _split(paired.normal, 0, rng)[0]
        return PairedLocus(paired.locus, paired.tumor, _merged([nothing, *parts]))

    return replace(_with_loci(pair, pool), snps=Counter())


def _with_loci(pair: PairReads, change: Callable[[PairedLocus], PairedLocus]) -> PairReads:
    return replace(pair, loci=[change(paired) for paired in pair.loci])


def _split(stack: Stack, reads: int, rng: np.random.Generator) -> tuple[Stack, Stack]:
    """`reads` at random, and the rest. Lengths and clips are split in the same proportion."""
    counts = rng.multivariate_hypergeometric(stack.counts, reads) if reads else stack.counts * 0
    molecules = round(sum(stack.lengths.values()) * reads / max(stack.depth, 1))
    taken: Counter[int] = Counter()
    if molecules:
        drawn = rng.multivariate_hypergeometric(list(stack.lengths.values()), molecules)
        taken.update(dict(zip(stack.lengths, drawn.tolist(), strict=True)))
    share = reads / max(stack.depth, 1)
    inside, nearby = round(share * stack.clips_inside), round(share * stack.clips_nearby)
    left = Counter(stack.lengths) - taken

    def part(counts: NDArray[np.int64], lengths: Counter[int], inside: int, nearby: int) -> Stack:
        duplicates = _duplicates_among(lengths, stack)
        return Stack(stack.rows, counts, dict(+lengths), duplicates, inside, nearby)

    return (
        part(counts, taken, inside, nearby),
        part(stack.counts - counts, left, stack.clips_inside - inside, stack.clips_nearby - nearby),
    )


def _duplicates_among(lengths: Counter[int], whole: Stack) -> dict[int, int]:
    """Those expected in a random part, if each molecule of a length has equally many copies."""
    duplicates = Counter[int]()
    for length, surplus in whole.duplicates.items():
        reads, kept = whole.lengths[length], lengths[length]
        molecules = max(reads - surplus, 1)
        seen = molecules * (1 - (1 - kept / reads) ** (reads / molecules))
        duplicates[length] = round(kept - seen)
    return dict(+duplicates)


def _merged(stacks: Sequence[Stack]) -> Stack:
    lengths = sum((Counter(stack.lengths) for stack in stacks), Counter[int]())
    return Stack(
        np.concatenate([stack.rows for stack in stacks]),
        np.concatenate([stack.counts for stack in stacks]),
        dict(sorted(lengths.items())),
        dict(sum((Counter(stack.duplicates) for stack in stacks), Counter[int]())),
        clips_inside=sum(stack.clips_inside for stack in stacks),
        clips_nearby=sum(stack.clips_nearby for stack in stacks),
    )
