import json
import re
import resource
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
import yaml
from sklearn.metrics import roc_auc_score
from typer.testing import CliRunner

from msi_core.bundle import open_bundle
from msi_core.errors import InputError
from msi_core.pooling import Bag
from msi_core.progress import silent
from msi_core.tables import read_table
from msi_screen.cli.commands import app
from msi_screen.orchestrator import run
from msi_screen.runs.ledger import Pick
from msi_screen.runs.worklist import open_run
from msi_screen.settings import RunSettings
from msi_screen.slide_training.calibrate import _scope, calibrate
from msi_screen.slide_training.experiment import cross_validate, prepare
from msi_screen.slide_training.labelled_run import open_labelled_run
from msi_screen.slide_training.recipe import load_recipe
from msi_screen.slide_training.studies.bag_size import sampled_logits, study_bag_size
from msi_screen.slide_training.train import train_slide
from tests.builders.slides import slide_file
from tests.builders.training_cohorts import tiny_recipe, write_sheet
from wsi_msi.model import Population, SlideModel
from wsi_msi.training.slide.ensemble import Ensemble
from wsi_msi.training.slide.feeds import PixelFeed

HOLDOUT = {"split": {"holdout": {"column": "site", "values": ["far"]}}}


def recipe_with(split, changes=None):
    return tiny_recipe(changes).model_copy(update={"split": load_recipe(None, **split).split})


def rows_of(path):
    return {row["case_id"]: row for row in read_table(path, ["case_id"]).rows}


@pytest.fixture(scope="module")
def rows(cohort_rows):
    """Eight cases of each label train, and 24 are held out."""
    return [row | {"site": "near" if n % 32 < 8 else "far"} for n, row in enumerate(cohort_rows)]


@pytest.fixture(scope="module")
def trained(rows, cache, tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    (folder / "broken.svs").write_text("not a slide")
    broken = {"case_id": "broken", "slide": "broken.svs", "label": "MSS", "site": "near"}
    sheet = write_sheet(folder / "sheet.csv", [*rows, broken])
    return train_slide(sheet, folder / "model", recipe_with(HOLDOUT), cache=cache)


@pytest.fixture(scope="module")
def scored_run(rows, trained, tmp_path_factory):
    folder = tmp_path_factory.mktemp("scored")
    settings = RunSettings(
        model=str(trained.bundle), workers=1, pictures="on_demand", precision="float32"
    )
    run([write_sheet(folder / "sheet.csv", rows)], folder / "run", settings)
    return folder / "run"


def held_out(rows):
    return [{"case_id": r["case_id"], "label": r["label"]} for r in rows if r["site"] == "far"]


def test_training_finds_the_pattern_and_sets_a_threshold(trained):
    model = open_bundle(trained.bundle).spec(SlideModel)
    assert model == trained.model
    assert model.validation.holdout.auc > 0.9
    assert (model.operating_point.cases, model.operating_point.positives) == (48, 24)
    assert (model.training.cases, model.training.excluded) == (16, {"slide failed": 1})
    assert model.agreement["int8"].bags == 48
    table = [row for row in rows_of(trained.cases_table).values() if row["set"] == "holdout"]
    area = roc_auc_score([r["label"] == "MSI-H" for r in table], [float(r["score"]) for r in table])
    metrics = json.loads((trained.bundle / "metrics.json").read_text())
    assert metrics["auc"] == pytest.approx(area) == pytest.approx(model.validation.holdout.auc)
    assert "By the column site" in (trained.bundle / "report.html").read_text(encoding="utf-8")
    assert "broken.svs" in rows_of(trained.cases_table)["broken"]["detail"]


def test_the_bundle_names_no_patient_and_no_path(trained):
    for file in trained.bundle.iterdir():
        assert b"person" not in file.read_bytes()
        assert str(trained.bundle.parent.parent).encode() not in file.read_bytes()


def test_run_gives_the_scores_that_training_reported(trained, scored_run):
    reported = rows_of(trained.cases_table)
    views = [v for v in open_run(scored_run).cases if reported[v.case.case_id]["set"] == "holdout"]
    for view in views:
        assert view.score == pytest.approx(float(reported[view.case.case_id]["score"]), abs=1e-3)
    assert {view.triage for view in views} == {"flagged", "not_flagged"}


def test_shuffled_labels_get_no_threshold_from_the_command(rows, tmp_path):
    shuffled = [row | {"label": n % 2} for n, row in enumerate(rows)]
    slide = slide_file(tmp_path / "made.svs", marked=True)
    shuffled.append({"case_id": "made", "slide": slide, "label": 0, "site": "near"})
    config = tmp_path / "recipe.yaml"
    whole = {"architecture.frozen": "none", "architecture.pooled_layers": [], "loop.epochs": 1}
    config.write_text(yaml.safe_dump(recipe_with(HOLDOUT, whole).model_dump(mode="json")))
    sheet, out = write_sheet(tmp_path / "sheet.csv", shuffled), tmp_path / "model"
    done = CliRunner().invoke(app, f"train slide {sheet} --out {out} --config {config}")
    assert done.exit_code == 0, done.exception
    assert "not shown to beat chance" in done.output
    bundle = open_bundle(out)
    assert bundle.spec(SlideModel).operating_point is None
    assert bundle.manifest.synthetic
    assert "Synthetic data" in (out / "report.html").read_text(encoding="utf-8")
    assert "SYNTHETIC DATA" in done.output
    assert rows_of(tmp_path / "model-cases" / "holdout.csv")["person9"]["synthetic"]
    assert not (tmp_path / "model-cases" / ".cache").exists()


def test_the_command_learns_end_to_end_in_mixed_precision(rows, cache, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: True)
    config, kinds = tmp_path / "recipe.yaml", set()
    embed = PixelFeed.embed

    def spy(*arguments):
        features = embed(*arguments)
        kinds.add((features.requires_grad, features.dtype))
        return features

    monkeypatch.setattr(PixelFeed, "embed", spy)
    changes = {
        "architecture.frozen": "none",
        "architecture.pooled_layers": ["conv1.2"],
        "preprocessing.input_px": 56,
        "jitter": {"brightness": 0, "contrast": 0, "saturation": 0, "hue": 0},
        "head_first": {"epochs": 1, "patience": None},  # too short to learn anything itself
        "loop": {"epochs": 16, "batch": 4, "learning_rate": 0.01, "patience": None},
        "loop.device": "cpu",
    }
    config.write_text(yaml.safe_dump(recipe_with(HOLDOUT, changes).model_dump(mode="json")))
    sheet, out = write_sheet(tmp_path / "sheet.csv", rows), tmp_path / "model"
    command = f"train slide {sheet} --out {out} --config {config} --cache {cache}"
    done = CliRunner().invoke(app, command)
    assert done.exit_code == 0, done.exception
    losses = [float(loss) for loss in re.findall(r"Member 1: .* loss (\S+)", done.output)]
    assert losses[0] > 0.6 and losses[-1] < 0.55
    assert kinds == {(True, torch.bfloat16), (False, torch.float32)}
    assert open_bundle(out).spec(SlideModel).validation.holdout.auc > 0.9


@pytest.mark.parametrize(("stage", "suffix"), [("Encoding", ".h5"), ("Head 1", ".pt")])
def test_a_full_disk_is_named_and_loses_nothing(stage, suffix, rows, trained, tmp_path):
    """Past a limit on the size of files, a write fails as it does on a full disk."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    sheet = write_sheet(tmp_path / "sheet.csv", [r for r in rows if r["site"] == "near"])
    recipe = recipe_with({"split": {"holdout": {"share": 0}}})

    def fill(name, done, total, note=""):
        if name == stage:
            resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))

    experiment = prepare(sheet, recipe, tmp_path, silent)
    try:
        with pytest.raises(OSError, match="File too large"):
            cross_validate(experiment, fill)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not list(tmp_path.rglob(f".draft*{suffix}"))
    assert cross_validate(experiment, silent).by_fold() == trained.model.validation.folds


def test_early_stopping_and_training_never_see_the_reported_fold(
    rows, cache, tmp_path, monkeypatch
):
    recipe = tiny_recipe({"loop.patience": 1, "loop.epochs": 1})
    experiment = prepare(write_sheet(tmp_path / "s.csv", rows), recipe, cache, silent)
    given, train_member = [], Ensemble.train_member

    def spy(self, index, cases, stopping):
        given.append([{case.slides[0].key for case in own} for own in (cases, stopping)])
        return train_member(self, index, cases, stopping)

    monkeypatch.setattr(Ensemble, "train_member", spy)
    result = cross_validate(experiment, silent)
    keys = np.array([case.slides[0].key for case in experiment.bags(experiment.development)])
    assert len(given) == 2
    for fold, (cases, stopping) in enumerate(given):
        assert stopping and cases.isdisjoint(stopping)
        assert cases | stopping == set(keys[result.folds != fold])


def test_an_impossible_request_is_refused_before_any_slide_is_read(rows, tmp_path):
    few = write_sheet(tmp_path / "few.csv", [*rows[31:], rows[0] | {"label": ""}])
    with pytest.raises(InputError, match=r"(?s)2 folds need MSI-H.*no label: 1"):
        train_slide(few, tmp_path / "model", tiny_recipe())
    sheet = write_sheet(tmp_path / "sheet.csv", rows)
    with pytest.raises(InputError, match="no encoder called"):
        train_slide(sheet, tmp_path / "model", tiny_recipe({"architecture.encoder": "none"}))
    with pytest.raises(InputError, match="column 'quality', which is absent"):
        train_slide(sheet, tmp_path / "model", load_recipe(exclude={"where": {"quality": ["bad"]}}))
    assert not list(tmp_path.rglob("*.pixels"))
    (tmp_path / "own-cases").mkdir()
    with pytest.raises(InputError, match="beside the sheet"):
        train_slide(shutil.copy(sheet, tmp_path / "own-cases" / "cases.csv"), tmp_path / "own")


def test_two_processes_train_the_model_that_one_does(rows, trained, tmp_path):
    config = tmp_path / "recipe.yaml"
    config.write_text(yaml.safe_dump(recipe_with(HOLDOUT).model_dump(mode="json")))
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    launch += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    command = ["-m", "msi_screen", "train", "slide", write_sheet(tmp_path / "sheet.csv", rows)]
    command += ["--out", tmp_path / "model", "--config", config]
    done = subprocess.run([*launch, *command], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("Holdout: AUC") == 1
    alone, together = rows_of(trained.cases_table), rows_of(tmp_path / "model-cases" / "cases.csv")
    for case_id, row in together.items():
        assert float(row["score"]) == pytest.approx(float(alone[case_id]["score"]), abs=0.01)


def test_calibrate_changes_the_threshold_and_nothing_that_scores(
    rows, trained, scored_run, tmp_path
):
    labels = write_sheet(tmp_path / "labels.csv", [*held_out(rows), {"case_id": "x", "label": 1}])
    calibrated = calibrate(scored_run, labels, tmp_path / "new", sensitivity=0.7)
    assert calibrated.bundle.weights_checksum == open_bundle(trained.bundle).weights_checksum
    changed = {"calibration", "operating_point", "validation", "appearance"}
    assert calibrated.model.model_dump(exclude=changed) == trained.model.model_dump(exclude=changed)
    assert calibrated.model.calibration.a == pytest.approx(trained.model.calibration.a, rel=0.01)
    assert calibrated.model.appearance != trained.model.appearance
    assert calibrated.model.operating_point.target_sensitivity == 0.7
    assert calibrated.notes == ["Not used: 1 labelled cases that are not in the run."]
    assert json.loads((tmp_path / "new" / "metrics.json").read_text())["n"] == 48


def test_calibrate_goes_by_grade_groups(rows, trained, scored_run, tmp_path):
    labels = [row | {"grade_group": 2 + n % 4} for n, row in enumerate(held_out(rows))]
    high = write_sheet(tmp_path / "high.csv", labels)
    mixed = write_sheet(tmp_path / "mixed.csv", [labels[0] | {"grade_group": 1}, *labels[1:]])
    assert calibrate(scored_run, mixed, tmp_path / "narrow").model.operating_point.cases == 47

    for_all_grades = trained.model.model_copy(update={"population": Population()})
    for sheet, population in ((high, Population(min_gleason=7)), (mixed, None)):
        used = [own for own in open_labelled_run(scored_run, sheet, None).cases if own.labelled]
        assert _scope(used, for_all_grades).get("population") == population


def test_calibrate_refuses_what_cannot_support_a_threshold(rows, trained, scored_run, tmp_path):
    labels = held_out(rows)
    same_patient = [labels[0] | {"patient_id": rows[0]["case_id"]}, *labels[1:]]
    refusals = {
        "trained on the patients or slides of 16": rows,
        "trained on the patients or slides of 1 ": same_patient,
        "at least 20 MSI-H": labels[::2],
        "not shown to beat chance": [row | {"label": n % 2} for n, row in enumerate(labels)],
        "mostly for top-ranked": labels[:26],
        "no label of MSI-H or MSS": [{"case_id": "x", "label": 1}],
    }
    for message, sheet in refusals.items():
        with pytest.raises(InputError, match=message):
            calibrate(scored_run, write_sheet(tmp_path / "labels.csv", sheet), tmp_path / "new")
        assert not (tmp_path / "new").exists()


def test_calibrate_knows_a_training_slide_under_another_name(rows, trained, tmp_path):
    sheet = write_sheet(tmp_path / "sheet.csv", [rows[0] | {"case_id": "renamed"}])
    run(
        [sheet],
        tmp_path / "run",
        RunSettings(model=str(trained.bundle), workers=1, pictures="on_demand"),
    )
    with pytest.raises(InputError, match="such as renamed"):
        calibrate(tmp_path / "run", sheet, tmp_path / "new")


def test_calibrate_reweights_an_audit_sample(rows, scored_run, tmp_path):
    worklist = open_run(shutil.copytree(scored_run, tmp_path / "run"))
    labels = {row["case_id"]: row for row in held_out(rows)}
    ranked = [view.case.case_id for view in worklist.cases if view.case.case_id in labels]
    top, audit = ranked[:34], ranked[34:45]
    worklist.ledger.add([Pick(case_id=case_id, kind="audit", score=0) for case_id in audit])
    sheet = write_sheet(tmp_path / "labels.csv", [labels[case_id] for case_id in top + audit])
    point = calibrate(tmp_path / "run", sheet, tmp_path / "new").model.operating_point
    assert point.cases == 45
    assert point.prevalence == pytest.approx(24 / 48, abs=0.01)


def test_the_bag_size_study_needs_only_the_run(rows, scored_run, tmp_path):
    renamed = [{"case_id": row["case_id"], "isMSIH": row["label"]} for row in held_out(rows)]
    labels = write_sheet(tmp_path / "labels.csv", renamed)
    study = study_bag_size(scored_run, labels, tmp_path, label="isMSIH")
    by_size = {row["tiles"]: row for row in study.rows}
    assert by_size[3]["auc_mean"] < by_size[800]["auc_mean"]
    assert by_size[3]["auc_lowest"] < by_size[3]["auc_highest"]
    assert [by_size[size]["cases_oversampled"] for size in (6, 12)] == [0, 48]
    assert "Bag size" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_bag_drawn_whole_or_twice_over_has_its_own_logit():
    rng = np.random.default_rng(0)
    bag = Bag(rng.normal(size=(5, 2)), rng.normal(size=(5, 2)), rng.uniform(1, 3, 5))
    logits = sampled_logits(bag, (2, 5, 10), seeds=4)
    assert np.ptp(logits[0]) > 0
    np.testing.assert_allclose(logits[1:], bag.summary().mean_logit)
