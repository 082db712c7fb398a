"""The U-Net: small enough to train on a CPU and to segment a biopsy in a blink."""

import segmentation_models_pytorch as smp
import torch
from segmentation_models_pytorch.base import SegmentationHead
from segmentation_models_pytorch.encoders._base import EncoderMixin
from torch import Tensor, nn

from wsi_msi.segmenter.segment import Region

ENCODER_CHANNELS = (16, 24, 32, 64)
CONTEXT_DILATIONS = (2, 3)
DECODER_CHANNELS = (32, 24, 16)
_ENCODER_NAME = "msi-screen-overview"


class StainFeatures(nn.Module):
    """Fixed colour features that put the faintest tissue and the darkest ink on one scale.

    Darkness and two colour differences of the optical density, each given twice: once over its
    whole range, and once stretched around zero, where quarter-strength tissue differs from glass.
    """

    channels = 6

    def __init__(self) -> None:
        super().__init__()
        opponents = torch.tensor([[1 / 3, 1 / 3, 1 / 3], [-0.5, 1, -0.5], [0.7, 0, -0.7]])
        knees = torch.tensor([1.0, 0.4, 0.4, 0.12, 0.03, 0.03])
        self.mix = nn.Conv2d(3, self.channels, 1, bias=False).requires_grad_(False)
        self.mix.weight.copy_((opponents.repeat(2, 1) / knees[:, None])[..., None, None])

    def forward(self, rgb: Tensor) -> Tensor:
        """Map (batch, 3, height, width) levels of 0 to 255 to features between -1 and 1."""
        mixed: Tensor = self.mix(-torch.log((rgb.float() + 4) / 247))
        return mixed / (1 + mixed.abs())


def _convolution(inputs: int, outputs: int, *, halve: bool = False) -> nn.Sequential:
    # An even kernel keeps the halved grid centred on the one that upsampling assumes.
    kernel, stride = (4, 2) if halve else (3, 1)
    layer = nn.Conv2d(inputs, outputs, kernel, stride, padding=1, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class Context(nn.Module):
    """A residual look around. Inside a wide, faint stroke, only its far edges show it to be ink."""

    def __init__(self, channels: int, dilation: int) -> None:
        super().__init__()
        self.around = nn.Conv2d(channels, channels, 3, padding=dilation, dilation=dilation)
        self.mix = nn.Conv2d(channels, channels, 1, bias=False)
        nn.init.zeros_(self.mix.weight)

    def forward(self, features: Tensor) -> Tensor:
        seen: Tensor = self.mix(self.around(features).relu())
        return features + seen


class OverviewEncoder(nn.Module, EncoderMixin):  # type: ignore[misc]
    """Four halvings of two convolutions each, then more context where it is cheap."""

    def __init__(self, depth: int, output_stride: int) -> None:
        super().__init__()
        self._depth, self._output_stride = depth, output_stride
        self._out_channels = [3, *ENCODER_CHANNELS]
        self.colour = StainFeatures()
        inputs = (StainFeatures.channels, *ENCODER_CHANNELS[:-1])
        self.stages = nn.ModuleList(
            nn.Sequential(_convolution(before, after, halve=True), _convolution(after, after))
            for before, after in zip(inputs, ENCODER_CHANNELS, strict=True)
        )
        self.context = nn.Sequential(*(Context(ENCODER_CHANNELS[-1], d) for d in CONTEXT_DILATIONS))

    def forward(self, rgb: Tensor) -> list[Tensor]:
        """The feature maps at full size and after each halving."""
        features = [self.colour(rgb)]
        for stage in self.stages:
            features.append(stage(features[-1]))
        return [*features[:-1], self.context(features[-1])]


def build_unet() -> nn.Module:
    """An untrained smp.Unet from RGB levels to a half-size map of logits for each Region."""
    smp.encoders.encoders[_ENCODER_NAME] = {"encoder": OverviewEncoder, "params": {}}
    unet = smp.Unet(
        _ENCODER_NAME,
        encoder_depth=len(ENCODER_CHANNELS),
        encoder_weights=None,
        decoder_channels=(*DECODER_CHANNELS, DECODER_CHANNELS[-1]),
    )
    # The full-size decoder block has no skip connection to learn from, yet would cost as much as
    # all the rest. Callers interpolate the logits instead.
    del unet.decoder.blocks[-1]
    unet.segmentation_head = SegmentationHead(DECODER_CHANNELS[-1], len(Region), kernel_size=1)
    network: nn.Module = unet
    return network
