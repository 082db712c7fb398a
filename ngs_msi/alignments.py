"""Open a BAM or CRAM file safely, and fetch the reads at loci."""

import re
from bisect import bisect_right
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import pysam

from msi_core.errors import InputError
from ngs_msi.cigar import clipped_ends
from ngs_msi.indexes import Index, find_index, remake_index
from ngs_msi.loci import Locus, contig_key
from ngs_msi.reference import check_reference, check_reference_bases

SIMULATOR_PROGRAM = "msi-screen-simulator"  # the @PG line that marks simulated reads
MAX_DEPTH = 200_000  # spanning reads at one locus

_BAM_WINDOW_BP = 1 << 14  # a BAM index finds a position no more closely than this
_CRAM_TAIL_BYTES = 512  # the last container's header and the end marker, which no slice covers
# Name, flag, contig, position, MAPQ, CIGAR and bases: decoding qualities and tags is wasted time.
_CRAM_OPTIONS: list[Any] = [b"required_fields=0x23F", b"decode_md=0"]
_GZIP, _CRAM = b"\x1f\x8b", b"CRAM"  # signatures; BAM's is gzip's
_SORT = "samtools sort --write-index -o SORTED.bam"

pysam.set_verbosity(0)  # htslib's own messages, such as on file times, would mislead
pysam.set_encoding_error_handler("replace")  # a header may hold a Latin-1 name


class LocusReads(NamedTuple):
    """The records at one locus, in file order."""

    spanning: list[pysam.AlignedSegment]  # aligned across all of it
    clipped: list[pysam.AlignedSegment]  # aligned up to a point inside it, and clipped there


@dataclass(frozen=True)
class AlignmentFile:
    """A file that has passed its checks. Holds no handle, so it can go to other processes."""

    path: Path
    index: Path
    reference: Path | None  # for CRAM
    contigs: dict[str, tuple[str, int]]  # name and length, by `contig_key`
    slice_starts: dict[str, list[int]]  # for CRAM, by contig name
    has_reads: bool
    is_simulated: bool

    def reads_at(self, loci: Sequence[Locus]) -> Iterator[LocusReads]:
        """The records of each of the sorted `loci` in turn."""
        with _opened(self.path, self.index, self.reference) as handle:
            for key, on_contig in groupby(loci, lambda locus: locus.contig):
                name, _ = self.contigs[key]
                for cluster in self._clusters(name, list(on_contig)):
                    end = max(locus.end for locus in cluster)
                    yield from self._sweep(handle.fetch(name, cluster[0].start, end), cluster)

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
    ) -> Iterator[LocusReads]:
        waiting = deque((locus.start, locus.end, LocusReads([], [])) for locus in loci)
        next_start, next_end, _ = waiting[0]
        for read in reads:
            read_end = read.reference_end  # None without an alignment
            if read_end is None or read_end <= next_start:
                continue
            read_start = read.reference_start
            while read_start >= next_end:
                yield waiting.popleft()[2]
                next_start, next_end, _ = waiting[0]
            for start, end, found in waiting:
                if start >= read_end:
                    break
                if read_start <= start and end <= read_end:
                    kept = found.spanning
                else:
                    left, right = clipped_ends(read.cigarstring)
                    if not ((left and start < read_start < end) or (right and read_end < end)):
                        continue
                    kept = found.clipped
                kept.append(read)
                if len(kept) > MAX_DEPTH:
                    raise InputError(
                        f"{self.path} has more than {MAX_DEPTH:,} reads at one locus; thin it "
                        "with: samtools view --subsample"
                    )
        for _, _, found in waiting:
            yield found


def check_alignments(path: Path, reference: Path | None = None) -> AlignmentFile:
    """Check that `path` is whole, has its own index and, if CRAM, its reference."""
    is_cram = _signature(path) == _CRAM
    index = find_index(path, is_cram=is_cram)
    with _opened(path, index.path if index else None, None) as handle:
        header = str(handle.header)
        if not (handle.is_bam or is_cram):
            raise _other_format(path)
        lengths = dict(zip(handle.references, handle.lengths, strict=True))
        if not lengths:
            raise InputError(f"{path} is not aligned; align its reads to a reference genome")
        if index is None or not handle.has_index():
            raise _no_index(path)
    _check_one_sample(path, header)
    if reference is not None:
        check_reference(path, lengths, reference, needs_every_contig=is_cram)
    elif is_cram:
        raise InputError(f"{path} is CRAM; give the FASTA that it was made with as --reference")
    reference = reference if is_cram else None
    slice_starts = _slice_starts(path, index, list(lengths))
    with _opened(path, index.path, reference) as handle:
        has_reads = _check_index(handle, path, index.path)
    contigs = {contig_key(name): (name, length) for name, length in lengths.items()}
    is_simulated = SIMULATOR_PROGRAM in header
    return AlignmentFile(
        path, index.path, reference, contigs, slice_starts, has_reads, is_simulated
    )


def _signature(path: Path) -> bytes:
    """Before htslib sees the file: it would follow the addresses in an htsget ticket."""
    try:
        if not path.is_file():
            raise InputError(f"{path} is not a file; give an indexed BAM or CRAM file")
        with path.open("rb") as file:
            start = file.read(4)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    if not start.startswith((_GZIP, _CRAM)):
        raise _other_format(path)
    return start


def _check_one_sample(path: Path, header: str) -> None:
    samples = sorted(set(re.findall(r"^@RG.*?\tSM:([^\t\n]*)", header, re.MULTILINE)))
    if len(samples) > 1:
        raise InputError(
            f"{path} holds the reads of {len(samples)} samples, such as {samples[0]} and "
            f"{samples[1]}. Part them with: samtools split. If they are one sample, give its "
            "read groups one SM with: samtools reheader"
        )


@contextmanager
def _opened(
    path: Path, index: Path | None, reference: Path | None
) -> Iterator[pysam.AlignmentFile]:
    """Open the file, and turn whatever htslib fails on while it is open into a clear refusal."""
    handle = None
    try:
        # Absolute, because htslib would take a relative name such as "http:x" for an address.
        handle = pysam.AlignmentFile(
            str(path.absolute()),
            check_sq=False,
            index_filename=str(index.absolute()) if index else None,
            reference_filename=str(reference.absolute()) if reference else None,
            format_options=_CRAM_OPTIONS if reference else None,
        )
        yield handle
    except (OSError, ValueError, NotImplementedError) as error:
        if reference and handle is not None:
            check_reference_bases(path, str(handle.header), reference)
        raise _unreadable(path, index, reference, error) from error
    finally:
        if handle is not None:
            with suppress(OSError):  # closing repeats a read error that was raised above
                handle.close()


def _unreadable(
    path: Path, index: Path | None, reference: Path | None, error: Exception
) -> InputError:
    message = f"{path} cannot be read ({error}). If it is truncated or damaged, copy it again"
    if index:
        message += f". If its index is another file's, {remake_index(index, path)}"
    if reference:
        message += f". If it was not made with {reference}, give its own FASTA as --reference"
    return InputError(message)


def _other_format(path: Path) -> InputError:
    return InputError(f"{path} is truncated, or is not BAM or CRAM. Convert SAM with: {_SORT}")


def _no_index(path: Path) -> InputError:
    return InputError(
        f"{path} has no readable index; run: samtools index {path}. If it is not sorted by "
        f"position, run: {_SORT} {path}"
    )


def _foreign_index(path: Path, index: Path) -> InputError:
    return InputError(
        f"the index {index} does not describe {path}: the index is another file's, or the file is "
        f"truncated. Check the copy, {remake_index(index, path)}"
    )


def _check_index(handle: pysam.AlignmentFile, path: Path, index: Path) -> bool:
    """Check the index against both ends of the file; return whether it has any aligned read."""
    first = next(handle, None)
    has_reads = first is not None and first.reference_id >= 0
    if first is not None and has_reads:
        start = first.reference_start
        found = next(handle.fetch(first.reference_name, start, start + 1), None)
        if found is None or found.query_name != first.query_name:
            raise _foreign_index(path, index)
    if handle.is_bam:
        # "*" seeks to where the index says that placed reads end; only unplaced ones may follow.
        following = next(handle.fetch("*"), None)
        is_past_end = handle.tell() >> 16 > path.stat().st_size
        if is_past_end or (following is not None and following.reference_id >= 0):
            raise _foreign_index(path, index)
    return has_reads


def _slice_starts(path: Path, index: Index, contigs: list[str]) -> dict[str, list[int]]:
    """Where each slice of a CRAM file starts. The last slice must end with the file."""
    if not index.slices:
        return {}
    tail_bytes = path.stat().st_size - max(entry.end_byte for entry in index.slices)
    last_contig = max(entry.contig for entry in index.slices)
    if not 0 < tail_bytes < _CRAM_TAIL_BYTES or last_contig >= len(contigs):
        raise _foreign_index(path, index.path)
    starts: dict[str, list[int]] = {}
    for contig, start, _ in sorted(index.slices):
        if contig >= 0:
            starts.setdefault(contigs[contig], []).append(start)
    return starts
