"""One member as the training loop sees it: a bag goes in, and a loss comes out."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from msi_core.fingerprint import seed_from
from msi_core.mil import bag_logit
from msi_core.training.chunks import ChunkedPass
from wsi_msi.network import Member, Trunk
from wsi_msi.training.slide.bags import TrainingCase
from wsi_msi.training.slide.feeds import Feed
from wsi_msi.training.slide.settings import TrainingSettings

_PRIOR_CASES = 4  # a group's prevalence starts from the cohort's, with this much weight


class BagLearner(nn.Module):
    """Encodes a bag in chunks, within a memory budget, with the gradient of the whole bag.

    The encoder stays in evaluation mode. Batch statistics would differ from chunk to chunk, and
    would tell each tile which slide it is from, which scoring cannot do.
    """

    def __init__(self, trunk: Trunk, member: Member, feed: Feed, activation_gb: float) -> None:
        super().__init__()
        self.trunk = trunk
        self.member = member
        self._feed = feed
        self._in_chunks = ChunkedPass(activation_gb * 1e9)

    def train(self, mode: bool = True) -> Self:
        super().train(False)
        self.member.head.train(mode)
        return self

    def forward(self, items: Tensor) -> Tensor:
        """(tile, 2) logits."""
        features = self._in_chunks(self._embed, items, self._feed.chunk_size(items.device))
        # The head costs nothing, and its gradient is made of small differences between tiles.
        with torch.autocast(items.device.type, enabled=False):
            logits: Tensor = self.member(features.type_as(self.member.centre))
        return logits

    def _embed(self, items: Tensor) -> Tensor:
        return self._feed.embed(self.trunk, self.member, items)


class Example(NamedTuple):
    """A bag, and the terms of its loss."""

    items: Tensor
    log_weights: Tensor
    """Of each tile, so that a case's slides count by their area, as in scoring."""
    label: float
    offset: float
    bag_weight: float
    tile_weight: float


class BagTask:
    """Prevalence-weighted cross-entropy over bags. `stopping` cases only decide when to stop."""

    def __init__(
        self,
        cases: Sequence[TrainingCase],
        stopping: Sequence[TrainingCase],
        feed: Feed,
        settings: TrainingSettings,
    ) -> None:
        self._cases = cases
        self._stopping = stopping
        self._feed = feed
        self._settings = settings
        self._offsets = group_offsets(cases)
        bags: Counter[bool] = Counter(case.positive for case in cases)
        tiles: Counter[bool] = Counter()
        for case in cases:
            tiles[case.positive] += min(case.tiles, settings.training_bag)
        # Each class makes up half of either loss.
        self._bag_weights = {label: len(cases) / (2 * count) for label, count in bags.items()}
        self._tile_weights = {label: len(cases) / (2 * count) for label, count in tiles.items()}

    def __len__(self) -> int:
        return len(self._cases)

    def example(self, index: int, rng: np.random.Generator) -> Example:
        return self._example(self._cases[index], rng, varied=True)

    def loss(self, model: nn.Module, example: Example) -> Tensor:
        attention, tile_logits = model(example.items).float().unbind(dim=1)
        tile_logits = tile_logits + example.offset
        pooled = bag_logit(torch.stack([attention + example.log_weights, tile_logits], dim=1))
        loss = example.bag_weight * _cross_entropy(pooled, example.label)
        if example.tile_weight:
            loss = loss + example.tile_weight * _cross_entropy(tile_logits, example.label)
        return loss / (1 + self._settings.tile_loss)

    def validation_loss(self, model: nn.Module, device: torch.device) -> float | None:
        """On the same bags in every epoch, so that a change is the model's."""
        losses = []
        for index, case in enumerate(self._stopping):
            rng = np.random.default_rng(seed_from(self._settings.loop.seed, "stopping", index))
            example = self._example(case, rng, varied=False)
            items, log_weights = example.items.to(device), example.log_weights.to(device)
            on_device = example._replace(items=items, log_weights=log_weights)
            losses.append(float(self.loss(model, on_device)))
        return float(np.mean(losses)) if losses else None

    def _example(self, case: TrainingCase, rng: np.random.Generator, *, varied: bool) -> Example:
        items, log_weights = [], []
        for slide, rows in case.draw(self._settings.training_bag, rng):
            feed = self._feed
            items.append(feed.varied(slide, rows, rng) if varied else feed.plain(slide, rows))
            log_weights += [math.log(slide.weight)] * len(rows)
        return Example(
            items=torch.from_numpy(np.concatenate(items)),
            log_weights=torch.tensor(log_weights),
            label=float(case.positive),
            offset=self._offsets.get(case.group, 0.0),
            bag_weight=self._bag_weights[case.positive],
            tile_weight=self._settings.tile_loss * self._tile_weights[case.positive],
        )


def group_offsets(cases: Sequence[TrainingCase]) -> dict[str, float]:
    """How far each group's log-odds of MSI-H lie from the cohort's.

    Training adds this to the logit, so the model gains nothing by recognising the group.
    """
    sizes = Counter(case.group for case in cases)
    positives = Counter(case.group for case in cases if case.positive)
    overall = positives.total() / sizes.total()
    shares = {g: (positives[g] + _PRIOR_CASES * overall) / (sizes[g] + _PRIOR_CASES) for g in sizes}
    return {g: math.log(p / (1 - p) * (1 - overall) / overall) for g, p in shares.items()}


def _cross_entropy(logits: Tensor, label: float) -> Tensor:
    return binary_cross_entropy_with_logits(logits, torch.full_like(logits, label), reduction="sum")
