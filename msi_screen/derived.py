"""The files that are derived from a worklist: its tables and its summary."""

from msi_screen.runs.tables import write_csv_files
from msi_screen.runs.worklist import Worklist, open_run
from msi_screen.summary.page import write_summary


def write_derived(worklist: Worklist) -> None:
    """The caller holds the folder's `tables_lock`, and knows that these results are the latest."""
    worklist.read_ledger()
    write_csv_files(worklist)
    write_summary(worklist)


def write_tables(worklist: Worklist) -> None:
    """Bring a run's tables and summary up to date with its decisions.

    The folder is read afresh, since a later run may have changed it since `worklist` was opened.
    """
    with worklist.folder.tables_lock():
        write_derived(open_run(worklist.folder.path))
