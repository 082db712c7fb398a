"""What the training loop is to teach the U-Net."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from wsi_msi.training.segmenter.augment import CropMaker
from wsi_msi.training.segmenter.images import UNLABELLED, Example
from wsi_msi.training.segmenter.settings import SegmenterSettings


class SegmenterTask:
    """Per-pixel cross-entropy on batches of augmented crops."""

    def __init__(self, examples: Sequence[Example], settings: SegmenterSettings) -> None:
        self._settings = settings
        self.crops = CropMaker(examples, np.random.default_rng(settings.seed))

    def __len__(self) -> int:
        return self._settings.steps_per_epoch

    def example(self, index: int, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        """A batch: (crop, 3, height, width) RGB levels and (crop, height, width) labels."""
        crops = [
            self.crops.crop(self._settings.crop_px, rng)
            for _ in range(self._settings.crops_per_step)
        ]
        rgb = torch.from_numpy(np.stack([crop.rgb for crop in crops]))
        masks = torch.from_numpy(np.stack([crop.mask for crop in crops]))
        return rgb.permute(0, 3, 1, 2), masks

    def loss(self, model: nn.Module, example: tuple[Tensor, Tensor]) -> Tensor:
        """The mean over all pixels, to which unlabelled ones add nothing."""
        rgb, masks = example
        logits = functional.interpolate(model(rgb).contiguous(), scale_factor=2, mode="bilinear")
        total = functional.cross_entropy(
            logits, masks.long(), ignore_index=UNLABELLED, reduction="sum"
        )
        return total / masks.numel()

    def validation_loss(self, model: nn.Module, device: torch.device) -> None:
        """There is no early stopping, so the held-out images play no part in training."""
