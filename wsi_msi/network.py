"""The slide network in torch: an encoder's layers, then an attention head, for each member."""

import copy
from collections.abc import Sequence
from typing import Any

import timm
import torch
from torch import Tensor, nn

from msi_core.errors import InputError
from msi_core.mil import MilHead
from wsi_msi.model import Architecture, SlideModel
from wsi_msi.settings import Preprocessing


class Layers(nn.Module):
    """Consecutive layers of an encoder, which may be none at all."""

    def __init__(self, layers: Sequence[nn.Module], pooled: Sequence[bool]) -> None:
        super().__init__()
        self.layers = nn.ModuleList(layers)
        self.pooled = tuple(pooled)

    def forward(self, maps: Tensor) -> tuple[Tensor, list[Tensor]]:
        """The last layer's output, and (tile, width) features from each pooled layer."""
        features = []
        for layer, pooled in zip(self.layers, self.pooled, strict=True):
            maps = layer(maps)
            if pooled:
                features.append(maps.mean(dim=(2, 3)) if maps.dim() == 4 else maps)
        return maps, features


class Trunk(nn.Module):
    """What all members share: the input's normalisation, and the frozen layers."""

    mean: Tensor
    std: Tensor

    def __init__(self, preprocessing: Preprocessing, frozen: Layers) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor(preprocessing.mean).view(3, 1, 1))
        self.register_buffer("std", torch.tensor(preprocessing.std).view(3, 1, 1))
        self.frozen = frozen.requires_grad_(False)

    def forward(self, tiles: Tensor) -> tuple[Tensor, list[Tensor]]:
        """Takes values from 0 to 255, with axes (tile, row, column, channel)."""
        maps = (tiles.permute(0, 3, 1, 2).float() - self.mean) / self.std
        shared: tuple[Tensor, list[Tensor]] = self.frozen(maps)
        return shared


class Member(nn.Module):
    """What one fold trains: its own copy of the later layers, and its head."""

    centre: Tensor
    spread: Tensor

    def __init__(self, own: Layers, width: int, architecture: Architecture) -> None:
        super().__init__()
        self.own = own
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("spread", torch.ones(width))
        self.head = MilHead(
            width, architecture.pooling, architecture.attention_width, architecture.dropout
        )

    def embed(self, maps: Tensor, shared_features: list[Tensor]) -> Tensor:
        """From what the trunk gives to (tile, width)."""
        return torch.cat([*shared_features, *self.own(maps)[1]], dim=1)

    def forward(self, features: Tensor) -> Tensor:
        """(tile, width) to (tile, 2): the attention logit, then the tile logit."""
        logits: Tensor = self.head((features - self.centre) / self.spread)
        return logits


class SlideNetwork(nn.Module):
    """From uint8 (tile, row, column, channel) to (tile, member, 2)."""

    def __init__(self, trunk: Trunk, members: Sequence[Member]) -> None:
        super().__init__()
        self.trunk = trunk
        self.members: Any = nn.ModuleList(members)

    def forward(self, tiles: Tensor) -> Tensor:
        shared = self.trunk(tiles)
        return torch.stack([member(member.embed(*shared)) for member in self.members], dim=1)


def build_network(model: SlideModel, **weights: object) -> SlideNetwork:
    """The network that `model` describes, in evaluation mode.

    It is untrained and nothing is downloaded, unless `weights` asks that of `timm.create_model`.
    """
    architecture = model.architecture
    named = _encoder_layers(architecture, weights)
    names, layers = list(named), list(named.values())
    pooled = [name in (architecture.pooled_layers or names) for name in names]
    cuts = {"none": 0, "all": len(names)} | {name: i + 1 for i, name in enumerate(names[:-1])}
    if architecture.frozen not in cuts:
        raise InputError(
            f"with these pooled_layers, frozen must be one of {', '.join(cuts)}, "
            f"not '{architecture.frozen}'"
        )
    cut = cuts[architecture.frozen]
    trunk = Trunk(model.preprocessing, Layers(layers[:cut], pooled[:cut]))
    own = Layers(layers[cut:], pooled[cut:])
    width = _feature_width(Layers(layers, pooled), model)
    members = [Member(copy.deepcopy(own), width, architecture) for _ in range(architecture.members)]
    return SlideNetwork(trunk, members).eval()


def _encoder_layers(architecture: Architecture, weights: dict[str, object]) -> dict[str, nn.Module]:
    """The encoder as named layers that run one after another; as one layer, if it is not cut."""
    name, wanted = architecture.encoder, architecture.pooled_layers
    if not timm.is_model(name):
        raise InputError(f"timm has no encoder called '{name}'; see timm.list_models()")
    shape = {"features_only": True} if wanted else {"num_classes": 0}
    try:
        encoder = timm.create_model(name, **architecture.encoder_options, **weights, **shape)
    except (TypeError, RuntimeError, AssertionError) as error:
        raise InputError(f"timm cannot build {name} as the settings ask: {error}") from error
    if not wanted:
        return {"encoder": encoder}
    if not isinstance(encoder, timm.models.FeatureListNet) or encoder.output_fmt != "NCHW":
        raise InputError(f"{name} cannot be cut into layers; leave pooled_layers out")
    layers: dict[str, nn.Module] = {}
    for outer, child in encoder.items():
        if type(child) is nn.Sequential:
            layers |= {f"{outer}.{inner}": block for inner, block in child.named_children()}
        else:
            layers[outer] = child
    if unknown := [layer for layer in wanted if layer not in layers]:
        raise InputError(f"{name} has no layer '{unknown[0]}'; it has: {', '.join(layers)}")
    last = max(list(layers).index(layer) for layer in wanted)
    return dict(list(layers.items())[: last + 1])


def _feature_width(encoder: Layers, model: SlideModel) -> int:
    side = model.preprocessing.input_px
    try:
        with torch.no_grad():
            _, features = encoder.eval()(torch.zeros(1, 3, side, side))
    except (RuntimeError, AssertionError) as error:
        raise InputError(
            f"{model.architecture.encoder} does not take tiles of {side} px ({error}); "
            "change input_px, or give img_size in encoder_options"
        ) from error
    return sum(part.shape[1] for part in features)
