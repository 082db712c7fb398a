"""Find microsatellites in a FASTA file and write them as an MSIsensor list."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pysam
from numpy.typing import NDArray

from msi_core.atomic import atomic_file, require_writable
from msi_core.errors import InputError
from ngs_msi.loci import MAX_LOCUS_BP, MIN_REPEATS, Locus, contig_key, is_gzipped, read_targets

FLANK_BP = 5
_SCAN_REPEATS = {**MIN_REPEATS, 5: 3}  # the MSK-IMPACT list has five-base units from three repeats
_BLOCK_BP = 1 << 18  # stays in the processor's cache
_MARGIN_BP = 2 * MAX_LOCUS_BP
_BASE_DIGITS = str.maketrans("ACGT", "0123")
_HEADER = (
    "chromosome\tlocation\trepeat_unit_length\trepeat_unit_binary\trepeat_times\t"
    "left_flank_binary\tright_flank_binary\trepeat_unit_bases\tleft_flank_bases\t"
    "right_flank_bases\n"
)


def find_loci(fasta: str | Path, out: str | Path, targets: str | Path | None = None) -> int:
    """Write the usable loci of `fasta` to `out` and return their number.

    With `targets` (BED), only loci that overlap a target are kept.
    """
    fasta, out = Path(fasta), Path(out)
    inputs = [Path(path) for path in (fasta, targets) if path]
    if out.exists() and any(path.exists() and out.samefile(path) for path in inputs):
        raise InputError(f"{out} is one of the inputs; choose another --out")
    if out.is_dir():
        raise InputError(f"{out} is a folder; name a file for the list")
    require_writable(out.parent)
    wanted = read_targets(Path(targets)) if targets else None
    count = 0
    # Unlike gzip's header, BGZF's has no date or name, so one genome always gives one file.
    opener: Any = pysam.BGZFile if is_gzipped(out) else open
    with atomic_file(out) as partial, opener(str(partial), "wb") as listing:
        listing.write(_HEADER.encode())
        for contig, sequence in _contigs(fasta):
            spans = [(0, len(sequence))] if wanted is None else wanted.get(contig_key(contig), [])
            for locus in scan_contig(contig, sequence, spans):
                listing.write(list_line(locus, sequence).encode())
                count += 1
        if not count:
            within = (
                f" within {targets}; check that both are of one genome build" if targets else ""
            )
            raise InputError(f"{fasta} has no usable microsatellite{within}")
    return count


def scan_contig(contig: str, sequence: str, spans: Iterable[tuple[int, int]]) -> list[Locus]:
    """The usable repeats that overlap any of `spans`, in order."""
    found: set[Locus] = set()
    for span_start, span_end in spans:
        for block_start in range(span_start, min(span_end, len(sequence)), _BLOCK_BP):
            block_end = min(block_start + _BLOCK_BP, span_end)
            offset = max(0, block_start - _MARGIN_BP)
            bases = sequence[offset : block_end + _MARGIN_BP].upper()
            for start, end, unit_bp in _repeats(bases):
                if offset + start < block_end and offset + end > block_start:
                    found.add(Locus(contig, offset + start, offset + end, unit_bp))
    return sorted(found)


def list_line(locus: Locus, sequence: str) -> str:
    """The locus in the layout of MSIsensor's scan, which MiMSI reads too."""
    unit = sequence[locus.start : locus.start + locus.unit_bp].upper()
    left = sequence[locus.start - FLANK_BP : locus.start].upper()
    right = sequence[locus.end : locus.end + FLANK_BP].upper()
    unit_code, left_code, right_code = (
        int(bases.translate(_BASE_DIGITS), 4) for bases in (unit, left, right)
    )
    repeats = locus.length // locus.unit_bp
    return (
        f"{locus.contig}\t{locus.start}\t{locus.unit_bp}\t{unit_code}\t{repeats}\t"
        f"{left_code}\t{right_code}\t{unit}\t{left}\t{right}\n"
    )


def _contigs(fasta: Path) -> Iterator[tuple[str, str]]:
    if not fasta.is_file():
        raise InputError(f"{fasta} is not a file; give the reference genome as FASTA")
    try:
        with pysam.FastxFile(str(fasta)) as records:
            for record in records:
                yield record.name or "", record.sequence or ""
    except (OSError, ValueError) as error:
        raise InputError(f"{fasta} cannot be read as FASTA: {error}") from error


def _repeats(bases: str) -> Iterator[tuple[int, int, int]]:
    """Start, end and unit length of each usable repeat that has both flanks in `bases`."""
    codes = np.frombuffer(bases.encode("ascii", "replace"), np.uint8)
    for unit_bp, min_repeats in _SCAN_REPEATS.items():
        same_as_next_unit = codes[:-unit_bp] == codes[unit_bp:]
        for start, matches in _runs(same_as_next_unit, unit_bp * (min_repeats - 1)):
            end = start + (matches // unit_bp + 1) * unit_bp
            if end - start > MAX_LOCUS_BP or start < FLANK_BP or end + FLANK_BP > len(bases):
                continue
            unit = bases[start : start + unit_bp]
            is_repeat_itself = unit in (unit + unit)[1:-1]
            is_known = not bases[start - FLANK_BP : end + FLANK_BP].strip("ACGT")
            if is_known and not is_repeat_itself:
                yield start, end, unit_bp


def _runs(flags: NDArray[np.bool_], min_length: int) -> Iterator[tuple[int, int]]:
    """Start and length of each run of at least `min_length` true values."""
    # Short runs are everywhere, so erode them away before looking for edges.
    eroded = 1
    while eroded < min_length:
        step = min(eroded, min_length - eroded)
        flags = flags[:-step] & flags[step:]
        eroded += step
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False)).tolist()
    for start, end in zip(edges[::2], edges[1::2], strict=True):
        yield start, end - start + min_length - 1
