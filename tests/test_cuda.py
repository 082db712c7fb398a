"""The CUDA paths against the CPU's. `make test-cuda` runs these on a machine with a GPU."""

import numpy as np
import pytest
import safetensors.torch
import timm
import torch

import msi_screen
from msi_core.bundle import open_bundle
from msi_core.runtime import Compute
from msi_core.torch_network import TorchNetwork
from ngs_msi.simulation.reads import simulate_pair
from tests.builders.overviews import overview, with_stroke
from tests.builders.reads import counting_bundle
from tests.builders.runs import read_rows
from tests.builders.slides import slide_file
from tests.builders.training_cohorts import tiny_recipe, write_cohort, write_sheet
from wsi_msi.segmenter.segment import Segmenter

pytestmark = pytest.mark.cuda


def test_slides_score_as_on_the_cpu_whatever_the_workers(tmp_path, tiny_model):
    slides = [slide_file(tmp_path / f"{n}.svs", seed=n, planted_share=n / 3) for n in range(3)]

    def scores(name, **more):
        settings = msi_screen.RunSettings(model=tiny_model, **more)
        stored = msi_screen.run(slides, tmp_path / name, settings).worklist.results.slides
        results = [stored[slide.stem].result for slide in slides]
        return {r.numeric_path for r in results}, [r.bag.mean_logit for r in results]

    _, exact = scores("cpu", device="cpu", precision="float32")
    paths, logits = scores("one", device="cuda", workers=1)
    assert paths == {"cuda-float16"} and logits == pytest.approx(exact, abs=0.05)
    assert scores("three", device="cuda", workers=3)[1] == logits


@pytest.mark.parametrize("precision", ["auto", "float32"])
def test_masks_are_those_of_the_cpu(precision):
    rgb, _ = with_stroke(overview()[0], (20, 50, 180))
    exact, found = (
        Segmenter(open_bundle("segmenter"), compute).segment(rgb)
        for compute in (
            Compute(device="cpu", precision="float32"),
            Compute(device="cuda", precision=precision),
        )
    )
    assert (found == exact).mean() > 0.999


def test_reads_are_called_as_on_the_cpu(tmp_path):
    pair, model = simulate_pair(tmp_path, msi=True), tmp_path / "model"
    counting_bundle(model)
    files = (pair.tumor, pair.normal, pair.loci)
    exact, found = (
        msi_screen.confirm(*files, tmp_path / compute.device, model=model, compute=compute)
        for compute in (Compute(device="cpu", precision="float32"), Compute(device="cuda"))
    )
    assert found.numeric_path.startswith("cuda") and found.call == exact.call == "MSI-H"
    assert found.score == pytest.approx(exact.score, abs=0.01)


@pytest.mark.parametrize(
    "name", ["vit_tiny_patch16_224", "swin_tiny_patch4_window7_224", "convnext_atto", "resnet50"]
)
def test_other_encoders_run(name, tmp_path):
    module = timm.create_model(name, num_classes=2).eval()
    safetensors.torch.save_file(module.state_dict(), tmp_path / "weights")
    items = np.random.default_rng(0).random((3, 3, 224, 224), np.float32)
    exact = module(torch.tensor(items)).detach().numpy()
    network = TorchNetwork(module, tmp_path / "weights", "cuda:0", half=False, batch_size=2)
    np.testing.assert_allclose(network(items), exact, atol=1e-3)


def test_training_learns_what_it_does_on_the_cpu(tmp_path):
    sheet = write_sheet(tmp_path / "sheet.csv", write_cohort(tmp_path, 12, 12))
    changes = {
        "architecture.frozen": "none",
        "architecture.pooled_layers": ["conv1.2"],
        "architecture.dropout": 0,
        "loop": {"epochs": 8, "batch": 4, "learning_rate": 0.003, "patience": None},
    }

    def scores(device, precision):
        recipe = tiny_recipe(changes | {"loop.device": device, "loop.precision": precision})
        msi_screen.train_slide(sheet, tmp_path / f"{device}-{precision}", recipe)
        rows = read_rows(tmp_path / f"{device}-{precision}-cases/folds.csv", "case_id")
        return np.array([float(rows[case]["score"]) for case in sorted(rows)])

    exact = scores("cpu", "float32")
    assert np.abs(scores("cuda", "float32") - exact).max() < 0.05 * np.ptp(exact)
    assert np.corrcoef(scores("cuda", "auto"), exact)[0, 1] > 0.9
