"""The chart that sets a case's score against the threshold, the run and the model's members."""

import functools
import math

import jinja2
import numpy as np

from msi_screen.exports.explanation import member_scores, score_text
from msi_screen.pages.content import Picture
from msi_screen.pages.wording import decimal
from msi_screen.runs.views import CaseView
from msi_screen.runs.worklist import Worklist
from msi_screen.triage import Triage

_LEFT, _RIGHT, _BAR_HEIGHT = 8, 332, 44
_BINS = 36
_TICKS = (0.5, 0.1, 0.9, 0.01, 0.99, 0.001, 0.999, 0.3, 0.7, 0.0001, 0.9999)  # the best first
_TICK_GAP = 38
_MOST_LOGIT = 14.0


class ScoreChart:
    """Built once for a run. Its axis is the logit, on which scores near 0 and 1 stay apart."""

    def __init__(self, worklist: Worklist) -> None:
        self._logits = _logit([view.score for view in worklist.cases if view.score is not None])
        self.ranked_cases = len(self._logits)

    def draw(self, view: CaseView) -> Picture | None:
        """As SVG, or None for a case with no score."""
        if view.score is None:
            return None
        point = view.model.spec.operating_point
        # An unvalidated case must not be seen to lie under a threshold.
        threshold = point.threshold if point and view.triage is not Triage.UNVALIDATED else None
        members = member_scores(view)
        shown = _logit([*members, view.score if threshold is None else threshold])
        low = min(shown.min(), self._logits.min()) - 0.6
        high = max(shown.max(), self._logits.max()) + 0.6

        def place(score: float) -> float:
            return round(float(np.interp(_logit([score])[0], (low, high), (_LEFT, _RIGHT))), 1)

        counts, _ = np.histogram(self._logits, _BINS, (low, high))
        bin_width = (_RIGHT - _LEFT) / _BINS
        # By the root of the count, so that a few high scores show beside thousands of low ones.
        bars = [
            (_LEFT + index * bin_width, max(_BAR_HEIGHT * math.sqrt(count / counts.max()), 2))
            for index, count in enumerate(counts)
            if count
        ]
        ticks: dict[float, float] = {}
        for tick in _TICKS:
            x = place(tick)
            if _LEFT + 10 < x < _RIGHT - 10 and all(abs(x - at) > _TICK_GAP for at in ticks):
                ticks[x] = tick
        svg = _template().render(
            left=_LEFT,
            right=_RIGHT,
            bars=bars,
            bar_width=bin_width - 1,
            ticks=ticks,
            case=place(view.score),
            members=[place(score) for score in members],
            threshold=None if threshold is None else place(threshold),
            threshold_text=decimal(threshold),
        )
        against = "" if threshold is None else f" and the threshold of {decimal(threshold)}"
        caption = (
            f"This case’s score of {score_text(view.score)}, with each member’s, "
            f"against the run’s {self.ranked_cases:,} scored cases{against}."
        )
        return Picture.of(svg.encode(), "image/svg+xml", caption)


def _logit(scores: list[float]) -> np.typing.NDArray[np.float64]:
    shares = np.array(scores, float)
    with np.errstate(divide="ignore"):
        return np.asarray(np.log(shares / (1 - shares)).clip(-_MOST_LOGIT, _MOST_LOGIT))


@functools.cache
def _template() -> jinja2.Template:
    # By hand, since matplotlib would keep a reviewer waiting at every case.
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("msi_screen.exports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    return environment.get_template("score_chart.svg")
