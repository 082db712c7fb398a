"""Reads the float32 weights that torch saved before version 1.6, as MiMSI's are.

torch itself now opens that format only by running whatever code the file names. It is five
pickles (three of preamble, the weights' layout, and the order of their storages), then each
storage as a count and its values.
"""

import pickle
from collections import OrderedDict
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import torch
from torch import Tensor


class _View(NamedTuple):
    storage: str
    offset: int
    size: tuple[int, ...]
    stride: tuple[int, ...]


class _Layout(pickle.Unpickler):
    """Knows the three names that a state dictionary needs, and imports nothing."""

    def find_class(self, module: str, name: str) -> Any:
        return {
            "collections.OrderedDict": OrderedDict,
            "torch._utils._rebuild_tensor_v2": lambda *parts: _View(*parts[:4]),
            "torch.FloatStorage": None,
        }[f"{module}.{name}"]

    def persistent_load(self, storage: Any) -> str:
        return str(storage[2])


def read_weights(file: BinaryIO) -> dict[str, Tensor]:
    """The state dictionary. A damaged file may raise anything."""
    *_, views, order = (_Layout(file).load() for _ in range(5))
    storages = {}
    for key in order:
        count = int.from_bytes(file.read(8), "little")
        storages[key] = torch.tensor(np.frombuffer(file.read(4 * count), "<f4"))
    return {
        name: storages[view.storage].as_strided(view.size, view.stride, view.offset)
        for name, view in views.items()
    }
