from types import SimpleNamespace

import pytest

from msi_core.runtime import Compute
from ngs_msi.caller import Caller
from ngs_msi.settings import ReadSettings
from ngs_msi.simulation.panel import make_panel
from ngs_msi.simulation.reads import Library, write_library
from tests.builders.reads import counting_bundle


@pytest.fixture(scope="session")
def lab(tmp_path_factory):
    """One patient on a small panel. `sequence` gives more libraries, each made once."""
    folder = tmp_path_factory.mktemp("lab")
    panel = make_panel(70)
    made = {}

    def sequence(**changes):
        library = Library(**{"patient": 1, "seed": 1, "depth": 200} | changes)
        key = library.model_dump_json()
        if key not in made:
            made[key] = write_library(panel, library, folder / f"library{len(made)}.bam")
        return made[key]

    return SimpleNamespace(
        panel=panel,
        loci=panel.write_loci(folder / "loci.list"),
        fasta=panel.write_fasta(folder / "genome.fa"),
        sequence=sequence,
        normal=sequence(seed=0),
        stable=sequence(purity=0.6),
        msi=sequence(purity=0.3, instability=1),
    )


@pytest.fixture(scope="session")
def counting(tmp_path_factory):
    return counting_bundle(tmp_path_factory.mktemp("counting"))


@pytest.fixture(scope="session")
def caller(counting):
    return Caller(counting, ReadSettings(), Compute(threads=1, device="cpu"))


@pytest.fixture
def call(caller, lab, tmp_path):
    def call(tumor, normal=lab.normal, loci=lab.loci, **options):
        return caller.call(tumor, normal, loci, evidence_dir=tmp_path / "evidence", **options)

    return call
