"""Rearranges a ResNet while it trains, for the same gradients with less work and memory.

With fixed statistics a batch norm scales and shifts each channel, which can be done to the
kernel instead of the image. And a ReLU can follow a max-pool, on a quarter of the values.
"""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, cast

import timm
import torch
from torch import Tensor, nn

from wsi_msi.network import Layers
from wsi_msi.training.slide import winograd

_CHAINS = (
    # Modules known to pass each convolution's or ReLU's output only to the child that follows it.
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
        if winograd.suits(self.convolution, maps):
            return winograd.convolve(maps, kernel, shift)
        result: Tensor = self.convolution._conv_forward(maps, kernel, shift)
        return result


class _Maxima(torch.autograd.Function):
    """torch's max-pool keeps its input, a ResNet's largest, though it needs only the shape."""

    @staticmethod
    def forward(context: Any, maps: Tensor, pool: nn.MaxPool2d) -> Tensor:
        context.layout = maps.shape, maps.stride()
        context.window = pool.kernel_size, pool.stride, pool.padding, pool.dilation, pool.ceil_mode
        maxima, places = torch.ops.aten.max_pool2d_with_indices(maps, *context.window)
        small = maps[0, 0].numel() <= torch.iinfo(torch.int16).max
        context.save_for_backward(places.short() if small else places)
        return cast(Tensor, maxima)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        maps = gradient.new_empty_strided(*context.layout)
        (places,) = context.saved_tensors
        spread = torch.ops.aten.max_pool2d_with_indices_backward
        return spread(gradient, maps, *context.window, places.long()), None


class _LeanMaxPool(nn.Module):
    def __init__(self, pool: nn.MaxPool2d) -> None:
        super().__init__()
        self.pool = pool

    def forward(self, maps: Tensor) -> Tensor:
        maxima: Tensor = _Maxima.apply(maps, self.pool)
        return maxima


@contextmanager
def folded(encoder: Layers) -> Iterator[None]:
    """Within the block, `encoder` has the same parameters and function, in other modules."""
    pooled = list(itertools.compress(encoder.layers, encoder.pooled))  # their output is in use
    swaps = [
        (parent, name, child, stand_in)
        for parent in encoder.modules()
        if parent is encoder.layers or type(parent) in _CHAINS
        for first, second in itertools.pairwise(parent.named_children())
        if first[1] not in pooled
        for (name, child), stand_in in zip(
            (first, second), _stand_ins(first[1], second[1]), strict=False
        )
    ]
    for parent, name, _, stand_in in swaps:
        setattr(parent, name, stand_in)
    try:
        yield
    finally:
        for parent, name, child, _ in swaps:
            setattr(parent, name, child)


def _stand_ins(first: nn.Module, second: nn.Module) -> tuple[nn.Module, ...]:
    """Two modules that do more cheaply what these two do in turn; or none."""
    if type(first) is nn.Conv2d and first.bias is None and type(second) is nn.BatchNorm2d:
        return _FoldedConvolution(first, second), nn.Identity()
    if type(first) is nn.ReLU and type(second) is nn.MaxPool2d:
        return _LeanMaxPool(second), first
    return ()
