"""What `run` and `confirm` refuse of a batch's read files before any is opened."""

from collections import defaultdict
from collections.abc import Iterable
from os.path import realpath
from pathlib import Path

from msi_core.errors import InputError, refuse_faults
from msi_screen.cases import Case


def check_read_files(cases: Iterable[Case], reference: Path | None) -> None:
    """A pair filled down too far would give a patient another's call, and pass every check."""
    if reference and not reference.is_file():
        raise InputError(f"the reference {reference} is not a file")
    holders: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    for case in cases:
        if case.tumor_bam and case.normal_bam:
            pair = realpath(case.tumor_bam), realpath(case.normal_bam)
            holders[pair][case.patient_id] = case.case_id
    faults = [
        f"{tumor} and its normal stand under case {' and '.join(by_patient.values())}; "
        "correct that or, if they are one patient's, give them one patient_id"
        for (tumor, _), by_patient in holders.items()
        if len(by_patient) > 1
    ]
    refuse_faults("the sheet", faults)
