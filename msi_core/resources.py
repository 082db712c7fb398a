"""Where the product's own files are."""

import os
from pathlib import Path

import platformdirs

# A wheel carries models/ and configs/ inside this package; a checkout has them at its top.
_PACKED = Path(__file__).parent / "shipped"
_ROOT = _PACKED if _PACKED.is_dir() else Path(__file__).parent.parent

SHIPPED_MODELS = _ROOT / "models"
SHIPPED_CONFIGS = _ROOT / "configs"

VERSION = "0.1.0"


def cache_folder() -> Path:
    """The user's cache for fetched and compiled models. `MSI_SCREEN_CACHE` moves it."""
    return Path(os.environ.get("MSI_SCREEN_CACHE") or platformdirs.user_cache_dir("msi-screen"))
