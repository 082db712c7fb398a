"""The torch path: CUDA for scoring, and the float32 reference that fast paths are held to."""

import os
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

_TURN = threading.Lock()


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
        with _TURN:
            self._module = module.eval().to(self._device).to(memory_format=torch.channels_last)
        self._replay: Callable[[Tensor], Tensor] | None = None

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
        with _TURN, torch.cuda.device(self._device):
            if os.environ.get("EAGER"):
                output = self._forward(batch.to(self._device, non_blocking=True))
            else:
                self._replay = self._replay or self._record(batch)
                output = self._replay(batch)
        return output[: len(items)].cpu().numpy()

    def _forward(self, batch: Tensor) -> Tensor:
        with torch.autocast(self._device.type, torch.float16, self._half, cache_enabled=False):
            output: Tensor = self._module(batch)
        return output.float()

    def _record(self, example: Tensor) -> Callable[[Tensor], Tensor]:
        """The network as one CUDA graph. Layer by layer, each would wait on the reading threads."""
        slot, graph = example.to(self._device), torch.cuda.CUDAGraph()
        self._forward(slot)  # cuDNN sets itself up, which cannot be recorded
        with torch.cuda.graph(graph, capture_error_mode="thread_local"):
            output = self._forward(slot)

        def replay(batch: Tensor) -> Tensor:
            slot.copy_(batch, non_blocking=True)
            graph.replay()
            return output.clone()

        return replay
