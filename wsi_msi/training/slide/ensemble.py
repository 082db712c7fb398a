"""Trains an ensemble's members one by one, and scores cases with them in float32."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from msi_core.fingerprint import digest, seed_from, sha256_file
from msi_core.progress import Progress
from msi_core.resources import VERSION
from msi_core.threads import usable_cores
from msi_core.training.loop import History, fit, start_fabric
from msi_core.training.team import share_out
from wsi_msi.model import SlideModel
from wsi_msi.network import Member
from wsi_msi.training.slide.bags import TrainingCase
from wsi_msi.training.slide.feeds import FeatureFeed, Feed, PixelFeed, in_chunks
from wsi_msi.training.slide.folding import folded
from wsi_msi.training.slide.initial import initial_network
from wsi_msi.training.slide.learner import BagLearner, BagTask
from wsi_msi.training.slide.reference import spread_out
from wsi_msi.training.slide.settings import TrainingSettings
from wsi_msi.training.slide.tile_cache import CachedSlide

_STANDARDISING_CASES = 256
_STANDARDISING_TILES = 16
_MOST_LOADER_THREADS = 8


class Ensemble:
    """A network in training. Under `torchrun`, every process must make the same calls."""

    def __init__(
        self, model: SlideModel, settings: TrainingSettings, cache: Path, progress: Progress
    ) -> None:
        self._device = start_fabric(settings.loop).device
        self.network = initial_network(model, settings)
        self.network.to(memory_format=torch.channels_last)
        self._model = model
        self._settings = settings
        self._cache = cache
        self._progress = progress
        torch.backends.cudnn.allow_tf32 = False  # as in scoring, float32 must be float32
        pixels = PixelFeed(model.preprocessing, settings.jitter)
        self._feed: Feed = pixels
        if model.architecture.frozen == "all":
            self._feed = FeatureFeed(cache, self.network.trunk, pixels, settings.views)
        self._heads: Ensemble | None = None
        if settings.head_first:
            stage = settings.head_stage()
            frozen = model.model_copy(update={"architecture": stage.architecture})
            self._heads = Ensemble(frozen, stage, cache, progress)

    def encode(self, cases: Sequence[TrainingCase], stage: str = "Encoding") -> None:
        """Cache the features of a frozen encoder. Call it before any other use of these cases."""
        feed = self._feed
        if isinstance(feed, FeatureFeed):
            self.network.to(self._device)
            slides = [slide for case in cases for slide in case.slides]
            share_out(lambda s: feed.encode(s, self._device), slides, stage, self._progress)

    def train_member(
        self, index: int, cases: Sequence[TrainingCase], stopping: Sequence[TrainingCase]
    ) -> History:
        """Train one member on `cases`, or resume its training."""
        settings, member = self._settings, self.network.members[index]
        loop = settings.loop.model_copy(update={"seed": seed_from(settings.loop.seed, index)})
        if self._heads:
            self._heads.encode([*cases, *stopping], f"Encoding for member {index + 1}")
            self._heads.train_member(index, cases, stopping)
            member.load_state_dict(self._heads.network.members[index].state_dict(), strict=False)
        frozen = settings.architecture.frozen == "all"
        if frozen:
            self._start_head(member, cases, loop.seed)
            # Mixed precision would round the features before they are standardised.
            loop = loop.model_copy(update={"precision": "float32"})
        learner = BagLearner(self.network.trunk, member, self._feed, settings.activation_gb)
        # Each thread holds a bag in memory, and one keeps up with any CPU.
        threads = min(usable_cores(), _MOST_LOADER_THREADS) if self._device.type == "cuda" else 1
        with folded(member.own):
            return fit(
                learner,
                BagTask(cases, stopping, self._feed, settings),
                loop,
                checkpoint=self._checkpoint(index, cases, stopping),
                loader_threads=threads,
                stage=f"{'Head' if frozen else 'Member'} {index + 1}",
                progress=self._progress,
            )

    def score(
        self, cases: Sequence[TrainingCase], stage: str, member: int | None = None
    ) -> NDArray[np.float64]:
        """Each case's logit from one member or, by default, the mean of them all."""
        self.network.eval().to(self._device)
        members = list(self.network.members) if member is None else [self.network.members[member]]

        def case_logit(case: TrainingCase) -> float:
            return case.pool([self._tile_logits(slide, members) for slide in case.slides])

        return np.array(share_out(case_logit, cases, stage, self._progress))

    @torch.no_grad()
    def _tile_logits(self, slide: CachedSlide, members: Sequence[Member]) -> NDArray[np.float32]:
        parts = []
        for rows in in_chunks(slide.result.tiles, self._feed.chunk_size(self._device)):
            items = torch.from_numpy(self._feed.plain(slide, rows)).to(self._device)
            logits = [m(self._feed.embed(self.network.trunk, m, items)) for m in members]
            parts.append(torch.stack(logits, dim=1).cpu().numpy())
        return np.concatenate(parts)

    def _start_head(self, member: Member, cases: Sequence[TrainingCase], seed: int) -> None:
        """Standardise frozen features on the member's own cases, and start from a logit of 0."""
        torch.nn.init.zeros_(member.head.classifier.weight)
        rng = np.random.default_rng(seed)
        features = np.concatenate(
            [
                self._feed.plain(slide, rows)
                for case in spread_out(cases, _STANDARDISING_CASES)
                for slide, rows in case.draw(_STANDARDISING_TILES, rng)
            ]
        )
        spread = features.std(axis=0)
        member.centre.copy_(torch.from_numpy(features.mean(axis=0)))
        # A feature that hardly varies here must not be magnified on a slide where it does.
        member.spread.copy_(torch.from_numpy(np.maximum(spread, 0.1 * spread.mean() + 1e-6)))

    def _checkpoint(self, index: int, *case_lists: Sequence[TrainingCase]) -> Path:
        settings = self._settings
        # A run that ran out of memory must resume with less of it.
        deciding = TrainingSettings.model_fields.keys() - {"activation_gb", "agreement_bags"}
        recipe = settings.model_dump(mode="json", include=deciding)
        weights = sha256_file(settings.weights) if isinstance(settings.weights, Path) else None
        data = [
            [(c.positive, c.group, [(s.key, s.weight) for s in c.slides]) for c in cases]
            for cases in case_lists
        ]
        key = digest(VERSION, self._model.model_dump(mode="json"), recipe, weights, index, data)
        return self._cache / "checkpoints" / f"{key}.pt"
