"""The one training loop: accumulation, mixed precision, several processes, stopping, resuming."""

import io
import logging
import math
import os
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch
from lightning_fabric import Fabric
from lightning_fabric.plugins.environments import LightningEnvironment, TorchElasticEnvironment
from lightning_utilities import apply_to_collection
from torch import Tensor, nn

from msi_core.atomic import atomic_file
from msi_core.errors import MsiError
from msi_core.fingerprint import seed_from
from msi_core.progress import Progress, silent
from msi_core.runtime import count_gpus
from msi_core.threads import map_in_order, usable_cores
from msi_core.training.settings import LoopSettings

_OPTIMIZERS = {"adam": torch.optim.Adam, "adamw": torch.optim.AdamW}


class Task[Example](Protocol):
    """What is to be learnt. An example is a tensor, or a tuple of them."""

    def __len__(self) -> int:
        """The number of examples in an epoch."""

    def example(self, index: int, rng: np.random.Generator) -> Example:
        """Load and augment one example. Runs on a loader thread, ahead of the model."""

    def loss(self, model: nn.Module, example: Example) -> Tensor:
        """The loss of an example that is on the model's device. Call `model` exactly once."""

    def validation_loss(self, model: nn.Module, device: torch.device) -> float | None:
        """The loss on the early-stopping cases, if there are any. Gradients are off."""


@dataclass
class History:
    """The losses of each epoch, and the epoch (from 0) whose weights were kept."""

    training: list[float] = field(default_factory=list)
    validation: list[float | None] = field(default_factory=list)
    best_epoch: int = 0


def limit_cores(cores: int) -> None:
    """Keep this process's arithmetic and its pools of threads to so many cores."""
    os.environ["LOKY_MAX_CPU_COUNT"] = str(cores)  # which `usable_cores` obeys
    torch.set_num_threads(usable_cores())


def start_fabric(settings: LoopSettings) -> Fabric:
    """This process's place in the job: alone, or one of those that `torchrun` started."""
    # Huge pages make fresh activations several times cheaper. torch reads this at its first tensor.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    logging.getLogger("lightning_fabric").setLevel(logging.ERROR)
    on_gpu = count_gpus(settings.device) > 0
    precision: Any = "32-true"
    if settings.precision == "auto" and on_gpu:
        precision = "bf16-mixed" if torch.cuda.is_bf16_supported(False) else "16-mixed"
    elif settings.precision == "auto" and torch.cpu._is_avx512_bf16_supported():
        precision = "bf16-mixed"
    here = int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    everywhere = int(os.environ.get("WORLD_SIZE", 1))
    fabric = Fabric(
        accelerator="cuda" if on_gpu else "cpu",
        strategy="ddp" if everywhere > 1 else "auto",
        devices=here,
        num_nodes=everywhere // here,
        precision=precision,
        plugins=TorchElasticEnvironment() if everywhere > 1 else LightningEnvironment(),
    )
    fabric.launch()
    return fabric


def fit(
    model: nn.Module,
    task: Task[Any],
    settings: LoopSettings,
    *,
    checkpoint: Path | None = None,
    loader_threads: int = 1,
    optimizer: Callable[..., torch.optim.Optimizer] | None = None,
    stage: str = "Training",
    progress: Progress = silent,
) -> History:
    """Train `model` in place, and leave it on the CPU in evaluation mode with the kept weights.

    All randomness derives from the seed, the epoch and the example, so neither the number of
    processes nor a resume changes what is learnt. `checkpoint` is written after each epoch and
    resumed from if it exists: name it by a digest of the data and settings. `optimizer` is a
    class to use in place of the one that the settings name.
    """
    optimizer = optimizer or _OPTIMIZERS[settings.optimizer]
    trainer = _Trainer(model, task, settings, loader_threads, optimizer)
    if checkpoint and checkpoint.exists():
        trainer.restore(checkpoint)
    history = trainer.history
    total = settings.epochs * trainer.steps_per_epoch
    progress(stage, len(history.training) * trainer.steps_per_epoch, total)
    while not trainer.finished():
        epoch = len(history.training)
        losses = []
        for loss in trainer.steps(epoch):
            losses.append(loss)
            note = f"epoch {epoch + 1}, loss {np.mean(losses):.3f}"
            if epoch and history.validation[-1] is not None:
                note += f", validation {history.validation[-1]:.3f}"
            progress(stage, epoch * trainer.steps_per_epoch + len(losses), total, note)
        trainer.close_epoch(float(np.mean(losses)))
        if checkpoint:
            trainer.save(checkpoint)
    progress(stage, total, total, f"kept epoch {history.best_epoch + 1} of {len(history.training)}")
    model.load_state_dict(trainer.best_weights)
    model.cpu().eval()
    return history


def _require_finite(loss: float | None, name: str) -> None:
    if loss is not None and not math.isfinite(loss):
        raise MsiError(f"training diverged (the {name} is not finite); lower the learning rate")


class _Trainer:
    def __init__(
        self,
        model: nn.Module,
        task: Task[Any],
        settings: LoopSettings,
        loader_threads: int,
        make_optimizer: Callable[..., torch.optim.Optimizer],
    ) -> None:
        self.model = model
        self.task = task
        self.settings = settings
        self.loader_threads = loader_threads
        self.steps_per_epoch = math.ceil(len(task) / settings.batch)
        self.history = History()
        self.best_weights: dict[str, Tensor] = {}
        self.fabric = start_fabric(settings)
        optimizer = make_optimizer(
            [parameter for parameter in model.parameters() if parameter.requires_grad],
            lr=settings.learning_rate,
            weight_decay=settings.weight_decay,
        )
        self.wrapped, self.optimizer = self.fabric.setup(model, optimizer)

    def finished(self) -> bool:
        done = len(self.history.training)
        idle = done - 1 - self.history.best_epoch
        return done >= self.settings.epochs or idle >= (self.settings.patience or math.inf)

    def steps(self, epoch: int) -> Iterator[float]:
        """Take one epoch's optimiser steps, and yield the loss of each."""
        seed = self.settings.seed
        plan = self._plan(epoch)

        def load(index: int) -> Any:
            rng = np.random.default_rng(seed_from(seed, epoch, index))
            return self._pinned(self.task.example(index, rng))

        indices = (index for step in plan for index, _ in step)
        threads = self.loader_threads
        examples = map_in_order(load, indices, threads=threads, ahead=threads)
        self.wrapped.train()
        for number, step in enumerate(plan):
            total = torch.zeros((), device=self.fabric.device)
            for position, (index, weight) in enumerate(step):
                example = self.fabric.to_device(next(examples))
                self._seed_dropout(seed_from(seed, epoch, index))
                with self.fabric.no_backward_sync(self.wrapped, enabled=position < len(step) - 1):
                    loss = weight * self.task.loss(self.wrapped, example)
                    self.fabric.backward(loss)
                total += loss.detach()
            for group in self.optimizer.param_groups:
                group["lr"] = self._learning_rate(epoch * self.steps_per_epoch + number)
            self.optimizer.step()
            self.optimizer.zero_grad()
            yield float(self.fabric.all_reduce(total))

    def _pinned(self, example: Any) -> Any:
        """In memory from which a GPU copies without making this process wait."""
        if self.fabric.device.type != "cuda":
            return example
        with torch.cuda.device(self.fabric.device):  # a new thread would otherwise use GPU 0
            return apply_to_collection(example, Tensor, Tensor.pin_memory)

    def _seed_dropout(self, seed: int) -> None:
        # Not torch.manual_seed, which records a stack trace for each kind of absent device.
        torch.default_generator.manual_seed(seed)
        if self.fabric.device.type == "cuda":
            torch.cuda.manual_seed(seed)

    def _plan(self, epoch: int) -> list[list[tuple[int, float]]]:
        """This process's examples for each step, with their weights in the step's loss."""
        rank, processes = self.fabric.global_rank, self.fabric.world_size
        rng = np.random.default_rng(seed_from(self.settings.seed, epoch))
        plan = []
        for step in np.array_split(rng.permutation(len(self.task)), self.steps_per_epoch):
            # Gradients are averaged over processes, and each must join in, if only with weight 0.
            mine = [(int(index), processes / len(step)) for index in step[rank::processes]]
            plan.append(mine or [(int(step[0]), 0.0)])
        return plan

    def _learning_rate(self, step: int) -> float:
        if self.settings.schedule == "constant":
            return self.settings.learning_rate
        steps = self.settings.epochs * self.steps_per_epoch
        warm = min(1.0, (step + 1) / (0.05 * steps))
        return self.settings.learning_rate * warm * (1 + math.cos(math.pi * step / steps)) / 2

    def close_epoch(self, training_loss: float) -> None:
        """Validate, and keep the weights if they are the best so far."""
        _require_finite(training_loss, "loss")
        self.model.eval()
        with torch.no_grad(), self.fabric.autocast():
            loss = self.fabric.broadcast(self.task.validation_loss(self.model, self.fabric.device))
        _require_finite(loss, "validation loss")
        history = self.history
        best = history.validation[history.best_epoch] if history.validation else None
        history.training.append(training_loss)
        history.validation.append(loss)
        gained = loss is None or best is None or loss < best - self.settings.min_delta
        if gained or self.settings.patience is None:
            history.best_epoch = len(history.training) - 1
            self.best_weights = {k: v.cpu().clone() for k, v in self.model.state_dict().items()}

    def save(self, checkpoint: Path) -> None:
        if self.fabric.is_global_zero:
            state = {
                "model": self.model.state_dict(),
                "optimizer": self.optimizer.state_dict(),
                "loss_scale": self.fabric.strategy.precision.state_dict(),
                "best_weights": self.best_weights,
                "history": asdict(self.history),
            }
            content = io.BytesIO()  # torch's own writer does not say that a disk is full
            torch.save(state, content)
            with atomic_file(checkpoint) as draft:
                draft.write_bytes(content.getbuffer())
        self.fabric.barrier()

    def restore(self, checkpoint: Path) -> None:
        state = torch.load(checkpoint, map_location="cpu", weights_only=True)
        self.model.load_state_dict(state["model"])
        self.optimizer.load_state_dict(state["optimizer"])
        if loss_scale := state["loss_scale"]:  # empty but for float16
            self.fabric.strategy.precision.load_state_dict(loss_scale)
        self.best_weights = state["best_weights"]
        self.history = History(**state["history"])
