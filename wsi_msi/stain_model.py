"""Whether some tissue is stained with H&E, from the colours of its pixels alone.

No single colour tells: a colour-corrected counterstain is as mauve as a dull H&E, and a red
chromogen as red as blood. What tells is which colours lie at which depth of stain. In H&E even the
pale tissue holds eosin, which absorbs green more than red and blue, and the dark tissue adds
haematoxylin or blood. In IHC the pale tissue is blue-grey, and the dark is brown or red. So the
pixels are banded by depth, and a small network weighs the range of colours in each band.
"""

import functools
import math
from enum import IntEnum
from itertools import pairwise
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from msi_core.records import Record

Floats = NDArray[np.floating]

WEIGHTS_FILE = Path(__file__).with_suffix(".json")
"""Written by `recipes/stain_check.py`."""
_SURE_LOG_ODDS, _RULED_OUT_LOG_ODDS = math.log(4), -math.log(80)

# Fat and lumina, whose colour is noise, are under both this depth and this share of a deep pixel's.
_UNSTAINED_DEPTH, _UNSTAINED_SHARE = 0.2, 0.3
# Quantiles of depth.
_BAND_EDGES = (0.1, 0.45, 0.75, 0.93, 1.0)
_COLOUR_QUANTILES = np.array([0.1, 0.5, 0.9])
# Differences between the absorbances of red, green and blue.
_COLOUR_AXES = np.array(
    [
        [-1, 1, 0],  # cyan to red
        [0, 1, -1],  # yellow to violet
        [-0.5, 1, -0.5],  # green to magenta
        [-1, 0, 1],  # blue to orange
    ],
    np.float32,
)
# Added to a pixel's absorbance, so that one with hardly any stain counts as grey.
_NOISE_DENSITY = 0.05
# Stains differ most among dull colours, so those more vivid than this are put on a log scale.
_DULL_COLOUR = 0.1
# The share of a pixel's depth by which green leads both red and blue, where there is plainly eosin.
_EOSIN_LEAD = 0.1
# The natural-log green absorbance that a quarter of the tissue must reach.
_FADED_BELOW_DENSITY = 0.12


class Verdict(IntEnum):
    """How surely the colours are those of H&E."""

    RULED_OUT = 0
    """A case can be judged without this slide."""
    UNLIKELY = 1
    POSSIBLE = 2
    """A laboratory that calls it H&E is to be believed."""
    HE = 3


class StainModel(Record):
    """A network with one hidden layer. Each row of `hidden_weights` is one unit."""

    hidden_weights: list[list[float]]
    hidden_biases: list[float]
    output_weights: list[float]
    output_bias: float

    def verdict(self, features: Floats) -> Verdict:
        """H&E takes odds of four to one, a bar that plain eosin and fading each lower fourfold.

        The network has seen few labs' H&E, and is never sure of a faded one. Plain eosin cannot
        pass outright, since a red chromogen may look like it.
        """
        log_odds, eosin = self.log_odds(features), _is_plainly_eosin(features)
        if log_odds >= _SURE_LOG_ODDS * (1 - eosin - is_faded(features)):
            return Verdict.HE
        if eosin or log_odds >= -_SURE_LOG_ODDS:
            return Verdict.POSSIBLE
        return Verdict.UNLIKELY if log_odds > _RULED_OUT_LOG_ODDS else Verdict.RULED_OUT

    def log_odds(self, features: Floats) -> float:
        """The network's own view: above zero for H&E."""
        hidden = np.maximum(np.dot(self.hidden_weights, features) + self.hidden_biases, 0)
        return float(hidden @ self.output_weights + self.output_bias)


@functools.cache
def shipped_model() -> StainModel:
    """The model that the product judges by."""
    return StainModel.model_validate_json(WEIGHTS_FILE.read_bytes())


def colour_features(density: Floats) -> Floats:
    """Each band's colours and depth, then the stain's strength, from (pixel, channel) densities."""
    depth = np.maximum(density.sum(axis=1), 0) + _NOISE_DENSITY
    colours = np.arcsinh(np.clip(_COLOUR_AXES @ density.T / depth, -1, 1) / _DULL_COLOUR)
    palest_first = np.argsort(depth, kind="stable")
    deep = depth[palest_first[int(0.9 * len(depth))]]
    stained = palest_first[depth[palest_first] >= min(_UNSTAINED_DEPTH, _UNSTAINED_SHARE * deep)]
    features, log_depths = [], []
    for start, stop in pairwise(_BAND_EDGES):
        band = stained[int(start * len(stained)) : int(stop * len(stained)) + 1]
        # Several times faster than np.quantile.
        ranks = (_COLOUR_QUANTILES * len(band)).astype(int)
        low, median, high = np.sort(colours[:, band])[:, ranks].T
        features += [median, median - low, high - median]
        log_depths.append(np.log(depth[band[len(band) // 2]]))
    strength = np.sort(density[:, 1])[int(0.75 * len(density))]
    return np.concatenate([*features, np.diff(log_depths, prepend=0), [strength]])


def is_faded(features: Floats) -> bool:
    """Whether three quarters of the tissue absorb hardly any green."""
    return bool(features[-1] < _FADED_BELOW_DENSITY)


def _is_plainly_eosin(features: Floats) -> bool:
    """Whether nearly all of the paler half is magenta, and the darker half leans that way."""
    bands = len(_BAND_EDGES) - 1
    median, spread_below, _ = features[: -bands - 1].reshape(bands, 3, -1).swapaxes(0, 1)
    lowest_colours = _DULL_COLOUR * np.sinh(median - spread_below)
    # The first two axes are green's leads on red and on blue.
    lead_by_band = lowest_colours[:, :2].min(axis=1)
    return bool(lead_by_band[:2].min() > _EOSIN_LEAD and lead_by_band.min() > 0)
