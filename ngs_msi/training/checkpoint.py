"""Reads a checkpoint of MiMSI's into our network. No code in the file is run."""

import zipfile
from typing import BinaryIO

import torch

from msi_core.errors import InputError
from ngs_msi.architecture import Architecture
from ngs_msi.network import ReadNetwork
from ngs_msi.training import early_torch_format

# Most of MiMSI's weights have decayed to subnormal floats, which some CPUs take a hundred
# times as long to multiply.
_NEGLIGIBLE = 1e-10
_INPUTS_PER_READ = 320  # of the dense layer
_BLOCKS = ("conv2_1", "conv2_2", "conv3_1", "conv3_2", "conv4_1", "conv4_2")
_LAYERS = {
    "stem": "conv1.0",
    **{f"blocks.{index}.first": f"{name}.0" for index, name in enumerate(_BLOCKS)},
    **{f"blocks.{index}.second": f"{name}.2" for index, name in enumerate(_BLOCKS)},
    "blocks.2.shortcut": "downsample.0",
    "dense": "feature_extractor_part2.0",
    "embed": "feature_extractor_part2.2",
    "head.project": "attn.0",
    "head.attend": "attn.2",
    "head.classifier": "classifier.0",
}


def read_checkpoint(file: BinaryIO, source: object) -> ReadNetwork:
    """The network, at the depth and with the pooling that the checkpoint's shapes show."""
    try:
        theirs = _weights_in(file)
        network = ReadNetwork(
            Architecture(
                reads=theirs[f"{_LAYERS['dense']}.weight"].shape[1] // _INPUTS_PER_READ,
                pooling="attention" if f"{_LAYERS['head.project']}.weight" in theirs else "mean",
            )
        )
        ours = {}
        for key in network.state_dict():
            layer, _, part = key.rpartition(".")
            tensor = theirs[f"{_LAYERS[layer]}.{part}"]
            ours[key] = tensor.masked_fill(tensor.abs() < _NEGLIGIBLE, 0)
        network.load_state_dict(ours)
    except Exception as error:  # torch fails on a damaged file in a dozen ways
        raise InputError(
            f"{source} is not a MiMSI checkpoint; give its wheel, or one of its .model files"
        ) from error
    return network.eval()


def _weights_in(file: BinaryIO) -> dict[str, torch.Tensor]:
    is_recent = zipfile.is_zipfile(file)
    file.seek(0)
    if is_recent:
        return dict(torch.load(file, map_location="cpu", weights_only=True))
    return early_torch_format.read_weights(file)
