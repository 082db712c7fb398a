"""The files that are kept for each slide."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import h5py
import numpy as np
from numpy.typing import NDArray

from msi_core.pooling import Bag

TILES = "tiles.h5"
MASK = "mask.png"
OVERVIEW = "overview.jpg"
THUMBNAIL = "thumbnail.jpg"
HEATMAP = "heatmap.png"
TILE_SHEET = "tiles.jpg"


@dataclass(frozen=True)
class StoredTiles:
    """Every tile that has been scored, in the bag or (with weight 0) only for the heatmap."""

    coords: NDArray[np.int64]
    """Level-0 x and y of each top left corner."""
    size_level0: int
    size_px: int
    bag: Bag
    unsampled: NDArray[np.int64]
    """The corners of tiles that could be scored, but have not been."""

    def relative_values(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """What heatmaps show, for tiles in the bag and outside it alike.

        The first is attention as a multiple of an even share. The second is evidence on the
        scale of the logit: what the logit would be if every tile gave as much as this one.
        """
        if not len(self.coords):
            return np.empty(0), np.empty(0)
        even = np.full(len(self.coords), self.bag.weights.sum())
        scaled = Bag(self.bag.attention_logits, self.bag.item_logits, even)
        whole = self.bag.summary()
        return scaled.attention(whole), scaled.evidence(whole)

    def joined(self, rest: StoredTiles) -> StoredTiles:
        """These tiles, then `rest`, which was scored from their unsampled ones."""
        bag = Bag(
            np.concatenate([self.bag.attention_logits, rest.bag.attention_logits]),
            np.concatenate([self.bag.item_logits, rest.bag.item_logits]),
            np.concatenate([self.bag.weights, rest.bag.weights]),
        )
        return replace(rest, coords=np.concatenate([self.coords, rest.coords]), bag=bag)

    def write(self, path: Path, *, synthetic: bool = False) -> None:
        scored = len(self.coords) > 0
        arrays = {
            "coords": self.coords,
            "attention": self.bag.attention() if scored else np.empty(0),
            "evidence": self.bag.evidence() if scored else np.empty(0),
            "attention_logits": self.bag.attention_logits,
            "tile_logits": self.bag.item_logits,
            "weight": self.bag.weights,
            "in_bag": self.bag.weights > 0,
            "unsampled_coords": self.unsampled,
        }
        # Through a Python file: HDF5's own locks fail on some network file systems, and it
        # reports a full disk as something else.
        with path.open("w+b") as raw, h5py.File(raw, "w") as file:
            for name, array in arrays.items():
                file[name] = array
            file.attrs["synthetic"] = synthetic
            for holder in (file, file["coords"]):
                holder.attrs["patch_size_level0"] = self.size_level0
                holder.attrs["patch_size"] = self.size_px

    @classmethod
    def read(cls, path: Path) -> Self:
        with path.open("rb") as raw, h5py.File(raw, "r") as file:
            return cls(
                coords=file["coords"][:],
                size_level0=int(file.attrs["patch_size_level0"]),
                size_px=int(file.attrs["patch_size"]),
                bag=Bag(file["attention_logits"][:], file["tile_logits"][:], file["weight"][:]),
                unsampled=file["unsampled_coords"][:],
            )
