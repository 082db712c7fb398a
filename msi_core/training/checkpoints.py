"""Where the training of a bundle keeps its last epoch."""

from pathlib import Path


def checkpoint_beside(out: Path, key: str) -> Path:
    """A hidden file beside the bundle. `key` is a digest of all that the training depends on."""
    return out.absolute().with_name(f".{out.name}.{key[:16]}.checkpoint")
