"""Trains a reads model on labelled pairs."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path

import torch

from msi_core.atomic import atomic_folder, require_vacant
from msi_core.bundle import Bundle, NetworkFiles, open_bundle
from msi_core.errors import InputError, refuse_faults
from msi_core.fingerprint import digest, fingerprint_file
from msi_core.folds import assign_folds
from msi_core.progress import Progress, silent
from msi_core.statistics.auc import auc_interval
from msi_core.statistics.cohort import Cohort
from msi_core.tables import write_table
from msi_core.threads import usable_cores
from msi_core.torch_network import load_weights
from msi_core.training.checkpoints import checkpoint_beside
from msi_core.training.loop import History, fit
from msi_core.training.team import is_leader
from ngs_msi.architecture import ReadsModel
from ngs_msi.cohort import ReadCase
from ngs_msi.coverage import check_coverage, measure_coverage
from ngs_msi.identity import check_identity
from ngs_msi.length_test import run_length_test
from ngs_msi.loci import MAX_LOCUS_BP, read_loci
from ngs_msi.network import ReadNetwork
from ngs_msi.pairing import check_files, read_pair
from ngs_msi.processes import ReaderError, Workers
from ngs_msi.training.bundling import write_bundle
from ngs_msi.training.recipe import ReadRecipe
from ngs_msi.training.task import BagModel, LabelledBag, ReadTask, random_network


@dataclass(frozen=True)
class Trained:
    """A finished model, and the cases that it could not use, each with the reason."""

    bundle: Bundle
    left_out: dict[str, str]


def train_reads(
    cases: Sequence[ReadCase],
    out: Path,
    recipe: ReadRecipe,
    *,
    start_from: Bundle | None = None,
    readers: AbstractContextManager[Workers] | None = None,
    progress: Progress = silent,
) -> Trained | None:
    """Train from scratch, or on from a bundle, and write the model to the new folder `out`.

    Cases pass the checks of `confirm` or are left out. An interrupted run resumes from its
    last epoch. Under torchrun the first process writes the model, and the others return None.
    `readers` read the files (see `read_pair`), and are left before training begins.
    """
    require_vacant(out)
    if recipe.loci is None:
        raise InputError("training needs the loci; give --loci, or `loci` in the recipe")
    labelled = sorted((case for case in cases if case.is_msi is not None), key=lambda c: c.case_id)
    _held_out(labelled, recipe)  # too few cases are refused before any is read
    with readers or nullcontext() as workers:
        is_simulated = _check_files(labelled, recipe.reference, workers)
        network = _initial_network(recipe, start_from)
        reads = network.architecture.reads
        bags, left_out = _read_bags(labelled, recipe.loci, recipe, reads, workers, progress)
    left_out |= {case.case_id: "It has no label." for case in cases if case.is_msi is None}
    held_out = dict(zip(bags, _held_out(list(bags), recipe), strict=True))
    task = ReadTask(
        training=[bag for case, bag in bags.items() if not held_out[case]],
        validation=[bag for case, bag in bags.items() if held_out[case]],
        reads=reads,
        loci_per_step=recipe.loci_per_step,
        like_mimsi=recipe.reads.encoding == "mimsi",
    )
    checkpoint = checkpoint_beside(out, _job_key(labelled, recipe, start_from))
    model = BagModel(network)
    history = fit(model, task, recipe.loop, checkpoint=checkpoint, progress=progress)
    if not is_leader():
        return None

    base = start_from.spec(ReadsModel) if start_from else None
    origin = f"trained on {len(task.training)} cases"
    patients = [case.patient_id for case in bags if held_out[case]]
    with atomic_folder(out) as draft:
        write_bundle(
            network,
            draft,
            name=out.name,
            panel=recipe.panel or ("simulated reads" if is_simulated else recipe.loci.stem),
            origin=f"{base.origin}, then {origin}" if base else origin,
            licence=base.licence if base else "",
            encoding=recipe.reads.encoding,
            validation=_validation_figures(model, task, patients, history),
            synthetic=is_simulated or bool(start_from and start_from.manifest.synthetic),
            slim=recipe.slim,
        )
        _write_history(history, draft / "history.csv")
    checkpoint.unlink()
    return Trained(open_bundle(out), left_out)


def _held_out(cases: Sequence[ReadCase], recipe: ReadRecipe) -> list[bool]:
    """Whether each case is in the validation fold. No patient is on both sides."""
    labels, patients = [bool(case.is_msi) for case in cases], [case.patient_id for case in cases]
    folds = assign_folds(labels, patients, folds=recipe.folds, seed=recipe.loop.seed)
    return [bool(fold == 0) for fold in folds]


def _check_files(
    cases: Sequence[ReadCase], reference: Path | None, workers: Workers | None
) -> bool:
    """Refuse all faulty files at once, and return whether any is simulated."""
    faults = []
    is_simulated = False
    owners: dict[str, ReadCase] = {}
    tumors: dict[str, ReadCase] = {}
    for case in cases:
        for path in (case.tumor, case.normal):
            try:
                (file,) = check_files([path], reference, workers)
            except (InputError, ReaderError) as error:
                faults.append(f"case {case.case_id}: {error}")
                continue
            is_simulated |= file.is_simulated
            fingerprint = fingerprint_file(path)
            owner = owners.setdefault(fingerprint, case)
            twin = tumors.setdefault(fingerprint, case) if path == case.tumor else case
            if owner.patient_id != case.patient_id:
                faults.append(
                    f"cases {owner.case_id} and {case.case_id} share the reads of {path.name}; "
                    "if they are one patient, give them one patient_id"
                )
            elif twin.is_msi != case.is_msi:
                faults.append(
                    f"cases {twin.case_id} and {case.case_id} give the reads of {path.name} "
                    "both labels"
                )
    refuse_faults("the sheet", faults)
    return is_simulated


def _initial_network(recipe: ReadRecipe, start_from: Bundle | None) -> ReadNetwork:
    if start_from:
        network = ReadNetwork(start_from.spec(ReadsModel).architecture)
        load_weights(network, NetworkFiles.of(start_from.folder).weights)
        return network
    if recipe.architecture.columns != MAX_LOCUS_BP:
        raise InputError(f"architecture.columns must stay {MAX_LOCUS_BP}, the longest locus")
    return random_network(recipe.architecture, recipe.loop.seed)


def _read_bags(
    cases: Sequence[ReadCase],
    loci: Path,
    recipe: ReadRecipe,
    reads: int,
    workers: Workers | None,
    progress: Progress,
) -> tuple[dict[ReadCase, LabelledBag], dict[str, str]]:
    like_mimsi = recipe.reads.encoding == "mimsi"
    listed = read_loci(loci, like_mimsi=like_mimsi)
    bags, left_out = {}, {}
    for done, case in enumerate(cases, start=1):
        try:
            pair = read_pair(
                case.tumor,
                case.normal,
                listed,
                reference=recipe.reference,
                like_mimsi=like_mimsi,
                processes=usable_cores(),
                workers=workers,
            )
        except ReaderError as error:
            raise ReaderError(f"case {case.case_id}: {error}") from error
        coverage = measure_coverage(pair, reads)
        mismatch = check_identity(pair, run_length_test(pair.loci))
        if fault := mismatch or check_coverage(coverage, recipe.reads.min_loci):
            left_out[case.case_id] = fault.reason
        else:
            bags[case] = LabelledBag(coverage.loci, bool(case.is_msi))
        progress("Reading", done, len(cases))
    if len(left_out) > len(bags):
        refuse_faults("the sheet", [f"case {name}: {why}" for name, why in left_out.items()])
    return bags, left_out


def _job_key(cases: Sequence[ReadCase], recipe: ReadRecipe, start_from: Bundle | None) -> str:
    """Changes with anything that a checkpoint depends on."""
    files = [recipe.loci, *(path for case in cases for path in (case.tumor, case.normal))]
    return digest(
        [fingerprint_file(path) for path in files if path],
        [(case.patient_id, case.is_msi) for case in cases],
        recipe.model_dump(mode="json"),
        start_from and start_from.checksum,
    )


def _validation_figures(
    model: BagModel, task: ReadTask, patients: list[str], history: History
) -> dict[str, float]:
    with torch.no_grad():
        logits = task.validation_logits(model, torch.device("cpu")).numpy()
    labels = [bag.is_msi for bag in task.validation]
    auc = auc_interval(Cohort.of(logits, labels, patients))
    return {
        "cases": len(labels),
        "msi_cases": sum(labels),
        "auc": auc.value,
        "auc_low": auc.ci[0],
        "sensitivity": float((logits[labels] >= 0).mean()),
        "accuracy": float(((logits >= 0) == labels).mean()),
        "epoch": history.best_epoch + 1,
    }


def _write_history(history: History, path: Path) -> None:
    columns = ("epoch", "training_loss", "validation_loss")
    losses = enumerate(zip(history.training, history.validation, strict=True), start=1)
    write_table(path, columns, (dict(zip(columns, (n, *pair), strict=True)) for n, pair in losses))
