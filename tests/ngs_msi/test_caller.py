"""The inputs that break other callers, on a model that needs no download."""

import csv
import re

import numpy as np
import pysam
import pytest
from PIL import Image

from msi_core.errors import InputError
from msi_core.runtime import Compute
from ngs_msi import pairing
from ngs_msi.caller import Caller
from ngs_msi.identity import check_identity
from ngs_msi.length_test import run_length_test
from ngs_msi.loci import read_loci
from ngs_msi.settings import ReadSettings
from ngs_msi.simulation.panel import make_panel
from ngs_msi.simulation.reads import Library, write_library
from tests.builders.reads import REWRITES, rewrite_bam, with_overlapping_mates


def edited_list(lab, tmp_path, edit):
    lines = edit([line.split("\t") for line in lab.loci.read_text().splitlines()])
    (tmp_path / "edited").write_text("".join("\t".join(map(str, line)) + "\n" for line in lines))
    return tmp_path / "edited"


def test_plain_pairs(lab, call):
    msi, stable = call(lab.msi), call(lab.stable)
    assert (msi.call, msi.length_class, msi.loci_used) == ("MSI-H", "unstable", 70)
    assert (stable.call, stable.length_class) == ("MSS", "stable")
    assert stable.ci_low < stable.score < stable.ci_high < 0.5 < msi.ci_low
    assert msi.synthetic
    assert "reads are synthetic" in msi.reason
    assert "model was trained on synthetic" in msi.reason


def test_dilute_msi_is_not_mss_though_the_network_says_so(lab, call):
    result = call(lab.sequence(purity=0.025, instability=1))
    assert (result.call, result.ci_high < 0.5) == ("indeterminate", True)
    assert result.shortening_z > 2.5
    assert "shortened repeats" in result.reason


def test_evidence_adds_up_and_is_ranked(lab, caller, call, tmp_path):
    call(lab.msi)
    with (tmp_path / "evidence" / "loci.csv").open() as file:
        rows = list(csv.DictReader(file))
    evidence = [float(row["evidence"]) for row in rows]
    found = caller.assess(caller.read(lab.msi, lab.normal, read_loci(lab.loci), None))
    assert sum(evidence) == pytest.approx(found.network.bag.summary().mean_logit, abs=1e-3)
    assert sum(float(row["attention"]) for row in rows) == pytest.approx(1, abs=1e-4)
    assert evidence == sorted(evidence, reverse=True)
    assert rows[0]["unstable"] == "1"
    for name, colour in (("lengths.png", (213, 94, 0)), ("reads.png", (35, 40, 50))):
        panels = np.array(Image.open(tmp_path / "evidence" / name))[120:290]
        assert (panels == colour).all(axis=2).sum() > 1000


def test_contig_names_list_order_and_format_change_nothing(lab, call, tmp_path):
    plain = call(lab.stable)
    with_chr = rewrite_bam(
        lab.stable, tmp_path / "a.bam", header=lambda h: h.replace("SN:", "SN:chr")
    )
    assert call(with_chr) == plain

    def as_bed(lines):
        return [(f"chr{c}", s, int(s) + int(u) * int(n)) for c, s, u, _, n, *_ in reversed(lines)]

    assert call(lab.stable, loci=edited_list(lab, tmp_path, as_bed)) == plain


def test_processes_and_threads_change_nothing(lab, counting, call, tmp_path, monkeypatch):
    monkeypatch.setattr(pairing, "_PARALLEL_FROM_BYTES", 0)
    many = Caller(counting, ReadSettings(), Compute(threads=2, device="cpu"))
    assert many.call(lab.stable, lab.normal, lab.loci, evidence_dir=tmp_path) == call(lab.stable)


@pytest.mark.parametrize(
    ("shift_bp", "message"), [(60, "no repeat"), (500, "no read spans"), (10**6, "beyond the end")]
)
def test_loci_of_another_build(lab, call, tmp_path, shift_bp, message):
    def shifted(lines):
        return [(contig, int(start) + shift_bp, *rest) for contig, start, *rest in lines]

    with pytest.raises(InputError, match=message) as refusal:
        call(lab.msi, loci=edited_list(lab, tmp_path, shifted))
    assert "genome build" in str(refusal.value)


def test_samples_on_different_builds(lab, call, tmp_path):
    other = write_library(make_panel(9), Library(depth=5), tmp_path / "other.bam")
    with pytest.raises(InputError, match="different genome builds"):
        call(lab.msi, other)


def test_shallow_samples_get_the_losses_and_the_length_test(lab, call):
    exome = call(lab.sequence(purity=0.5, instability=1, depth=70))
    assert (exome.call, exome.score, exome.length_class) == ("not_assessable", None, "unstable")
    assert "200X weights need 100 spanning reads in each sample" in exome.reason
    assert "70 too shallow in the tumour" in exome.reason
    thin_normal = call(lab.msi, lab.sequence(depth=5))
    assert (thin_normal.call, thin_normal.unstable_percent) == ("not_assessable", None)
    assert thin_normal.loci_lost == {"too shallow in the normal": 70}
    both = call(lab.sequence(purity=0.5, instability=1, depth=5), lab.sequence(seed=0, depth=5))
    assert (both.call, sum(both.loci_lost.values())) == ("not_assessable", 70)


@pytest.mark.parametrize("covered", [0, 3, 20])
def test_few_covered_loci(lab, call, tmp_path, covered):
    last = lab.panel.sites[covered].locus.start - 300
    files = [
        rewrite_bam(
            bam,
            tmp_path / bam.name,
            keep=lambda r: r.reference_id == 0 and r.reference_start < last,
        )
        for bam in (lab.msi, lab.normal)
    ]
    result = call(*files)
    assert (result.call, result.loci_used) == ("not_assessable", covered)
    assert f"{70 - covered} without reads" in result.reason


@pytest.mark.parametrize("name", REWRITES)
def test_awkward_reads_give_the_plain_score(lab, call, tmp_path, name):
    plain, awkward = (
        call(lab.stable),
        call(rewrite_bam(lab.stable, tmp_path / "a.bam", REWRITES[name])),
    )
    assert (awkward.call, awkward.unstable_percent) == ("MSS", plain.unstable_percent)
    assert awkward.score == pytest.approx(plain.score, rel=0.5)


def test_mimsi_encoding_never_calls_a_bag_that_it_cannot_scale(lab, counting, tmp_path):
    files = [
        rewrite_bam(b, tmp_path / b.name, REWRITES["one strand"]) for b in (lab.stable, lab.normal)
    ]
    faithful = Caller(counting, ReadSettings(encoding="mimsi"), Compute(threads=1))
    result = faithful.call(*files, lab.loci, evidence_dir=tmp_path)
    assert (result.call, result.score) == ("not_assessable", None)


@pytest.mark.parametrize(
    "library",
    [
        {"stutter": 2},
        {"stutter": 4},
        {"duplicate_share": 0.95},
        {"duplicate_share": 0.95, "mark_duplicates": False},
        {"duplicate_share": 0.6, "depth": 400},
    ],
)
def test_a_noisy_stable_tumour_is_never_msi(lab, call, library):
    assert call(lab.sequence(**library)).call != "MSI-H"


def test_wrong_normals_are_named(lab, call, tmp_path):
    half = rewrite_bam(lab.msi, tmp_path / "half.bam", keep=lambda read: read.is_reverse)
    stranger = lab.sequence(patient=2)
    for tumor, normal, cause in (
        (lab.msi, stranger, "unrelated"),
        (lab.stable, stranger, "unrelated"),
        (lab.msi, lab.msi, "same reads"),
        (lab.msi, half, "same reads"),
        (lab.msi, None, "No normal"),
    ):
        result = call(tumor, normal)
        assert (result.call, result.score, result.unstable_percent) == (
            "not_assessable",
            None,
            None,
        )
        assert re.search(cause, result.reason)


def test_without_snps_repeat_alleles_tell_a_stranger_from_a_pure_tumour(lab):
    def fault(**tumor):
        pair = pairing.read_pair(lab.sequence(**tumor), lab.normal, read_loci(lab.loci))
        pair.snps.clear()
        return check_identity(pair, run_length_test(pair.loci))

    assert fault(patient=2).code == "unrelated_normal"
    assert fault(purity=1, instability=1) is None
    assert fault(purity=1, loh_share=1) is None


@pytest.mark.parametrize("purity", [0.04, 0.1, 0.15, 0.3, 0.6, 1])
def test_a_swapped_msi_pair_is_never_mss(lab, call, purity):
    result = call(lab.normal, lab.sequence(purity=purity, instability=1))
    assert result.call in ("not_assessable", "indeterminate")
    assert "swapped" in result.reason or "unrelated" in result.reason


@pytest.mark.parametrize(
    ("tumor", "expected"),
    [
        ({"purity": 0.6}, "MSS"),
        ({"purity": 0.3, "instability": 1}, "MSI-H"),
        ({"purity": 0.3, "instability": 1, "depth": 80}, "not_assessable"),
    ],
)
def test_overlapping_mates_add_no_depth(lab, call, tmp_path, tumor, expected):
    single = lab.sequence(**tumor)
    once, twice = call(single), call(with_overlapping_mates(single, tmp_path / "mates.bam"))
    assert once.call == twice.call == expected
    assert (twice.tumor_depth, twice.loci_used) == (once.tumor_depth, once.loci_used)
    assert twice.unstable_percent == once.unstable_percent


def test_covered_loci_past_the_limit(lab, call, monkeypatch):
    monkeypatch.setattr(pairing, "MAX_COVERED_LOCI", 5)
    with pytest.raises(InputError, match="more than 5 of the loci"):
        call(lab.msi)


def test_a_sample_of_a_long_list_tells_whether_it_is_past_the_limit(lab, tmp_path, monkeypatch):
    def read_part(tumor, normal, loci, real=pairing._read_part, **options):
        seen.extend(loci)
        return real(tumor, normal, loci, **options)

    def with_uncovered_loci(lines):
        return lines + [(contig, int(start) + 500, *rest) for contig, start, *rest in lines]

    seen = []
    loci = read_loci(edited_list(lab, tmp_path, with_uncovered_loci))
    monkeypatch.setattr(pairing, "_read_part", read_part)
    monkeypatch.setattr(pairing, "_SAMPLED_LOCI", 20)
    monkeypatch.setattr(pairing, "MAX_COVERED_LOCI", 69)
    with pytest.raises(InputError, match="more than 69 of the loci"):
        pairing.read_pair(lab.msi, lab.normal, loci)
    assert len(seen) == 20
    monkeypatch.setattr(pairing, "MAX_COVERED_LOCI", 70)
    assert len(pairing.read_pair(lab.msi, lab.normal, loci).loci) == 70


def test_a_pooled_normal(lab, call, tmp_path):
    pool = str(tmp_path / "pool.bam")
    pysam.merge(pool, *(str(lab.sequence(patient=n, depth=25)) for n in range(10, 18)))
    pysam.index(pool)
    result = call(lab.stable, tmp_path / "pool.bam")
    assert (result.call, result.score) == ("not_assessable", None)
    assert "pooled" in result.reason
