"""Microsatellite loci, and the lists that they come in. Positions are zero-based, half-open."""

import gzip
import zlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from msi_core.errors import InputError

MAX_LOCUS_BP = 40  # the width of the network's input
MIN_LOCUS_BP = 5
MIN_REPEATS = {1: 10, 2: 5, 3: 5, 4: 5}  # by unit length: the loci that MiMSI was trained on
MAX_LIST_GB = 4
MAX_LINES = 5_000_000  # a whole human genome has fewer usable loci
MAX_LINE_CHARACTERS = 100_000
UNKNOWN_UNIT = 0

_NARROW_IT = "keep the loci of your panel with: msi-screen loci FASTA --targets BED --out LIST"
_HEADER_WORDS = {"chromosome", "chrom", "chr", "contig", "seqnames", "track", "browser"}


class Locus(NamedTuple):
    """A tandem repeat. A BED file may not give the unit; the reads then supply it."""

    contig: str
    start: int
    end: int
    unit_bp: int = UNKNOWN_UNIT

    @property
    def length(self) -> int:
        return self.end - self.start

    def __str__(self) -> str:
        return f"{self.contig}:{self.start + 1}-{self.end}"


@dataclass(frozen=True)
class LociList:
    """The usable loci of a file in genome order, and how many lines were dropped, by cause."""

    path: Path
    loci: list[Locus]
    lost: Counter[str]


@lru_cache(maxsize=1024)  # so that millions of loci share one string
def contig_key(name: str) -> str:
    """One spelling for a contig, so that `chr2` and `2` meet."""
    bare = name.upper().removeprefix("CHR")
    return "MT" if bare == "M" else bare


def has_usable_shape(locus: Locus) -> bool:
    """Whether the repeat is long enough to slip and short enough for the network."""
    if not MIN_LOCUS_BP <= locus.length <= MAX_LOCUS_BP:
        return False
    return locus.length >= locus.unit_bp * MIN_REPEATS.get(locus.unit_bp, 0)


def read_loci(path: Path, *, like_mimsi: bool = False) -> LociList:
    """Read an MSIsensor, MSIsensor-pro or MiMSI list, or BED, plain or gzipped.

    Contigs take their `contig_key`. `like_mimsi` keeps to numbered contigs and counts a repeated
    line twice, as MiMSI does.
    """
    loci: list[Locus] = []
    lost: Counter[str] = Counter()
    for number, fields in _data_lines(path):
        locus = _parse_locus(fields, f"{path}, line {number}")
        if not has_usable_shape(locus):
            lost["too short or too long"] += 1
        elif locus.contig == "MT" or (like_mimsi and not locus.contig.isdigit()):
            lost["on an excluded contig"] += 1
        else:
            loci.append(locus)
    if not loci:
        raise InputError(
            f"{path} has no usable locus (a repeat of {MIN_LOCUS_BP} to {MAX_LOCUS_BP} bases); "
            "make a list with: msi-screen loci FASTA --targets BED --out LIST"
        )
    kept = sorted(loci if like_mimsi else set(loci))
    lost["listed twice"] = len(loci) - len(kept)
    return LociList(path, kept, +lost)


def read_targets(path: Path) -> dict[str, list[tuple[int, int]]]:
    """The intervals of a BED file, by `contig_key`."""
    targets: dict[str, list[tuple[int, int]]] = {}
    for number, fields in _data_lines(path):
        interval = _parse_interval(fields, f"{path}, line {number}")
        targets.setdefault(contig_key(fields[0]), []).append(interval)
    if not targets:
        raise InputError(f"{path} has no interval; give the panel's targets as BED")
    return targets


def _data_lines(path: Path) -> Iterator[tuple[int, list[str]]]:
    try:
        if path.is_file():  # a pipe can be read only once
            _require_within_limits(path)
        with _open(path, "rt", "utf-8-sig") as file:
            lines = iter(partial(file.readline, MAX_LINE_CHARACTERS + 1), "")
            for number, line in enumerate(lines, start=1):
                if number > MAX_LINES:  # a pipe, which was not counted first
                    raise _past_the_limits(path)
                if len(line) > MAX_LINE_CHARACTERS:
                    raise InputError(
                        f"{path}, line {number} has more than {MAX_LINE_CHARACTERS:,} characters"
                    )
                fields = line.replace('"', "").split()  # R and spreadsheets add quotes
                if not fields or fields[0].startswith("#") or fields[0].lower() in _HEADER_WORDS:
                    continue
                yield number, fields
    except (OSError, EOFError, UnicodeDecodeError, zlib.error) as error:
        raise InputError(f"{path} cannot be read as a text list of positions: {error}") from error


def is_gzipped(path: Path) -> bool:
    """A list's name says whether it is compressed."""
    return path.suffix.lower() in (".gz", ".bgz")


def _open(path: Path, mode: str, encoding: str | None = None) -> Any:
    opener = gzip.open if is_gzipped(path) else open
    return opener(path, mode, encoding=encoding)


def _require_within_limits(path: Path) -> None:
    """Counting lines takes a hundredth of the time that parsing them would."""
    size, lines = path.stat().st_size, 0
    with _open(path, "rb") as file:
        while max(size, file.tell()) <= MAX_LIST_GB * 10**9 and lines <= MAX_LINES:
            if not (block := file.read(1 << 20)):
                return
            octets = np.frombuffer(block, np.uint8)  # `bytes.count` is several times slower
            lines += max(int(np.count_nonzero(octets == ending)) for ending in b"\n\r")
    raise _past_the_limits(path)


def _past_the_limits(path: Path) -> InputError:
    return InputError(
        f"{path} is past the limit of {MAX_LIST_GB} GB or {MAX_LINES:,} lines; {_NARROW_IT}"
    )


def _is_count(text: str) -> bool:
    return text.isascii() and text.isdigit() and len(text) <= 10


def _is_bases(text: str) -> bool:
    return not text.upper().strip("ACGTN")


def _parse_interval(fields: list[str], where: str) -> tuple[int, int]:
    if len(fields) < 3 or not _is_count(fields[1]) or not _is_count(fields[2]):
        raise InputError(
            f"{where} begins {' '.join(fields[:3])[:60]!r}; expected a contig and two numbers in "
            "plain digits, with tabs between them. Put # before a line that is not data"
        )
    start, end = int(fields[1]), int(fields[2])
    if end < start:
        raise InputError(
            f"{where}: the end lies before the start. Expected BED (contig, start, end), or a "
            "list from MSIsensor, MSIsensor-pro or MiMSI"
        )
    return start, end


def _parse_locus(fields: list[str], where: str) -> Locus:
    contig = contig_key(fields[0])
    repeats = _listed_repeats(fields)
    if repeats is not None:
        start, unit_bp = int(fields[1]), int(fields[2])
        return Locus(contig, start, start + unit_bp * repeats, unit_bp)
    start, end = _parse_interval(fields, where)
    return Locus(contig, start, end)


def _listed_repeats(fields: list[str]) -> int | None:
    """The repeat count on a scanner's line, or None for BED.

    MSIsensor and MiMSI put it in column 5, MSIsensor-pro in column 4, before the unit's bases.
    """
    if len(fields) < 5 or not all(_is_count(field) for field in fields[1:4]):
        return None
    start, unit_bp = int(fields[1]), int(fields[2])
    if _is_bases(fields[4]) and len(fields[4]) == unit_bp:
        return int(fields[3])
    names_unit = len(fields) > 7 and _is_bases(fields[7]) and len(fields[7]) == unit_bp
    if _is_count(fields[4]) and (names_unit or 0 < unit_bp < start):
        return int(fields[4])
    return None
