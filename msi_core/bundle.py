"""A model bundle: a folder of weights, and a `model.json` that describes and checksums them.

Opening one parses JSON and hashes files. Nothing in a bundle is ever run or unpickled.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import PositiveInt, ValidationError

from msi_core import atomic
from msi_core.errors import InputError
from msi_core.fingerprint import digest, sha256_file
from msi_core.records import Record
from msi_core.resources import SHIPPED_MODELS, VERSION, cache_folder

FORMAT_VERSION = 1
MANIFEST = "model.json"
DEFAULT_NETWORK = "network"

Kind = Literal["slide", "segmenter", "reads"]
FastPath = Literal["int8", "bfloat16"]


class NetworkSpec(Record):
    """How one network of a bundle is run. It has one input and one output, batch axis first."""

    input_shape: tuple[PositiveInt, ...]
    """Of one item, without the batch axis."""
    cpu_batch: PositiveInt = 1
    fast_paths: tuple[FastPath, ...] = ()
    """Those that may be used, best first. Float32 always may."""
    probe_tolerance: float = 0.0
    """The root-mean-square error on the probe up to which a fast path is trusted."""


class Manifest(Record):
    """The content of `model.json`, less its own checksum."""

    format_version: int = FORMAT_VERSION
    product_version: str = VERSION
    kind: Kind
    name: str
    synthetic: bool = False
    """Trained on generated data, so that every output must say so."""
    networks: dict[str, NetworkSpec]
    files: dict[str, str]
    """The SHA-256 of each weights file."""
    spec: dict[str, Any]
    """Preprocessing, training data and validation, in the record of the assay that owns them."""


@dataclass(frozen=True)
class NetworkFiles:
    """Where one network's files lie in a bundle's folder."""

    weights: Path
    float_graph: Path
    """ONNX that holds no weights of its own: it points into `weights`."""
    int8_graph: Path
    probe: Path

    @classmethod
    def of(cls, folder: Path, network: str = DEFAULT_NETWORK) -> NetworkFiles:
        endings = ("safetensors", "float.onnx", "int8.onnx", "probe.safetensors")
        return cls(*(folder / f"{network}.{ending}" for ending in endings))


@dataclass(frozen=True)
class Bundle:
    """A bundle whose checksums have been verified."""

    folder: Path
    manifest: Manifest

    @property
    def checksum(self) -> str:
        """Changes with anything in the bundle."""
        return digest(self.manifest.model_dump(mode="json"))

    @property
    def weights_checksum(self) -> str:
        """Changes with the networks alone, so not when the bundle is calibrated."""
        return digest(self.manifest.model_dump(mode="json", include={"files", "networks"}))

    def spec[R: Record](self, record: type[R]) -> R:
        """The assay's own part of `model.json`."""
        try:
            return record.model_validate(self.manifest.spec)
        except ValidationError as error:
            raise InputError(f"{self.folder / MANIFEST} is not valid: {error}") from error


def known_bundle_folders() -> list[Path]:
    """The bundles that go by a name: the shipped ones, then those in the user's cache."""
    homes = (SHIPPED_MODELS, cache_folder() / "models")
    return [file.parent for home in homes for file in sorted(home.glob(f"[!.]*/{MANIFEST}"))]


def open_bundle(model: str | Path, kind: Kind | None = None) -> Bundle:
    """Open a bundle by its folder or its name, and refuse it if it is damaged or altered."""
    folder = _locate(model)
    manifest = _read_manifest(folder / MANIFEST)
    if kind and manifest.kind != kind:
        raise InputError(f"{folder} is a {manifest.kind} model, but a {kind} model is needed")
    found = _hash_weights(folder)
    for name in sorted(found.keys() | manifest.files.keys()):
        if found.get(name) != manifest.files.get(name):
            raise InputError(f"{folder / name} is missing, damaged or altered; restore the model")
    return Bundle(folder.absolute(), manifest)


def seal_bundle(
    folder: Path,
    *,
    kind: Kind,
    name: str,
    networks: Mapping[str, NetworkSpec],
    spec: Record,
    synthetic: bool = False,
) -> Bundle:
    """Write `model.json` for the weights that lie in `folder`."""
    manifest = Manifest(
        kind=kind,
        name=name,
        synthetic=synthetic,
        networks=dict(networks),
        files=_hash_weights(folder),
        spec=spec.model_dump(mode="json"),
    )
    content = manifest.model_dump(mode="json")
    sealed = {**content, "checksum": digest(content)}
    atomic.write_text(folder / MANIFEST, json.dumps(sealed, indent=1) + "\n")
    return Bundle(folder.absolute(), manifest)


def _locate(model: str | Path) -> Path:
    if (Path(model) / MANIFEST).is_file():
        return Path(model)
    named = {folder.name: folder for folder in known_bundle_folders()}
    if str(model) not in named:
        raise InputError(
            f"{model} is neither a folder with a {MANIFEST} nor a model's name ({', '.join(named)})"
        )
    return named[str(model)]


def _read_manifest(path: Path) -> Manifest:
    try:
        content = json.loads(path.read_bytes())
        if content["format_version"] > FORMAT_VERSION:
            raise InputError(f"{path} was written by a newer msi-screen; upgrade to use it")
        if content.pop("checksum") != digest(content):
            raise InputError(f"{path} has been altered since it was written; restore the model")
        return Manifest.model_validate(content)
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged; restore the model") from error


def _hash_weights(folder: Path) -> dict[str, str]:
    files = [*folder.glob("[!.]*.safetensors"), *folder.glob("[!.]*.onnx")]
    return {file.name: sha256_file(file) for file in sorted(files) if file.is_file()}
