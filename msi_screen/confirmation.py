"""Confirm MSI from tumour and normal reads, for one pair or a sheet of them."""

import json
from collections.abc import Sequence
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

from msi_core import atomic
from msi_core.errors import InputError
from msi_core.names import file_name_for
from msi_core.outcomes import Failed
from msi_core.progress import Progress, silent
from msi_core.runtime import Compute
from msi_core.tables import write_table
from msi_screen.cases import Case
from msi_screen.read_files import check_read_files
from msi_screen.settings import WorkSettings
from msi_screen.work.dispatch import Dispatcher
from msi_screen.work.tasks import CallReads, ModelRef, new_draft
from ngs_msi.caller import Caller
from ngs_msi.processes import ReaderError
from ngs_msi.result import NGS_COLUMNS, ReadResult, ngs_row
from ngs_msi.result import TABLE as LOCI_TABLE
from ngs_msi.settings import ReadSettings
from ngs_msi.weights import find_model

TABLE = "ngs.csv"
HISTORY = "history"
_EVIDENCE = "evidence"
_MOST_READERS = 64  # each holds seven open files, and 1,024 is a common limit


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
    timeout_s: float | None = None,
) -> ReadResult:
    """Call one pair. Writes `out`/ngs.csv, and the evidence under `out`/evidence/CASE.

    The case is named after the tumour's file unless `case_id` is given. An earlier call of that
    name moves to `out`/history/CASE. Raises InputError, and writes nothing, if a file is refused.
    The call is `failed` if a file crashes its reader, or holds it up for `timeout_s`.
    """
    tumor, out, compute = Path(tumor), Path(out), compute or Compute()
    caller = _open_caller(out, model, settings, compute)
    case_id = case_id or tumor.stem
    with atomic.draft_folder(out / _EVIDENCE) as draft:
        try:
            result = caller.call(
                tumor,
                Path(normal) if normal else None,
                Path(loci),
                reference=Path(reference) if reference else None,
                tumor_percent=tumor_percent,
                evidence_dir=draft,
                readers=local_readers(compute.threads, timeout_s),
            )
        except ReaderError as error:
            result = caller.result("failed", str(error))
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
    work: WorkSettings | None = None,
    progress: Progress = silent,
) -> dict[str, ReadResult]:
    """Call the cases of a sheet (see `read_sheet`) on workers, with the outputs of `confirm`.

    Every case gets a row. One whose files are refused, or crash or hang their reader, is
    `failed`, and the rest go on.
    """
    from msi_screen.runs.folder import RunFolder  # here, since one pair takes no lock

    sequenced = [case for case in cases if case.tumor_bam]
    if not sequenced:
        raise InputError("no case has a tumor_bam; add that column and normal_bam to the sheet")
    fasta = Path(reference).absolute() if reference else None
    check_read_files(sequenced, fasta)
    out, work = Path(out).absolute(), work or WorkSettings()
    scratch = RunFolder(out).scratch
    caller = _open_caller(out, model, settings, work.compute)  # to check and to word, not to call
    caller.read_loci(Path(loci))
    not_reached = caller.result("failed", "The command stopped before this case; run it again.")
    no_reads = caller.result("not_assessable", "The sheet gives no reads for this case.")
    results = {case.case_id: not_reached for case in cases}

    def task_for(case: Case) -> CallReads:
        assert case.tumor_bam
        return CallReads(
            tumor=case.tumor_bam.absolute(),
            normal=case.normal_bam and case.normal_bam.absolute(),
            loci=Path(loci).absolute(),
            reference=fasta,
            tumor_percent=case.tumor_percent,
            model=ModelRef.of(caller.bundle),
            settings=caller.settings,
            precision=work.precision,
            scratch=scratch,
        )

    def keep(case: Case, result: ReadResult, draft: Path | None = None) -> None:
        draft = draft or new_draft(scratch)
        files = case.tumor_bam, case.normal_bam
        results[case.case_id] = _store(result, draft, out, case.case_id, *files)

    with RunFolder(out).exclusive(), closing(Dispatcher(work, progress)) as dispatcher:
        for case in cases:
            if not case.tumor_bam:
                keep(case, no_reads)
        _write_table(results, out)  # an earlier sheet's calls must not pass for this one's
        for case, outcome in dispatcher.each("Confirming", sequenced, task_for):
            if isinstance(outcome, Failed):
                keep(case, caller.result("failed", outcome.reason))
            else:
                keep(case, outcome.result, outcome.draft)
            _write_table(results, out)  # so that it never lags behind the evidence
    return results


def local_readers(processes: int, timeout_s: float | None = None) -> closing[Dispatcher]:
    """Workers for the parts of one pair's reading. The network stays in this process."""
    work = WorkSettings(
        workers=min(processes, _MOST_READERS),
        device="cpu",
        timeout_s=timeout_s or WorkSettings().timeout_s,
    )
    return closing(Dispatcher(work, silent))


def evidence_folder(out: Path, case_id: str) -> Path:
    """Where a case's result.json, loci.csv and plots are."""
    return out / _EVIDENCE / file_name_for(case_id)


def _open_caller(
    out: Path, model: str | Path | None, settings: ReadSettings | None, compute: Compute
) -> Caller:
    atomic.require_writable(out)
    return Caller(find_model(model), settings or ReadSettings(), compute)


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
