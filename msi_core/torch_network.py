"""The torch path: CUDA for scoring, and the float32 reference that fast paths are held to."""

import threading
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from numpy.typing import NDArray
from torch import nn


def load_weights(module: nn.Module, weights: Path) -> None:
    """Fill `module` from a bundle's weights file, which must fit it exactly."""
    module.load_state_dict(safetensors.torch.load_file(weights))


class TorchNetwork:
    """A bundle's weights in their torch module. Callers prepare batches while another runs."""

    def __init__(self, module: nn.Module, weights: Path, device: str, *, half: bool) -> None:
        self._device = torch.device(device)
        self._half = half
        self._turn = threading.Lock()
        on_gpu = self._device.type == "cuda"
        self.numeric_path = f"{self._device.type}-{'float16' if half else 'float32'}"
        self.batch_size = 64 if on_gpu else 8
        if on_gpu:
            # Otherwise recent cards keep only 10 mantissa bits in "float32" convolutions.
            torch.backends.cudnn.allow_tf32 = False
        load_weights(module, weights)
        self._module = module.eval().to(self._device)

    def __call__(self, items: NDArray[Any]) -> NDArray[np.float32]:
        batches = torch.tensor(items).split(self.batch_size)
        return np.concatenate([self._run(batch) for batch in batches])

    def _run(self, batch: torch.Tensor) -> NDArray[np.float32]:
        count = len(batch)
        if self._device.type == "cuda":
            # cuDNN picks its arithmetic by shape, so every batch has the same one.
            padded = torch.zeros(
                (self.batch_size, *batch.shape[1:]), dtype=batch.dtype, pin_memory=True
            )
            padded[:count] = batch
            batch = padded
        autocast = torch.autocast(self._device.type, torch.float16, enabled=self._half)
        with self._turn, torch.inference_mode(), autocast:
            output = self._module(batch.to(self._device, non_blocking=True))
        answers: NDArray[np.float32] = output[:count].float().cpu().numpy()
        return answers
