"""The colours of heatmaps, wherever they are shown."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from msi_core.drawing import Colour
from wsi_msi.geometry import Rgb

MARKER_COLOUR: Colour = (20, 20, 20)
UNSCORED_COLOUR: Colour = (150, 150, 150)
TISSUE_OUTLINE_COLOUR: Colour = (0, 130, 100)

_STEPS = 256
# Even steps in CIELAB from (38, 8, -52) through (95, 0, 2) to (45, 48, 56).
_EVIDENCE_RAMP = (
    *((0, 91, 174), (87, 125, 191), (143, 161, 206), (193, 200, 222)),
    (242, 240, 237),
    *((239, 197, 177), (228, 154, 120), (211, 110, 65), (189, 64, 1)),
)


@dataclass(frozen=True)
class Scale:
    """Maps values to colours."""

    colours: Rgb
    """With axes (step, channel), from `low` to `high`."""
    low: float
    high: float
    logarithmic: bool = False

    def position(self, values: ArrayLike) -> NDArray[np.float64]:
        """From 0 at `low` to 1 at `high`."""
        points = np.clip(values, self.low, self.high)
        if self.logarithmic:
            return np.asarray(np.log(points / self.low) / np.log(self.high / self.low))
        return np.asarray((points - self.low) / (self.high - self.low))

    def __call__(self, values: ArrayLike) -> Rgb:
        steps = np.rint(self.position(values) * (_STEPS - 1)).astype(int)
        return np.asarray(self.colours[steps])


def attention_scale(multiples: NDArray[np.float64]) -> Scale:
    """Viridis, around an even share. It never narrows so far that flat attention looks varied."""
    reach = _reach(np.log2(np.maximum(multiples, 1e-6)), least=1.0)
    ramp = np.arange(_STEPS, dtype=np.uint8)[:, None]
    colours = cv2.applyColorMap(ramp, cv2.COLORMAP_VIRIDIS)[:, 0, ::-1]
    return Scale(colours, 2 ** -min(reach, 5), 2 ** min(reach, 5), logarithmic=True)


def evidence_scale(evidence: NDArray[np.float64]) -> Scale:
    """Blue against MSI-high and orange for it, from a pale middle."""
    reach = _reach(evidence, least=1.0)
    steps = np.linspace(0, len(_EVIDENCE_RAMP) - 1, _STEPS)
    channels = [np.interp(steps, range(len(ramp)), ramp) for ramp in np.transpose(_EVIDENCE_RAMP)]
    return Scale(np.rint(np.stack(channels, axis=1)).astype(np.uint8), -reach, reach)


def _reach(values: NDArray[np.float64], least: float) -> float:
    """A whole number that covers all but the most extreme values."""
    return float(max(np.ceil(np.percentile(np.abs(values), 97)), least)) if len(values) else least
