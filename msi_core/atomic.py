"""Writes that either happen whole or not at all."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from msi_core.errors import InputError

DRAFT_PREFIX = ".draft-"


def _flush(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())


@contextmanager
def atomic_file(path: Path) -> Iterator[Path]:
    """Yield a path, with the same suffix, that replaces `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f"{DRAFT_PREFIX}{uuid.uuid4().hex}{path.suffix or '.tmp'}")
    try:
        yield draft
        _flush(draft)
        draft.replace(path)
    except OSError as error:
        error.filename = error.filename or str(path)  # a full disk's error names no file
        raise
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def draft_folder(parent: Path) -> Iterator[Path]:
    """Yield a new folder's path, without making it. Unless it is published, it is then deleted."""
    draft = parent / f"{DRAFT_PREFIX}{uuid.uuid4().hex}"
    try:
        yield draft
    finally:
        shutil.rmtree(draft, ignore_errors=True)


@contextmanager
def atomic_folder(path: Path, *, keep_old_as: Path | None = None) -> Iterator[Path]:
    """Yield an empty folder that `publish_folder` puts at `path` if the block succeeds."""
    if keep_old_as is None:
        require_vacant(path)
    with draft_folder(path.parent) as draft:
        draft.mkdir(parents=True)
        yield draft
        publish_folder(draft, path, keep_old_as=keep_old_as)


def publish_folder(draft: Path, path: Path, *, keep_old_as: Path | None = None) -> None:
    """Move a finished folder to `path`, on the same file system.

    Nothing is ever deleted: what is at `path` moves to `keep_old_as`, and without that,
    `path` must be absent or empty.
    """
    for file in draft.rglob("*"):
        if file.is_file():
            _flush(file)
    if keep_old_as is not None and path.exists():
        keep_old_as.parent.mkdir(parents=True, exist_ok=True)
        path.rename(keep_old_as)
    path.parent.mkdir(parents=True, exist_ok=True)
    draft.replace(path)


def require_writable(folder: Path) -> None:
    """Refuse an output folder that cannot be made or written in. It is not made here."""
    nearest = next(place for place in (folder, *folder.absolute().parents) if place.exists())
    if not nearest.is_dir():
        raise InputError(f"{nearest} is a file; name a folder for the output")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise InputError(f"{nearest} is read-only; name a folder that you can write in")


def require_vacant(folder: Path) -> None:
    """Refuse an output folder that holds anything. Call it before long work, not after."""
    require_writable(folder)
    if folder.is_dir() and any(folder.iterdir()):
        raise InputError(f"{folder} already exists; name a new folder, or move that one away")


def write_text(path: Path, text: str) -> None:
    """Write UTF-8 text atomically."""
    with atomic_file(path) as draft:
        draft.write_text(text, encoding="utf-8")


def remove_drafts(folder: Path) -> None:
    """Delete what killed writers left in `folder`. The caller must be its only writer."""
    for draft in folder.glob(f"{DRAFT_PREFIX}*"):
        if draft.is_dir():
            shutil.rmtree(draft)
        else:
            draft.unlink()
