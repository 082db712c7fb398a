import shutil
from dataclasses import replace

import pytest
import torch

from msi_core.errors import InputError
from msi_core.resources import SHIPPED_CONFIGS
from msi_core.runtime import Compute
from msi_core.settings import load_settings
from ngs_msi.architecture import Architecture, ReadsModel
from ngs_msi.caller import Caller
from ngs_msi.network import ReadNetwork
from ngs_msi.settings import ReadSettings
from ngs_msi.simulation.cohort import simulate_cohort
from ngs_msi.training import task
from ngs_msi.training.recipe import ReadRecipe
from ngs_msi.training.train import train_reads

FEW_LOCI = ReadSettings(min_loci=10)


def cohort(folder, cases, seed):
    return simulate_cohort(folder, cases=cases, loci=20, depth=90, purities=(0.3, 0.6), seed=seed)


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    return cohort(tmp_path_factory.mktemp("training"), 18, seed=1)


@pytest.fixture(scope="module")
def recipe(cases):
    small = SHIPPED_CONFIGS / "ngs-small.yaml"
    return load_settings(
        ReadRecipe, small, loci=cases[0].tumor.parent / "loci.list", reads=FEW_LOCI
    )


@pytest.fixture(scope="module")
def trained(cases, recipe, tmp_path_factory):
    unlabelled = replace(cases[0], case_id="unlabelled", is_msi=None)
    twice = replace(cases[1], case_id="twice", normal=cases[1].tumor)
    return train_reads([*cases, unlabelled, twice], tmp_path_factory.mktemp("out") / "own", recipe)


def test_training_from_scratch_separates_held_out_cases(trained, recipe, tmp_path):
    caller = Caller(trained.bundle, FEW_LOCI, Compute(threads=1))
    for case in cohort(tmp_path, 8, seed=2):
        result = caller.call(case.tumor, case.normal, recipe.loci, evidence_dir=tmp_path)
        assert (result.score > 0.5) == case.is_msi
        assert "this model" not in result.reason
        assert (result.model, result.panel, result.synthetic) == ("own", "simulated reads", True)


def test_unusable_cases_are_named_and_the_best_epoch_is_kept(trained):
    assert "same reads" in trained.left_out["twice"]
    assert set(trained.left_out) == {"twice", "unlabelled"}
    history = (trained.bundle.folder / "history.csv").read_text().splitlines()[1:]
    losses = [float(line.split(",")[2]) for line in history]
    figures = trained.bundle.spec(ReadsModel).validation
    assert (figures["cases"], losses[int(figures["epoch"]) - 1]) == (6, min(losses))
    assert [path.name for path in trained.bundle.folder.parent.iterdir()] == ["own"]


def test_training_goes_on_from_a_bundle(trained, cases, recipe, tmp_path):
    loop = recipe.loop.model_copy(update={"epochs": 1, "learning_rate": 1e-9})
    other = recipe.model_copy(update={"loop": loop, "architecture": Architecture()})
    again = train_reads(cases, tmp_path / "again", other, start_from=trained.bundle)
    before, after = (found.bundle.spec(ReadsModel) for found in (trained, again))
    assert after.architecture == before.architecture
    assert after.validation["auc"] == 1


def test_one_tumour_with_both_labels_is_refused(cases, recipe, tmp_path):
    twin = replace(cases[0], case_id="twin", is_msi=not cases[0].is_msi)
    with pytest.raises(InputError, match="both labels"):
        train_reads([*cases, twin], tmp_path / "model", recipe)


def test_a_renamed_copy_of_a_tumour_with_the_other_label_is_refused(cases, recipe, tmp_path):
    copy = shutil.copy(cases[0].tumor, tmp_path / "copy.bam")
    shutil.copy(f"{cases[0].tumor}.bai", f"{copy}.bai")
    twin = replace(cases[0], case_id="twin", tumor=copy, is_msi=not cases[0].is_msi)
    with pytest.raises(InputError, match="both labels"):
        train_reads([*cases, twin], tmp_path / "model", recipe)


def test_leaks_and_tiny_cohorts_are_refused(cases, recipe, tmp_path):
    copy = replace(cases[0], case_id="copy", patient_id="someone else")
    with pytest.raises(InputError, match="share the reads"):
        train_reads([*cases, copy], tmp_path / "out", recipe)
    with pytest.raises(InputError, match="3 folds need"):
        train_reads(cases[:4], tmp_path / "out", recipe)


def test_recomputing_in_chunks_gives_the_same_gradient(monkeypatch):
    torch.manual_seed(0)
    model = task.BagModel(ReadNetwork(Architecture(reads=2, stem=4, trunk=4, dense=16)))
    items = torch.randn(7, 3, 4, 40)
    (whole,) = torch.autograd.grad(model(items), model.network.stem.weight)
    monkeypatch.setattr(task, "_CHUNK_LOCI", 2)
    (chunked,) = torch.autograd.grad(model(items), model.network.stem.weight)
    assert whole.abs().sum() > 0
    torch.testing.assert_close(chunked, whole, atol=1e-8, rtol=1e-3)


def test_the_papers_recipe():
    recipe = load_settings(ReadRecipe, SHIPPED_CONFIGS / "ngs-paper.yaml")
    loop = recipe.loop
    assert (loop.epochs, loop.batch, loop.learning_rate, loop.weight_decay) == (60, 1, 1e-4, 5e-4)
    assert (recipe.architecture.reads, recipe.architecture.pooling) == (100, "mean")
