"""Model-labelled masks for overviews that come without any.

These colour rules are teachers only. They lean on things that scoring cannot know (whether the
slide is inked, that the ink is black, blue or green, that the stain is at full strength), and they
leave doubtful pixels unlabelled. The network learns the rest from augmentation.
"""

import cv2
import numpy as np

from wsi_msi.segmenter.segment import Region
from wsi_msi.training.segmenter.images import (
    UNLABELLED,
    Flags,
    Floats,
    Pixels,
    blur,
    glass_colour,
    morph,
    to_density,
)


def _seeded(flags: Flags, seeds: Flags, least_px: int) -> Flags:
    """The connected pieces of `flags` that hold at least `least_px` seed pixels."""
    count, pieces = cv2.connectedComponents(flags.astype(np.uint8), connectivity=4)
    keep = np.bincount(pieces[seeds & flags], minlength=count) >= least_px
    return np.asarray(keep[pieces])


def _tissue(density: Floats, is_he: bool, zoom: float) -> tuple[Flags, Flags]:
    """Tissue with its fat and small holes, and the faint fringe that may or may not be tissue."""
    red, green, blue = np.moveaxis(blur(density, 0.7), 2, 0)
    darkness = (red + green + blue) / 3
    # Haematoxylin and eosin both absorb green most; dirt and coverslip edges are grey or brown.
    tint = green - np.minimum(red, blue)
    he_coloured = (tint > np.maximum(0.15 * darkness, 0.008)) & (green > 0.95 * red)
    coloured = he_coloured if is_he else darkness > 0.03

    # Glass beside dense tissue is darkened by glare and JPEG ringing, so the bar rises there.
    glare = 0.1 * blur(darkness, 8) + 0.05 * cv2.blur(darkness, (81, 81))
    edge = 0.25 * cv2.dilate(darkness, np.ones((5, 5), np.uint8))
    stained = coloured & (darkness > np.minimum(np.maximum(edge, 0.022 + glare), 0.14))

    # Fat is barely darker than glass, but its membranes give it a grain that glass lacks.
    grain = blur(np.abs(density[..., 1] - blur(density[..., 1], 1.5)), 3 * zoom)
    wide_tint = blur(tint, 3 * zoom)
    pale = ~morph(darkness > 0.15, cv2.MORPH_DILATE, round(5 * zoom))
    fat = morph(pale & (grain > 0.006) & (wide_tint > 0.004), cv2.MORPH_OPEN, round(5 * zoom))
    fat = morph(fat, cv2.MORPH_ERODE, round(2 * zoom))

    tissue = morph(stained | fat, cv2.MORPH_CLOSE, round(3 * zoom))
    tissue = _seeded(tissue, stained & (darkness > 0.04), round(20 * zoom**2))
    tissue = ~_seeded(~tissue, ~tissue, round(200 * zoom**2))

    faint = pale & ~tissue & (grain > 0.003) & (wide_tint > 0.002)
    fringe = morph(faint, cv2.MORPH_OPEN, round(4 * zoom))
    return tissue, _seeded(fringe, morph(tissue, cv2.MORPH_DILATE, 3), 10)


def _ink(density: Floats) -> tuple[Flags, Flags]:
    """Sure black, blue or green ink, and whatever might be."""
    red, green, blue = np.moveaxis(blur(density, 1.0), 2, 0)
    # These inks absorb red nearly as much as green, or more, which no mix of the two stains does.
    excess = np.maximum(red - 0.68 * green, 0.6 * (red + np.minimum(red, blue)) - 0.74 * green)
    ridge = cv2.morphologyEx(red, cv2.MORPH_TOPHAT, np.ones((45, 45), np.uint8))
    likely = ((excess > 0.1) & (red > 0.3)) | ((excess > -0.02) & (ridge > 0.55))
    likely = morph(likely, cv2.MORPH_OPEN, 2)
    sure = _seeded(likely, (excess > 0.2) | (red > 1.8), 150)
    possible = ((excess > 0.04) & (red > 0.1)) | ((excess > -0.12) & (ridge > 0.35))
    possible = morph(possible, cv2.MORPH_OPEN, 1)
    return sure, _seeded(possible, sure, 1) | _seeded(likely, likely, 40)


def draft_mask(
    rgb: Pixels, *, inked: bool, is_he: bool = True, dense: bool = False, zoom: float = 1.0
) -> Pixels:
    """Region values for an overview, with UNLABELLED where the rules cannot tell.

    `dense` says that no tissue is faint, so that what is faint must be a flaw of the glass.
    `zoom` is how much finer the image is than a usual overview of about 16 µm/px.
    """
    density = to_density(rgb, glass_colour(rgb))
    visible = density * (blur(density[..., 1], 1) > 0.15)[..., None] if dense else density
    tissue, fringe = _tissue(visible, is_he, zoom)
    mask = np.where(tissue, Region.TISSUE, Region.BACKGROUND).astype(np.uint8)
    mask[fringe] = UNLABELLED
    if not is_he:
        return mask
    sure, possible = _ink(density)
    if inked:
        mask[morph(possible | sure, cv2.MORPH_DILATE, 2)] = UNLABELLED
        mask[sure] = Region.MARKER
    else:
        # Stray dots and margin dye turn up on slides that nobody meant to ink.
        mask[morph(sure, cv2.MORPH_DILATE, 3)] = UNLABELLED
    return mask
