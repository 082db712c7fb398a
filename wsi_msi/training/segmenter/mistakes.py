"""Finds where an earlier segmenter errs on the training images, so that those get more practice."""

from collections.abc import Callable, Sequence

import cv2
import numpy as np

from msi_core.progress import Progress, silent
from wsi_msi.segmenter.segment import Region
from wsi_msi.training.segmenter.images import Example, Flags, Pixels, Place, morph

# Beside labelled ink, what is labelled tissue yet looks like marker is mostly more of that ink.
_NEAR_INK_PX = 41
_OPEN_GLASS_PX = 8


def find_mistakes(
    segment: Callable[[Pixels], Pixels],
    examples: Sequence[Example],
    rng: np.random.Generator,
    progress: Progress = silent,
) -> list[Place]:
    """Places in wrongly labelled patches. Their count grows slowly with area, so no image rules."""
    places: list[Place] = []
    for index, example in enumerate(examples):
        for wrong, emphasis in _kinds_of_mistake(example.mask, segment(example.rgb)):
            # A disagreement of a pixel or two about an edge is as likely to be the label's fault.
            pixels = np.argwhere(morph(wrong, cv2.MORPH_OPEN, 1))
            count = round(emphasis * len(pixels) ** 0.5)
            places += [Place(index, row, column) for row, column in rng.choice(pixels, count)]
        progress("Finding mistakes", index + 1, len(examples))
    return places


def _kinds_of_mistake(truth: Pixels, found: Pixels) -> list[tuple[Flags, float]]:
    """Each kind with its emphasis. Losing tissue to marker is the worst: it is often tumour."""
    ink, tissue = truth == Region.MARKER, truth == Region.TISSUE
    near_ink = cv2.dilate(ink.astype(np.uint8), np.ones((_NEAR_INK_PX,) * 2, np.uint8)) > 0
    # Gaps within lung or fat may as well be tissue. A smear on the open glass may not.
    glass = morph(truth == Region.BACKGROUND, cv2.MORPH_ERODE, _OPEN_GLASS_PX)
    return [
        (tissue & (found == Region.MARKER) & ~near_ink, 4),
        (ink & (found != Region.MARKER), 3),
        (glass & (found == Region.TISSUE), 1.5),
        (tissue & (found == Region.BACKGROUND), 0.3),
    ]
