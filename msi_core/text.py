"""Reads the text files that users write."""

import re
import unicodedata
from pathlib import Path

from msi_core.errors import InputError

_NON_BREAKING_SPACE = re.compile("[\u00a0\u2007\u202f]")
_INVISIBLE = re.compile("[\u00ad\u200b\u200e\u200f\u202a-\u202e\u2060\ufeff]")


def read_text(path: Path, *, limit_mb: float) -> str:
    """The text of a UTF-8 file, with or without a byte-order mark."""
    not_utf8 = f'{path} is not UTF-8 text; save it as UTF-8 (in Excel: "CSV UTF-8")'
    try:
        if path.stat().st_size > limit_mb * 1_000_000:
            raise InputError(f"{path} is larger than the limit of {limit_mb:g} MB")
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise InputError(not_utf8) from error
    if "\0" in text:
        raise InputError(not_utf8)
    return text


def plain_text(text: str) -> str:
    """One spelling for texts that look the same, so that IDs from two programs still match.

    macOS stores an accent apart from its letter, and pasted text brings marks that do not show.
    """
    if text.isascii():
        return text
    return unicodedata.normalize("NFC", _NON_BREAKING_SPACE.sub(" ", _INVISIBLE.sub("", text)))
