"""What the training loop is to teach the U-Net."""

from collections.abc import Sequence

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from wsi_msi.segmenter.segment import Region
from wsi_msi.training.segmenter.augment import CropMaker
from wsi_msi.training.segmenter.images import UNLABELLED, Example, Floats, Place, blood_red, morph
from wsi_msi.training.segmenter.settings import SegmenterSettings

Batch = tuple[Tensor, Tensor, Tensor, Tensor]


def _marker_weights(crop: Example) -> Floats:
    """How much each pixel counts in the question "is this marker?".

    A missed stroke spoils tiles however thin it is, so thin strokes weigh more a pixel. Dark
    tissue is the likeliest to be tumour and blood the likeliest to be lost, so they do too.
    """
    marker = (crop.mask == Region.MARKER).astype(np.float32)
    thinness = 1 - cv2.blur(marker, (21, 21))
    dark = (crop.mask == Region.TISSUE) & (cv2.blur(crop.rgb[..., 1], (5, 5)) < 120)
    weights = 1 + marker * (0.7 + 4 * thinness**2) + 0.6 * dark + 1.2 * blood_red(crop)
    return np.asarray(weights * (crop.mask != UNLABELLED), np.float32)


def _tissue_weights(crop: Example) -> Floats:
    """How much each pixel counts in the question "tissue or background?".

    Masks are least sure of narrow gaps and of the very edge. Pale tissue is the easiest to lose.
    """
    tissue, background = crop.mask == Region.TISSUE, crop.mask == Region.BACKGROUND
    pale = tissue & (cv2.blur(crop.rgb[..., 1], (5, 5)) > 215)
    open_glass = morph(background, cv2.MORPH_ERODE, 4)
    return np.asarray(0.3 * tissue + 0.6 * pale + 0.25 * background + 0.35 * open_glass, np.float32)


class SegmenterTask:
    """Weighted cross-entropy on batches of augmented crops."""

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
        """A batch: (crop, 3, height, width) RGB levels, and each pixel's label and weights."""
        crops = [
            self.crops.crop(self._settings.crop_px, rng)
            for _ in range(self._settings.crops_per_step)
        ]
        rgb = torch.from_numpy(np.stack([crop.rgb for crop in crops]))
        masks = torch.from_numpy(np.stack([crop.mask for crop in crops]))
        marker_weights = torch.from_numpy(np.stack([_marker_weights(crop) for crop in crops]))
        tissue_weights = torch.from_numpy(np.stack([_tissue_weights(crop) for crop in crops]))
        return rgb.permute(0, 3, 1, 2), masks, marker_weights, tissue_weights

    def loss(self, model: nn.Module, example: Batch) -> Tensor:
        """The two questions that decide a pixel's Region, each with its own weights."""
        rgb, masks, marker_weights, tissue_weights = example
        if self._settings.start_from:
            # Keep the normalisation that was learnt. That of a few crops shifts with their
            # colours, and hides the small differences that tell dark tissue from ink.
            model.eval()
        logits = functional.interpolate(model(rgb).contiguous(), scale_factor=2, mode="bilinear")
        background, tissue, marker = logits.unbind(1)
        marker_loss = functional.binary_cross_entropy_with_logits(
            marker - torch.maximum(background, tissue),
            (masks == Region.MARKER).float(),
            marker_weights,
        )
        tissue_loss = functional.binary_cross_entropy_with_logits(
            tissue - background, (masks == Region.TISSUE).float(), tissue_weights
        )
        return marker_loss + tissue_loss

    def validation_loss(self, model: nn.Module, device: torch.device) -> None:
        """There is no early stopping, so the held-out images play no part in training."""
