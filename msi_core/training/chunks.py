"""Passes a bag through a network in chunks, within a memory budget, with the whole gradient."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

type Encode = Callable[[Tensor], Tensor]


class ChunkedPass:
    """Chunks beyond the budget keep no activations, and are computed again in the backward pass.

    A chunk's cost is measured once, so one pass serves one network and one size of chunk.
    """

    def __init__(self, budget_bytes: float) -> None:
        self._budget_bytes = budget_bytes
        self._chunk_bytes = 0

    def __call__(self, encode: Encode, items: Tensor, chunk_size: int) -> Tensor:
        """What `encode(items)` would give, if it treats each item alone."""
        chunks = items.split(chunk_size)
        recomputed = 0
        if len(chunks) > 1 and torch.is_grad_enabled():
            recomputed = len(chunks) - self._affordable_chunks(encode, chunks[0])
        # The kept chunks come last, so the backward pass frees them before it recomputes any.
        encoded = [
            checkpoint(encode, chunk, use_reentrant=False) if index < recomputed else encode(chunk)
            for index, chunk in enumerate(chunks)
        ]
        return torch.cat(encoded)

    def _affordable_chunks(self, encode: Encode, chunk: Tensor) -> int:
        if not self._budget_bytes:
            return 0
        self._chunk_bytes = self._chunk_bytes or _estimate_bytes(encode, chunk)
        return int(self._budget_bytes / self._chunk_bytes)


def _estimate_bytes(encode: Encode, chunk: Tensor) -> int:
    """What a chunk keeps for the backward pass: the kernels once, and maps for each item."""
    one, two = (_measure_bytes(encode, chunk[:items].clone()) for items in (1, 2))
    return max(one + (len(chunk) - 1) * (two - one), 1)


def _measure_bytes(encode: Encode, items: Tensor) -> int:
    sizes: dict[int, int] = {}

    def note(tensor: Tensor) -> Tensor:
        sizes[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor.detach()

    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        encode(items)
    return sum(sizes.values())
