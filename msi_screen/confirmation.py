"""Confirm MSI from tumour and normal reads, for one pair or a sheet of them."""

import json
from collections.abc import Sequence
from datetime import UTC, datetime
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
from ngs_msi.loci import LociList
from ngs_msi.result import NGS_COLUMNS, ReadResult, ngs_row
from ngs_msi.result import TABLE as LOCI_TABLE
from ngs_msi.settings import ReadSettings
from ngs_msi.weights import find_model

TABLE = "ngs.csv"
HISTORY = "history"
_EVIDENCE = "evidence"


def confirm(
    tumor: str | Path,
    normal: str | Path | None,
    loci: str | Path,
    out: str | Path,
    *,
    case_id: str | None = None,
    tumor_percent: float | None = None,
    reference: str | Path | None = None,
    model: str | Path | None = None,
    settings: ReadSettings | None = None,
    compute: Compute | None = None,
) -> ReadResult:
    """Call one pair. Writes `out`/ngs.csv, and the evidence under `out`/evidence/CASE.

    The case is named after the tumour's file unless `case_id` is given. An earlier call of that
    name moves to `out`/history/CASE. Raises InputError, and writes nothing, if a file is refused.
    """
    tumor, out = Path(tumor), Path(out)
    caller = _open_caller(out, model, settings, compute)
    case_id = case_id or tumor.stem
    with atomic.draft_folder(out / _EVIDENCE) as draft:
        result = caller.call(
            tumor,
            Path(normal) if normal else None,
            Path(loci),
            reference=Path(reference) if reference else None,
            tumor_percent=tumor_percent,
            evidence_dir=draft,
        )
        result = _store(result, draft, out, case_id, tumor, normal)
    _write_table({case_id: result}, out)
    return result


def confirm_cases(
    cases: Sequence[Case],
    loci: str | Path,
    out: str | Path,
    *,
    reference: str | Path | None = None,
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
    out = Path(out)
    caller = _open_caller(out, model, settings, compute)
    listed = caller.read_loci(Path(loci))
    fasta = Path(reference) if reference else None
    not_reached = caller.result("failed", "The command stopped before this case; run it again.")
    results = {case.case_id: not_reached for case in cases}
    for done, case in enumerate(cases):
        progress("Confirming", done, len(cases), case.case_id)
        with atomic.draft_folder(out / _EVIDENCE) as draft:
            result = _call_case(caller, case, listed, fasta, draft)
            files = case.tumor_bam, case.normal_bam
            results[case.case_id] = _store(result, draft, out, case.case_id, *files)
        if case.tumor_bam:  # so that the table never lags behind the evidence
            _write_table(results, out)
    progress("Confirming", len(cases), len(cases))
    _write_table(results, out)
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
    return out / _EVIDENCE / file_name_for(case_id)


def _open_caller(
    out: Path, model: str | Path | None, settings: ReadSettings | None, compute: Compute | None
) -> Caller:
    atomic.require_writable(out)
    return Caller(find_model(model), settings or ReadSettings(), compute or Compute())


def _call_case(
    caller: Caller, case: Case, loci: LociList, reference: Path | None, folder: Path
) -> ReadResult:
    if not case.tumor_bam:
        return caller.result("not_assessable", "The sheet gives no reads for this case.")
    try:
        return caller.call(
            case.tumor_bam,
            case.normal_bam,
            loci,
            reference=reference,
            tumor_percent=case.tumor_percent,
            evidence_dir=folder,
        )
    except OSError:  # not a fault of this case's files, which come as InputError: a full disk
        raise
    except Exception as error:
        return caller.result("failed", describe(error))


def _write_table(results: dict[str, ReadResult], out: Path) -> None:
    write_table(out / TABLE, NGS_COLUMNS, [ngs_row(*entry) for entry in results.items()])


def _store(
    result: ReadResult,
    draft: Path,
    out: Path,
    case_id: str,
    tumor: Path | None,
    normal: str | Path | None,
) -> ReadResult:
    """Make `draft` the case's evidence, and return the result for its row.

    Read files get moved away once called, so a result that rests on no reads displaces no evidence.
    """
    folder = evidence_folder(out, case_id)
    if result.loci_used is None and (folder / LOCI_TABLE).exists():
        note = f" {_EVIDENCE}/{folder.name} still holds an earlier call."
        return result.model_copy(update={"reason": f"{result.reason.rstrip('.')}.{note}"})
    files = {"tumor": tumor, "normal": normal}
    inputs = {sample: str(Path(path).absolute()) for sample, path in files.items() if path}
    atomic.write_text(draft / "inputs.json", json.dumps(inputs, indent=1) + "\n")
    atomic.write_text(draft / "result.json", result.model_dump_json(indent=1) + "\n")
    now = f"{datetime.now(UTC):%Y%m%dT%H%M%S.%fZ}"
    atomic.publish_folder(draft, folder, keep_old_as=out / HISTORY / folder.name / now)
    return result
