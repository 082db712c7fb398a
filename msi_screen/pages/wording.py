"""How numbers read on a page. Those that give text are also template filters."""

import math
from collections.abc import Callable

from msi_core.operating_point import Interval
from msi_core.statistics.cohort import Estimate
from msi_screen.pages.content import Cell

ABSENT = "–"


def decimal(value: float | None, places: int = 3) -> str:
    if value is None or math.isnan(value):
        return ABSENT
    return f"{value:z,.{places}f}".replace("-", "−").replace("inf", "∞")


def percent(share: float | None, places: int = 1) -> str:
    """Only none reads as 0% and only all as 100%: a rare miss is not rounded away."""
    if share is None or math.isnan(share):
        return ABSENT
    step = 10**-places
    if 0 < 100 * share <= step / 2:
        return f"<{step:.{places}f}%"
    if 100 - step / 2 <= 100 * share < 100:
        return f">{100 - step:.{places}f}%"
    return f"{decimal(100 * share, places)}%"


def significant(value: float) -> str:
    """A number of unknown scale, to three digits or its whole part."""
    return (f"{value:.0f}" if 1000 <= abs(value) < 1e12 else f"{value:z.3g}").replace("-", "−")


def p_value(value: float | None) -> str:
    return "<0.001" if value is not None and value < 0.001 else decimal(value)


def interval(bounds: Interval, word: Callable[[float], str] = decimal) -> str:
    return f"{word(bounds[0])} to {word(bounds[1])}"


def percent_interval(bounds: Interval) -> str:
    return interval(bounds, percent)


def estimate_cell(estimate: Estimate | None, word: Callable[[float], str] = decimal) -> Cell:
    """A value above its interval."""
    if estimate is None or math.isnan(estimate.value):
        return Cell(ABSENT)
    return Cell(word(estimate.value), interval(estimate.ci, word))


def cell(value: object) -> str:
    """Any value as it stands in a table."""
    if value is None or isinstance(value, float):
        return decimal(value)
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:,}" if isinstance(value, int) else str(value)
