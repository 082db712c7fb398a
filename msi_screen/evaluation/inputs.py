"""Reads a table of scores and labels, and accounts for every row of it."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np

from msi_core.errors import InputError, refuse_faults
from msi_core.labels import Label, read_label
from msi_core.operating_point import NoThreshold
from msi_core.statistics.cohort import Cohort, Floats
from msi_core.statistics.verification import sampling_weights
from msi_core.tables import Row, Table, is_missing, read_table
from msi_screen.evaluation import covariates

T = TypeVar("T")

_NO_CALL = ("not_assessable", "failed")
_ID_COLUMNS = ("slide_id", "case_id", "patient_id")
_ALIASES = {"patient": "patient_id", "case": "case_id", **covariates.ALIASES}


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
    rows: list[Row]
    """The analysed rows, in the order of `cohort`, which does not depend on the file's order."""
    cohort: Cohort
    accounting: Accounting
    weighting: str | None
    """How the cases are weighted, in words, if they are."""
    lean_to_top: str | None
    """How the labels favour high scores, if they do and no weights make up for it."""

    def cells(self, column: str) -> list[str]:
        return [row.cells.get(column, "") for row in self.rows]

    @property
    def synthetic(self) -> bool:
        marks = {row["synthetic"].lower() for row in self.table.rows}
        return bool(marks & {"true", "yes", "y", "1"})


def read_scored_table(path: Path, columns: Columns) -> ScoredTable:
    """Refuses a table with a faulty label or score, or without a scored case of each class."""
    needed = [columns.label, columns.score, columns.patient, columns.weight, *columns.others]
    table = _read(path, [column for column in needed if column], optional=covariates.CLINICAL)
    faults: list[str] = []
    labels = _parsed(table.rows, columns.label, _label, faults)
    scores = _parsed(table.rows, columns.score, table.number, faults)
    refuse_faults(path, faults)

    counts = Counter(zip(labels, (score is not None for score in scores), strict=True))
    accounting = Accounting(
        rows=len(table.rows),
        no_label=labels.count(None),
        equivocal=labels.count(Label.EQUIVOCAL),
        unscored_positives=counts[Label.MSI_H, False],
        unscored_negatives=counts[Label.MSS, False],
    )
    if not (counts[Label.MSI_H, True] and counts[Label.MSS, True]):
        raise InputError(
            f"{path} needs a score for cases of both classes, but has {counts[Label.MSI_H, True]} "
            f"MSI-H and {counts[Label.MSS, True]} MSS with one ({accounting.no_label} rows have no "
            f"{columns.label}, and {scores.count(None)} no {columns.score})"
        )

    # A row that names no patient is known by its case, and failing that stands alone.
    id_columns = [c for c in (columns.patient or "patient_id", "case_id") if c in table.columns]
    cases = [
        (_patient(row, id_columns), score, label is Label.MSI_H, row)
        for row, label, score in zip(table.rows, labels, scores, strict=True)
        if score is not None and label in (Label.MSI_H, Label.MSS)
    ]
    cases.sort(key=lambda case: (*case[:3], tuple(case[3].cells.values())))
    ids, analysed_scores, positive, rows = (list(part) for part in zip(*cases, strict=True))
    is_new = [not id_ or id_ != before for before, id_ in zip(["", *ids], ids, strict=False)]
    weights, weighting, lean = _weigh(table, columns.weight, rows, labels, scores)
    return ScoredTable(
        table,
        columns,
        patient_column=next(iter(id_columns), None),
        rows=rows,
        cohort=Cohort.of(analysed_scores, positive, np.cumsum(is_new), weights),
        accounting=accounting,
        weighting=weighting,
        lean_to_top=lean,
    )


def read_second_scores(scored: ScoredTable, column: str, path: Path | None) -> Floats:
    """Another score for each analysed row, from the same table or from `path`. NaN if none."""
    table, rows = scored.table, scored.rows
    if path is not None:
        table = _read(path, [column], optional=[scored.columns.label])
        rows = _matching_rows(scored, table)
    faults: list[str] = []
    scores = _parsed(rows, column, table.number, faults)
    refuse_faults(table.path, faults)
    return np.array(scores, dtype=np.float64)


def _read(path: Path, needed: Sequence[str], optional: Collection[str]) -> Table:
    aliases = {header: name for header, name in _ALIASES.items() if header not in needed}
    table = read_table(
        path, list(dict.fromkeys([*needed, *_ID_COLUMNS, *optional])), aliases=aliases
    )
    if absent := [column for column in dict.fromkeys(needed) if column not in table.columns]:
        raise InputError(
            f"{path} has no column {' or '.join(absent)}; it has: {', '.join(table.columns)}. "
            "Name the right ones with options such as --label and --score"
        )
    return table


def _parsed(
    rows: Sequence[Row], column: str, parse: Callable[[Row, str], T | None], faults: list[str]
) -> list[T | None]:
    """A column's values. Each spelling is parsed once, and each faulty row joins `faults`."""
    values: dict[str, T | None] = {}
    cells = [row[column] for row in rows]
    for row, cell in zip(rows, cells, strict=True):
        if cell not in values:
            try:
                values[cell] = parse(row, column)
            except InputError as error:
                faults.append(str(error))
    return [values.get(cell) for cell in cells]


def _patient(row: Row, id_columns: Sequence[str]) -> str:
    return next((row[column] for column in id_columns if not is_missing(row[column])), "")


def _label(row: Row, column: str) -> Label | None:
    """A sequencing call may serve as the label, and then may say that there is none."""
    return None if row[column] in _NO_CALL else read_label(row, column)


def _weigh(
    table: Table,
    column: str | None,
    rows: Sequence[Row],
    labels: Sequence[Label | None],
    scores: Sequence[float | None],
) -> tuple[list[float] | None, str | None, str | None]:
    """The weights of `rows`, then `ScoredTable.weighting` and `ScoredTable.lean_to_top`."""
    if column:
        return _given_weights(table, rows, column), f"by the column “{column}”", None
    values = np.array(scores, dtype=np.float64)
    scored = np.flatnonzero(np.isfinite(values)).tolist()
    labelled = np.array([labels[index] is not None for index in scored])
    audited = [table.rows[index]["pick"] == "audit" for index in scored]
    weights = sampling_weights(values[scored], labelled, audited)
    if isinstance(weights, NoThreshold):
        return None, None, weights.reason
    if weights.max() == 1:
        return None, None, None
    by_line = {table.rows[index].line: w for index, w in zip(scored, weights, strict=True)}
    weighting = "so that the run’s audit sample stands for all its unflagged cases"
    return [by_line[row.line] for row in rows], weighting, None


def _given_weights(table: Table, rows: Sequence[Row], column: str) -> list[float]:
    faults: list[str] = []
    weights = [weight or 0.0 for weight in _parsed(rows, column, table.number, faults)]
    faults = faults or [
        f"row {row.line}: {column} must be a number above 0"
        for row, weight in zip(rows, weights, strict=True)
        if weight <= 0
    ]
    refuse_faults(table.path, faults)
    return weights


def _matching_rows(scored: ScoredTable, other: Table) -> list[Row]:
    """The row of `other` for each analysed row, or an empty row."""
    candidates = ("case_id", "slide_id", scored.columns.patient or "patient_id")
    for key in (c for c in candidates if c in scored.table.columns and c in other.columns):
        ours = [cell for cell in scored.cells(key) if cell]
        theirs = {row[key]: row for row in other.rows if row[key]}
        once_each = len(theirs) == sum(bool(row[key]) for row in other.rows)
        if once_each and len(set(ours)) == len(ours) and not theirs.keys().isdisjoint(ours):
            break
    else:
        raise InputError(
            f"cannot pair {scored.table.path} with {other.path}: both need a case_id, slide_id "
            "or patient_id column that names the same cases, each of them once"
        )
    matches = [theirs.get(cell, Row(0, {})) for cell in scored.cells(key)]
    faults: list[str] = []
    labels = _parsed(matches, scored.columns.label, _label, faults)
    faults += [
        f"row {row.line}: {key} '{row[key]}' has another label in {scored.table.path}"
        for row, label, positive in zip(matches, labels, scored.cohort.labels, strict=True)
        if label not in (None, Label.MSI_H if positive else Label.MSS)
    ]
    refuse_faults(other.path, faults)
    return matches
