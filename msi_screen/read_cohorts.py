"""A sheet's tumour and normal pairs, for `train ngs` and the studies of reads."""

from pathlib import Path

from msi_core.errors import InputError
from msi_core.labels import Label
from msi_screen.settings import SheetSettings
from ngs_msi.cohort import ReadCase
from ngs_msi.training.recipe import ReadRecipe


class PairRecipe(ReadRecipe, SheetSettings):
    """The content of a `--config` file of `train ngs`."""


def read_pairs(sheet: Path, settings: SheetSettings) -> tuple[list[ReadCase], dict[str, str]]:
    """The pairs, and why each other case is left out."""
    truths = {Label.MSI_H: True, Label.MSS: False}
    pairs, left_out = [], {}
    for case in settings.read_cases(sheet, slides=False):
        if case.tumor_bam and case.normal_bam:
            is_msi = truths.get(case.label) if case.label else None
            files = case.tumor_bam, case.normal_bam
            pairs.append(
                ReadCase(case.case_id, case.patient_id, *files, is_msi, case.tumor_percent)
            )
        else:
            left_out[case.case_id] = "It lacks a tumour or a normal."
    if not pairs:
        raise InputError(f"no case of {sheet} has both a tumor_bam and a normal_bam")
    return pairs, left_out
