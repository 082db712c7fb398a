"""A study's tables and its figure."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import get_args

import numpy as np
from matplotlib.figure import Figure

from msi_core.atomic import atomic_file
from msi_core.palette import GREY, MSI_H_COLOUR, MSS_COLOUR
from msi_core.statistics.auc import auc
from msi_core.tables import write_table
from ngs_msi.result import NGS_COLUMNS, LengthClass, ngs_row
from ngs_msi.scoring import THRESHOLD, NetworkClass
from ngs_msi.studies.experiments import Study, Trial

_TRUTHS = {True: "MSI-H", False: "MSS", None: "unlabelled"}
_COLOURS = {"MSI-H": MSI_H_COLOUR, "MSS": MSS_COLOUR, "unlabelled": GREY}
_CALLS = ("MSI-H", "indeterminate", "MSS", "not_assessable")

Rows = list[dict[str, object]]


def write_report(study: Study, trials: Sequence[Trial], folder: Path) -> Rows:
    """Write trials.csv, summary.csv, concordance.csv and scores.png; return the summary."""
    synthetic = any(trial.result.synthetic for trial in trials)
    columns = ("condition", "label", "network_score", "network_class", *NGS_COLUMNS)
    write_table(folder / "trials.csv", columns, map(_trial_row, trials))
    summary = [row | {"synthetic": synthetic} for row in summarise(trials)]
    agreement = [row | {"synthetic": synthetic} for row in concordance(trials)]
    write_table(folder / "summary.csv", list(summary[0]), summary)
    write_table(folder / "concordance.csv", list(agreement[0]), agreement)
    with atomic_file(folder / "scores.png") as draft:
        _plot(study, trials, synthetic).savefig(draft, dpi=110)
    return summary


def summarise(trials: Sequence[Trial]) -> Rows:
    """For each condition and label: the calls, and the network's own classes and AUC."""
    rows: Rows = []
    for condition, under in _by_condition(trials).items():
        scored = [(t.network.score, t.case.is_msi) for t in under if t.network]
        known = [(score, is_msi) for score, is_msi in scored if is_msi is not None]
        has_both = len({is_msi for _, is_msi in known}) == 2
        area = auc([score for score, _ in known], [msi for _, msi in known]) if has_both else None
        for truth, label in _TRUTHS.items():
            group = [trial for trial in under if trial.case.is_msi is truth]
            calls = Counter[str](trial.result.call for trial in group)
            classes = Counter(trial.network.network_class for trial in group if trial.network)
            if group:
                rows.append(
                    {"condition": condition, "label": label, "trials": len(group)}
                    | {call: calls[call] for call in _CALLS}
                    | {f"network_{name}": classes[name] for name in get_args(NetworkClass)}
                    | {"network_auc": area}
                )
    return rows


def concordance(trials: Sequence[Trial]) -> Rows:
    """For each condition, the three-by-three table of network against length test."""
    rows: Rows = []
    for condition, under in _by_condition(trials).items():
        cells = Counter(
            (t.network.network_class, t.result.length_class) for t in under if t.network
        )
        rows += [
            {"condition": condition, "network": network}
            | {f"length_{name}": cells[network, name] for name in get_args(LengthClass)}
            for network in get_args(NetworkClass)
        ]
    return rows


def _by_condition(trials: Sequence[Trial]) -> dict[str, list[Trial]]:
    groups: dict[str, list[Trial]] = {}
    for trial in trials:
        groups.setdefault(trial.condition, []).append(trial)
    return groups


def _trial_row(trial: Trial) -> dict[str, object]:
    return {
        "condition": trial.condition,
        "label": _TRUTHS[trial.case.is_msi],
        "network_score": trial.network and trial.network.score,
        "network_class": trial.network and trial.network.network_class,
        **ngs_row(trial.case.case_id, trial.result),
    }


def _plot(study: Study, trials: Sequence[Trial], synthetic: bool) -> Figure:
    figure = Figure(figsize=(11, 4.2), layout="constrained")
    figure.suptitle(f"Study of {study.name}" + (": SYNTHETIC (simulated)" if synthetic else ""))
    scores, percents = figure.subplots(1, 2)
    groups = _by_condition(trials)
    for position, under in enumerate(groups.values()):
        ordered = sorted(under, key=lambda trial: _TRUTHS[trial.case.is_msi])
        places = np.linspace(position - 0.35, position + 0.35, len(under) + 2)[1:-1]
        for x, trial in zip(places, ordered, strict=True):
            colour = _COLOURS[_TRUTHS[trial.case.is_msi]]
            if trial.network:
                scores.vlines(x, trial.network.low, trial.network.high, colour, linewidth=0.8)
                scores.plot(x, trial.network.score, ".", color=colour)
            if trial.result.unstable_percent is not None:
                percents.plot(x, trial.result.unstable_percent, ".", color=colour)
    for label in sorted({_TRUTHS[trial.case.is_msi] for trial in trials}):
        percents.plot([], [], ".", color=_COLOURS[label], label=label)
    figure.legend(title="Label", loc="outside right upper")
    scores.axhline(THRESHOLD, color="grey", linestyle=":")
    scores.set(ylabel="The network's own score, with its interval", ylim=(-0.03, 1.03))
    percents.set(ylabel="Unstable loci in the length test (%)")
    for axes in (scores, percents):
        axes.set(xlabel=study.axis, xlim=(-0.5, len(groups) - 0.5))
        axes.set_xticks(range(len(groups)), list(groups))
    return figure
