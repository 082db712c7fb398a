"""The chart that sets a case's score against the threshold, the run and the model's members."""

import numpy as np

from msi_screen.exports.explanation import member_scores, score_text
from msi_screen.pages.content import Picture
from msi_screen.pages.render import render_page
from msi_screen.runs.views import CaseView
from msi_screen.runs.worklist import Worklist
from msi_screen.summary.score_axis import ScoreAxis
from msi_screen.triage import Triage

_LEFT_PX, _RIGHT_PX = 8, 332
_BINS = 36


class ScoreChart:
    """Built once for a run. Drawing a case then takes the same time, however large the run."""

    def __init__(self, worklist: Worklist) -> None:
        self._scores = np.sort([view.score for view in worklist.cases if view.score is not None])
        self.ranked_cases = len(self._scores)

    def draw(self, view: CaseView) -> Picture | None:
        """As SVG, or None for a case with no score."""
        if view.score is None:
            return None
        point = view.model.spec.operating_point
        # An unvalidated case must not be seen to lie under a threshold.
        threshold = point.threshold if point and view.triage is not Triage.UNVALIDATED else None
        members = member_scores(view)
        shown = [*members, self._scores[0], self._scores[-1], threshold or view.score]
        axis = ScoreAxis(min(shown), max(shown), _LEFT_PX, _RIGHT_PX)
        svg = render_page(
            "msi_screen.exports",
            "score_chart.svg",
            title="",
            axis=axis,
            bars=axis.bars(self._scores, _BINS),
            case=axis.place(view.score),
            members=[axis.place(score) for score in members],
            threshold=threshold,
        )
        against = "" if threshold is None else f" and the threshold of {threshold:.3g}"
        caption = (
            f"This case’s score of {score_text(view.score)}, with each member’s, "
            f"against the run’s {self.ranked_cases:,} scored cases{against}."
        )
        return Picture.of(svg.encode(), "image/svg+xml", caption)
