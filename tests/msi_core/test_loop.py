import subprocess
import sys

import pytest
import torch
from lightning_fabric import Fabric
from lightning_fabric.plugins import MixedPrecision
from torch import nn

from msi_core.errors import MsiError
from msi_core.threads import usable_cores
from msi_core.training import loop
from msi_core.training.loop import fit
from msi_core.training.settings import LoopSettings

SETTINGS = LoopSettings(epochs=12, batch=4, learning_rate=0.2, device="cpu", precision="float32")


class Line:
    """Learn y = 2x. Ten examples make steps of unequal size."""

    def __init__(self, validation=None, dies_after=None):
        self.validation = iter(validation or [])
        self.dies_after = dies_after
        self.losses = 0

    def __len__(self):
        return 10

    def example(self, index, rng):
        return torch.tensor(rng.normal(size=(8, 1)), dtype=torch.float32)

    def loss(self, model, example):
        self.losses += 1
        if self.losses == self.dies_after:
            raise KeyboardInterrupt
        return (model(example) - 2 * example).square().mean()

    def validation_loss(self, model, device):
        return next(self.validation, None)


def trained(task, settings=SETTINGS, **options):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Dropout(0.05), nn.Linear(1, 1))
    history = fit(model, task, settings, **options)
    return model[1].weight.item(), history


def test_it_learns():
    weight, history = trained(Line())
    assert weight == pytest.approx(2, abs=0.3)
    assert history.training[-1] < history.training[0] / 3


def test_early_stopping_keeps_the_best_epoch():
    patient = SETTINGS.model_copy(update={"patience": 2, "min_delta": 0.1})
    weight, history = trained(Line([3, 2, 1.95, 2.5, 0]), patient)
    assert (len(history.training), history.best_epoch) == (4, 1)
    assert weight == trained(Line(), SETTINGS.model_copy(update={"epochs": 2}))[0]


@pytest.mark.parametrize("losses", [[float("nan"), 1], [3, float("inf")]])
def test_a_validation_loss_that_is_not_finite_stops_training(losses):
    with pytest.raises(MsiError, match="validation loss is not finite"):
        trained(Line(losses), SETTINGS.model_copy(update={"patience": 2}))


def test_a_killed_run_resumes_to_the_same_weights(tmp_path):
    checkpoint = tmp_path / "checkpoint"
    with pytest.raises(KeyboardInterrupt):
        trained(Line(dies_after=55), checkpoint=checkpoint)
    rest = Line()
    assert trained(rest, checkpoint=checkpoint) == trained(Line())
    assert rest.losses == 70


def test_float16_scales_its_loss_and_resumes_with_that_scale(tmp_path, monkeypatch):
    """As on a GPU without bfloat16. The first steps overflow, and are skipped."""

    def in_float16(settings):
        return Fabric(accelerator="cpu", plugins=MixedPrecision("16-mixed", "cpu"))

    monkeypatch.setattr(loop, "start_fabric", in_float16)
    with pytest.raises(KeyboardInterrupt):
        trained(Line(dies_after=55), checkpoint=tmp_path / "checkpoint")
    assert torch.load(tmp_path / "checkpoint")["loss_scale"]["scale"] < 2**16
    weight, history = trained(Line(), checkpoint=tmp_path / "checkpoint")
    assert (weight, history) == trained(Line())
    assert weight == pytest.approx(2, abs=0.3)


def test_cores_can_be_limited(monkeypatch):
    asked = []
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "64")
    monkeypatch.setattr(torch, "set_num_threads", asked.append)
    loop.limit_cores(1)
    assert (asked, usable_cores()) == ([1], 1)


def test_two_processes_learn_what_one_does():
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    launch += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    done = subprocess.run([*launch, __file__], capture_output=True, text=True, check=True)
    weights = [float(word) for word in done.stdout.split()]
    assert weights == pytest.approx([trained(Line())[0]] * 2, abs=1e-4)


if __name__ == "__main__":
    sys.stdout.write(f"{trained(Line())[0]}\n")
