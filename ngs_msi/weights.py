"""Finds the reads model to use, and the encoding that it takes."""

from pathlib import Path

from msi_core.bundle import MANIFEST, Bundle, open_bundle
from msi_core.errors import InputError
from msi_core.resources import cache_folder
from ngs_msi.architecture import ReadsModel
from ngs_msi.settings import Encoding

DEFAULT_MODEL = "mimsi"


def cached_model_folder(name: str = DEFAULT_MODEL) -> Path:
    """Where `models get` puts the bundle of this name."""
    return cache_folder() / "models" / name


def find_model(name_or_path: str | Path | None = None) -> Bundle:
    """Open a reads bundle by its name or folder. The default is MiMSI's, once it is fetched."""
    if name_or_path not in (None, DEFAULT_MODEL):
        return open_bundle(name_or_path, "reads")
    if not (cached_model_folder() / MANIFEST).is_file():
        raise InputError(
            "MiMSI's weights have not been fetched (they are GPL-3, so they do not ship with "
            "msi-screen); run: msi-screen models get mimsi"
        )
    return open_bundle(cached_model_folder(), "reads")


def encoding_for(bundle: Bundle, asked: Encoding) -> Encoding:
    """The encoding to feed a model with. One that it was not trained with is refused."""
    encoding = bundle.spec(ReadsModel).encoding or asked
    if asked not in ("default", encoding):
        raise InputError(
            f"model {bundle.manifest.name} was trained with the {encoding} encoding; "
            f"do not ask for {asked}"
        )
    return encoding
