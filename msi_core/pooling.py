"""Attention pooling from stored logits: the one definition of a bag's score.

Each member of an ensemble gives every item an attention logit and an item logit. The member's
logit is the attention-weighted mean of its item logits, so it splits exactly among the items,
and bags can be merged without reading them again.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import PositiveFloat

from msi_core.records import Record


def sigmoid(logit: ArrayLike) -> NDArray[np.float64]:
    """The logistic function, without overflow."""
    return np.asarray(np.exp(-np.logaddexp(0.0, -np.asarray(logit, dtype=np.float64))))


class Calibration(Record):
    """Maps the members' mean logit to a score, and never changes the order of cases."""

    a: PositiveFloat = 1.0
    b: float = 0.0

    def score(self, mean_logit: float) -> float:
        return float(sigmoid(self.a * mean_logit + self.b))


class BagSummary(Record):
    """All that is needed, for each member, to score a bag or to merge it with others."""

    logits: tuple[float, ...]
    log_masses: tuple[float, ...]
    """The log of the softmax's denominator: the bag's claim to attention beside other bags."""

    @property
    def mean_logit(self) -> float:
        return sum(self.logits) / len(self.logits)


@dataclass(frozen=True)
class Bag:
    """Items' logits, with axes (item, member)."""

    attention_logits: NDArray[np.floating]
    item_logits: NDArray[np.floating]
    weights: NDArray[np.floating]
    """How many items each stands for: above 1 in a sample, and 0 outside the bag."""

    def summary(self) -> BagSummary:
        inside = self.weights > 0
        claims = self.attention_logits[inside] + np.log(self.weights[inside], dtype=float)[:, None]
        return _pool(claims, self.item_logits[inside])

    def shares(self, whole: BagSummary | None = None) -> NDArray[np.float64]:
        """Each item's attention for each member, within this bag or a `whole` that holds it."""
        log_masses = np.array((whole or self.summary()).log_masses)
        return np.asarray(self.weights[:, None] * np.exp(self.attention_logits - log_masses))

    def attention(self, whole: BagSummary | None = None) -> NDArray[np.float64]:
        """Each item's share of attention, averaged over the members. The shares add up to 1."""
        return np.asarray(self.shares(whole).mean(axis=1))

    def evidence(self, whole: BagSummary | None = None) -> NDArray[np.float64]:
        """Each item's signed part of the members' mean logit. The parts add up to that logit."""
        return np.asarray((self.shares(whole) * self.item_logits).mean(axis=1))


def merge(bags: Sequence[BagSummary]) -> BagSummary:
    """The summary that one bag with all the items of `bags` would have."""
    if len(bags) == 1:
        return bags[0]
    ordered = sorted((bag.log_masses, bag.logits) for bag in bags)  # for the same rounding
    log_masses, logits = np.array(ordered).transpose(1, 0, 2)
    return _pool(log_masses, logits)


def _pool(claims: NDArray[np.floating], logits: NDArray[np.floating]) -> BagSummary:
    log_masses = np.logaddexp.reduce(claims, axis=0)
    pooled = (np.exp(claims - log_masses) * logits).sum(axis=0)
    return BagSummary(logits=tuple(pooled.tolist()), log_masses=tuple(log_masses.tolist()))
