"""Turns an ID that a user chose into a file name."""

import re

from msi_core.fingerprint import digest

_UNSAFE = re.compile(r'[\x00-\x1f\x7f\ud800-\udfff/\\:*?"<>|%]|^[. ]|[. ]$')
_LONGEST_BYTES = 180


def file_name_for(identifier: str) -> str:
    """The ID itself, with what a path cannot hold percent-escaped. Distinct IDs stay distinct."""
    name = _UNSAFE.sub(lambda match: f"%{ord(match[0]):02X}", identifier)
    if len(name.encode()) > _LONGEST_BYTES:
        return f"{name[:36]}%~{digest(identifier)[:24]}"
    return name
