"""Identities made from content, for cache keys and seeds. Names and times play no part."""

import errno
import hashlib
import json
import stat
from pathlib import Path

_END_BYTES = 64 * 1024
_SAMPLE_BYTES = 16 * 1024
_SAMPLES = 16
_PIXEL_PERIOD = 12  # bytes after which one colour repeats, at any usual depth
_WHOLE_UP_TO_BYTES = 2 * 1024 * 1024


def digest(*parts: object) -> str:
    """SHA-256 of any values that JSON can hold."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def seed_from(*parts: object) -> int:
    """A seed that numpy and torch accept, fixed by `parts`."""
    return int(digest(*parts)[:15], 16)


def sha256_file(path: Path) -> str:
    """SHA-256 of a whole file."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def fingerprint_file(path: Path) -> str:
    """Identify a file of any size in about a millisecond.

    It covers the size, both ends (where formats keep headers and indexes) and evenly spaced
    samples. An edit that keeps the size and falls between the samples goes unseen. Samples that
    are mostly of one colour, as in an uncompressed picture, say nothing, so that is read whole.
    """
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):  # opening a pipe could wait for ever
        raise OSError(errno.EINVAL, "Not a regular file", str(path))
    size = status.st_size
    if size <= _WHOLE_UP_TO_BYTES:
        return sha256_file(path)
    spans = [(0, _END_BYTES), (size - _END_BYTES, _END_BYTES)]
    spans += [(size * (i + 1) // (_SAMPLES + 1), _SAMPLE_BYTES) for i in range(_SAMPLES)]
    hashed, featureless = hashlib.sha256(str(size).encode()), 0
    with path.open("rb", buffering=0) as file:
        for offset, length in spans:
            file.seek(offset)
            sample = file.read(length)
            hashed.update(sample)
            featureless += sample.startswith(sample[_PIXEL_PERIOD:])
    return sha256_file(path) if 2 * featureless >= _SAMPLES else hashed.hexdigest()
