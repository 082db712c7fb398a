"""Reads the text files that users write."""

from pathlib import Path

from msi_core.errors import InputError


def read_text(path: Path, *, limit_mb: int) -> str:
    """The text of a UTF-8 file, with or without a byte-order mark."""
    try:
        if path.stat().st_size > limit_mb * 1_000_000:
            raise InputError(f"{path} is larger than the limit of {limit_mb} MB")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise InputError(
            f'{path} is not UTF-8 text; save it as UTF-8 (in Excel: "CSV UTF-8")'
        ) from error
