"""One pass over a tumour and its normal, gathering all that the later steps need."""

import gc
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from msi_core.errors import InputError
from ngs_msi.alignments import AlignmentFile, check_alignments
from ngs_msi.bases import compare_snps, pile_up, repeat_unit_bp, starts_earlier
from ngs_msi.copies import match_rare_reads
from ngs_msi.loci import UNKNOWN_UNIT, LociList, Locus, has_usable_shape
from ngs_msi.processes import Workers, read_each
from ngs_msi.stacks import Stack, stack_reads

MAX_COVERED_LOCI = 500_000  # each takes about 2 kB

_PARALLEL_FROM_BYTES = 20_000_000  # below this, starting processes costs more than it saves
_PARTS_PER_PROCESS = 8
_SAMPLED_LOCI = 2000  # of a longer list than the limit, to estimate how many have reads
_MAX_SHARE_NOT_REPEAT = 0.5
_MAX_SHARE_EARLIER, _MIN_EARLIER_STARTS = 0.75, 10  # a zero-based list has next to none
_ANOTHER_BUILD = "use a list made for the reads' own genome build (see: msi-screen loci --help)"


@dataclass(frozen=True, slots=True)
class PairedLocus:
    """Both samples at a locus where at least one has a spanning read."""

    locus: Locus
    tumor: Stack
    normal: Stack


@dataclass
class PairReads:
    """A tumour and normal at every listed locus. `loci` and `loci_lost` add up to the list."""

    loci: list[PairedLocus] = field(default_factory=list)
    loci_lost: Counter[str] = field(default_factory=Counter)
    reads_dropped: Counter[str] = field(default_factory=Counter)
    snps: Counter[str] = field(default_factory=Counter)
    """See `compare_snps`."""
    repeats: Counter[bool] = field(default_factory=Counter)
    """Loci by whether the reads' bases show a repeat there."""
    earlier_starts: int = 0
    """Those repeats that start ahead of where the list says."""
    rare_reads: Counter[bool] = field(default_factory=Counter)
    """See `match_rare_reads`."""
    is_simulated: bool = False

    def require_within_limit(self, scale: float = 1) -> None:
        """`scale` is the number of listed loci that each one read stands for."""
        if round(len(self.loci) * scale) > MAX_COVERED_LOCI:
            raise InputError(
                f"the reads cover more than {MAX_COVERED_LOCI:,} of the loci; keep those of a "
                "panel or exome with: msi-screen loci FASTA --targets BED --out LIST"
            )

    def extend(self, other: PairReads) -> None:
        self.loci += other.loci
        self.require_within_limit()
        self.loci_lost += other.loci_lost
        self.reads_dropped += other.reads_dropped
        self.snps += other.snps
        self.repeats += other.repeats
        self.earlier_starts += other.earlier_starts
        self.rare_reads += other.rare_reads


def read_pair(
    tumor: Path,
    normal: Path,
    loci: LociList,
    *,
    reference: Path | None = None,
    like_mimsi: bool = False,
    processes: int = 1,
    workers: Workers | None = None,
) -> PairReads:
    """Read both files at `loci`. Files, or loci, that do not belong together are refused.

    With `workers`, a file that crashes or hangs its reader raises ReaderError.
    """
    if sum(p.stat().st_size for p in (tumor, normal) if p.is_file()) < _PARALLEL_FROM_BYTES:
        processes = 1
    tumor_file, normal_file = check_files([tumor, normal], reference, workers, processes)
    files = tumor_file, normal_file
    present = _loci_on_shared_contigs(loci, *files)
    pair = PairReads(loci_lost=loci.lost.copy(), is_simulated=any(f.is_simulated for f in files))
    pair.loci_lost["on a contig that a file lacks"] = len(loci.loci) - len(present)
    read = partial(_read_part, *files, like_mimsi=like_mimsi)
    if len(present) > MAX_COVERED_LOCI:  # reading up to the limit would take many minutes
        sample = present[:: -(-len(present) // _SAMPLED_LOCI)]
        (part,) = read_each(read, [sample], workers)
        part.require_within_limit(scale=len(present) / len(sample))
    size = -(-len(present) // (processes * _PARTS_PER_PROCESS))
    parts = [present[start : start + size] for start in range(0, len(present), size)]
    for part in read_each(read, parts, workers, processes):
        pair.extend(part)
    _require_loci_that_fit(pair, loci, files)
    return pair


def check_files(
    paths: Sequence[Path], reference: Path | None, workers: Workers | None, processes: int = 1
) -> list[AlignmentFile]:
    """`check_alignments` of each file, on the `workers` if there are any.

    As many of those as `processes` are given the same job, so that they all start together.
    """
    jobs = [paths] * (processes if workers else 1)
    files, *_ = read_each(partial(_check_each, reference=reference), jobs, workers)
    return files


def _check_each(paths: Sequence[Path], reference: Path | None) -> list[AlignmentFile]:
    return [check_alignments(path, reference) for path in paths]


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Millions of reads, none in a cycle, would set the collector off for a fifth of the time."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


@_collector_paused()
def _read_part(
    tumor: AlignmentFile,
    normal: AlignmentFile,
    loci: Sequence[Locus],
    *,
    like_mimsi: bool,
) -> PairReads:
    part = PairReads()
    dropped: dict[str, Counter[str]] = {"tumor": Counter(), "normal": Counter()}
    found = zip(loci, tumor.reads_at(loci), normal.reads_at(loci), strict=True)
    for locus, tumor_reads, normal_reads in found:
        if not tumor_reads.spanning and not normal_reads.spanning:
            part.loci_lost["without reads"] += 1
            continue
        in_tumor, tumor_kept = stack_reads(
            tumor_reads, locus, dropped["tumor"], like_mimsi=like_mimsi, is_tumor=True
        )
        in_normal, normal_kept = stack_reads(
            normal_reads, locus, dropped["normal"], like_mimsi=like_mimsi
        )
        part.rare_reads += match_rare_reads(tumor_reads.spanning, normal_reads.spanning)

        tumor_bases, normal_bases = pile_up(tumor_kept, locus), pile_up(normal_kept, locus)
        part.snps += compare_snps(tumor_bases, normal_bases)
        bases = tumor_bases + normal_bases
        unit_bp = repeat_unit_bp(bases, locus)
        if unit_bp is not None:
            part.repeats[unit_bp > 0] += 1
        if unit_bp:
            part.earlier_starts += starts_earlier(bases, unit_bp)
        if locus.unit_bp == UNKNOWN_UNIT:
            locus = locus._replace(unit_bp=unit_bp or 1)
        if has_usable_shape(locus):
            part.loci.append(PairedLocus(locus, in_tumor, in_normal))
            part.require_within_limit()
        else:
            part.loci_lost["too short or too long"] += 1
    for sample, causes in dropped.items():
        part.reads_dropped.update({f"{sample} {cause}": count for cause, count in causes.items()})
    return part


def _loci_on_shared_contigs(
    loci: LociList, tumor: AlignmentFile, normal: AlignmentFile
) -> list[Locus]:
    lengths = {}
    for key in sorted(tumor.contigs.keys() & normal.contigs.keys() - {"MT"}):
        (name, length), (_, normal_length) = tumor.contigs[key], normal.contigs[key]
        if length != normal_length:
            raise InputError(
                f"{tumor.path} and {normal.path} are on different genome builds: contig {name} "
                f"has {length:,} and {normal_length:,} bases. Align both to one reference"
            )
        lengths[key] = length
    present = [locus for locus in loci.loci if locus.contig in lengths]
    if not present:
        raise InputError(
            f"no contig of {loci.path} (such as {loci.loci[0].contig}) is in both {tumor.path} "
            f"and {normal.path}; {_ANOTHER_BUILD}"
        )
    for locus in present:
        if locus.end > lengths[locus.contig]:
            raise InputError(
                f"{loci.path} is of another genome build than {tumor.path}: locus {locus} lies "
                f"beyond the end of its contig; {_ANOTHER_BUILD}"
            )
    return present


def _require_loci_that_fit(pair: PairReads, loci: LociList, files: Sequence[AlignmentFile]) -> None:
    if not pair.loci and not pair.repeats and any(file.has_reads for file in files):
        raise InputError(
            f"no read spans any locus of {loci.path}, so it is of another genome build or "
            f"another panel; {_ANOTHER_BUILD}"
        )
    if pair.repeats[False] > _MAX_SHARE_NOT_REPEAT * pair.repeats.total():
        raise InputError(
            f"{loci.path} is of another genome build: the reads show no repeat at "
            f"{pair.repeats[False]} of {pair.repeats.total()} covered loci; {_ANOTHER_BUILD}"
        )
    if pair.earlier_starts > max(_MIN_EARLIER_STARTS, _MAX_SHARE_EARLIER * pair.repeats[True]):
        raise InputError(
            f"{loci.path} looks one-based: {pair.earlier_starts} of {pair.repeats[True]} repeats "
            "start ahead of where it says, so their gaps would be missed. Subtract 1 from each "
            "start, or make a list with: msi-screen loci FASTA --targets BED --out LIST"
        )
