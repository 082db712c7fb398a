"""Finds how the disk spells a path, which may differ from `plain_text` in ways unseen.

Paths are text here: making a `Path` of each would be most of the cost of an archive's sheet.
"""

import os

from msi_core.text import plain_text


class DiskNames:
    """Lists the folders on a path only when it is not found, and each only once."""

    def __init__(self) -> None:
        self._listed: dict[str, dict[str, str]] = {}

    def spelling(self, path: str) -> str:
        """The absolute `path`, with each part that exists as the disk has it."""
        if os.path.lexists(path):
            return path
        found, *parts = path.replace(os.sep, "/").split("/")
        for part in parts:
            found += "/"
            found += self._odd_names(found).get(part, part)
        return found

    def _odd_names(self, folder: str) -> dict[str, str]:
        """Its names that are not plain, by their plain forms, unless it holds those too."""
        if folder not in self._listed:
            try:
                names = set(os.listdir(folder))  # noqa: PTH208
            except OSError:  # opening the file will name the cause
                names = set()
            odd = {plain: n for n in sorted(names) if (plain := plain_text(n)) not in names}
            self._listed[folder] = odd
        return self._listed[folder]
