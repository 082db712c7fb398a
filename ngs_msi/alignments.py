"""Open a BAM or CRAM file safely, and fetch the reads that span loci."""

import gzip
import re
import zlib
from bisect import bisect_right
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

import pysam

from msi_core.errors import InputError
from ngs_msi.loci import Locus, contig_key

SIMULATOR_PROGRAM = "msi-screen-simulator"  # the @PG line that marks simulated reads
MAX_DEPTH = 200_000  # spanning reads at one locus

_BAM_WINDOW_BP = 1 << 14  # a BAM index finds a position no more closely than this
_CRAM_TAIL_BYTES = 512  # the last container's header and the end marker, which no slice covers
# Name, flag, contig, position, MAPQ, CIGAR and bases: decoding qualities and tags is wasted time.
_CRAM_OPTIONS: list[Any] = [b"required_fields=0x23F", b"decode_md=0"]
_SIGNATURES = (b"\x1f\x8b", b"CRAM")  # BAM's is gzip's
_SORT = "samtools sort --write-index -o SORTED.bam"

pysam.set_verbosity(0)  # htslib's own messages, such as on file times, would mislead
pysam.set_encoding_error_handler("replace")  # a header may hold a Latin-1 name


@dataclass(frozen=True)
class AlignmentFile:
    """A file that has passed its checks. Holds no handle, so it can go to other processes."""

    path: Path
    reference: Path | None  # for CRAM
    contigs: dict[str, tuple[str, int]]  # name and length, by `contig_key`
    slice_starts: dict[str, list[int]]  # for CRAM, by contig name
    has_reads: bool
    is_simulated: bool

    def spanning_reads(self, loci: Sequence[Locus]) -> Iterator[list[pysam.AlignedSegment]]:
        """For each of the sorted `loci` in turn, the records aligned across all of it."""
        with _opened(self.path, self.reference) as handle:
            for key, on_contig in groupby(loci, lambda locus: locus.contig):
                name, _ = self.contigs[key]
                for cluster in self._clusters(name, list(on_contig)):
                    reads = handle.fetch(name, cluster[0].start, cluster[-1].start + 1)
                    yield from self._sweep(reads, cluster)

    def _clusters(self, contig: str, loci: list[Locus]) -> list[list[Locus]]:
        """Group loci whose separate fetches would decompress the same bytes again."""
        starts = self.slice_starts.get(contig)
        blocks = groupby(
            loci,
            lambda locus: (
                bisect_right(starts, locus.start) if starts else locus.start // _BAM_WINDOW_BP
            ),
        )
        return [list(cluster) for _, cluster in blocks]

    def _sweep(
        self, reads: Iterator[pysam.AlignedSegment], loci: list[Locus]
    ) -> Iterator[list[pysam.AlignedSegment]]:
        waiting: deque[tuple[int, int, list[pysam.AlignedSegment]]] = deque(
            (locus.start, locus.end, []) for locus in loci
        )
        next_start = loci[0].start
        for read in reads:
            read_end = read.reference_end  # None without an alignment
            if read_end is None or read_end <= next_start:
                continue
            while read.reference_start > next_start:
                yield waiting.popleft()[2]
                next_start = waiting[0][0]
            for start, end, spanning in waiting:
                if start >= read_end:
                    break
                if end <= read_end:
                    spanning.append(read)
                    if len(spanning) > MAX_DEPTH:
                        raise InputError(
                            f"{self.path} has more than {MAX_DEPTH:,} reads at one locus; thin it "
                            "with: samtools view --subsample"
                        )
        for _, _, spanning in waiting:
            yield spanning


def check_alignments(path: Path, reference: Path | None = None) -> AlignmentFile:
    """Check that `path` is whole, has its own index and, if CRAM, its reference."""
    _check_signature(path)
    with _opened(path, None) as handle:
        header, is_cram = str(handle.header), handle.is_cram
        if not (handle.is_bam or is_cram):
            raise _other_format(path)
        lengths = dict(zip(handle.references, handle.lengths, strict=True))
        if not lengths:
            raise InputError(f"{path} is not aligned; align its reads to a reference genome")
        if not handle.has_index():
            raise _no_index(path)
    _check_one_sample(path, header)
    if reference is not None:
        _check_reference(path, lengths, reference, needs_every_contig=is_cram)
    elif is_cram:
        raise InputError(f"{path} is CRAM; give the FASTA that it was made with as --reference")
    reference = reference if is_cram else None
    slice_starts = _cram_slices(path, list(lengths)) if is_cram else {}
    with _opened(path, reference) as handle:
        has_reads = _check_index(handle, path)
    contigs = {contig_key(name): (name, length) for name, length in lengths.items()}
    is_simulated = SIMULATOR_PROGRAM in header
    return AlignmentFile(path, reference, contigs, slice_starts, has_reads, is_simulated)


def _check_signature(path: Path) -> None:
    """Before htslib sees the file: it would follow the addresses in an htsget ticket."""
    try:
        if not path.is_file():
            raise InputError(f"{path} is not a file; give an indexed BAM or CRAM file")
        with path.open("rb") as file:
            start = file.read(4)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    if not start.startswith(_SIGNATURES):
        raise _other_format(path)


def _check_one_sample(path: Path, header: str) -> None:
    samples = sorted(set(re.findall(r"^@RG.*?\tSM:([^\t\n]*)", header, re.MULTILINE)))
    if len(samples) > 1:
        raise InputError(
            f"{path} holds the reads of {len(samples)} samples, such as {samples[0]} and "
            f"{samples[1]}. Part them with: samtools split. If they are one sample, give its "
            "read groups one SM with: samtools reheader"
        )


@contextmanager
def _opened(path: Path, reference: Path | None) -> Iterator[pysam.AlignmentFile]:
    """Open the file, and turn whatever htslib fails on while it is open into a clear refusal."""
    handle = None
    try:
        # Absolute, because htslib would take a relative name such as "http:x" for an address.
        handle = pysam.AlignmentFile(
            str(path.absolute()),
            check_sq=False,
            reference_filename=str(reference.absolute()) if reference else None,
            format_options=_CRAM_OPTIONS if reference else None,
        )
        yield handle
    except (OSError, ValueError, NotImplementedError) as error:
        wrong_fasta = f"{reference} is not the FASTA that it was made with, " if reference else ""
        raise InputError(
            f"{path} cannot be read ({error}): {wrong_fasta}it is truncated or damaged, or its "
            f"index is another file's. Copy it again, then run: samtools index {path}"
        ) from error
    finally:
        if handle is not None:
            with suppress(OSError):  # closing repeats a read error that was raised above
                handle.close()


def _other_format(path: Path) -> InputError:
    return InputError(f"{path} is truncated, or is not BAM or CRAM. Convert SAM with: {_SORT}")


def _no_index(path: Path) -> InputError:
    return InputError(
        f"{path} has no readable index; run: samtools index {path}. If it is not sorted by "
        f"position, run: {_SORT} {path}"
    )


def _foreign_index(path: Path) -> InputError:
    return InputError(
        f"the index of {path} does not describe it: the index is another file's, or the file is "
        f"truncated. Check the copy, then run: samtools index {path}"
    )


def _check_index(handle: pysam.AlignmentFile, path: Path) -> bool:
    """Check the index against both ends of the file; return whether it has any aligned read."""
    first = next(handle, None)
    has_reads = first is not None and first.reference_id >= 0
    if first is not None and has_reads:
        start = first.reference_start
        found = next(handle.fetch(first.reference_name, start, start + 1), None)
        if found is None or found.query_name != first.query_name:
            raise _foreign_index(path)
    if handle.is_bam:
        # "*" seeks to where the index says that placed reads end; only unplaced ones may follow.
        following = next(handle.fetch("*"), None)
        is_past_end = handle.tell() >> 16 > path.stat().st_size
        if is_past_end or (following is not None and following.reference_id >= 0):
            raise _foreign_index(path)
    return has_reads


def _cram_slices(path: Path, contigs: list[str]) -> dict[str, list[int]]:
    """Where each slice starts, from the CRAM index, whose last slice must end with the file."""
    names = (path.with_name(path.name + ".crai"), path.with_suffix(".crai"))
    index = next((name for name in names if name.is_file()), names[0])
    starts: dict[str, list[int]] = {}
    last_byte = None
    try:
        with gzip.open(index, "rt") as lines:
            for line in lines:
                contig, start, _, container, offset, size = map(int, line.split())
                last_byte = max(last_byte or 0, container + offset + size)
                if contig >= 0:
                    starts.setdefault(contigs[contig], []).append(start - 1)
    except (OSError, EOFError, ValueError, IndexError, zlib.error) as error:
        raise _no_index(path) from error
    if last_byte is not None and not 0 < path.stat().st_size - last_byte < _CRAM_TAIL_BYTES:
        raise _foreign_index(path)
    return {contig: sorted(positions) for contig, positions in starts.items()}


def _check_reference(
    path: Path, lengths: dict[str, int], reference: Path, *, needs_every_contig: bool
) -> None:
    """A CRAM contig that the FASTA lacks is refused here, before htslib can look elsewhere."""
    if not reference.is_file():
        raise InputError(f"{reference} is not a file; give the reference genome as FASTA")
    try:
        with pysam.FastaFile(str(reference.absolute())) as fasta:
            known = dict(zip(fasta.references, fasta.lengths, strict=True))
    except (OSError, ValueError) as error:
        raise InputError(
            f"{reference} cannot be read as indexed FASTA, plain or from bgzip; run: samtools "
            f"faidx {reference}. If its folder is read-only, index a link to it in another"
        ) from error
    by_key = {contig_key(name): length for name, length in known.items()}
    for name, length in lengths.items():
        is_missing = needs_every_contig and name not in known
        key = contig_key(name)
        # hg19 and GRCh37 differ in the mitochondrion alone, where no locus is used.
        if is_missing or (key != "MT" and by_key.get(key, length) != length):
            raise InputError(
                f"{reference} is not the reference of {path}: it has no contig {name} of "
                f"{length:,} bases. Give the FASTA that the reads were aligned to"
            )
