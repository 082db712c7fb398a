"""Smaller copies of a trained network that give nearly the same answers.

Weight decay leaves many channels idle, and most of a short locus's 40 columns are padding,
alike from a few columns past the locus to the edge. Neither needs computing. Scoring audits
these copies against the whole network on each case's own reads.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from ngs_msi.architecture import STAGE_ONE_BLOCKS
from ngs_msi.network import SHRINK, ReadNetwork
from ngs_msi.training.tracing import busiest, channel_products, trace

# The most that a layer's dropped channels may add to a locus's logit. Convolutions get most of
# that back from the channels that stay; dense units, which fire rarely and cost little, do not.
_DROPPED_FROM_MAPS = 0.08
_DROPPED_FROM_DENSE = 0.001
_RIDGE = 1e-7


def without_idle_channels(network: ReadNetwork, batches: Sequence[Tensor]) -> ReadNetwork:
    """Drop each layer's least useful channels, as judged on `batches`."""
    whole = network.architecture
    blocks = [f"blocks.{index}" for index in range(len(whole.hidden))]
    trunk_blocks = blocks[STAGE_ONE_BLOCKS:]
    inner = [f"{block}.first" for block in blocks]
    effects, products = _observe(network, batches, [*inner, *trunk_blocks, "dense"])
    trunk_effect = torch.stack([effects[block] for block in trunk_blocks]).amax(dim=0)
    trunk = busiest(trunk_effect, _DROPPED_FROM_MAPS)
    hidden = [busiest(effects[layer], _DROPPED_FROM_MAPS) for layer in inner]
    dense = busiest(effects["dense"], _DROPPED_FROM_DENSE)
    weights = dict(network.state_dict())

    def keep_outputs(layer: str, kept: Tensor) -> None:
        for part in ("weight", "bias"):
            weights[f"{layer}.{part}"] = weights[f"{layer}.{part}"][kept]

    def keep_inputs(layer: str, kept: Tensor, source: str) -> None:
        weight = weights[f"{layer}.weight"]
        by_channel = weight.reshape(len(weight), len(products[source]), -1)
        folded = torch.einsum("kc,ocx->okx", _rebuild(products[source], kept), by_channel)
        weights[f"{layer}.weight"] = folded.reshape(len(weight), -1, *weight.shape[2:])

    for block, kept in zip(blocks, hidden, strict=True):
        keep_outputs(f"{block}.first", kept)
        keep_inputs(f"{block}.second", kept, f"{block}.first")
    readers = [*(f"{block}.first" for block in trunk_blocks[1:]), "dense"]
    for block, reader in zip(trunk_blocks, readers, strict=True):
        keep_outputs(f"{block}.second", trunk)
        keep_inputs(reader, trunk, block)
    keep_outputs(f"{trunk_blocks[0]}.shortcut", trunk)
    keep_outputs("dense", dense)
    weights["embed.weight"] = weights["embed.weight"][:, dense]
    return network.resized(
        weights, hidden=tuple(map(len, hidden)), trunk=len(trunk), dense=len(dense)
    )


def sideways(network: ReadNetwork) -> ReadNetwork:
    """The same sums on maps that lie on their side. A CPU is quicker along one long line."""
    weights = {
        name: weight.mT if weight.ndim == 4 else weight
        for name, weight in network.state_dict().items()
    }
    return network.resized(weights, is_sideways=True)


def narrowed(network: ReadNetwork, columns: int) -> ReadNetwork:
    """The network for inputs cut to their first `columns`. The last stands in for those beyond."""
    weights = dict(network.state_dict())
    dense = "dense.0.weight" if "dense" in network.architecture.ranks else "dense.weight"
    by_column = weights[dense].unflatten(1, (-1, network.architecture.columns // SHRINK))
    left, beyond = by_column.tensor_split([columns // SHRINK - 1], dim=2)
    weights[dense] = torch.cat([left, beyond.sum(dim=2, keepdim=True)], dim=2).flatten(1)
    return network.resized(weights, columns=columns)


def _observe(
    network: ReadNetwork, batches: Sequence[Tensor], layers: list[str]
) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    """For each layer: its channels' effects (activation times gradient), and their products."""
    effects: dict[str, list[Tensor]] = {layer: [] for layer in layers}
    products = {layer: torch.zeros((), dtype=torch.float64) for layer in layers}
    for layer, _, output, gradient in trace(network, batches, layers):
        active = output.relu()
        effects[layer].append((active * gradient).reshape(*active.shape[:2], -1).sum(dim=2))
        products[layer] = products[layer] + channel_products(active)
    sizes = {layer: torch.cat(seen).square().mean(dim=0).sqrt() for layer, seen in effects.items()}
    return sizes, products


def _rebuild(products: Tensor, kept: Tensor) -> Tensor:
    """(kept, all): each channel as the least-squares mixture of the kept ones."""
    among_kept = products[kept][:, kept]
    ridge = _RIDGE * (1 + among_kept.diag().mean()) * torch.eye(len(kept))
    mixture: Tensor = torch.linalg.solve(among_kept + ridge, products[kept]).float()
    mixture[:, kept] = torch.eye(len(kept))
    return mixture
