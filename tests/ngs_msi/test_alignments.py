import os
import shutil

import pysam
import pytest
from hypothesis import given
from hypothesis import strategies as st

from msi_core.errors import InputError
from ngs_msi import alignments
from ngs_msi.alignments import check_alignments
from ngs_msi.loci import Locus
from ngs_msi.simulation.panel import make_panel
from tests.builders.reads import rewrite_bam, to_cram, write_bam


def copied(bam, folder, index_of=None):
    path = shutil.copy(bam, folder / "copy.bam")
    shutil.copy(f"{index_of or bam}.bai", f"{path}.bai")
    return path


@given(
    st.lists(st.tuples(st.integers(16_250, 16_450), st.integers(1, 120)), max_size=30),
    st.lists(st.tuples(st.integers(16_300, 16_450), st.integers(5, 40)), min_size=1, max_size=6),
)
def test_each_locus_gets_exactly_its_spanning_reads(tmp_path_factory, reads, spans):
    """Loci overlap, repeat, and straddle the edge of an index window."""
    fields = [{"start": start, "cigar": f"{length}M"} for start, length in reads]
    bam = write_bam(tmp_path_factory.mktemp("sweep") / "a.bam", fields)
    loci = sorted(Locus("1", start, start + length) for start, length in spans)
    expected = [sum(s <= at.start and s + n >= at.end for s, n in reads) for at in loci]
    assert [len(found.spanning) for found in check_alignments(bam).reads_at(loci)] == expected


@given(
    st.lists(
        st.tuples(st.integers(280, 400), st.integers(1, 60), st.booleans(), st.booleans()),
        max_size=30,
    ),
    st.lists(st.tuples(st.integers(300, 380), st.integers(5, 40)), min_size=1, max_size=6),
)
def test_each_locus_gets_exactly_the_reads_clipped_inside_it(tmp_path_factory, reads, spans):
    fields = [
        {"start": start, "cigar": f"{'9S' * left}{length}M{'9H' * right}"}
        for start, length, left, right in reads
    ]
    bam = write_bam(tmp_path_factory.mktemp("sweep") / "a.bam", fields)
    loci = sorted(Locus("1", start, start + length) for start, length in spans)
    clips = [[s] * left + [s + n] * right for s, n, left, right in reads]
    expected = [sum(any(at.start < c < at.end for c in ends) for ends in clips) for at in loci]
    assert [len(found.clipped) for found in check_alignments(bam).reads_at(loci)] == expected


@pytest.mark.parametrize("suffix", [".bai", ".csi", ".crai"])
def test_a_truncated_index_is_named(lab, tmp_path, suffix):
    path = shutil.copy(lab.sequence(depth=5), tmp_path / "a.bam")
    if suffix == ".crai":
        path = to_cram(path, lab.fasta, tmp_path / "a.cram")
    else:
        pysam.index("-c" if suffix == ".csi" else "-b", str(path))
    index = tmp_path / f"{path.name}{suffix}"
    whole = index.read_bytes()
    optional_bytes = {".bai": 8, ".csi": 28, ".crai": 0}[suffix]  # a count, or an end marker
    for size in range(1, len(whole) - optional_bytes, 3):
        index.write_bytes(whole[:size])
        with pytest.raises(InputError, match=f"delete {index}, then run: samtools index"):
            check_alignments(path, lab.fasta)


def test_the_remedy_for_a_stale_index_beside_a_good_one_works(lab, tmp_path):
    bam, stale = copied(lab.msi, tmp_path), tmp_path / "copy.bam.csi"
    pysam.index("-c", "-o", str(stale), str(lab.normal))
    with pytest.raises(InputError, match=f"delete {stale}, then"):
        check_alignments(bam)
    stale.unlink()
    assert check_alignments(bam).has_reads


def test_no_index(lab, tmp_path):
    with pytest.raises(InputError, match=r"no readable index; run: samtools index"):
        check_alignments(shutil.copy(lab.msi, tmp_path / "a.bam"))


@pytest.mark.parametrize("other", [{"seed": 0}, {"depth": 5}, {"depth": 400}])
def test_another_files_index(lab, tmp_path, other):
    with pytest.raises(InputError, match=r"another file's.*samtools index"):
        check_alignments(copied(lab.msi, tmp_path, index_of=lab.sequence(**other)))


def test_an_index_of_only_the_first_part_of_the_file(lab, tmp_path):
    part = rewrite_bam(lab.msi, tmp_path / "part.bam", keep=lambda read: read.reference_id < 2)
    whole = rewrite_bam(lab.msi, tmp_path / "whole.bam")
    for bam, index_of in ((whole, part), (part, whole)):
        with pytest.raises(InputError, match="another file's"):
            check_alignments(copied(bam, tmp_path, index_of))


def test_an_old_or_csi_index_is_fine_and_silent(lab, tmp_path, capfd):
    bam = copied(lab.msi, tmp_path)
    os.utime(f"{bam}.bai", (0, 0))
    assert check_alignments(bam).has_reads
    (tmp_path / "copy.bam.bai").unlink()
    pysam.index("-c", str(bam))
    assert check_alignments(bam).is_simulated
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("share", [0, 0.001, 0.5, 0.99999])
def test_a_truncated_bam(lab, tmp_path, share):
    bam = copied(lab.msi, tmp_path)
    os.truncate(bam, int(share * bam.stat().st_size))
    with pytest.raises(InputError, match="truncated"):
        check_alignments(bam)


def test_damage_in_the_middle_is_refused_when_it_is_met(lab, call, tmp_path):
    bam = copied(lab.msi, tmp_path)
    with bam.open("r+b") as file:
        file.seek(bam.stat().st_size // 2)
        file.write(bytes(50))
    with pytest.raises(InputError, match="damaged"):
        call(bam)


def test_other_files(lab, tmp_path):
    (tmp_path / "a.sam").write_text("@SQ\tSN:1\tLN:10\n")
    for path in (tmp_path / "absent.bam", tmp_path, tmp_path / "a.sam", lab.loci):
        with pytest.raises(InputError, match=path.name):
            check_alignments(path)


def test_depth_past_the_limit(lab, call, monkeypatch):
    monkeypatch.setattr(alignments, "MAX_DEPTH", 50)
    with pytest.raises(InputError, match="more than 50 reads"):
        call(lab.msi)


def test_cram_gives_the_result_of_bam(lab, call, tmp_path):
    cram = to_cram(lab.msi, lab.fasta, tmp_path / "a.cram", "-O", "cram,seqs_per_slice=700")
    assert call(cram, reference=lab.fasta) == call(lab.msi)


def test_cram_needs_its_own_fasta(lab, call, tmp_path):
    """The right FASTA is still at the path in the header, and must not be used unasked."""
    cram = to_cram(lab.msi, lab.fasta, tmp_path / "a.cram")
    with pytest.raises(InputError, match="--reference"):
        call(cram)
    same_lengths = make_panel(70, seed=1).write_fasta(tmp_path / "same.fa")
    with pytest.raises(InputError, match=r"same\.fa is not the FASTA.*--reference") as refusal:
        call(cram, reference=same_lengths)
    assert "samtools index" not in str(refusal.value)
    (tmp_path / "part.fa").write_text(f">1\n{lab.panel.genome['1']}\n")
    for wrong in (make_panel(9).write_fasta(tmp_path / "short.fa"), tmp_path / "part.fa"):
        with pytest.raises(InputError, match="is not the reference"):
            call(cram, reference=wrong)


def test_a_damaged_cram_does_not_blame_its_own_fasta(lab, call, tmp_path):
    cram = to_cram(lab.msi, lab.fasta, tmp_path / "a.cram")
    with cram.open("r+b") as file:
        file.seek(cram.stat().st_size // 4)
        file.write(bytes(cram.stat().st_size // 2))
    with pytest.raises(InputError, match="damaged, copy it again"):
        call(cram, reference=lab.fasta)


def test_cram_with_a_foreign_index_or_cut_short(lab, tmp_path):
    cram, other = (
        to_cram(bam, lab.fasta, tmp_path / f"{bam.stem}.cram") for bam in (lab.msi, lab.normal)
    )
    shutil.copy(f"{cram}.crai", f"{other}.crai")
    os.truncate(cram, cram.stat().st_size * 9 // 10)
    for path in (cram, other):
        with pytest.raises(InputError, match="samtools index"):
            check_alignments(path, lab.fasta)
