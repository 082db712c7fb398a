"""Tells H&E from other stains by the colour of the tissue on an overview.

Any mix of haematoxylin and eosin absorbs green clearly more than both red and blue, and the more
eosin, the more green leads on both. IHC runs the other way, from a counterstain that absorbs red as
much as green to DAB, which absorbs blue most. Colour correction makes IHC as purple as a dull H&E,
but leaves that difference. A logistic model weighs three such features. They are shares of optical
density, so the stain's strength does not matter. Stains that are magenta too, such as PAS, pass.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from wsi_msi.segmenter.segment import Region

# The log odds of H&E, as `recipes/stain_check.py fit` prints them. They lean towards passing,
# because a wrong refusal costs a patient a score.
INTERCEPT = -4.32
WEIGHTS = {"eosin": 3.93, "green_lead": 3.38, "leads_agree": 6.67}
# This much eosin passes whatever the odds. It is twice the share of any IHC that was fitted to.
SURE_EOSIN_SHARE = 0.2
# The natural-log green absorbance that a quarter of the tissue must reach.
FADED_BELOW_DENSITY = 0.12

_SAMPLE_PIXELS = 60_000
_LEAST_TISSUE_SAMPLES = 100
# Green's lead in share of absorbance, beyond which more of it is no further evidence.
_VIVID_LEAD = 0.2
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
    if _is_dark_field(_sample(rgb).reshape(-1, 3)):
        return _not_he("the image is dark-field, as in fluorescence")
    density = tissue_density(rgb, mask)
    if not len(density):
        return StainJudgement(is_he=True, faded=False, reason="")
    features = colour_features(density)
    log_odds = INTERCEPT + sum(weight * features[name] for name, weight in WEIGHTS.items())
    if log_odds < 0 and features["eosin"] < SURE_EOSIN_SHARE:
        return _not_he(_describe(*np.median(_shares(density), axis=1)))
    if np.percentile(density[:, 1], 75) < FADED_BELOW_DENSITY:
        return StainJudgement(is_he=True, faded=True, reason="the stain is faded")
    return StainJudgement(is_he=True, faded=False, reason="")


def tissue_density(rgb: NDArray[np.uint8], mask: NDArray[np.uint8]) -> NDArray[np.float32]:
    """The natural-log absorbance, against the slide's own glass, of a sample of tissue pixels."""
    pixels, regions = _sample(rgb).reshape(-1, 3), _sample(mask).ravel()
    tissue = pixels[regions == Region.TISSUE]
    if len(tissue) < _LEAST_TISSUE_SAMPLES:
        tissue = _sample_scant_tissue(rgb, mask)
    glass = _glass(pixels[regions == Region.BACKGROUND])
    return np.asarray(np.log((glass + 1) / (tissue + np.float32(1))), np.float32)


def colour_features(density: NDArray[np.float32]) -> dict[str, float]:
    """What the model weighs. Each lies between 0 and 1, so no odd colour can outvote the rest."""
    red, green, blue = _shares(density)
    over_red, over_blue = green - red, green - blue
    pink = (over_red > 0.14) & (over_blue > 0.1)
    blood = (over_red > 0.25) & (over_blue > 0.04)
    lesser_lead = np.minimum(over_red, over_blue)
    # Disagreement is no evidence against H&E, since blood beside dense nuclei gives it too, and
    # agreement is evidence only where green does lead.
    agreement = max(_correlation(over_red, over_blue), 0) * np.mean(lesser_lead > 0.02)
    return {
        "eosin": float(np.mean(pink | blood)),
        "green_lead": float(np.clip(np.median(lesser_lead) / _VIVID_LEAD, 0, 1)),
        "leads_agree": float(agreement),
    }


def _sample(image: NDArray[np.uint8]) -> NDArray[np.uint8]:
    step = math.ceil(math.sqrt(image.shape[0] * image.shape[1] / _SAMPLE_PIXELS))
    return image[::step, ::step]


def _shares(density: NDArray[np.float32]) -> NDArray[np.float32]:
    """Rows of red's, green's and blue's share of each stained pixel's absorbance."""
    total = _across_channels(np.add, density)
    # The palest pixels are fat and lumina, whose colour is noise.
    stained = total >= np.percentile(total, 40)
    return np.asarray(density[stained].T / np.maximum(total[stained], 0.02))


def _correlation(first: NDArray[np.float32], second: NDArray[np.float32]) -> float:
    """Pearson's, with outliers pulled in. It tends to 0 where the colour hardly varies."""
    clipped = [np.clip(lead, *np.percentile(lead, (5, 95))) for lead in (first, second)]
    covariance = np.cov(clipped, bias=True) + 1e-5 * np.eye(2)
    return float(covariance[0, 1] / math.sqrt(covariance[0, 0] * covariance[1, 1]))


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
    return "the tissue is blue, mauve or green without eosin, as in IHC or a special stain"
