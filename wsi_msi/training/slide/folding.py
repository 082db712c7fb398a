"""Folds a ResNet's batch norms into its convolutions while it trains.

With fixed statistics a batch norm scales and shifts each channel, which can be done to the
kernel instead of the image. The gradients are the same, with half the activations to keep.
"""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager

import timm
import torch
from torch import Tensor, nn

from wsi_msi.network import Layers

_CHAINS = (
    # Modules known to pass each convolution's output only to the child that follows it.
    timm.models.resnet.BasicBlock,
    timm.models.resnet.Bottleneck,
    timm.models.resnet.ResNet,
    nn.Sequential,
)


class _FoldedConvolution(nn.Module):
    def __init__(self, convolution: nn.Conv2d, norm: nn.BatchNorm2d) -> None:
        super().__init__()
        self.convolution = convolution
        self.norm = norm

    def forward(self, maps: Tensor) -> Tensor:
        norm = self.norm
        assert norm.running_mean is not None and norm.running_var is not None
        gain = norm.weight * torch.rsqrt(norm.running_var + norm.eps)
        kernel = self.convolution.weight * gain.view(-1, 1, 1, 1)
        shift = norm.bias - norm.running_mean * gain
        result: Tensor = self.convolution._conv_forward(maps, kernel, shift)
        return result


@contextmanager
def folded_batch_norms(encoder: Layers) -> Iterator[None]:
    """Within the block, `encoder` has the same parameters and function, in other modules."""
    pooled = list(itertools.compress(encoder.layers, encoder.pooled))  # their output is in use
    pairs = [
        (parent, first, second)
        for parent in encoder.modules()
        if parent is encoder.layers or type(parent) in _CHAINS
        for first, second in itertools.pairwise(parent.named_children())
        if _can_fold(first[1], second[1]) and first[1] not in pooled
    ]
    for parent, (conv_name, convolution), (norm_name, norm) in pairs:
        setattr(parent, conv_name, _FoldedConvolution(convolution, norm))  # type: ignore[arg-type]
        setattr(parent, norm_name, nn.Identity())
    try:
        yield
    finally:
        for parent, *children in pairs:
            for name, child in children:
                setattr(parent, name, child)


def _can_fold(first: nn.Module, second: nn.Module) -> bool:
    return type(first) is nn.Conv2d and first.bias is None and type(second) is nn.BatchNorm2d
