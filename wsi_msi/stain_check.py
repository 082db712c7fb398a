"""Tells H&E from other stains by the colour of the tissue on an overview.

Any mix of haematoxylin and eosin absorbs green clearly more than both red and blue. Haematoxylin
alone (the counterstain of IHC) absorbs red as much as green, and DAB absorbs blue most. The test
uses shares of optical density, so it does not depend on the stain's strength. Stains that are
magenta too, such as PAS, pass it.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from wsi_msi.segmenter.segment import Region

# It leans towards passing, because a wrong refusal costs a patient a score.
LEAST_HE_SHARE = 0.45
# The natural-log green absorbance that a quarter of the tissue must reach.
FADED_BELOW_DENSITY = 0.12

_SAMPLE_PIXELS = 60_000
_LEAST_TISSUE_SAMPLES = 5
_USUAL_GLASS = 245.0


@dataclass(frozen=True)
class StainJudgement:
    """What the stain looks like. `reason` is empty for H&E of ordinary strength."""

    is_he: bool
    faded: bool
    reason: str


def judge_stain(rgb: NDArray[np.uint8], mask: NDArray[np.uint8]) -> StainJudgement:
    """Judge an sRGB overview with its mask of Region values.

    A bright slide without tissue gives no evidence against H&E: refuse it for its lack of tissue.
    """
    step = math.ceil(math.sqrt(mask.size / _SAMPLE_PIXELS))
    pixels = rgb[::step, ::step].reshape(-1, 3)
    regions = mask[::step, ::step].ravel()
    if _is_dark_field(pixels):
        return _not_he("the image is dark-field, as in fluorescence")
    tissue = pixels[regions == Region.TISSUE]
    if len(tissue) < _LEAST_TISSUE_SAMPLES:
        tissue = _sample_scant_tissue(rgb, mask)
    if not len(tissue):
        return StainJudgement(is_he=True, faded=False, reason="")

    density = np.log((_glass(pixels[regions == Region.BACKGROUND]) + 1) / (tissue + np.float32(1)))
    total = _across_channels(np.add, density)
    # The palest pixels are fat and lumina, whose colour is noise.
    stained = total >= np.percentile(total, 40)
    red, green, blue = density[stained].T / np.maximum(total[stained], 0.02)
    if _is_he_coloured(green - red, green - blue).mean() < LEAST_HE_SHARE:
        return _not_he(
            _describe(float(np.median(red)), float(np.median(green)), float(np.median(blue)))
        )
    if np.percentile(density[:, 1], 75) < FADED_BELOW_DENSITY:
        return StainJudgement(is_he=True, faded=True, reason="the stain is faded")
    return StainJudgement(is_he=True, faded=False, reason="")


def _is_he_coloured(
    over_red: NDArray[np.float32], over_blue: NDArray[np.float32]
) -> NDArray[np.bool_]:
    """Which pixels are purple, pink or blood-red, by the lead of green's share of absorbance.

    The smaller lead is usually 0.11 or more for H&E, and 0.03 or less for uncorrected IHC. The sum
    keeps out the dull blue of a corrected counterstain. Very pale H&E can be a greyish pink.
    """
    magenta = (np.minimum(over_red, over_blue) > 0.065) & (over_red + over_blue > 0.2)
    blood = (over_red > 0.25) & (over_blue > 0)
    grey_pink = (over_red > np.maximum(0.08, over_blue)) & (over_blue > 0.035)
    return np.asarray(magenta | blood | grey_pink)


def _not_he(evidence: str) -> StainJudgement:
    return StainJudgement(is_he=False, faded=False, reason=f"the stain is not H&E: {evidence}")


def _across_channels(combine: np.ufunc, pixels: NDArray[np.generic]) -> NDArray[np.float32]:
    """Many times faster than a reduction along an axis of three."""
    return np.asarray(combine(combine(pixels[:, 0], pixels[:, 1]), pixels[:, 2]), np.float32)


def _sample_scant_tissue(rgb: NDArray[np.uint8], mask: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """The tissue on a fine grid, for a biopsy that a coarse grid over a huge canvas misses."""
    return np.asarray(rgb[::8, ::8][mask[::8, ::8] == Region.TISSUE])


def _is_dark_field(pixels: NDArray[np.uint8]) -> bool:
    """Mostly black, and what is lit is not pale, as glass and tissue within black padding are."""
    dimmest = _across_channels(np.minimum, pixels)
    scanned = dimmest < 255
    dark = _across_channels(np.maximum, pixels) < 60
    pale = scanned & (dimmest > 110)
    lit = scanned & ~dark
    mostly_dark = dark.sum() > max(0.3 * scanned.sum(), 0.1 * len(pixels))
    return bool(mostly_dark and pale.sum() <= 0.1 * lit.sum())


def _glass(background: NDArray[np.uint8]) -> NDArray[np.float32]:
    """The colour of the lamp, which a tinted scan would otherwise add to the stain's."""
    dimmest = _across_channels(np.minimum, background)
    glass = background[(dimmest > 150) & (dimmest < 255)]
    white = np.count_nonzero(dimmest == 255)
    if len(glass) < max(20, 0.02 * white):
        return np.full(3, 255 if white else _USUAL_GLASS, np.float32)
    return np.asarray(np.median(glass[:: len(glass) // 2000 + 1], axis=0), np.float32)


def _describe(red: float, green: float, blue: float) -> str:
    """Put the shares of light that the tissue absorbs into a pathologist's words."""
    if max(red, green, blue) - min(red, green, blue) < 0.03:
        return "the tissue is grey, as in a greyscale scan or faint IHC"
    if blue > red:
        return "the tissue is brown or yellow, as in IHC or a special stain"
    return "the tissue is blue or green without eosin, as in IHC or a special stain"
