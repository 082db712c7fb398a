"""Keeps compiled networks in the user's cache, as compiling takes longer than a small slide.

Nothing depends on it: an entry that is absent, damaged or cannot be written is compiled again.
"""

import hashlib
from contextlib import suppress
from pathlib import Path

from msi_core.atomic import atomic_file
from msi_core.resources import cache_folder

MOST_BYTES = 500_000_000

_CHECKSUM_BYTES = hashlib.sha256().digest_size


def recall(key: str) -> bytes | None:
    """What was kept under `key`. It is checked here, because damage could crash the runtime."""
    with suppress(OSError), (_folder() / key).open("rb") as file:
        checksum, compiled = file.read(_CHECKSUM_BYTES), file.read()
        if hashlib.sha256(compiled).digest() == checksum:
            return compiled
    return None


def keep(key: str, compiled: bytes) -> None:
    """Store `compiled`, and delete the oldest entries that no longer fit."""
    with suppress(OSError):
        _folder().mkdir(mode=0o700, parents=True, exist_ok=True)  # a model may be private
        with atomic_file(_folder() / key) as draft:
            draft.write_bytes(hashlib.sha256(compiled).digest() + compiled)
        total = 0
        for entry in sorted(_folder().iterdir(), key=lambda file: -file.stat().st_mtime_ns):
            total += entry.stat().st_size
            if total > MOST_BYTES:
                entry.unlink()


def _folder() -> Path:
    return cache_folder() / "compiled"
