"""What the shared loop learns from: a bag of loci for each case, drawn afresh each epoch."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from msi_core.mil import bag_logit
from msi_core.training.chunks import ChunkedPass
from ngs_msi.architecture import Architecture
from ngs_msi.encoding import BagEncoder
from ngs_msi.network import SHRINK, ReadNetwork
from ngs_msi.pairing import PairedLocus

_CHUNK_LOCI = 64  # about 300 MB of maps


@dataclass(frozen=True)
class LabelledBag:
    """A case's usable loci, and its truth."""

    loci: list[PairedLocus]
    is_msi: bool


def random_network(architecture: Architecture, seed: int) -> ReadNetwork:
    """Random weights that start by comparing the tumour with the normal.

    A row's place within its sample is random, so the dense layer starts with one weight for all
    the tumour's rows and its negative for the normal's. Left to find that symmetry by itself,
    the network learns nothing for many epochs.
    """
    torch.manual_seed(seed)
    network = ReadNetwork(architecture)
    with torch.no_grad():
        for layer in network.modules():
            if isinstance(layer, nn.Conv2d | nn.Linear) and layer is not network.dense:
                nn.init.kaiming_normal_(layer.weight, nonlinearity="linear")
        shape = (architecture.dense, architecture.trunk, -1, architecture.columns // SHRINK)
        by_row = network.dense.weight.view(shape)
        sample_sign = torch.linspace(1, -1, by_row.shape[2]).round(decimals=6).sign()
        by_row.copy_(by_row[:, :, :1] * sample_sign[:, None])
    return network


class BagModel(nn.Module):
    """A bag's logit. Large bags are recomputed in the backward pass, to hold memory down."""

    def __init__(self, network: ReadNetwork) -> None:
        super().__init__()
        self.network = network
        self._in_chunks = ChunkedPass(budget_bytes=0)

    def forward(self, items: Tensor) -> Tensor:
        items = items.contiguous(memory_format=torch.channels_last)
        return bag_logit(self._in_chunks(self.network, items, _CHUNK_LOCI))


@dataclass(frozen=True)
class ReadTask:
    """Binary cross-entropy on each case's bag."""

    training: Sequence[LabelledBag]
    validation: Sequence[LabelledBag]
    reads: int
    loci_per_step: int | None
    like_mimsi: bool

    def __len__(self) -> int:
        return len(self.training)

    def example(self, index: int, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        bag = self.training[index]
        chosen = rng.permutation(len(bag.loci))[: self.loci_per_step]
        items = self._items(bag, chosen.tolist(), seed=int(rng.integers(2**63)))
        return items, torch.tensor(float(bag.is_msi))

    def loss(self, model: nn.Module, example: tuple[Tensor, Tensor]) -> Tensor:
        items, label = example
        return nn.functional.binary_cross_entropy_with_logits(model(items), label)

    def validation_loss(self, model: nn.Module, device: torch.device) -> float:
        labels = torch.tensor([float(bag.is_msi) for bag in self.validation])
        logits = self.validation_logits(model, device)
        return float(nn.functional.binary_cross_entropy_with_logits(logits, labels))

    def validation_logits(self, model: nn.Module, device: torch.device) -> Tensor:
        """On all loci and one fixed draw of rows, so that epochs can be compared."""
        bags = (self._items(bag, range(len(bag.loci)), seed=0) for bag in self.validation)
        return torch.stack([model(items.to(device)).cpu() for items in bags])

    def _items(self, bag: LabelledBag, chosen: Sequence[int], seed: int) -> Tensor:
        """Standardised over all the case's loci, as in scoring, however few are chosen."""
        encoder = BagEncoder(
            bag.loci, reads=self.reads, bags=1, seed=seed, like_mimsi=self.like_mimsi
        )
        return torch.from_numpy(np.concatenate([encoder.items(index) for index in chosen]))
