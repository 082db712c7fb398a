"""Runs the network over every locus of every resample, and turns its logits into a score."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import stdtrit

from msi_core.bundle import DEFAULT_NETWORK, Bundle
from msi_core.errors import MsiError
from msi_core.pooling import Bag, sigmoid
from msi_core.runtime import Compute, Network, count_gpus, load_network
from msi_core.threads import map_in_order
from ngs_msi.architecture import Architecture, ReadsModel, SlimNetwork
from ngs_msi.encoding import BagEncoder
from ngs_msi.loci import MAX_LOCUS_BP

if TYPE_CHECKING:
    from torch import nn

THRESHOLD = 0.5  # Ziegler et al.
_CLAMP = 1e-5  # MiMSI's, on each resample's probability
_AUDIT_STEP = 40  # items; more are tried for as long as the result is in doubt
_MAX_AUDITED_SHARE = 1 / 3  # past this, scoring everything again is the better bet
_GOLDEN_RATIO = (1 + 5**0.5) / 2  # the fractions of its multiples are spread evenly, however many
_MAX_SCORE_SHIFT = 0.01

NetworkClass = Literal["MSI-H", "MSS", "indeterminate"]


@dataclass(frozen=True)
class Interval:
    """The mean probability over the resamples, and its t interval."""

    score: float
    low: float
    high: float

    @classmethod
    def of(cls, logits: ArrayLike, confidence: float) -> Interval:
        probabilities = sigmoid(logits).clip(_CLAMP, 1 - _CLAMP)
        count, mean = len(probabilities), float(probabilities.mean())
        standard_error = probabilities.std(ddof=1) / np.sqrt(count)
        half_width = float(stdtrit(count - 1, (1 + confidence) / 2) * standard_error)
        return cls(mean, max(0.0, mean - half_width), min(1.0, mean + half_width))

    @property
    def network_class(self) -> NetworkClass:
        if self.low >= THRESHOLD:
            return "MSI-H"
        return "MSS" if self.high < THRESHOLD else "indeterminate"


@dataclass(frozen=True)
class NetworkScore:
    """What the network made of a pair."""

    interval: Interval
    bag: Bag
    """Logits with axes (locus, resample)."""
    numeric_path: str


class _Route:
    """One way to compute the network: the whole of it, or a slim copy for each locus length."""

    def __init__(self, bundle: Bundle, compute: Compute, *, slim: bool) -> None:
        model = bundle.spec(ReadsModel)
        whole = SlimNetwork(
            name=DEFAULT_NETWORK, architecture=model.architecture, max_locus_bp=MAX_LOCUS_BP
        )
        self.parts = model.slim if slim else (whole,)
        self.networks: list[Network] = [
            load_network(bundle, compute, partial(_build, part.architecture), part.name)
            for part in self.parts
        ]
        paths = "+".join(sorted({network.numeric_path for network in self.networks}))
        self.numeric_path = f"slim-{paths}" if slim else paths
        self.is_float32 = all(n.numeric_path.endswith("float32") for n in self.networks)
        self._threads = compute.threads

    def run(self, encoder: BagEncoder) -> Bag:
        def infer(job: tuple[int, NDArray[np.int64]]) -> NDArray[np.float32]:
            part, loci = job
            columns = self.parts[part].architecture.columns
            items = np.concatenate([encoder.items(index, columns) for index in loci])
            return self.networks[part](items).reshape(len(loci), encoder.bags, 2)

        jobs = list(self._jobs(encoder))
        logits = np.empty((len(encoder.loci), encoder.bags, 2))
        answers = map_in_order(infer, jobs, threads=self._threads)
        for (_, loci), answer in zip(jobs, answers, strict=True):
            logits[loci] = answer
        return Bag(logits[..., 0], logits[..., 1], weights=np.ones(len(logits)))

    def _jobs(self, encoder: BagEncoder) -> Iterator[tuple[int, NDArray[np.int64]]]:
        lengths = [paired.locus.length for paired in encoder.loci]
        part_of = np.searchsorted([part.max_locus_bp for part in self.parts], lengths)
        for part, network in enumerate(self.networks):
            loci = np.flatnonzero(part_of == part)
            step = max(1, network.batch_size // encoder.bags)
            for start in range(0, len(loci), step):
                yield part, loci[start : start + step]


class Scorer:
    """Scores on the fastest route that the whole float32 network vouches for, case by case."""

    def __init__(self, bundle: Bundle, compute: Compute) -> None:
        self._bundle = bundle
        self._compute = compute
        self._float32 = compute.model_copy(update={"precision": "float32"})
        may_be_fast = compute.precision == "auto"
        on_gpu = count_gpus(compute.device) > 0
        self._slim = may_be_fast and not on_gpu and bool(bundle.spec(ReadsModel).slim)
        has_fast = self._slim or (may_be_fast and on_gpu)
        self._fastest = _Route(bundle, compute, slim=self._slim) if has_fast else None

    def score(self, encoder: BagEncoder, confidence: float) -> NetworkScore:
        """Every locus of every resample goes through the network, whatever the route."""
        for route in self._fast_routes():
            with ThreadPoolExecutor(1) as loader:
                loader.submit(lambda: self._exact)  # compiled meanwhile, for the audit
                unaudited = route.run(encoder)
            bag = self._vouched_for(unaudited, encoder, confidence)
            if bag is not None:
                break
        else:
            route = self._exact
            bag = route.run(encoder)
        if not _is_finite(bag):
            raise MsiError(f"{self._bundle.folder} gave no finite score; its weights are unusable")
        return NetworkScore(Interval.of(bag.summary().logits, confidence), bag, route.numeric_path)

    def _fast_routes(self) -> Iterator[_Route]:
        if self._fastest:
            yield self._fastest
            if self._slim and not self._fastest.is_float32:
                yield self._slim_float32

    @cached_property
    def _exact(self) -> _Route:
        """Loaded late, so that it and the processes that read never need memory together."""
        return _Route(self._bundle, self._float32, slim=False)

    @cached_property
    def _slim_float32(self) -> _Route:
        return _Route(self._bundle, self._float32, slim=True)

    def _vouched_for(self, bag: Bag, encoder: BagEncoder, confidence: float) -> Bag | None:
        """The bag less its measured bias, unless what error remains could matter."""
        if not _is_finite(bag):
            return None
        logits = np.array(bag.summary().logits)
        for errors in self._audits(bag, encoder):
            bias = errors.mean()
            # The last term is for a rare, large error that the sample has missed.
            doubt = 3 * errors.std() / np.sqrt(len(errors)) + 1 / len(errors)
            low, found, high = (
                Interval.of(logits + bias + shift, confidence) for shift in (-doubt, 0, doubt)
            )
            is_one_class = low.network_class == found.network_class == high.network_class
            if is_one_class and high.score - low.score < 2 * _MAX_SCORE_SHIFT:
                return Bag(bag.attention_logits, bag.item_logits + bias, bag.weights)
        return None

    def _audits(self, bag: Bag, encoder: BagEncoder) -> Iterator[NDArray[np.float64]]:
        """What ever more items, spread over the attention, lack of their exact pull on a logit."""
        network = self._exact.networks[0]
        attention = bag.shares().ravel().cumsum()
        pulls = bag.item_logits - bag.summary().logits

        def measure(first: int) -> NDArray[np.float64]:
            marks = (0.5 + np.arange(first, first + network.batch_size) * _GOLDEN_RATIO) % 1
            at = np.unravel_index(attention.searchsorted(marks * attention[-1]), pulls.shape)
            items = [encoder.items(locus)[draw].copy() for locus, draw in zip(*at, strict=True)]
            attention_logits, item_logits = network(np.stack(items)).T
            attention_errors = attention_logits - bag.attention_logits[at]
            return np.asarray(item_logits - bag.item_logits[at] + attention_errors * pulls[at])

        errors = np.empty(0)
        while len(errors) < _MAX_AUDITED_SHARE * pulls.size:
            firsts = range(len(errors), len(errors) + _AUDIT_STEP, network.batch_size)
            measured = map_in_order(measure, firsts, threads=self._compute.threads)
            errors = np.concatenate([errors, *measured])
            yield errors


def _is_finite(bag: Bag) -> bool:
    return bool(np.isfinite([bag.attention_logits, bag.item_logits]).all())


def _build(architecture: Architecture) -> nn.Module:
    from ngs_msi.network import ReadNetwork

    return ReadNetwork(architecture)
