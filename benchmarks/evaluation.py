"""`evaluate` on generated tables with five clinical columns."""

import sys
import tempfile
from pathlib import Path

from benchmarks.measure import MSI_SCREEN, measure
from msi_core.tables import write_table
from msi_screen.evaluation.defaults import PREVALENCE
from tests.builders.scored_tables import scored_rows

_FEWEST_POSITIVES = 30  # Enough for the regression, so that every size does the whole analysis.


def _write_scores(table: Path, count: int) -> None:
    rows = scored_rows(count, max(_FEWEST_POSITIVES, round(PREVALENCE * count)))
    write_table(table, list(rows[0]), rows)


def main() -> None:
    """Time the whole command at each size, or at those that the arguments give."""
    for count in [int(word) for word in sys.argv[1:]] or (300, 100_000, 1_000_000):
        with tempfile.TemporaryDirectory() as folder:
            table = Path(folder) / "scores.csv"
            _write_scores(table, count)
            taken = measure([MSI_SCREEN, "evaluate", table, "--out", folder])
        print(f"Validation report on {count:,} rows: {taken}", flush=True)


if __name__ == "__main__":
    main()
