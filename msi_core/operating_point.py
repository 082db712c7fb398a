"""A threshold, and what was measured about it on cases that the model never trained on."""

from msi_core.records import Record

Interval = tuple[float, float]


class ScoreBand(Record):
    """How often cases with a score from `low` up to `high` were MSI-H."""

    low: float
    high: float
    cases: int
    positives: int
    rate: float
    """The share that was MSI-H, reweighted where the labelled cases were a weighted sample."""
    rate_ci: Interval


class OperatingPoint(Record):
    """A case is flagged if its calibrated score is at least `threshold`. Intervals are 95%."""

    threshold: float
    target_sensitivity: float
    sensitivity: float
    sensitivity_ci: Interval
    specificity: float
    specificity_ci: Interval
    auc: float
    auc_ci: Interval
    cases: int
    positives: int
    prevalence: float
    logit_sd: float
    """The cohort's spread of mean member logits: the yardstick for "near the threshold"."""
    score_quantiles: tuple[float, ...]
    """The cohort's scores at every percentile from 0 to 100, from which drift is measured."""
    bands: tuple[ScoreBand, ...]


class NoThreshold(Record):
    """Why some labelled cases cannot support a threshold."""

    code: str
    """A short, fixed name for the kind of cause."""
    reason: str
    """The cause and the remedy, in words for a user."""
