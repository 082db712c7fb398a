"""Runs a study from start to finish."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import Field, NonNegativeInt, PositiveInt

from msi_core.atomic import atomic_folder, require_vacant
from msi_core.errors import InputError
from msi_core.progress import Progress, silent
from msi_core.records import Record
from ngs_msi.caller import Caller
from ngs_msi.cohort import ReadCase
from ngs_msi.simulation.cohort import LOCI_FILE, simulate_cohort
from ngs_msi.studies.experiments import STUDIES, Cohort, run_trials
from ngs_msi.studies.report import Rows, write_report


class Simulated(Record):
    """A cohort to simulate: half of it MSI, half stable."""

    cases: int = Field(default=8, ge=1, le=10_000)
    loci: int = Field(default=200, ge=1, le=100_000)
    depth: PositiveInt = 600
    purities: tuple[float, ...] = ()
    """Of the MSI tumours, in turn. By default, the study's own."""
    seed: NonNegativeInt = 0


@dataclass(frozen=True)
class OwnCases:
    """A cohort of your own files."""

    cases: Sequence[ReadCase]
    loci: Path
    reference: Path | None = None


def run_study(
    name: str,
    source: Simulated | OwnCases,
    caller: Caller,
    out: Path,
    *,
    levels: Sequence[float] = (),
    progress: Progress = silent,
) -> Rows:
    """Run one of `STUDIES`, write its report to the new folder `out`, and return its summary."""
    study = STUDIES[name]
    lowest, highest = study.level_range
    if levels and not study.levels:
        raise InputError(f"the study of {name} has no levels")
    if not all(lowest <= level <= highest for level in levels):
        raise InputError(f"levels of {name} must be from {lowest:g} to {highest:g}")
    require_vacant(out)
    with tempfile.TemporaryDirectory() as scratch:
        if isinstance(source, Simulated):
            if not all(0 <= purity <= 1 for purity in source.purities):
                raise InputError("a purity must be from 0 to 1")
            cases = simulate_cohort(
                Path(scratch),
                cases=source.cases,
                loci=source.loci,
                depth=source.depth,
                purities=source.purities or study.simulated_purities,
                seed=source.seed,
                progress=progress,
            )
            source = OwnCases(cases, Path(scratch) / LOCI_FILE)
        cohort = Cohort(source.cases, caller, source.loci, source.reference)
        trials = run_trials(study, cohort, levels or study.levels, progress)
    if not trials:
        raise InputError("no case has as many usable loci as any level asks for; give lower levels")
    with atomic_folder(out) as draft:
        return write_report(study, trials, draft)
