"""Muon (Jordan et al., 2024) for convolutions. Torch's own takes only matrices, in bfloat16."""

from typing import Any

import torch
from torch import Tensor

_MOMENTUM = 0.95
# AdamW's steps have about this root mean square, so one learning rate means the same to both.
_STEP_SIZE = 0.2


def _orthogonalised(matrix: Tensor) -> Tensor:
    """The matrix with its singular values brought near 1, by Newton-Schulz iteration."""
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = 3.4445 * matrix + (2.0315 * gram @ gram - 4.775 * gram) @ matrix
    return matrix


class Muon(torch.optim.AdamW):
    """Steps as far in a kernel's rare directions as in its common ones. The rest is AdamW's."""

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        """Step the spatial kernels, then hide their gradients from AdamW."""
        (group,) = self.param_groups
        for kernel in group["params"]:
            if kernel.ndim != 4 or kernel.shape[-1] == 1:
                continue
            gradient, kernel.grad = kernel.grad, None
            self.state[kernel].setdefault("step", 0)  # AdamW looks for it in a checkpoint
            momentum = self.state[kernel].setdefault("momentum", torch.zeros_like(kernel))
            momentum.lerp_(gradient, 1 - _MOMENTUM)
            direction = _orthogonalised(gradient.lerp(momentum, _MOMENTUM).flatten(1))
            length = group["lr"] * _STEP_SIZE * max(direction.shape) ** 0.5
            kernel.mul_(1 - group["lr"] * group["weight_decay"])
            kernel.sub_(direction.view(kernel.shape), alpha=length)
        return super().step(closure)
