"""Reads a table of scores and labels, and accounts for every row of it."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from msi_core.errors import InputError, refuse_faults
from msi_core.labels import Label, is_definite, read_label
from msi_core.operating_point import NoThreshold
from msi_core.statistics.cohort import Cohort, Floats, Mask
from msi_core.statistics.verification import sampling_weights
from msi_core.tables import Row, Table, read_table
from msi_screen.columns import ALIASES, CLINICAL

_NO_CALL = ("not_assessable", "failed")
_ID_COLUMNS = ("case_id", "slide_id", "patient_id")

Places = NDArray[np.intp]


@dataclass(frozen=True)
class Columns:
    """Which columns to read, each named by `column_key`."""

    label: str
    score: str
    patient: str | None
    weight: str | None
    others: Sequence[str]


@dataclass(frozen=True)
class Accounting:
    """Each row is analysed, or is counted under the first of these reasons that applies."""

    rows: int
    no_label: int
    equivocal: int
    unscored_positives: int
    unscored_negatives: int


@dataclass(frozen=True)
class ScoredTable:
    table: Table
    columns: Columns
    patient_column: str | None
    places: Places
    """Of the analysed rows, in the order of `cohort`, which does not depend on the file's."""
    cohort: Cohort
    accounting: Accounting
    weighting: str | None
    """How the cases are weighted, in words, if they are."""
    lean_to_top: str | None
    """How the labels favour high scores, if they do and no weights make up for it."""

    def cells(self, column: str) -> list[str]:
        return list(np.array(self.table.column(column), dtype=object)[self.places])

    @property
    def synthetic(self) -> bool:
        marks = {cell.lower() for cell in set(self.table.column("synthetic"))}
        return bool(marks & {"true", "yes", "y", "1"})


def read_scored_table(path: Path, columns: Columns) -> ScoredTable:
    """Refuses a table with a faulty label or score, or without a scored case of each class."""
    needed = [columns.label, columns.score, columns.patient, columns.weight, *columns.others]
    faults: list[str] = []
    table = _read(path, [column for column in needed if column], CLINICAL, faults, columns.patient)
    labels = table.parsed(columns.label, _label, faults)
    scores = _scores(table, columns.score, faults)
    # A row that names no patient is known by its case, and failing that stands alone.
    id_columns = [c for c in (columns.patient or "patient_id", "case_id") if c in table.cells]
    ids = [""] * len(labels)
    for column in id_columns:
        if not all(ids):
            named = table.parsed(column, Row.identifier, faults)
            ids = [first or second or "" for first, second in zip(ids, named, strict=True)]
    refuse_faults(path, faults)

    accounting = _account(table, columns, labels, np.isfinite(scores))
    positive = np.array([label is Label.MSI_H for label in labels])
    analysed = np.isfinite(scores) & [is_definite(label) for label in labels]
    # Every cell breaks ties, so that not even the last bit of a sum depends on the file's order.
    keys = list(zip(ids, scores.tolist(), positive.tolist(), *table.cells.values(), strict=True))
    order = sorted(np.flatnonzero(analysed).tolist(), key=keys.__getitem__)
    ids, places = [ids[place] for place in order], np.array(order)
    is_new = [not id_ or id_ != before for before, id_ in zip(["", *ids], ids, strict=False)]

    weights, weighting, lean = _weigh(table, columns.weight, places, labels, scores)
    return ScoredTable(
        table,
        columns,
        patient_column=next(iter(id_columns), None),
        places=places,
        cohort=Cohort.of(scores[places], positive[places], np.cumsum(is_new), weights),
        accounting=accounting,
        weighting=weighting,
        lean_to_top=lean,
    )


def read_second_scores(scored: ScoredTable, column: str, path: Path | None) -> Floats:
    """Another score for each analysed row, from the same table or from `path`. NaN if none."""
    faults: list[str] = []
    table, places = scored.table, scored.places
    if path is not None:
        table = _read(path, [column], [scored.columns.label], faults)
        places = _matching_places(scored, table, faults)
    scores = _scores(table, column, faults)
    refuse_faults(table.path, faults)
    return np.append(scores, np.nan)[places]


def _read(
    path: Path,
    needed: Sequence[str],
    optional: Collection[str],
    faults: list[str],
    patient: str | None = None,
) -> Table:
    known = dict.fromkeys([*needed, *_ID_COLUMNS, *optional])
    ids = [*_ID_COLUMNS, patient] if patient else _ID_COLUMNS
    table = read_table(path, known, ids=ids, aliases=ALIASES, faults=faults)
    if absent := [column for column in dict.fromkeys(needed) if column not in table.cells]:
        present = ", ".join(filter(None, table.header))
        faults.append(
            f"it has no column {' or '.join(absent)}; it has: {present}. "
            "Name the right ones with options such as --label and --score"
        )
        refuse_faults(path, faults)
    return table


def _label(row: Row, column: str) -> Label | None:
    """A sequencing call may serve as the label, and then may say that there is none."""
    return None if row[column] in _NO_CALL else read_label(row, column)


def _scores(table: Table, column: str, faults: list[str]) -> Floats:
    """NaN where there is none. `45%` is 0.45, so a bare `45` beside it would outrank all."""
    scores = np.array(table.parsed(column, table.number, faults), dtype=np.float64)
    is_percent = np.array([cell.endswith("%") for cell in table.column(column)], dtype=bool)
    if is_percent.any():
        faults += [
            f"row {table.lines[place]}: {column} lacks the percent sign that other rows have"
            for place in np.flatnonzero(~is_percent & (scores > 1))
        ]
    return scores


def _account(
    table: Table, columns: Columns, labels: Sequence[Label | None], has_score: Mask
) -> Accounting:
    counts = Counter(zip(labels, has_score.tolist(), strict=True))
    positives, negatives = counts[Label.MSI_H, True], counts[Label.MSS, True]
    if not (positives and negatives):
        raise InputError(
            f"{table.path} needs a score for cases of both classes, but has {positives} MSI-H and "
            f"{negatives} MSS with one ({labels.count(None)} rows have no {columns.label}, and "
            f"{np.sum(~has_score)} no {columns.score})"
        )
    return Accounting(
        rows=len(labels),
        no_label=labels.count(None),
        equivocal=labels.count(Label.EQUIVOCAL),
        unscored_positives=counts[Label.MSI_H, False],
        unscored_negatives=counts[Label.MSS, False],
    )


def _weigh(
    table: Table,
    column: str | None,
    places: Places,
    labels: Sequence[Label | None],
    scores: Floats,
) -> tuple[Floats | None, str | None, str | None]:
    """The weights at `places`, then `ScoredTable.weighting` and `ScoredTable.lean_to_top`."""
    if column:
        return _given_weights(table, places, column), f"by the column “{column}”", None
    has_score = np.isfinite(scores)
    labelled = np.array([is_definite(label) for label in labels])
    audited = np.array([cell == "audit" for cell in table.column("pick")])
    found = sampling_weights(scores[has_score], labelled[has_score], audited[has_score])
    if isinstance(found, NoThreshold):
        return None, None, found.reason
    if found.max() == 1:
        return None, None, None
    weights = np.zeros_like(scores)
    weights[has_score] = found
    weighting = "so that the run’s audit sample stands for all its unflagged cases"
    return weights[places], weighting, None


def _given_weights(table: Table, places: Places, column: str) -> Floats:
    faults: list[str] = []
    weights = np.array(table.parsed(column, table.number, faults), dtype=np.float64)[places]
    faults = faults or [
        f"row {table.lines[place]}: {column} must be a number above 0"
        for place in sorted(places[~(weights > 0)])
    ]
    refuse_faults(table.path, faults)
    return weights


def _matching_places(scored: ScoredTable, other: Table, faults: list[str]) -> Places:
    """The place in `other` of each analysed row, or -1. Their labels must agree."""
    candidates = ("case_id", "slide_id", scored.columns.patient or "patient_id")
    for key in (c for c in candidates if c in scored.table.cells and c in other.cells):
        ours = [cell for cell in scored.cells(key) if cell]
        theirs = {cell: place for place, cell in enumerate(other.cells[key]) if cell}
        once_each = len(theirs) == sum(map(bool, other.cells[key]))
        if once_each and len(set(ours)) == len(ours) and not theirs.keys().isdisjoint(ours):
            break
    else:
        raise InputError(
            f"cannot pair {scored.table.path} with {other.path}: both need a case_id, slide_id "
            "or patient_id column that names the same cases, each of them once"
        )
    other.parsed(key, Row.identifier, faults)
    places = [theirs.get(cell, -1) for cell in scored.cells(key)]
    labels = [*other.parsed(scored.columns.label, _label, faults), None]
    faults += [
        f"row {other.lines[place]}: {key} '{other.cells[key][place]}' has another label in "
        f"{scored.table.path}"
        for place, positive in zip(places, scored.cohort.labels, strict=True)
        if labels[place] not in (None, Label.MSI_H if positive else Label.MSS)
    ]
    return np.array(places)
