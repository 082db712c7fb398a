"""The validation report's figures."""

from collections.abc import Callable, Sequence
from typing import cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import Collection
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from msi_core.palette import COLOURS, GREY, INK, MSI_H_COLOUR, MSS_COLOUR
from msi_core.statistics.cohort import Cohort, Estimate, Floats
from msi_core.statistics.ranking import Ranking, Tally
from msi_screen.evaluation.clinical import Subgroup, is_probability
from msi_screen.evaluation.covariates import Covariate
from msi_screen.evaluation.metrics import Comparison, Metrics, Reliability
from msi_screen.pages import wording
from msi_screen.pages.charts import chart, short_label
from msi_screen.pages.content import Picture

_MOST_SUBGROUPS_DRAWN = 6
_MOST_CASES_AS_DOTS = 100
_FEWEST_CASES_A_VIOLIN = 8
_LINE_STYLES = ("-", "--", "-.", ":")  # So that curves also differ on a grey printout.
_CURVE_COLOURS = (INK, *COLOURS[2:6], GREY)  # Not those that stand for MSS and MSI-H.
_MARGINS = {"left": 0.07, "right": 0.985, "bottom": 0.15, "top": 0.92, "wspace": 0.2}
_CLASSES = (("MSS", False, MSS_COLOUR), ("MSI-H", True, MSI_H_COLOUR))


def discrimination(cohort: Cohort, metrics: Metrics) -> Picture:
    def draw(figure: Figure) -> None:
        roc, precision = figure.subplots(1, 2)
        _roc_axes(roc)
        _roc_band(roc, cohort)
        _roc_curve(roc, cohort, _auc_text(Estimate(metrics.auc, metrics.auc_ci)))
        targets = [point for point in metrics.operating_points if point.target_sensitivity]
        fixed = [point for point in metrics.operating_points if not point.target_sensitivity]
        for points, marker, colour in ((targets, "o", COLOURS[2]), (fixed, "D", MSI_H_COLOUR)):
            if points:
                x = [1 - point.specificity.value for point in points]
                y = [point.sensitivity.value for point in points]
                name = "Target sensitivities" if points is targets else points[0].rule
                roc.plot(x, y, marker, color=colour, markersize=5.5, label=name)
        roc.legend(loc="lower right")
        _precision_recall(precision, cohort, metrics)

    caption = (
        "ROC curve, with a 95% band for the specificity at each sensitivity, and "
        "precision-recall curve. Grey dashes mark chance."
    )
    return _chart(draw, caption)


def calibration(cohort: Cohort, reliability: Reliability | None) -> Picture:
    def draw(figure: Figure) -> None:
        panels = figure.subplots(1, 2 if reliability else 1, squeeze=False)[0]
        edges = np.histogram_bin_edges(cohort.scores, 30).tolist()
        for name, positive, colour in _CLASSES:
            side = cohort.subset(cohort.labels == positive)
            shares, _ = np.histogram(side.scores, edges, weights=side.weights / side.weights.sum())
            panels[0].stairs(shares, edges, fill=True, color=colour, alpha=0.2)
            panels[0].stairs(shares, edges, color=colour, linewidth=1.3, label=name)
        panels[0].set(title="Scores by status", xlabel="Score", ylabel="Share of the class")
        panels[0].yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        panels[0].legend()
        if reliability:
            _reliability(panels[1], reliability)

    caption = "The scores of each class."
    if reliability:
        caption += (
            " Beside them, the observed rate of MSI-H in groups of equal size, with exact 95% "
            "intervals. Scores that are true probabilities lie on the diagonal."
        )
    return _chart(draw, caption)


def subgroups(cohort: Cohort, covariate: Covariate, results: Sequence[Subgroup]) -> Picture | None:
    """None if the column does not divide the cases."""
    known = [result for result in results if result.name in covariate.subgroups]
    if len(known) < 2:
        return None
    largest = sorted(known, key=lambda result: (result.auc is None, -result.n))
    drawn = [result for result in known if result in largest[:_MOST_SUBGROUPS_DRAWN]]

    parts = [(result, cohort.subset(covariate.subgroups[result.name])) for result in drawn]

    def draw(figure: Figure) -> None:
        roc, violins = figure.subplots(1, 2, width_ratios=(1, 1.3))
        _subgroup_curves(roc, covariate.title, parts)
        _subgroup_violins(violins, parts)

    caption = (
        f"{covariate.title}: ROC curves, and scores with their medians, numbers of cases and "
        f"Mann-Whitney p. Up to {_MOST_CASES_AS_DOTS} cases are also drawn as dots."
    )
    if len(drawn) < len(known):
        caption += f" {len(drawn)} of the {len(known)} subgroups are drawn; the table has all."
    return _chart(draw, caption)


def comparison(cohort: Cohort, second: Floats, name: str, result: Comparison) -> Picture:
    paired = np.isfinite(second)
    first, second = cohort.subset(paired), second[paired]

    def draw(figure: Figure) -> None:
        roc, scatter = figure.subplots(1, 2)
        _roc_axes(roc)
        _roc_curve(roc, first, f"{short_label(name)}: {_auc_text(result.first_auc)}")
        label = f"{short_label(result.name)}: {_auc_text(result.second_auc)}"
        _roc_curve(roc, first.rescored(second), label, 1)
        roc.legend(loc="lower right")
        for status, positive, colour in _CLASSES:
            side = first.labels == positive
            scatter.plot(
                first.scores[side],
                second[side],
                "^" if positive else "o",
                color=colour,
                markersize=float(np.clip(100 / side.sum() ** 0.5, 1.5, 5)),
                markeredgewidth=0,
                alpha=0.65,
                rasterized=len(second) > 2000,
                label=status,
            )
        if is_probability(first.scores) and is_probability(second):
            scatter.axline((first.scores.min(),) * 2, slope=1, ls="--", color=GREY, linewidth=0.8)
        r = result.pearson_r
        title = f"Pearson R {_with_interval(r)}" if r else "The two scores of each case"
        scatter.set(title=title, xlabel=short_label(name, 50))
        scatter.set_ylabel(short_label(result.name, 50))
        scatter.legend(loc="upper left")

    return _chart(draw, "ROC curves and the two scores of each case that has both.")


def _chart(draw: Callable[[Figure], None], caption: str) -> Picture:
    return chart(draw, caption, size_in=(9.0, 4.0), margins=_MARGINS)


def _auc_text(auc: Estimate) -> str:
    return f"AUC {_with_interval(auc)}"


def _with_interval(estimate: Estimate) -> str:
    return f"{wording.decimal(estimate.value)} ({wording.interval(estimate.ci)})"


def _p_text(p_value: float | None) -> str:
    if p_value is None:
        return "one class"
    return f"p = {wording.p_value(p_value)}".replace("= <", "< ")


def _unit_square(axes: Axes, title: str, xlabel: str, ylabel: str) -> None:
    axes.set(title=title, xlabel=xlabel, ylabel=ylabel, xlim=(-0.01, 1.01), ylim=(-0.01, 1.02))


def _roc_axes(axes: Axes, title: str = "ROC") -> None:
    _unit_square(axes, title, "1 − specificity", "Sensitivity")
    axes.plot([0, 1], [0, 1], "--", color=GREY, linewidth=0.8)


def _roc_curve(axes: Axes, cohort: Cohort, label: str, place: int = 0) -> None:
    tally = Ranking(cohort).observed
    # Each threshold has a corner before its cases and one after; tied cases make that a slope.
    x = np.hstack([tally.false_positives - tally.negatives_at, tally.false_positives]).ravel()
    y = np.hstack([tally.true_positives - tally.positives_at, tally.true_positives]).ravel()
    axes.plot(
        np.r_[0, x / tally.negatives, 1],
        np.r_[0, y / tally.positives, 1],
        linestyle=_LINE_STYLES[place % len(_LINE_STYLES)],
        color=_CURVE_COLOURS[place],
        label=label,
    )


def _roc_band(axes: Axes, cohort: Cohort) -> None:
    levels = np.linspace(0, 1, 201)

    def false_alarm_rates(tally: Tally) -> Floats:
        # Read each resample's own curve, which crosses a run of tied cases on a slope.
        rows = tally.reaching(levels)
        sensitivity, specificity = tally.rates(rows)
        positives = np.take_along_axis(tally.positives_at, rows, axis=0) / tally.positives
        negatives = np.take_along_axis(tally.negatives_at, rows, axis=0) / tally.negatives
        return 1 - specificity - negatives * (sensitivity - levels[:, None]) / positives

    low, high = np.nanpercentile(Ranking(cohort).resample(false_alarm_rates), (2.5, 97.5), axis=1)
    axes.fill_betweenx(levels, low, high, color=_CURVE_COLOURS[0], alpha=0.15, linewidth=0)


def _precision_recall(axes: Axes, cohort: Cohort, metrics: Metrics) -> None:
    tally = Ranking(cohort).observed
    recall = (tally.true_positives / tally.positives).ravel()
    precision = (tally.true_positives / (tally.true_positives + tally.false_positives)).ravel()
    area = metrics.average_precision
    label = f"Average precision {_with_interval(area)}"
    _unit_square(axes, "Precision-recall", "Recall (sensitivity)", "Precision (PPV)")
    axes.step(np.r_[0, recall], np.r_[precision[0], precision], where="pre", color=INK, label=label)
    prevalence = f"Prevalence {wording.percent(metrics.prevalence)}"
    axes.axhline(metrics.prevalence, linestyle="--", color=GREY, linewidth=0.8, label=prevalence)
    axes.legend(loc="upper right" if area.value < 0.55 else "center left")


def _reliability(axes: Axes, reliability: Reliability) -> None:
    scores = [group.mean_score for group in reliability.bins]
    lows, highs = zip(*(group.rate.ci for group in reliability.bins), strict=True)
    top = min(1.0, 1.1 * max(*scores, *highs))
    axes.plot([0, top], [0, top], "--", color=GREY, linewidth=0.8)
    axes.vlines(scores, lows, highs, linewidth=1)
    axes.plot(scores, [group.rate.value for group in reliability.bins], "o", markersize=4.5)
    axes.set(title="Calibration", xlabel="Mean score", ylabel="Observed rate of MSI-H")


def _subgroup_curves(axes: Axes, title: str, parts: Sequence[tuple[Subgroup, Cohort]]) -> None:
    _roc_axes(axes, short_label(title, 40))
    for place, (result, cases) in enumerate(parts):
        if result.auc:
            name = short_label(result.name.removesuffix(" (lowest quartile)"), 20)
            # A wider legend would cover the curves. The table has every interval.
            has_room = len(parts) <= 3 and all(len(other.name) <= 8 for other, _ in parts)
            area = _auc_text(result.auc) if has_room else f"AUC {result.auc.value:.3f}"
            _roc_curve(axes, cases, f"{name}: {area}", place)
    if curves := axes.lines[1:]:  # Named outright, or a name that starts with "_" is skipped.
        names = [str(curve.get_label()) for curve in curves]
        axes.legend(curves, names, loc="lower right", frameon=True, edgecolor="none")


def _subgroup_violins(axes: Axes, parts: Sequence[tuple[Subgroup, Cohort]]) -> None:
    ticks = []
    for place, (result, cases) in enumerate(parts):
        for _, positive, colour in _CLASSES:
            x = place + (0.2 if positive else -0.2)
            scores = cases.scores[cases.labels == positive]
            _violin(axes, scores, x, colour)
            foot = axes.get_xaxis_transform()
            axes.text(x, 0.015, f"{scores.size:,}", transform=foot, ha="center", fontsize=7.5)
        name = short_label(result.name, 60 // len(parts), lines=2)
        ticks.append(f"{name}\n{_p_text(result.mann_whitney_p)}")
    for name, _, colour in _CLASSES:
        axes.plot([], [], "s", color=colour, label=name)
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, borderaxespad=0)
    axes.margins(y=0.08)
    axes.set(title="Scores by status", ylabel="Score", xlim=(-0.6, len(parts) - 0.4))
    axes.set_xticks(range(len(parts)), ticks)
    axes.grid(visible=False, axis="x")


def _violin(axes: Axes, scores: Floats, x: float, colour: str) -> None:
    if scores.size == 0:
        return
    has_shape = scores.size >= _FEWEST_CASES_A_VIOLIN and np.ptp(scores) > 0
    if has_shape:
        # Evenly spaced quantiles have the shape of all the scores, and are quick to smooth.
        sample = np.quantile(scores, np.linspace(0, 1, min(scores.size, 1000)))
        parts = axes.violinplot(sample, [x], widths=0.36, showextrema=False, points=60)
        for body in cast(list[Collection], parts["bodies"]):
            body.set(facecolor=colour, alpha=0.35, edgecolor=colour)
    if scores.size <= _MOST_CASES_AS_DOTS:
        offsets = np.random.default_rng(0).uniform(-0.07, 0.07, scores.size)
        axes.plot(x + offsets, scores, "o", color=colour, markersize=2.5, markeredgewidth=0)
    axes.plot([x - 0.12, x + 0.12], [np.median(scores)] * 2, color=INK, linewidth=1.4)
