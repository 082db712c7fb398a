import pytest
import segmentation_models_pytorch as smp
import torch
from safetensors.torch import load_file
from typer.testing import CliRunner

from msi_core.bundle import NetworkFiles, open_bundle
from msi_core.errors import InputError
from msi_core.runtime import probe_error
from msi_core.torch_network import TorchNetwork
from msi_screen.cli.commands import app
from tests.builders.overviews import write_segmenter_sheet
from wsi_msi.segmenter.network import build_unet
from wsi_msi.segmenter.segment import SegmenterSpec
from wsi_msi.training.segmenter.muon import Muon
from wsi_msi.training.segmenter.settings import SegmenterSettings
from wsi_msi.training.segmenter.train import train_segmenter

QUICK = {"epochs": 1, "crop_px": 48, "window_px": 128, "precision": "float32", "device": "cpu"}


def test_the_shipped_weights_are_those_of_an_smp_unet():
    unet, files = build_unet(), NetworkFiles.of(open_bundle("segmenter").folder)
    assert isinstance(unet, smp.Unet)
    assert probe_error(TorchNetwork(unet, files.weights, "cpu", half=False), files) < 1e-3


def test_muon_steps_as_torchs_does_on_the_flattened_kernel():
    generator = torch.Generator().manual_seed(0)
    kernel, matrix, bias = (
        torch.nn.Parameter(torch.zeros(shape)) for shape in [(8, 4, 3, 3), (8, 36), 8]
    )
    ours = Muon([kernel, bias], lr=0.01, weight_decay=0.1)
    theirs = torch.optim.Muon([matrix], lr=0.01, weight_decay=0.1, adjust_lr_fn="match_rms_adamw")
    for _ in range(3):
        matrix.grad, bias.grad = torch.randn(8, 36, generator=generator), torch.ones(8)
        kernel.grad = matrix.grad.view_as(kernel).clone()
        ours.step()
        theirs.step()
        ours.load_state_dict(ours.state_dict())  # as a resumed run does
    assert (kernel.flatten(1) - matrix).norm() < 0.05 * matrix.norm()  # torch's is in bfloat16
    assert bias.tolist() == pytest.approx([-0.03] * 8, rel=0.01)


def test_the_command_learns_a_users_masks_from_scratch(tmp_path):
    sheet = write_segmenter_sheet(tmp_path, cases="abcde")
    config = tmp_path / "quick.yaml"
    settings = {**QUICK, "steps_per_epoch": 80, "int8": False, "mpp": 12}
    config.write_text("\n".join(f"{key}: {value}" for key, value in settings.items()))
    arguments = ["train", "segmenter", sheet, "--out", tmp_path / "mine", "--config", config]
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)

    assert "tissue Dice" in result.output
    spec = open_bundle(tmp_path / "mine", "segmenter").spec(SegmenterSpec)
    assert (spec.mpp, spec.training["images"], spec.validation["images"]) == (12, 4, 1)
    assert spec.validation["shares"]["tissue Dice"] > 0.85
    assert "tissue Dice" in (tmp_path / "mine" / "README.md").read_text()
    assert not list(tmp_path.glob(".*"))


def test_training_can_start_from_the_shipped_model(tmp_path):
    sheet = write_segmenter_sheet(tmp_path, cases="abcde")
    settings = SegmenterSettings(
        **QUICK, start_from="segmenter", steps_per_epoch=2, learning_rate=1e-5
    )
    bundle, figures = train_segmenter(sheet, tmp_path / "tuned", settings)
    assert figures.shares["tissue Dice"] > 0.9
    assert (
        bundle.spec(SegmenterSpec).training["started_from"]
        == open_bundle("segmenter").weights_checksum
    )


def test_an_existing_model_is_never_overwritten(tmp_path):
    sheet = write_segmenter_sheet(tmp_path, cases="a")
    with pytest.raises(InputError, match="already exists"):
        train_segmenter(sheet, tmp_path, SegmenterSettings())


def test_a_share_of_the_starting_weights_is_mixed_back_in(tmp_path):
    sheet = write_segmenter_sheet(tmp_path, cases="ab")

    def head_of(bundle):
        return load_file(NetworkFiles.of(bundle.folder).weights)["segmentation_head.0.weight"]

    def change(share):
        settings = SegmenterSettings(
            **QUICK, start_from="segmenter", start_share=share, steps_per_epoch=2, int8=False
        )
        bundle, _ = train_segmenter(sheet, tmp_path / f"mixed-{share}", settings)
        return head_of(bundle) - head_of(open_bundle("segmenter"))

    whole = change(0)
    assert whole.abs().max() > 1e-3
    torch.testing.assert_close(change(0.75), whole / 4)
