"""Tables of cases and their scores, in the form that `evaluate` reads."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from msi_core.tables import write_table
from msi_screen.cases import Case
from wsi_msi.result import SlideResult

Row = dict[str, object]


def case_row(case: Case, slides: Iterable[SlideResult] = (), **findings: object) -> Row:
    """What the sheet says of a case, with what was found. Findings overrule its own columns."""
    # Six digits would tie scores near 0 or 1, and move a case across the threshold.
    exact = {key: repr(float(v)) if isinstance(v, float) else v for key, v in findings.items()}
    row: Row = {"case_id": case.case_id, "patient_id": case.patient_id, "label": case.label} | exact
    if areas := [slide.tissue_mm2 or 0.0 for slide in slides]:
        row["tissue_mm2"] = sum(areas)
    if case.tumor_percent is not None:
        row["tumor_percent"] = case.tumor_percent
    return row | {key: value for key, value in case.carried.items() if key not in row}


def write_rows(path: Path, rows: Sequence[Row], *, synthetic: bool) -> Path:
    """Write rows under all the columns that any of them has. `evaluate` reads the mark."""
    if synthetic:
        rows = [row | {"synthetic": True} for row in rows]
    columns = list(dict.fromkeys(column for row in rows for column in row))
    write_table(path, columns, (dict.fromkeys(columns) | row for row in rows))
    return path


def one_id_a_patient(cases: Sequence[Case], linked: Sequence[object]) -> list[Case]:
    """The cases, where those with the same entry in `linked` share one patient ID."""
    first: dict[object, str] = {}
    return [
        replace(case, patient_id=first.setdefault(key, case.patient_id))
        for case, key in zip(cases, linked, strict=True)
    ]
