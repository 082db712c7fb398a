"""Splits a trained network's large layers into two thin ones that give nearly the same answers.

A layer is a matrix. Weighted by the inputs that occur and by the outputs that reach the logits,
few of its singular values matter. A 3 x 3 kernel is taken as the matrix from (column, input
channel) to (row, output channel), so its two halves are a 1 x 3 and a 3 x 1 convolution.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ngs_msi.network import ReadNetwork
from ngs_msi.training.tracing import busiest, channel_products, trace

# About what a layer's dropped singular values may add to a locus's logit.
_DROPPED_FROM_KERNELS = 0.025
_DROPPED_FROM_DENSE = 0.003
_ROWS, _COLUMNS = 2, 3  # the axes of maps and of kernels


def with_split_layers(network: ReadNetwork, batches: Sequence[Tensor]) -> ReadNetwork:
    """Split the dense layer and the blocks' convolutions, where on `batches` that saves work."""
    blocks = range(len(network.architecture.hidden))
    layers = [f"blocks.{block}.{part}" for block in blocks for part in ("first", "second")]
    weights, ranks = dict(network.state_dict()), {}
    for layer, (spread, reach) in _observe(network, batches, [*layers, "dense"]).items():
        matrix = _as_matrix(weights[f"{layer}.weight"]).double()
        directions, effects, _ = torch.linalg.svd(reach.T @ spread)
        limit = _DROPPED_FROM_DENSE if layer == "dense" else _DROPPED_FROM_KERNELS
        rank = len(busiest(effects, limit))
        if rank * sum(matrix.shape) >= matrix.numel():
            continue
        kept = nn.functional.normalize(directions[:, :rank].T @ reach.T)
        first, second = kept @ matrix, spread @ torch.linalg.pinv(kept @ spread)
        if layer != "dense":
            first = first.reshape(rank, 1, 3, -1).permute(0, 3, 1, 2)
            second = second.reshape(3, -1, rank, 1).permute(1, 2, 0, 3)
        del weights[f"{layer}.weight"]
        weights[f"{layer}.0.weight"], weights[f"{layer}.1.weight"] = first, second
        weights[f"{layer}.1.bias"] = weights.pop(f"{layer}.bias")
        ranks[layer] = rank
    return network.resized(weights, ranks=ranks)


def _as_matrix(weight: Tensor) -> Tensor:
    if weight.ndim == 2:
        return weight
    return weight.permute(_ROWS, 0, _COLUMNS, 1).reshape(3 * len(weight), -1)


def _observe(
    network: ReadNetwork, batches: Sequence[Tensor], layers: list[str]
) -> dict[str, tuple[Tensor, Tensor]]:
    """For each layer's matrix: how its outputs are spread, and how far each reaches the logits."""
    weights, items = network.state_dict(), sum(map(len, batches))
    products = {layer: torch.zeros((), dtype=torch.float64) for layer in layers}
    for layer, inputs, output, gradient in trace(network, batches, layers):
        if layer == "dense":
            spread = channel_products(output - weights["dense.bias"])
        else:
            matrix = _as_matrix(weights[f"{layer}.weight"]).double()
            spread = matrix @ channel_products(_with_neighbours(inputs, _COLUMNS)) @ matrix.T
            spread /= inputs[0, 0].numel()
            gradient = _with_neighbours(gradient.flip(_ROWS), _ROWS)  # it meets kernels backwards
        products[layer] = products[layer] + torch.stack([spread, channel_products(gradient)])
    return {layer: (_root(p[0] / items), _root(p[1] / items)) for layer, p in products.items()}


def _with_neighbours(maps: Tensor, axis: int) -> Tensor:
    """Three times the channels: each cell's predecessor along `axis`, itself, its successor."""
    padded = nn.functional.pad(maps, (1, 1) if axis == _COLUMNS else (0, 0, 1, 1))
    return torch.cat([padded.narrow(axis, at, maps.shape[axis]) for at in range(3)], dim=1)


def _root(products: Tensor) -> Tensor:
    """A matrix that gives `products` when multiplied by its transpose."""
    sizes, directions = torch.linalg.eigh(products)
    root: Tensor = directions * sizes.clamp(min=0).sqrt()
    return root
