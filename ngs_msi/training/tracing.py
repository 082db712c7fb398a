"""What flows through a network's layers on given inputs, and how much it matters to the logits."""

from collections.abc import Iterator, Sequence
from functools import partial

import torch
from torch import Tensor, nn

from ngs_msi.network import ReadNetwork

_ATTENTION_LEVERAGE = 15  # an error in attention is multiplied by the spread of the logits
_LANES = 8  # a CPU computes channels in groups of this many, so fewer would save nothing


def trace(
    network: ReadNetwork, batches: Sequence[Tensor], layers: list[str]
) -> Iterator[tuple[str, Tensor, Tensor, Tensor]]:
    """For each batch and layer: its name, its input, its output, and the logits' gradient there."""
    seen: dict[str, tuple[Tensor, Tensor]] = {}

    def remember(layer: str, _module: nn.Module, inputs: tuple[Tensor], output: Tensor) -> None:
        seen[layer] = inputs[0].detach(), output

    hooks = [
        network.get_submodule(layer).register_forward_hook(partial(remember, layer))
        for layer in layers
    ]
    for batch in batches:
        logits = network(batch.contiguous(memory_format=torch.channels_last))
        pull = (logits * torch.tensor([_ATTENTION_LEVERAGE, 1])).sum()
        gradients = torch.autograd.grad(pull, [seen[layer][1] for layer in layers])
        for layer, gradient in zip(layers, gradients, strict=True):
            inputs, output = seen[layer]
            yield layer, inputs, output.detach(), gradient
    for hook in hooks:
        hook.remove()


def channel_products(maps: Tensor) -> Tensor:
    """(channel, channel): each pair's product, summed over items and cells."""
    by_cell = maps.movedim(1, -1).flatten(0, -2)
    return (by_cell.T @ by_cell).double()


def busiest(effects: Tensor, dropped_limit: float) -> Tensor:
    """The fewest channels to keep, if the others' `effects` may add up to `dropped_limit`."""
    ranked = effects.argsort(descending=True, stable=True)
    count = _LANES
    while effects[ranked[count:]].norm() > dropped_limit:
        count += _LANES
    return ranked[:count].sort().values
