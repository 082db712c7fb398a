"""Finds the index of a BAM or CRAM file, and checks that it is whole before htslib loads it.

htslib crashes on an index that ends early. The layouts are those of the SAM and CSI specifications.
"""

import gzip
import struct
import zlib
from pathlib import Path
from typing import NamedTuple

from msi_core.errors import InputError

_COUNT = struct.Struct("<I")
_CHUNK_BYTES, _OFFSET_BYTES = 16, 8
_UNREADABLE = (EOFError, ValueError, gzip.BadGzipFile, zlib.error, struct.error)


class Slice(NamedTuple):
    """One entry of a CRAM index."""

    contig: int  # its place in the header; negative for unplaced reads
    start: int
    end_byte: int


class Index(NamedTuple):
    """An index that is whole. It may yet be another file's."""

    path: Path
    slices: list[Slice]  # for CRAM


def find_index(alignments: Path, *, is_cram: bool) -> Index | None:
    """The index that samtools would take, if there is one."""
    for suffix in (".crai",) if is_cram else (".csi", ".bai"):
        for path in (Path(f"{alignments}{suffix}"), alignments.with_suffix(suffix)):
            if path.is_file():
                return _read_index(path, alignments, is_cram=is_cram)
    return None


def remake_index(index: Path, alignments: Path) -> str:
    """The remedy. A new index may get another name, and the old one would still be taken first."""
    return f"delete {index}, then run: samtools index {alignments}"


def _read_index(path: Path, alignments: Path, *, is_cram: bool) -> Index:
    try:
        content = path.read_bytes()
        if content.startswith(b"\x1f\x8b"):
            content = gzip.decompress(content)
        if is_cram:
            return Index(path, [_slice(line) for line in content.splitlines()])
        _walk_bins(content)
    except _UNREADABLE as error:
        raise InputError(
            f"the index {path} is truncated or damaged; {remake_index(path, alignments)}"
        ) from error
    except OSError as error:
        raise InputError(f"cannot read the index {path}: {error.strerror}") from error
    return Index(path, [])


def _slice(line: bytes) -> Slice:
    contig, start, _, container, offset, size = map(int, line.split())
    return Slice(contig, start - 1, container + offset + size)


def _walk_bins(content: bytes) -> None:
    """Step over every record of a BAI or CSI index; raise if one lies beyond its end."""
    at = 0

    def count_after(skipped_bytes: int) -> int:
        nonlocal at
        at += skipped_bytes + _COUNT.size
        return int(_COUNT.unpack_from(content, at - _COUNT.size)[0])

    is_csi = content.startswith(b"CSI\1")
    if not is_csi and not content.startswith(b"BAI\1"):
        raise ValueError("neither BAI nor CSI")
    # CSI has two settings and a block of free data ahead of the contigs.
    contigs = count_after(count_after(12)) if is_csi else count_after(4)
    for _ in range(contigs):
        for _ in range(count_after(0)):
            chunks = count_after(_COUNT.size + is_csi * _OFFSET_BYTES)
            at += chunks * _CHUNK_BYTES
        if not is_csi:
            windows = count_after(0)
            at += windows * _OFFSET_BYTES
    if at > len(content):
        raise EOFError
