"""What the training loop is to teach the U-Net."""

from collections.abc import Sequence

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from wsi_msi.segmenter.segment import Region
from wsi_msi.training.segmenter.augment import CropMaker
from wsi_msi.training.segmenter.images import UNLABELLED, Example, Floats, Place
from wsi_msi.training.segmenter.settings import SegmenterSettings

Batch = tuple[Tensor, Tensor, Tensor]


def _weights(crop: Example) -> Floats:
    """How much each pixel counts.

    A missed stroke spoils tiles however thin it is, so thin strokes weigh more a pixel. Dark
    tissue is the likeliest to be tumour and the palest is the easiest to lose, so they do too.
    """
    marker = (crop.mask == Region.MARKER).astype(np.float32)
    thinness = 1 - cv2.blur(marker, (21, 21))
    green = cv2.blur(crop.rgb[..., 1], (5, 5))
    at_risk = (crop.mask == Region.TISSUE) & ((green < 120) | (green > 225))
    return np.asarray(1 + marker * (0.3 + 4 * thinness**2) + 0.8 * at_risk, np.float32)


class SegmenterTask:
    """Per-pixel cross-entropy on batches of augmented crops."""

    def __init__(
        self,
        examples: Sequence[Example],
        settings: SegmenterSettings,
        mistakes: Sequence[Place] = (),
    ) -> None:
        self._settings = settings
        self.crops = CropMaker(examples, np.random.default_rng(settings.seed), mistakes)

    def __len__(self) -> int:
        return self._settings.steps_per_epoch

    def example(self, index: int, rng: np.random.Generator) -> Batch:
        """A batch: (crop, 3, height, width) RGB levels, and each pixel's label and weight."""
        crops = [
            self.crops.crop(self._settings.crop_px, rng)
            for _ in range(self._settings.crops_per_step)
        ]
        rgb = torch.from_numpy(np.stack([crop.rgb for crop in crops]))
        masks = torch.from_numpy(np.stack([crop.mask for crop in crops]))
        weights = torch.from_numpy(np.stack([_weights(crop) for crop in crops]))
        return rgb.permute(0, 3, 1, 2), masks, weights

    def loss(self, model: nn.Module, example: Batch) -> Tensor:
        """The weighted mean over all pixels, to which unlabelled ones add nothing."""
        rgb, masks, weights = example
        if self._settings.start_from:
            # Keep the normalisation that was learnt. That of a few crops shifts with their
            # colours, and hides the small differences that tell dark tissue from ink.
            model.eval()
        logits = functional.interpolate(model(rgb).contiguous(), scale_factor=2, mode="bilinear")
        losses = functional.cross_entropy(
            logits, masks.long(), ignore_index=UNLABELLED, reduction="none"
        )
        return (losses * weights).mean()

    def validation_loss(self, model: nn.Module, device: torch.device) -> None:
        """There is no early stopping, so the held-out images play no part in training."""
