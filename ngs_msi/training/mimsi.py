"""Fetches MiMSI's weights from its makers' wheel, and converts them into a bundle."""

import hashlib
import io
import subprocess
import sys
import tempfile
import zipfile
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from msi_core.atomic import DRAFT_PREFIX, atomic_folder, remove_drafts
from msi_core.bundle import Bundle, open_bundle
from msi_core.errors import InputError, MsiError
from msi_core.fingerprint import sha256_file
from ngs_msi.architecture import MIMSI_ORIGIN
from ngs_msi.weights import DEFAULT_MODEL, cached_model_folder, find_model

LICENCE_NOTICE = (
    "MiMSI's weights (Ziegler et al., Memorial Sloan Kettering) are licensed under GPL-3.0. "
    "They stay in your cache, and are no part of msi-screen."
)
REQUIREMENT = "mimsi==0.4.1"
CHECKPOINT_MEMBER = "model/mi_msi_v0_4_0_200x_attn.model"
_WHEEL_SHA256 = "2c2201e073e2ebb87805d1d44477ed4c758956578e5b9c5df0e038aef7abb022"
_CHECKPOINT_SHA256 = "69577cd3f3aa0caaba93c904bb910710af1663accf510a93cf7a36f535261705"
_MAX_FILE_MB = 300  # a 400X checkpoint has 134


def get_mimsi(file: Path | None = None) -> Bundle:
    """Put MiMSI's weights in the user's cache, as a bundle.

    Without `file`, the wheel comes from the package index that pip is set to use; it is never
    installed. `file` is that wheel, or any checkpoint of MiMSI's. Only the published 200X
    attention checkpoint becomes the default model; others are named by depth, pooling and hash.
    """
    if file is None:
        with suppress(InputError):
            return find_model()
    with tempfile.TemporaryDirectory() as folder:
        source = file or _download(Path(folder))
        checkpoint = _checkpoint_in(source)
    return _convert(checkpoint, source)


def _download(folder: Path) -> Path:
    # A source package would run its own build code.
    command = ["pip", "download", "--no-deps", "--only-binary=:all:", "--dest", str(folder)]
    done = subprocess.run(
        [sys.executable, "-m", *command, REQUIREMENT], capture_output=True, text=True, check=False
    )
    wheels = sorted(folder.glob("*.whl"))
    if done.returncode or not wheels:
        cause = (done.stderr.strip().splitlines() or ["no wheel"])[-1]
        raise MsiError(
            f"pip could not download {REQUIREMENT} ({cause}). Fetch its wheel another way, then "
            "run: msi-screen models get mimsi --file WHEEL"
        )
    return wheels[0]


def _checkpoint_in(file: Path) -> bytes:
    if not file.is_file() or file.stat().st_size > _MAX_FILE_MB * 1_000_000:
        raise InputError(f"{file} is not a file of at most {_MAX_FILE_MB} MB")
    if file.suffix != ".whl":
        return file.read_bytes()
    if (found := sha256_file(file)) != _WHEEL_SHA256:
        raise InputError(
            f"{file.name} is not the published wheel of {REQUIREMENT}: its SHA-256 is {found}, "
            f"not {_WHEEL_SHA256}. Download it again"
        )
    with zipfile.ZipFile(file) as wheel:
        return wheel.read(CHECKPOINT_MEMBER)


def _convert(checkpoint: bytes, source: Path) -> Bundle:
    from ngs_msi.training.bundling import write_bundle
    from ngs_msi.training.checkpoint import read_checkpoint

    network = read_checkpoint(io.BytesIO(checkpoint), source)
    sha256, sizes = hashlib.sha256(checkpoint).hexdigest(), network.architecture
    name = DEFAULT_MODEL
    if sha256 != _CHECKPOINT_SHA256:
        name += f"-{2 * sizes.reads}x-{sizes.pooling}-{sha256[:8]}"
    folder = cached_model_folder(name)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.parent / ".lock"):
        with suppress(InputError):
            return open_bundle(folder, "reads")
        # What is there, if anything, is damaged: it goes out with the drafts.
        with atomic_folder(folder, keep_old_as=folder.with_name(f"{DRAFT_PREFIX}old")) as draft:
            write_bundle(
                network,
                draft,
                name=name,
                panel="MSK-IMPACT",
                origin=f"{MIMSI_ORIGIN}, checkpoint with SHA-256 {sha256}",
                licence="GPL-3.0",
            )
        remove_drafts(folder.parent)
    return open_bundle(folder, "reads")
