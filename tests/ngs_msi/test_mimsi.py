"""MiMSI's clinically trained weights, and real reads."""

import zlib

import numpy as np
import pytest

from msi_core.errors import InputError
from msi_core.pooling import Bag
from msi_core.runtime import Compute, load_network
from ngs_msi.caller import Caller
from ngs_msi.encoding import Scale, standardise
from ngs_msi.loci import read_loci
from ngs_msi.scan import find_loci
from ngs_msi.settings import ReadSettings
from ngs_msi.simulation.cohort import simulate_cohort
from ngs_msi.training.mimsi import get_mimsi
from tests.builders.reads import REWRITES, rewrite_bam

pytestmark = pytest.mark.external
CPU = Compute(threads=1, device="cpu")


@pytest.fixture(scope="module")
def bundle():
    return get_mimsi()


@pytest.fixture(scope="module")
def caller(bundle):
    return Caller(bundle, ReadSettings(), CPU)


@pytest.mark.parametrize(
    ("q", "logit", "attention"),
    [
        (1, -1.000688, [0.2483, 0.2469, 0.2533, 0.2515]),
        (3, 8.809102, [0.0471, 0.1632, 0.3955, 0.3942]),
    ],
)
def test_upstream_test_vectors(bundle, q, logit, attention):
    n, r, c = np.ogrid[:4, :200, :40]
    channels = np.broadcast_arrays(2 * ((r < 100) & (r % 10 < q) & (c <= n)), 60, r % 2)
    cells = np.stack(channels, axis=1) * (c < 10 + 5 * n)[:, None]
    scale = Scale(cells.mean(axis=(0, 2, 3))[None], cells.std(axis=(0, 2, 3))[None])
    network = load_network(bundle, CPU.model_copy(update={"precision": "float32"}), None)
    logits = network(np.concatenate([standardise(locus, scale) for locus in cells]))
    bag = Bag(logits[:, :1], logits[:, 1:], np.ones(4))
    assert bag.summary().mean_logit == pytest.approx(logit, abs=1e-4)
    assert bag.attention() == pytest.approx(attention, abs=1e-4)


def test_a_borderline_pair_scores_as_in_float32(bundle, lab, call, tmp_path):
    tumor = lab.sequence(purity=0.09, instability=1)
    exact = Caller(bundle, ReadSettings(), CPU.model_copy(update={"precision": "float32"}))
    expected, found = exact.call(tumor, lab.normal, lab.loci, evidence_dir=tmp_path), call(tumor)
    assert 0.1 < expected.score < 0.9
    assert found.numeric_path.startswith("slim")
    assert found.score == pytest.approx(expected.score, abs=0.01)
    assert (found.call, found.panel) == (expected.call, "MSK-IMPACT")


def test_msi_at_15_percent_is_called_and_no_stable_case_is(call, tmp_path):
    for case in simulate_cohort(tmp_path, cases=4, loci=120, depth=300, purities=(0.15,), seed=5):
        result = call(case.tumor, case.normal, tmp_path / "loci.list")
        assert result.call == ("MSI-H" if case.is_msi else "MSS")


@pytest.mark.parametrize("name", REWRITES)
def test_awkward_reads_give_the_plain_call(lab, call, tmp_path, name):
    for tumor, expected in ((lab.msi, "MSI-H"), (lab.stable, "MSS")):
        assert call(rewrite_bam(tumor, tmp_path / tumor.name, REWRITES[name])).call == expected
    assert (
        call(lab.msi, rewrite_bam(lab.normal, tmp_path / "n.bam", REWRITES[name])).call == "MSI-H"
    )


def test_mimsi_encoding_keeps_its_fault_but_the_call_does_not(bundle, lab, tmp_path):
    files = [rewrite_bam(b, tmp_path / b.name, REWRITES["= for M"]) for b in (lab.msi, lab.normal)]
    faithful = Caller(bundle, ReadSettings(encoding="mimsi"), CPU)
    result = faithful.call(*files, lab.loci, evidence_dir=tmp_path)
    assert (result.call, result.score < 0.01) == ("indeterminate", True)


@pytest.mark.parametrize("library", [{"stutter": 2}, {"duplicate_share": 0.6, "depth": 400}])
def test_a_noisy_stable_tumour_is_never_msi(lab, call, library):
    assert call(lab.sequence(**library)).call in ("MSS", "indeterminate")


def test_the_msk_impact_list_is_read_whole(shared_data):
    listed = read_loci(shared_data / "reads" / "msk-impact-grch37.list", like_mimsi=True)
    assert np.bincount([locus.unit_bp for locus in listed.loci]).tolist() == [
        0,
        943,
        510,
        162,
        25,
        115,
    ]


def test_real_msi_at_three_loci_is_never_mss(shared_data, call, tmp_path):
    folder = shared_data / "reads" / "three-loci"
    results = [
        call(folder / "msi.bam", folder / "mss.bam", folder / name)
        for name in ("loci.list", "loci.msisensor-pro.list")
    ]
    assert results[0] == results[1]
    assert (results[0].call, results[0].unstable_percent) == ("not_assessable", 100)
    assert not results[0].synthetic
    find_loci(folder / "ref.fa", tmp_path / "found")
    assert set(read_loci(folder / "loci.list").loci) <= set(read_loci(tmp_path / "found").loci)


def test_two_halves_of_a_real_genome_are_one_stable_patient(shared_data, call, tmp_path):
    folder = shared_data / "reads" / "hg002"
    halves = [
        rewrite_bam(
            folder / "hg002.bam",
            tmp_path / f"{side}.bam",
            keep=lambda read, side=side: zlib.crc32(read.query_name.encode()) % 2 == side,
        )
        for side in (0, 1)
    ]
    result = call(*halves, folder / "loci.list")
    assert (result.call, result.length_class) == ("not_assessable", "stable")
    assert "need 100 spanning reads" in result.reason
    with pytest.raises(InputError, match="genome build"):
        call(*halves, shared_data / "reads" / "msk-impact-grch37.list")
