"""Smaller copies of a trained network that give nearly the same answers.

Weight decay leaves many channels idle, and most of a short locus's 40 columns are padding,
alike from a few columns past the locus to the edge. Neither needs computing. Scoring audits
these copies against the whole network on each case's own reads.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn

from ngs_msi.architecture import STAGE_ONE_BLOCKS
from ngs_msi.network import SHRINK, ReadNetwork

_DROPPED_LOGIT = 0.002  # the most that a layer's dropped channels may add to a locus's logit
_LANES = 8  # a CPU computes channels in groups of this many, so fewer would save nothing


@dataclass(frozen=True)
class Channels:
    """The channels to keep, by index."""

    hidden: list[Tensor]
    trunk: Tensor
    dense: Tensor


def busy_channels(network: ReadNetwork, batches: Sequence[Tensor]) -> Channels:
    """Rank channels by activation times gradient on `batches`, and drop each layer's tail."""
    blocks = list(network.blocks)
    watched: list[nn.Module] = [block.get_submodule("first") for block in blocks]
    watched += [*blocks[STAGE_ONE_BLOCKS:], network.dense]
    outputs: dict[int, Tensor] = {}

    def remember(index: int, _module: nn.Module, _inputs: object, output: Tensor) -> None:
        outputs[index] = output

    hooks = [layer.register_forward_hook(partial(remember, i)) for i, layer in enumerate(watched)]
    effects = []
    for batch in batches:
        logits = network(batch.contiguous(memory_format=torch.channels_last))[:, 1].sum()
        maps = [outputs[index] for index in range(len(watched))]
        gradients = torch.autograd.grad(logits, maps)
        effects.append(
            [
                (values.detach() * gradient).reshape(*values.shape[:2], -1).sum(dim=2)
                for values, gradient in zip(maps, gradients, strict=True)
            ]
        )
    for hook in hooks:
        hook.remove()
    sizes = [torch.cat(layer).square().mean(dim=0).sqrt() for layer in zip(*effects, strict=True)]
    return Channels(
        hidden=[_head_of(size) for size in sizes[: len(blocks)]],
        trunk=_head_of(torch.stack(sizes[len(blocks) : -1]).amax(dim=0)),
        dense=_head_of(sizes[-1]),
    )


def slim_copy(network: ReadNetwork, keep: Channels, columns: int) -> ReadNetwork:
    """The network with only the `keep` channels, for inputs cut to their first `columns`."""
    whole = network.architecture
    weights = dict(network.state_dict())

    def select(layer: str, outputs: Tensor | None, inputs: Tensor | None) -> None:
        if outputs is not None:
            weights[f"{layer}.weight"] = weights[f"{layer}.weight"][outputs]
            weights[f"{layer}.bias"] = weights[f"{layer}.bias"][outputs]
        if inputs is not None:
            weights[f"{layer}.weight"] = weights[f"{layer}.weight"][:, inputs]

    for index, hidden in enumerate(keep.hidden):
        select(f"blocks.{index}.first", hidden, keep.trunk if index > STAGE_ONE_BLOCKS else None)
        select(f"blocks.{index}.second", keep.trunk if index >= STAGE_ONE_BLOCKS else None, hidden)
    select(f"blocks.{STAGE_ONE_BLOCKS}.shortcut", keep.trunk, None)
    select("embed", None, keep.dense)

    by_cell = (whole.dense, whole.trunk, -1, whole.columns // SHRINK)
    weights["dense.weight"] = weights["dense.weight"].reshape(by_cell)
    select("dense", keep.dense, keep.trunk)
    # The last column that is left stands in for all those beyond it.
    left, beyond = weights["dense.weight"].tensor_split([columns // SHRINK - 1], dim=3)
    weights["dense.weight"] = torch.cat([left, beyond.sum(dim=3, keepdim=True)], dim=3).flatten(1)

    sizes = {
        "columns": columns,
        "hidden": tuple(len(hidden) for hidden in keep.hidden),
        "trunk": len(keep.trunk),
        "dense": len(keep.dense),
    }
    slim = ReadNetwork(whole.model_copy(update=sizes))
    slim.load_state_dict(weights)
    return slim.eval()


def _head_of(sizes: Tensor) -> Tensor:
    ranked = sizes.argsort(descending=True, stable=True)
    count = _LANES
    while sizes[ranked[count:]].norm() > _DROPPED_LOGIT:
        count += _LANES
    return ranked[:count].sort().values
