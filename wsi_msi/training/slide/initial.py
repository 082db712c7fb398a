"""The network before training: where its encoder's first weights come from."""

from pathlib import Path

import safetensors.torch
import torch
from huggingface_hub import constants as hub

from msi_core.bundle import NetworkFiles, open_bundle
from msi_core.errors import InputError
from msi_core.fingerprint import seed_from
from msi_core.torch_network import load_weights
from wsi_msi.model import SlideModel
from wsi_msi.network import SlideNetwork, build_network
from wsi_msi.training.slide.settings import TrainingSettings


def initial_network(model: SlideModel, settings: TrainingSettings) -> SlideNetwork:
    """Only `weights: pretrained` may download anything."""
    torch.manual_seed(seed_from(settings.loop.seed, "initial weights"))
    weights = settings.weights
    if isinstance(weights, Path):
        return _from_file(model, weights)
    if weights == "pretrained":
        return _from_hub(model)
    network = build_network(model)
    if weights == "starter":
        _copy_starter_encoder(network, model)
    return network


def _from_hub(model: SlideModel) -> SlideNetwork:
    # A timeout of over 24 days, as set for a slow mirror, can overflow in the hub's HTTP client.
    hub.HF_HUB_ETAG_TIMEOUT = min(hub.HF_HUB_ETAG_TIMEOUT, 86_400)
    try:
        return build_network(model, pretrained=True)
    except OSError as error:
        raise InputError(
            f"the weights of {model.architecture.encoder} cannot be fetched ({error}); "
            "download its safetensors file elsewhere, and name that file as `weights`"
        ) from error


def _from_file(model: SlideModel, file: Path) -> SlideNetwork:
    # Any other kind of file would be unpickled.
    if file.suffix != ".safetensors" or not file.is_file():
        raise InputError(
            f"weights must be pretrained, starter, random or a .safetensors file, not {file}"
        )
    try:
        return build_network(model, pretrained=True, pretrained_cfg_overlay={"file": str(file)})
    except safetensors.SafetensorError as error:
        raise InputError(f"{file} is damaged ({error}); fetch it again") from error


def _copy_starter_encoder(network: SlideNetwork, model: SlideModel) -> None:
    """The starter's frozen layers are ImageNet's, and are on every machine."""
    bundle = open_bundle("starter", "slide")
    spec = bundle.spec(SlideModel)
    with torch.random.fork_rng():
        starter = build_network(spec)
    load_weights(starter, NetworkFiles.of(bundle.folder).weights)
    available = starter.trunk.frozen.layers
    for member in network.members:
        layers = [*network.trunk.frozen.layers, *member.own.layers]
        same_kind = model.architecture.encoder == spec.architecture.encoder
        if not (same_kind and model.architecture.pooled_layers) or len(layers) > len(available):
            raise InputError(
                f"`weights: starter` needs the encoder {spec.architecture.encoder}, with "
                f"pooled_layers no later than {spec.architecture.pooled_layers[-1]}"
            )
        for layer, source in zip(layers, available, strict=False):
            layer.load_state_dict(source.state_dict())
