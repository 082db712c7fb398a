"""Slide bundles with heads that were never trained, for tests and benchmarks."""

import numpy as np
import torch

from msi_core.bundle import DEFAULT_NETWORK, seal_bundle
from msi_core.training.export import export_network
from wsi_msi.model import Architecture, SlideModel
from wsi_msi.network import build_network
from wsi_msi.sampling import central_crop
from wsi_msi.settings import Preprocessing
from wsi_msi.synthetic.tissue import tissue_tiles

H_AND_E = {"mean": (200.0, 160.0, 195.0), "std": (40.0, 50.0, 35.0)}
TINY_PREPROCESSING = Preprocessing(tile_px=64, input_px=64, mpp=2.0, **H_AND_E)
TINY_ARCHITECTURE = Architecture(
    encoder="test_resnet", members=2, pooled_layers=("act1",), frozen="all", attention_width=8
)


def write_tiny_model(folder, *, seed=0, synthetic=False, int8=False, name="tiny", **fields):
    """A bundle of one convolution, whose logit is about -2 on glands and 2 on planted tissue.

    `fields` are those of `SlideModel`. Tiles are 64 px at 2 µm/px unless they say otherwise.
    """
    defaults = {"preprocessing": TINY_PREPROCESSING, "architecture": TINY_ARCHITECTURE}
    model = SlideModel(**(defaults | fields))
    return _write(folder, model, seed=seed, synthetic=synthetic, int8=int8, name=name)


def write_resnet_model(folder, *, shared=True, pretrained=False, int8=True, **fields):
    """A whole ResNet18 at the paper's tile size: one for all five members, or one for each."""
    defaults = {
        "preprocessing": Preprocessing(**H_AND_E),
        "architecture": Architecture(frozen="all" if shared else "none"),
    }
    model = SlideModel(**(defaults | fields))
    return _write(folder, model, pretrained=pretrained, int8=int8, name="resnet18")


def _write(folder, model, *, name, int8, seed=0, synthetic=False, pretrained=False):
    torch.manual_seed(seed)
    network = build_network(model, pretrained=pretrained)
    # Members with equal weights would be compiled into one, and flatter a benchmark.
    for weight in (w for member in network.members for w in member.own.parameters()):
        weight.data *= 1 + 0.02 * torch.randn_like(weight)
    look = model.preprocessing
    kinds = [tissue_tiles(4, look.tile_px, look.mpp, seed, planted) for planted in (False, True)]
    tiles = np.ascontiguousarray(central_crop(np.concatenate(kinds), look))
    _point_heads_at_planted_tissue(network, tiles)
    folder.mkdir(parents=True, exist_ok=True)
    spec = export_network(
        network,
        folder,
        probe=tiles[3:5],
        calibration=list(tiles[:, None]) if int8 else (),
        keep_float=[".*/members\\.\\d+/head/.*"],
        fast_paths=("int8", "bfloat16") if int8 else (),
    )
    networks = {DEFAULT_NETWORK: spec}
    return seal_bundle(
        folder, kind="slide", name=name, networks=networks, spec=model, synthetic=synthetic
    )


@torch.no_grad()
def _point_heads_at_planted_tissue(network, tiles):
    features = network.members[0].embed(*network.trunk(torch.tensor(tiles)))
    glands, planted = (half.mean(dim=0) for half in features.chunk(2))
    step = planted - glands
    for member in network.members:
        member.centre.copy_((glands + planted) / 2)
        member.head.classifier.weight.copy_(4 * step / step.square().sum())
