"""A model's validation in words, for the terminal and the report."""

from msi_screen.pages.wording import decimal, interval, percent, percent_interval
from wsi_msi.model import Discrimination, SlideModel


def auc_sentence(result: Discrimination) -> str:
    """An AUC with its interval and its cases."""
    return (
        f"AUC {decimal(result.auc)} (95% CI {interval(result.auc_ci)}) "
        f"on {result.cases:,} cases, {result.positives:,} MSI-H"
    )


def threshold_sentence(model: SlideModel) -> str:
    """The operating point, or why there is none."""
    point = model.operating_point
    if point is None:
        return f"No threshold was set: {model.validation.no_threshold}."
    return (
        f"Threshold {point.threshold:.3g}, for a sensitivity of "
        f"{percent(point.target_sensitivity, 0)}: sensitivity {percent(point.sensitivity)} "
        f"(95% CI {percent_interval(point.sensitivity_ci)}), specificity "
        f"{percent(point.specificity)} ({percent_interval(point.specificity_ci)})."
    )
