"""A 3 by 3 convolution with a quarter of the multiplications, to train on a CPU.

This is F(4x4, 3x3) of Lavin and Gray (2016), "Fast algorithms for convolutional neural networks":
each 4 by 4 block of the output is 36 products of a transformed 6 by 6 patch and a transformed
kernel. cuDNN does this itself, but torch's CPU libraries have it for no backward pass.

Between the steps, maps have the axes (tile, row, column, channel),
and their transforms (36, block, channel).
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

_BLOCK = 4
_VALUES_IN_CACHE = 400_000
_FEWEST_CHANNELS = 64  # with fewer, the transforms cost more than they save


def _on_both_axes(rows: list[list[float]]) -> NDArray[np.float64]:
    return np.kron(np.array(rows, float), np.array(rows, float))


_FROM_PATCH = _on_both_axes(
    [
        [4, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1],
    ]
)
_FROM_KERNEL = (
    _on_both_axes([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24**2
)
_FROM_TURNED_KERNEL = _FROM_KERNEL[:, ::-1].copy()  # half a turn leads from output back to input
_TO_BLOCK = _on_both_axes(
    [[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]]
)


def suits(convolution: nn.Conv2d, maps: Tensor) -> bool:
    """Whether `convolve` gives what `convolution` does, and sooner. bfloat16 is too coarse."""
    return (
        maps.device.type == "cpu"
        and not torch.is_autocast_enabled("cpu")
        and convolution.kernel_size == (3, 3)
        and convolution.stride == convolution.padding == convolution.dilation == (1, 1)
        and convolution.padding_mode == "zeros"
        and convolution.groups == 1
        # A wide kernel's transform is repaid only over many pixels.
        and _FEWEST_CHANNELS <= convolution.in_channels <= maps[:, 0].numel()
    )


def convolve(maps: Tensor, kernel: Tensor, bias: Tensor) -> Tensor:
    """Like `conv2d` with a padding of 1, and with its axes."""
    result: Tensor = _Convolution.apply(maps, kernel, bias)
    return result


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, maps: Tensor, kernel: Tensor, bias: Tensor) -> Tensor:
        context.save_for_backward(maps, kernel)
        shape = (len(maps), len(kernel), *maps.shape[2:])
        result = torch.empty(shape, dtype=maps.dtype, memory_format=torch.channels_last)
        factors = _transform_kernel(kernel, _FROM_KERNEL).mT
        for source, target in _in_parts(kernel, maps, result):
            _write_blocks(_transform(source, _FROM_PATCH, margin=1) @ factors, target)
            target += bias
        return result

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The maps' gradient is a convolution too, whose patches also give the kernel's."""
        maps, kernel = context.saved_tensors
        factors = _transform_kernel(kernel, _FROM_TURNED_KERNEL)
        for_maps, for_factors = torch.empty_like(maps), torch.zeros_like(factors)
        for_bias = kernel.new_zeros(len(kernel))
        for source, own, target in _in_parts(kernel, maps, gradient, for_maps):
            patches = _transform(own, _FROM_PATCH, margin=1)
            _write_blocks(patches @ factors, target)
            for_factors.baddbmm_(patches.mT, _transform(source, _TO_BLOCK.T, margin=0))
            for_bias += own.sum(dim=(0, 1, 2))
        for_kernel = _mix(_FROM_TURNED_KERNEL.T, for_factors).unflatten(0, (3, 3))
        return for_maps, for_kernel.permute(2, 3, 0, 1), for_bias


def _in_parts(kernel: Tensor, *maps: Tensor) -> Iterator[tuple[Tensor, ...]]:
    """Matching runs of tiles that fit in the CPU's cache, unless the kernel itself does not."""
    tiles = max(max(_VALUES_IN_CACHE, kernel.numel()) // maps[0][0].numel(), 1)
    return zip(*(own.permute(0, 2, 3, 1).split(tiles) for own in maps), strict=True)


def _mix(matrix: NDArray[np.float64], values: Tensor) -> Tensor:
    """Multiply by `matrix` along the first axis."""
    mixed: Tensor = torch.tensordot(values.new_tensor(matrix), values, dims=1)
    return mixed


def _transform_kernel(kernel: Tensor, matrix: NDArray[np.float64]) -> Tensor:
    """To the axes (36, channel out, channel in)."""
    return _mix(matrix, kernel.permute(2, 3, 0, 1).flatten(0, 1))


def _transform(maps: Tensor, matrix: NDArray[np.float64], margin: int) -> Tensor:
    """Transform each block together with a margin about it. Beyond the map are zeros."""
    _, rows, columns, channels = maps.shape
    below, right = margin + -rows % _BLOCK, margin + -columns % _BLOCK
    if below or right:
        maps = nn.functional.pad(maps, (0, 0, margin, right, margin, below))
    side = _BLOCK + 2 * margin
    patches = maps.unfold(1, side, _BLOCK).unfold(2, side, _BLOCK)
    return _mix(matrix, patches.permute(4, 5, 0, 1, 2, 3).reshape(side**2, -1, channels))


def _write_blocks(products: Tensor, maps: Tensor) -> None:
    """Transform back into `maps`, less what overhangs them."""
    tiles, rows, columns, channels = maps.shape
    down = math.ceil(rows / _BLOCK)
    blocks = _mix(_TO_BLOCK, products).view(_BLOCK, _BLOCK, tiles, down, -1, channels)
    blocks = blocks.permute(2, 3, 0, 4, 1, 5)
    if rows % _BLOCK or columns % _BLOCK:
        maps.copy_(blocks.reshape(tiles, down * _BLOCK, -1, channels)[:, :rows, :columns])
    else:
        maps.view_as(blocks).copy_(blocks)
