"""What every study writes: a table of results, and a page that shows it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from msi_core import atomic
from msi_core.progress import Progress
from msi_core.training.team import is_leader
from msi_screen.pages.content import SYNTHETIC, Block, DataTable, Section
from msi_screen.pages.render import render_sections
from msi_screen.slide_training.score_table import Row, write_rows
from wsi_msi.model import Discrimination

RESULTS = "results.csv"
REPORT = "report.html"


@dataclass(frozen=True)
class Study:
    """A study's findings. All rows have the same columns."""

    title: str
    method: str
    rows: list[Row]
    synthetic: bool

    def write(self, out: Path, *blocks: Block) -> None:
        """Write `results.csv` and `report.html`, with `blocks` between the method and the table."""
        if not is_leader():
            return
        write_rows(out / RESULTS, self.rows, synthetic=self.synthetic)
        table = DataTable(self.columns, self.cells)
        sections = [Section("Results", [self.method, *blocks, table])]
        banners = [SYNTHETIC] if self.synthetic else []
        atomic.write_text(
            out / REPORT, render_sections(sections, title=self.title, banners=banners)
        )

    @property
    def columns(self) -> list[str]:
        """Headings for a reader."""
        return [key.replace("_", " ").replace("auc", "AUC") for key in self.rows[0]]

    @property
    def cells(self) -> Sequence[Sequence[object]]:
        return [list(row.values()) for row in self.rows]


def auc_columns(result: Discrimination) -> Row:
    """An AUC and its 95% interval."""
    return {"auc": result.auc, "auc_low": result.auc_ci[0], "auc_high": result.auc_ci[1]}


def prefixed(progress: Progress, prefix: str) -> Progress:
    """`progress` for one of several trainings, whose stages would otherwise share their names."""

    def report(stage: str, done: int, total: int, note: str = "") -> None:
        progress(f"{prefix}: {stage}", done, total, note)

    return report
