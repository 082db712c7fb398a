"""The torch path: CUDA for scoring, and the float32 reference that fast paths are held to."""

import threading
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from numpy.typing import NDArray
from torch import Tensor, nn


def load_weights(module: nn.Module, weights: Path) -> None:
    """Fill `module` from a bundle's weights file, which must fit it exactly."""
    module.load_state_dict(safetensors.torch.load_file(weights))


class TorchNetwork:
    """A bundle's weights in their torch module. Callers prepare batches while another runs."""

    def __init__(
        self, module: nn.Module, weights: Path, device: str, *, half: bool, batch_size: int = 8
    ) -> None:
        self._device = torch.device(device)
        self._half = half
        self.numeric_path = f"{self._device.type}-{'float16' if half else 'float32'}"
        self.batch_size = batch_size
        # Otherwise recent cards keep only 10 mantissa bits in "float32" convolutions.
        torch.backends.cudnn.allow_tf32 = False
        load_weights(module, weights)
        self._module = module.eval().to(self._device).to(memory_format=torch.channels_last)
        self._turn = threading.Lock()

    def __call__(self, items: NDArray[Any]) -> NDArray[np.float32]:
        starts = range(0, len(items), self.batch_size)
        return np.concatenate([self._run(items[at : at + self.batch_size]) for at in starts])

    @torch.inference_mode()
    def _run(self, items: NDArray[Any]) -> NDArray[np.float32]:
        if self._device.type != "cuda":
            return self._forward(torch.tensor(items)).numpy()
        # cuDNN picks its arithmetic by shape, so every batch has the same one.
        dtype = getattr(torch, items.dtype.name)
        batch = torch.empty((self.batch_size, *items.shape[1:]), dtype=dtype, pin_memory=True)
        slots = batch.numpy()
        slots[: len(items)], slots[len(items) :] = items, 0
        with self._turn:
            output = self._forward(batch.to(self._device, non_blocking=True))
        return output[: len(items)].cpu().numpy()

    def _forward(self, batch: Tensor) -> Tensor:
        with torch.autocast(self._device.type, torch.float16, enabled=self._half):
            output: Tensor = self._module(batch)
        return output.float()
