import json
from pathlib import Path

from msi_screen.review.app import VIEWER

LOCK = json.loads((Path(__file__).parents[3] / "package-lock.json").read_text())


def test_the_packed_viewer_is_the_locked_one_with_its_licence():
    version = LOCK["packages"]["node_modules/openseadragon"]["version"]
    assert f"openseadragon {version}" in VIEWER.read_text(encoding="utf-8")[:200]
    assert "OpenSeadragon" in (VIEWER.parent / "LICENSE.txt").read_text(encoding="utf-8")


def test_the_lock_pins_content_and_names_no_registry():
    packages = [package for path, package in LOCK["packages"].items() if path]
    assert all("integrity" in package and "resolved" not in package for package in packages)
