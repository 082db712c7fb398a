"""What commands show. Markup is off, so that users' text stays text."""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from rich import box
from rich import progress as bars
from rich.console import Console
from rich.table import Table

from msi_core.progress import Progress

_MOST_ROWS_ALIGNED = 1000  # a table takes a third of a millisecond a row

console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
errors = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)


@contextmanager
def progress_bars() -> Iterator[Progress]:
    """A bar for each stage in a terminal; in a log, a line for each tenth and each minute."""
    display = bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(bar_width=24),
        bars.MofNCompleteColumn(),
        bars.TimeRemainingColumn(elapsed_when_finished=True),
        bars.TextColumn("{task.fields[note]}", markup=False),
        console=errors,
        refresh_per_second=4,
    )
    tasks: dict[str, bars.TaskID] = {}
    logged: dict[str, tuple[int, float]] = {}

    def draw(stage: str, done: int, total: int, note: str = "") -> None:
        if stage not in tasks:
            tasks[stage] = display.add_task(stage, total=total, note=note)
        display.update(tasks[stage], completed=done, total=total, note=note)

    def log(stage: str, done: int, total: int, note: str = "") -> None:
        tenth = 10 * done // max(total, 1)
        last_tenth, last_time = logged.get(stage, (None, 0))
        if tenth != last_tenth or time.monotonic() > last_time + 60:
            logged[stage] = tenth, time.monotonic()
            errors.print(f"{stage}: {done}/{total} {note}".rstrip())

    if errors.is_terminal:
        with display:
            yield draw
    else:
        yield log


def print_table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print rows under their headings. None is blank, and numbers have three decimals."""
    cells = [[_cell(value) for value in row] for row in rows]
    if len(cells) > _MOST_ROWS_ALIGNED:
        console.out("\n".join("   ".join(row) for row in [columns, *cells]))
        return
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for column in columns:
        table.add_column(column, overflow="fold")
    for row in cells:
        table.add_row(*row)
    console.print(table, soft_wrap=False)


def _cell(value: object) -> str:
    if value is None:
        return ""
    return f"{value:.3f}" if isinstance(value, float) else str(value)
