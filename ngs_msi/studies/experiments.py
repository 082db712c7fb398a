"""Each study scores every case under several conditions."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from msi_core.errors import InputError
from msi_core.fingerprint import seed_from
from msi_core.progress import Progress, silent
from ngs_msi.caller import Caller
from ngs_msi.cohort import ReadCase
from ngs_msi.pairing import PairReads
from ngs_msi.result import ReadResult
from ngs_msi.scoring import Interval, NetworkScore
from ngs_msi.studies.mixing import against_pool, diluted, thinned

_POOL_SIZE = 10  # Ziegler et al.
_DRAWS_OF_LOCI = 3


@dataclass(frozen=True)
class Trial:
    """One case under one condition."""

    case: ReadCase
    condition: str
    result: ReadResult
    """What `confirm` would say."""
    network: Interval | None
    """What the network says by itself, even where a check withholds the call."""


class Cohort:
    """Cases with their reads, of which the latest are kept."""

    def __init__(
        self, cases: Sequence[ReadCase], caller: Caller, loci: Path, reference: Path | None
    ) -> None:
        self.cases = cases
        self.caller = caller
        listed = caller.read_loci(loci)

        @lru_cache(maxsize=_POOL_SIZE + 2)
        def read(tumor: Path, normal: Path) -> PairReads:
            return caller.read(tumor, normal, listed, reference)

        self.read = read

    def own(self, case: ReadCase) -> PairReads:
        return self.read(case.tumor, case.normal)


Conditions = Iterator[tuple[str, PairReads]]
Design = Callable[[Cohort, ReadCase, Sequence[float], np.random.Generator], Conditions]


def _dilution(
    cohort: Cohort, case: ReadCase, levels: Sequence[float], rng: np.random.Generator
) -> Conditions:
    for fraction in levels:
        yield f"{fraction:g}", diluted(cohort.own(case), fraction, rng)


def _fewer_loci(
    cohort: Cohort, case: ReadCase, levels: Sequence[float], rng: np.random.Generator
) -> Conditions:
    pair = cohort.own(case)
    usable = cohort.caller.coverage(pair).loci
    for count in map(int, levels):
        for _ in range(_DRAWS_OF_LOCI if count < len(usable) else int(count == len(usable))):
            chosen = sorted(rng.choice(len(usable), count, replace=False))
            yield str(count), replace(pair, loci=[usable[index] for index in chosen])


def _depth(
    cohort: Cohort, case: ReadCase, levels: Sequence[float], rng: np.random.Generator
) -> Conditions:
    for depth in map(int, levels):
        yield str(depth), thinned(cohort.own(case), depth, rng)


def _normals(
    cohort: Cohort, case: ReadCase, _levels: Sequence[float], rng: np.random.Generator
) -> Conditions:
    at = cohort.cases.index(case)
    following = [*cohort.cases[at:], *cohort.cases[:at]]
    others = [other for other in following if other.patient_id != case.patient_id][:_POOL_SIZE]
    if len(others) < 2:
        raise InputError("a study of normals needs cases of at least three patients")
    yield "matched", cohort.own(case)
    yield "unmatched", cohort.read(case.tumor, others[0].normal)
    yield "pooled", against_pool(cohort.own(case), [cohort.own(other) for other in others], rng)


def _as_sequenced(
    cohort: Cohort, case: ReadCase, _levels: Sequence[float], _rng: np.random.Generator
) -> Conditions:
    yield "all", cohort.own(case)


@dataclass(frozen=True)
class Study:
    """An experiment, with the levels that it tries unless it is given others."""

    name: str
    axis: str
    design: Design
    levels: tuple[float, ...] = ()
    level_range: tuple[float, float] = (1, 1e6)
    simulated_purities: tuple[float, ...] = (0.15,)


STUDIES = {
    study.name: study
    for study in (
        Study(
            "dilution",
            "Share of the tumour sample's reads that stay",
            _dilution,
            levels=(1, 0.5, 0.25, 0.12, 0.06),  # the paper's series, from a purity of 0.7
            level_range=(0, 1),
            simulated_purities=(0.7,),
        ),
        Study("loci", "Loci used", _fewer_loci, levels=(3, 10, 20, 50, 100)),
        Study("depth", "Median spanning reads", _depth, levels=(30, 60, 120, 240, 480)),
        Study("normals", "Normal", _normals, simulated_purities=(0.15, 0.4)),
        Study("concordance", "Cases", _as_sequenced, simulated_purities=(0.15, 0.4, 0.08, 0.04)),
    )
}


def run_trials(
    study: Study, cohort: Cohort, levels: Sequence[float], progress: Progress = silent
) -> list[Trial]:
    """Score every case of `cohort` under each of the study's conditions."""
    caller = cohort.caller
    trials = []
    for done, case in enumerate(cohort.cases, start=1):
        rng = np.random.default_rng(seed_from(caller.settings.seed, study.name, case.case_id))
        for condition, pair in study.design(cohort, case, levels, rng):
            found = caller.assess(pair, case.tumor_percent)
            alone = found.network or (found.coverage.loci and caller.score(found.coverage))
            interval = alone.interval if isinstance(alone, NetworkScore) else None
            trials.append(Trial(case, condition, found.result, interval))
        progress("Scoring", done, len(cohort.cases))
    return trials
