"""Confirm MSI from tumour and normal reads, for one pair or a sheet of them."""

from collections.abc import Sequence
from pathlib import Path

from msi_core import atomic
from msi_core.errors import InputError, describe
from msi_core.labels import Label
from msi_core.names import file_name_for
from msi_core.progress import Progress, silent
from msi_core.runtime import Compute
from msi_core.tables import write_table
from msi_screen.cases import Case
from ngs_msi.caller import Caller
from ngs_msi.cohort import ReadCase
from ngs_msi.evidence import EVIDENCE_FILES
from ngs_msi.result import NGS_COLUMNS, ReadResult, ngs_row
from ngs_msi.settings import ReadSettings
from ngs_msi.weights import find_model

TABLE = "ngs.csv"


def confirm(
    tumor: Path,
    normal: Path | None,
    loci: Path,
    out: Path,
    *,
    case_id: str | None = None,
    tumor_percent: float | None = None,
    reference: Path | None = None,
    model: str | Path | None = None,
    settings: ReadSettings | None = None,
    compute: Compute | None = None,
) -> ReadResult:
    """Call one pair. Writes `out`/ngs.csv, and the evidence under `out`/evidence/CASE.

    The case is named after the tumour's file unless `case_id` is given. Raises InputError, and
    writes nothing, if a file is refused.
    """
    caller = _open_caller(out, model, settings, compute)
    case_id = case_id or tumor.stem
    folder = evidence_folder(out, case_id)
    result = caller.call(
        tumor, normal, loci, reference=reference, tumor_percent=tumor_percent, evidence_dir=folder
    )
    _store(result, folder)
    write_table(out / TABLE, NGS_COLUMNS, [ngs_row(case_id, result)])
    return result


def confirm_cases(
    cases: Sequence[Case],
    loci: Path,
    out: Path,
    *,
    reference: Path | None = None,
    model: str | Path | None = None,
    settings: ReadSettings | None = None,
    compute: Compute | None = None,
    progress: Progress = silent,
) -> dict[str, ReadResult]:
    """Call the cases of a sheet (see `read_sheet`), with the outputs of `confirm`.

    Every case gets a row. One whose files are refused is `failed`, and the rest go on.
    """
    if not any(case.tumor_bam for case in cases):
        raise InputError("no case has a tumor_bam; add that column and normal_bam to the sheet")
    caller = _open_caller(out, model, settings, compute)
    listed = caller.read_loci(loci)
    results = {}
    for done, case in enumerate(cases):
        progress("Confirming", done, len(cases), case.case_id)
        folder = evidence_folder(out, case.case_id)
        result = caller.result("not_assessable", "The sheet gives no reads for this case.")
        if case.tumor_bam:
            try:
                result = caller.call(
                    case.tumor_bam,
                    case.normal_bam,
                    listed,
                    reference=reference,
                    tumor_percent=case.tumor_percent,
                    evidence_dir=folder,
                )
            except Exception as error:
                result = caller.result("failed", describe(error))
        _store(result, folder)
        results[case.case_id] = result
    progress("Confirming", len(cases), len(cases))
    write_table(out / TABLE, NGS_COLUMNS, [ngs_row(*entry) for entry in results.items()])
    return results


def read_pairs(sheet: Path) -> tuple[list[ReadCase], dict[str, str]]:
    """A sheet's pairs, for training and studies, and why each other case is left out."""
    from msi_screen.sheet import read_sheet

    truths = {Label.MSI_H: True, Label.MSS: False}
    pairs, left_out = [], {}
    for case in read_sheet(sheet):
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


def evidence_folder(out: Path, case_id: str) -> Path:
    """Where a case's result.json, loci.csv and plots are."""
    return out / "evidence" / file_name_for(case_id)


def _open_caller(
    out: Path, model: str | Path | None, settings: ReadSettings | None, compute: Compute | None
) -> Caller:
    if out.is_file():
        raise InputError(f"{out} is a file; name a folder for the results")
    return Caller(find_model(model), settings or ReadSettings(), compute or Compute())


def _store(result: ReadResult, folder: Path) -> None:
    """Keep the whole result beside its evidence, where a later ngs.csv cannot displace it."""
    if result.loci_used is None:  # no reads were compared, so any evidence is an earlier call's
        for name in EVIDENCE_FILES:
            (folder / name).unlink(missing_ok=True)
    atomic.write_text(folder / "result.json", result.model_dump_json(indent=1) + "\n")
