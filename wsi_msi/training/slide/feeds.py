"""What a member is fed: a slide's pixels or, if the encoder is frozen, its cached features."""

import hashlib
import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Protocol

import h5py
import numpy as np
import safetensors.torch
import torch
from numpy.typing import NDArray
from torch import Tensor

from msi_core.atomic import atomic_file
from msi_core.fingerprint import digest, seed_from
from wsi_msi.network import Member, Trunk
from wsi_msi.sampling import central_crop
from wsi_msi.settings import Preprocessing
from wsi_msi.training.slide.augment import augment
from wsi_msi.training.slide.settings import Jitter
from wsi_msi.training.slide.tile_cache import CachedSlide

Rows = NDArray[np.int64]


class Feed(Protocol):
    """Gives a slide's tiles in the form that `embed` takes."""

    def plain(self, slide: CachedSlide, rows: Rows) -> NDArray[Any]:
        """As scoring sees them."""

    def varied(self, slide: CachedSlide, rows: Rows, rng: np.random.Generator) -> NDArray[Any]:
        """Augmented."""

    def embed(self, trunk: Trunk, member: Member, items: Tensor) -> Tensor:
        """(tile, width) features for the member's head."""

    def chunk_size(self, device: torch.device) -> int:
        """How many tiles to embed at a time."""


def in_chunks(count: int, size: int) -> Iterator[Rows]:
    """The rows from 0 to `count`, `size` at a time."""
    return (np.arange(start, min(start + size, count)) for start in range(0, count, size))


class PixelFeed:
    """For an encoder that learns."""

    def __init__(self, preprocessing: Preprocessing, jitter: Jitter) -> None:
        self.preprocessing = preprocessing
        self.jitter = jitter

    def plain(self, slide: CachedSlide, rows: Rows) -> NDArray[np.uint8]:
        return np.ascontiguousarray(central_crop(slide.read(rows), self.preprocessing))

    def varied(self, slide: CachedSlide, rows: Rows, rng: np.random.Generator) -> NDArray[np.uint8]:
        return augment(slide.read(rows), self.preprocessing, self.jitter, rng)

    def embed(self, trunk: Trunk, member: Member, items: Tensor) -> Tensor:
        return member.embed(*trunk(items))

    def chunk_size(self, device: torch.device) -> int:
        # A CPU likes chunks that fit its cache; but in training, each chunk also prepares the
        # kernels and adds to their gradients.
        tiles = 8 if device.type == "cpu" and not torch.is_grad_enabled() else 50
        return max(tiles * 224**2 // self.preprocessing.input_px**2, 1)


class FeatureFeed:
    """For a frozen encoder, which sees each view of each tile once. One HDF5 file a view."""

    def __init__(self, folder: Path, trunk: Trunk, pixels: PixelFeed, views: int) -> None:
        self._folder = folder / "features"
        self._trunk = trunk
        self._pixels = pixels
        self._views = views
        weights = {key: value.contiguous() for key, value in trunk.state_dict().items()}
        content = hashlib.sha256(safetensors.torch.save(weights)).hexdigest()
        self._key = digest(content, repr(trunk), trunk.frozen.pooled, pixels.preprocessing.input_px)

    @torch.no_grad()
    def encode(self, slide: CachedSlide, device: torch.device) -> None:
        """Fill the cache for a slide. The trunk must be on `device`."""
        for view in range(self._views):
            file = self._file(slide, view)
            if file.is_file():
                continue
            parts = []
            for rows in in_chunks(slide.result.tiles, self._pixels.chunk_size(device)):
                tiles = torch.from_numpy(self._view(slide, rows, view)).to(device)
                parts.append(torch.cat(self._trunk(tiles)[1], dim=1).cpu().numpy())
            content = io.BytesIO()  # HDF5 itself does not survive a full disk
            with h5py.File(content, "w") as store:
                store["features"] = np.concatenate(parts)
            with atomic_file(file) as draft:
                draft.write_bytes(content.getbuffer())

    def plain(self, slide: CachedSlide, rows: Rows) -> NDArray[np.float32]:
        return self._read(slide, 0)[rows]

    def varied(
        self, slide: CachedSlide, rows: Rows, rng: np.random.Generator
    ) -> NDArray[np.float32]:
        return self._read(slide, int(rng.integers(self._views)))[rows]

    def embed(self, trunk: Trunk, member: Member, items: Tensor) -> Tensor:
        return items

    def chunk_size(self, device: torch.device) -> int:
        return 4096

    def _view(self, slide: CachedSlide, rows: Rows, view: int) -> NDArray[np.uint8]:
        if view == 0:
            return self._pixels.plain(slide, rows)
        # Each chunk starts from the same seed, so that the slide gets one colour jitter.
        return self._pixels.varied(slide, rows, np.random.default_rng(seed_from(slide.key, view)))

    def _file(self, slide: CachedSlide, view: int) -> Path:
        jitter = self._pixels.jitter.model_dump() if view else None
        return self._folder / f"{digest(self._key, slide.key, view, jitter)}.h5"

    def _read(self, slide: CachedSlide, view: int) -> NDArray[np.float32]:
        with h5py.File(self._file(slide, view), "r", locking=False) as store:
            return np.asarray(store["features"])
