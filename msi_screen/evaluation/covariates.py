"""Reads a clinical column as numbers or levels, and splits it into subgroups as Hu et al. do."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from msi_core.errors import InputError
from msi_core.statistics.cohort import Floats, Mask
from msi_core.tables import Row, Table, is_missing
from msi_screen.columns import ALIASES, CLINICAL
from msi_screen.gleason import gleason_score, grade_group

_MEASURES = frozenset({"tissue_mm2", "tumor_percent", "age"})
_CODES = frozenset({"procedure", "scanner", "site", "histology", "race"})
_MOST_NUMBERS_AS_LEVELS = 8
_MOST_LEVELS = 20
_GLEASON_GROUPS = {"6 or less": (1, 6), "7–8": (7, 8), "9–10": (9, 10)}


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
    spellings = Counter({text: n for text, n in Counter(cells).items() if not is_missing(text)})
    if not spellings:
        return None

    def read_as(parse: Callable[[str], float | None]) -> dict[str, float]:
        """The number for each spelling that has one, if most cases have one."""
        parsed = {text: number for text in spellings if (number := parse(text)) is not None}
        return parsed if sum(spellings[text] for text in parsed) > spellings.total() / 2 else {}

    def measure(cell: str) -> float | None:
        try:
            return table.number(Row(0, {column: cell.removesuffix("%").strip()}), column)
        except InputError:
            return None

    scores = read_as(gleason_score) if role == "gleason" else {}
    # A column of Gleason scores that stop at 5 holds grade groups.
    grades = (scores or read_as(grade_group)) if role in ("gleason", "grade_group") else {}
    parsed = grades or ({} if role in _CODES else read_as(measure))
    distinct = sorted(set(parsed.values()))
    if not (grades or (parsed and role in _MEASURES) or len(distinct) > _MOST_NUMBERS_AS_LEVELS):
        levels = _levels(cells, spellings)
        return Covariate(column, title, None, levels, levels)
    numbers = np.array([parsed.get(cell, np.nan) for cell in cells], dtype=np.float64)
    unreadable = tuple(sorted(spellings.keys() - parsed.keys()))
    if not grades:
        return Covariate(column, title, numbers, None, _quartile_subgroups(numbers), unreadable)
    levels = {f"{grade:g}": numbers == grade for grade in distinct}
    subgroups = _gleason_subgroups(numbers) if scores else levels
    return Covariate(column, title, numbers, levels, subgroups, unreadable)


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
