"""Reads a clinical column as numbers or levels, and splits it into subgroups as Hu et al. do."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from msi_core.errors import InputError
from msi_core.statistics.cohort import Floats, Mask
from msi_core.tables import Row, Table, is_missing

CLINICAL = {
    "gleason": "Gleason score",
    "grade_group": "Grade group",
    "procedure": "Procedure",
    "scanner": "Scanner",
    "tissue_mm2": "Tissue area (mm²)",
    "tumor_percent": "Tumour purity",
    "age": "Age",
    "site": "Site",
    "stage": "Stage",
    "histology": "Histology",
    "race": "Race",
}
"""The columns that are analysed without being asked for, most important first, with titles."""

ALIASES = {
    "gleason_score": "gleason",
    "total_gleason": "gleason",
    "procedure_type": "procedure",
    "scanner_make": "scanner",
    "tissue_area": "tissue_mm2",
    "tumour_percent": "tumor_percent",
    "tumor_purity": "tumor_percent",
    "tumour_purity": "tumor_percent",
    "purity": "tumor_percent",
}

_MEASURES = frozenset({"tissue_mm2", "tumor_percent", "age"})
_CODES = frozenset({"procedure", "scanner", "site", "histology", "race"})
_MOST_NUMBERS_AS_LEVELS = 8
_MOST_LEVELS = 20
_GLEASON_GROUPS = {"6 or less": (1, 6), "7–8": (7, 8), "9–10": (9, 10)}
_GLEASON = re.compile(
    r"(?:gleason|gs)?\s*(?:(?P<total>\d+)(?:[.,]0)?)??[\s(=]*"
    r"(?:(?P<first>[1-5])\s*\+\s*(?P<second>[1-5])[\s)]*(?:=\s*\d+)?)?",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Covariate:
    """One column, with an entry for each analysed case in every array."""

    column: str
    title: str
    numbers: Floats | None
    """For a measure or a grade. NaN where unknown."""
    levels: dict[str, Mask] | None
    """For a category or a grade."""
    subgroups: dict[str, Mask]
    unreadable: tuple[str, ...] = ()
    """Spellings in a column of numbers that are not one, and so count as unknown."""

    @property
    def known(self) -> Mask:
        return np.asarray(np.any(list(self.subgroups.values()), axis=0))

    @property
    def is_grade(self) -> bool:
        return self.numbers is not None and self.levels is not None


def read_covariate(table: Table, column: str, cells: Sequence[str]) -> Covariate | None:
    """None if no case has a value."""
    role = ALIASES.get(column, column)
    title = column if role != column and role in table.columns else CLINICAL.get(role, column)
    spellings = Counter(cells)
    for spelling in [s for s in spellings if is_missing(s) or s.lower() == "unknown"]:
        del spellings[spelling]
    if not spellings:
        return None

    def plain_number(cell: str) -> float | None:
        try:
            return table.number(Row(0, {column: cell}), column)
        except InputError:
            return None

    parse: Callable[[str], float | None] = gleason_total if role == "gleason" else plain_number
    parsed = {} if role in _CODES else {s: n for s in spellings if (n := parse(s)) is not None}
    unreadable = tuple(sorted(spellings.keys() - parsed.keys()))
    mostly_numbers = sum(spellings[s] for s in parsed) > spellings.total() / 2
    numbers = np.array([parsed.get(cell, np.nan) for cell in cells])
    distinct = sorted(set(parsed.values()))
    if mostly_numbers and role in ("gleason", "grade_group"):
        levels = {f"{grade:g}": numbers == grade for grade in distinct}
        # A column of Gleason scores that stop at 5 holds grade groups.
        subgroups = (
            _gleason_subgroups(numbers) if distinct[-1] > 5 and role == "gleason" else levels
        )
        return Covariate(column, title, numbers, levels, subgroups, unreadable)
    if mostly_numbers and (role in _MEASURES or len(distinct) > _MOST_NUMBERS_AS_LEVELS):
        return Covariate(column, title, numbers, None, _quartile_subgroups(numbers), unreadable)
    levels = _levels(cells, spellings)
    return Covariate(column, title, None, levels, levels)


def gleason_total(cell: str) -> float | None:
    """7 from `7`, `3+4`, `4+3=7` or `7 (3+4)`; the highest of several, as in `3+4; 4+5`."""
    totals = []
    for part in cell.split(";"):
        match = _GLEASON.fullmatch(" ".join(part.split()))
        if match is None or not (match["first"] or match["total"]):
            return None
        total = int(match["first"]) + int(match["second"]) if match["first"] else match["total"]
        totals.append(float(total))
    return max(totals) if min(totals) >= 1 and max(totals) <= 10 else None


def _gleason_subgroups(totals: Floats) -> dict[str, Mask]:
    groups = {
        name: (totals >= low) & (totals <= high) for name, (low, high) in _GLEASON_GROUPS.items()
    }
    return {name: inside for name, inside in groups.items() if inside.any()}


def _quartile_subgroups(numbers: Floats) -> dict[str, Mask]:
    cut = np.nanquantile(numbers, 0.25, method="inverted_cdf")
    groups = {f"≤ {cut:g} (lowest quartile)": numbers <= cut, f"> {cut:g}": numbers > cut}
    return {name: inside for name, inside in groups.items() if inside.any()}


def _levels(cells: Sequence[str], spellings: Counter[str]) -> dict[str, Mask]:
    """Letter case makes no level of its own, and the rarest of very many levels are pooled."""
    names: dict[str, str] = {}
    sizes: Counter[str] = Counter()
    for spelling, count in sorted(spellings.items(), key=lambda item: (-item[1], item[0])):
        sizes[names.setdefault(spelling.casefold(), spelling)] += count
    kept = sorted(name for name, _ in sizes.most_common(_MOST_LEVELS))
    places = {name: place for place, name in enumerate(kept)}
    codes = {s: places.get(names[s.casefold()], len(kept)) for s in spellings}
    coded = np.array([codes.get(cell, -1) for cell in cells])
    if len(sizes) > len(kept):
        kept.append(f"({len(sizes) - len(kept):,} rarer, pooled)")
    return {name: coded == place for place, name in enumerate(kept)}
