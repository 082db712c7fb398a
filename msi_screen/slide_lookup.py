"""Finds the file of a slide that a sheet names without its extension or folder."""

import os
import re
from collections import defaultdict
from pathlib import Path

from msi_core.text import plain_text
from wsi_msi.formats import SLIDE_SUFFIXES, slide_id_of

# STAMP's and CLAM's tables may name the file of a slide's features.
_FEATURE_SUFFIXES = (".h5", ".pt")
# The GDC names a file by the slide's barcode and a UUID; tables often hold the barcode alone.
_UUID = re.compile(r"\.[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$", re.IGNORECASE)


class SlideLookup:
    """Lists each folder once. Only `slide_folder` is searched in depth."""

    def __init__(self, slide_folder: Path | None) -> None:
        self._slide_folder = slide_folder and slide_folder.absolute()
        self._files_by_name: dict[str, dict[str, list[Path]]] = {}

    def candidates(self, path: Path) -> list[Path]:
        """The files that `path` can mean. If there is none, `path` itself, to fail as missing."""
        if path.suffix in _FEATURE_SUFFIXES:
            path = path.with_suffix("")
        if path.exists():
            return [path]
        folder, name = os.path.split(path)
        if folder not in self._files_by_name:
            self._files_by_name[folder] = self._list(path.parent)
        return self._files_by_name[folder].get(plain_text(name), [path])

    def _list(self, folder: Path) -> dict[str, list[Path]]:
        files = defaultdict(list)
        for file in sorted(folder.glob("**/*" if folder == self._slide_folder else "*")):
            if file.suffix.lower() in SLIDE_SUFFIXES:
                slide_id = slide_id_of(file)
                for name in {file.name, slide_id, _UUID.sub("", slide_id)}:
                    files[plain_text(name)].append(file)
        return files
