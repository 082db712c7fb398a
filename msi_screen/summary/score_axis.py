"""The axis of every chart of scores: the logit, on which scores near 0 and 1 stay apart."""

import math

import numpy as np
from numpy.typing import ArrayLike

from msi_core.pooling import sigmoid

# The best first, since those that would crowd are left out.
_TICKS = (0.5, 0.1, 0.9, 0.01, 0.99, 0.001, 0.999, 0.3, 0.7, 0.03, 0.97, 0.003, 0.0001, 0.9999)
_TICK_GAP_PX, _TICK_MARGIN_PX = 38, 10
_MARGIN_LOGIT = 0.6
_LEAST_SCORE = 1e-6


class ScoreAxis:
    """Runs from `left_px` to `right_px`, and has room for the scores from `least` to `most`."""

    def __init__(self, least: float, most: float, left_px: int, right_px: int) -> None:
        self.left_px, self.right_px = left_px, right_px
        self._low, self._high = _logit(least) - _MARGIN_LOGIT, _logit(most) + _MARGIN_LOGIT

    def place(self, score: float) -> float:
        share = (_logit(score) - self._low) / (self._high - self._low)
        return round(self.left_px + share * (self.right_px - self.left_px), 1)

    def ticks(self) -> dict[float, float]:
        """Round scores, by their places."""
        ticks: dict[float, float] = {}
        for score in _TICKS:
            x = self.place(score)
            inside = self.left_px + _TICK_MARGIN_PX < x < self.right_px - _TICK_MARGIN_PX
            if inside and all(abs(x - taken) > _TICK_GAP_PX for taken in ticks):
                ticks[x] = score
        return ticks

    def bars(self, ordered: ArrayLike, bins: int) -> list[tuple[float, float, float]]:
        """A histogram of ascending scores: each bar's place, width and share of the full height.

        A bar grows with the root of its count, so that a few high scores show beside thousands.
        """
        edges = sigmoid(np.linspace(self._low, self._high, bins + 1))
        counts = np.diff(np.searchsorted(ordered, edges[1:-1]), prepend=0, append=np.size(ordered))
        width, tallest = (self.right_px - self.left_px) / bins, int(counts.max())
        return [
            (round(self.left_px + index * width, 1), round(width - 1, 1), (count / tallest) ** 0.5)
            for index, count in enumerate(counts.tolist())
            if count
        ]


def _logit(score: float) -> float:
    score = min(max(score, _LEAST_SCORE), 1 - _LEAST_SCORE)
    return math.log(score / (1 - score))
