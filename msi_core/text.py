"""Reads the text files that users write."""

import re
import unicodedata
from pathlib import Path

from msi_core.errors import InputError

_NON_BREAKING_SPACE = re.compile("[\u00a0\u2007\u202f]")
_INVISIBLE = re.compile("[\u00ad\u200b\u200e\u200f\u202a-\u202e\u2060\ufeff]")


def read_text(path: Path, *, limit_mb: float) -> str:
    """The text of a UTF-8 file, with or without a byte-order mark."""
    remedy = 'save it as UTF-8 (in Excel: "CSV UTF-8")'
    try:
        if path.stat().st_size > limit_mb * 1_000_000:
            raise InputError(f"{path} is larger than the limit of {limit_mb:g} MB")
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text; {remedy}") from error
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(
            f"{path} is damaged or not UTF-8: line {line} holds a NUL character; {remedy}"
        )
    return text


def plain_text(text: str) -> str:
    """One spelling for texts that look the same, so that IDs from two programs still match.

    macOS stores an accent apart from its letter, and pasted text brings marks that do not show.
    """
    if text.isascii():
        return text
    return unicodedata.normalize("NFC", as_it_shows(text))


def as_it_shows(text: str) -> str:
    """Without invisible marks, and with plain spaces for non-breaking ones."""
    return _NON_BREAKING_SPACE.sub(" ", _INVISIBLE.sub("", text))
