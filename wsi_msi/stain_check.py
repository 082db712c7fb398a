"""Tells H&E from other stains by the colour of the tissue on an overview."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from wsi_msi.geometry import Rgb
from wsi_msi.segmenter.segment import Region
from wsi_msi.settings import SlideHints
from wsi_msi.stain_model import Floats, Verdict, colour_features, is_faded, shipped_model

_IMAGE_SAMPLES, _TISSUE_SAMPLES = 15_000, 4_000
_LEAST_TISSUE_PIXELS = 30
_USUAL_GLASS = 245.0
_NO_HINTS = SlideHints()
_OTHER_COLOURS = "its colours are those of IHC, a special stain or a greyscale scan"


@dataclass(frozen=True)
class StainJudgement:
    """What the stain looks like. `reason` is empty for H&E of ordinary strength."""

    is_he: bool
    faded: bool
    reason: str
    dark_field: bool = False
    doubtful: bool = False
    """It is refused but may be H&E, so its case cannot be called low risk."""


def judge_stain(
    rgb: Rgb,
    mask: NDArray[np.uint8],
    hints: SlideHints = _NO_HINTS,
    *,
    file_denies_he: bool = False,
) -> StainJudgement:
    """Judge an sRGB overview with its mask of Region values.

    A bright slide without tissue gives no evidence against H&E: refuse it for its lack of tissue.
    """
    if _is_dark_field(_sample(rgb).reshape(-1, 3)):
        return _not_he("the image is dark-field, as in fluorescence", dark_field=True)
    if hints.other_stain:
        return _not_he(f"the sheet gives it as {hints.other_stain}")
    if file_denies_he and not hints.known_he:
        return _not_he("its DICOM header names another")
    density = tissue_density(rgb, mask)
    if len(density) < _LEAST_TISSUE_PIXELS:
        return StainJudgement(is_he=True, faded=False, reason="")
    features = colour_features(density)
    verdict, faded = shipped_model().verdict(features), is_faded(features)
    if verdict is Verdict.RULED_OUT:
        return _not_he(_OTHER_COLOURS)
    if verdict >= (Verdict.POSSIBLE if hints.known_he else Verdict.HE):
        return StainJudgement(is_he=True, faded=faded, reason="the stain is faded" * faded)
    doubt = f"is probably not H&E: {_OTHER_COLOURS}"
    if verdict is Verdict.POSSIBLE:
        doubt = "may not be H&E; if it is, write H&E in a case sheet's stain column"
    reason = f"the stain {'is faded and ' * faded}{doubt}"
    return StainJudgement(is_he=False, faded=faded, reason=reason, doubtful=True)


def tissue_density(rgb: Rgb, mask: NDArray[np.uint8]) -> Floats:
    """The natural-log absorbance, against the slide's own glass, of a sample of tissue pixels."""
    # The grid follows the tissue's area, since a biopsy may lie on a huge canvas.
    tissue_px = np.count_nonzero(mask[::8, ::8] == Region.TISSUE) * 8**2
    step = max(round(math.sqrt(tissue_px / _TISSUE_SAMPLES)), 1)
    grid = mask[::step, ::step]
    rows, columns = np.unravel_index(np.flatnonzero(grid == Region.TISSUE), grid.shape)
    tissue = rgb[rows * step, columns * step]
    glass = bare_glass(rgb, mask)
    return np.asarray(np.log((glass + 1) / (tissue + np.float32(1))), np.float32)


def _not_he(evidence: str, *, dark_field: bool = False) -> StainJudgement:
    reason = f"the stain is not H&E: {evidence}"
    return StainJudgement(is_he=False, faded=False, reason=reason, dark_field=dark_field)


def _sample(image: NDArray[np.uint8]) -> NDArray[np.uint8]:
    step = math.ceil(math.sqrt(image.shape[0] * image.shape[1] / _IMAGE_SAMPLES))
    return image[::step, ::step]


def _is_dark_field(pixels: Rgb) -> bool:
    """Mostly black, and what is lit is not pale, as glass and tissue within black padding are."""
    dimmest = pixels.min(axis=1)
    scanned = dimmest < 255
    dark = pixels.max(axis=1) < 60
    pale = scanned & (dimmest > 110)
    lit = scanned & ~dark
    # Where a fluorophore glows, some channel is still black.
    mostly_dark = np.sum(dark | (dimmest < 25)) > max(0.3 * scanned.sum(), 0.1 * len(pixels))
    return bool(mostly_dark and pale.sum() <= 0.1 * lit.sum())


def bare_glass(rgb: Rgb, mask: NDArray[np.uint8]) -> Floats:
    """The colour of the lamp, which a tinted scan would otherwise add to the stain's."""
    background = _sample(rgb)[_sample(mask) == Region.BACKGROUND]
    dimmest = background.min(axis=1)
    glass = background[(dimmest > 150) & (dimmest < 255)]
    white = np.count_nonzero(dimmest == 255)
    if len(glass) < max(20, 0.02 * white):
        return np.full(3, 255 if white else _USUAL_GLASS, np.float32)
    return np.asarray(np.median(glass, axis=0), np.float32)
