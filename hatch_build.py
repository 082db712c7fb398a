"""Packs OpenSeadragon, at the version in package-lock.json, beside the review page's own files."""

import json
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

VENDOR = Path("msi_screen/review/static/vendor")
PACKAGE = "node_modules/openseadragon"
FILES = ("build/openseadragon/openseadragon.min.js", "LICENSE.txt")
STAMP = "integrity.txt"


class PackViewer(BuildHookInterface[Any]):
    """Writes into the source tree, so that an editable install finds the viewer as a wheel does."""

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root = Path(self.root)
        lock = json.loads((root / "package-lock.json").read_text(encoding="utf-8"))
        integrity = lock["packages"][PACKAGE]["integrity"]
        if not _is_current(root / VENDOR, integrity):
            _fetch(root, root / VENDOR)
            (root / VENDOR / STAMP).write_text(integrity, encoding="utf-8")
        build_data["artifacts"].append(f"/{VENDOR.as_posix()}/")  # git ignores the folder


def _is_current(vendor: Path, integrity: str) -> bool:
    """A source archive or an earlier build has it already, and then needs no registry."""
    whole = all((vendor / Path(name).name).is_file() for name in (*FILES, STAMP))
    return whole and (vendor / STAMP).read_text(encoding="utf-8") == integrity


def _fetch(root: Path, vendor: Path) -> None:
    # In a scratch folder, since `npm ci` would remove a developer's lint tools from node_modules.
    with tempfile.TemporaryDirectory() as scratch:
        for name in ("package.json", "package-lock.json"):
            shutil.copy(root / name, scratch)
        if not (npm := shutil.which("npm")):
            raise RuntimeError("building needs Node.js 26, whose npm fetches the slide viewer")
        command = [npm, "ci", "--omit=dev", "--ignore-scripts", "--no-audit", "--no-fund"]
        if subprocess.run(command, cwd=scratch, check=False).returncode:
            raise RuntimeError(
                "npm could not fetch OpenSeadragon for the review page; "
                "without internet access, name a mirror in NPM_CONFIG_REGISTRY"
            )
        vendor.mkdir(parents=True, exist_ok=True)
        for name in FILES:
            shutil.copy(Path(scratch, PACKAGE, name), vendor)
