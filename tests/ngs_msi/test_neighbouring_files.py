"""Alignments and references as other tools leave them."""

import gzip
import shutil

import pysam
import pytest

from msi_core.errors import InputError
from ngs_msi import scan
from ngs_msi.alignments import check_alignments
from ngs_msi.loci import read_loci
from ngs_msi.pairing import read_pair
from tests.builders.reads import rewrite_bam, to_cram, write_bam


@pytest.fixture(scope="module")
def small(lab):
    return lab.sequence(depth=12, purity=0.5, instability=1)


def stacks(lab, tumor, loci=None, reference=None):
    """All that the network and the length test would get of the tumour."""
    normal = lab.sequence(depth=5)
    pair = read_pair(tumor, normal, read_loci(loci or lab.loci), reference=reference)
    return [(p.tumor.rows.tolist(), p.tumor.counts.tolist(), p.tumor.lengths) for p in pair.loci]


def _without_qualities(read):
    read.query_qualities = None


def _without_bases(read):
    read.query_sequence = None


def _hard_clipped(read):
    read.cigarstring = f"30H{read.cigarstring}7H"


def _padded(read):
    read.cigarstring = read.cigarstring.replace("M", "M2P", 1)


@pytest.mark.parametrize("change", [_without_qualities, _without_bases, _hard_clipped, _padded])
def test_what_is_not_alignment_changes_nothing(lab, small, tmp_path, change):
    assert stacks(lab, rewrite_bam(small, tmp_path / "a.bam", change)) == stacks(lab, small)


def test_a_csi_index_and_a_latin_1_header(lab, small, tmp_path):
    bam = rewrite_bam(small, tmp_path / "a.bam", header=lambda text: text + "@CO\tM?ller\n")
    content = gzip.decompress(bam.read_bytes()).replace(b"M?ller", b"M\xfcller")
    with pysam.BGZFile(str(tmp_path / "b.bam"), "wb") as file:
        file.write(content)
    pysam.index("-c", str(tmp_path / "b.bam"))
    assert stacks(lab, tmp_path / "b.bam") == stacks(lab, small)


def test_files_that_need_sorting_or_aligning(small, tmp_path):
    by_name, sam, unaligned = (tmp_path / name for name in ("n.bam", "a.sam", "u.bam"))
    pysam.sort("-n", "-o", str(by_name), str(small))
    pysam.view("-h", "-o", str(sam), str(small), catch_stdout=False)
    for path in (by_name, sam):
        with pytest.raises(InputError, match="samtools sort"):
            check_alignments(path)
    shutil.copy(f"{small}.bai", f"{by_name}.bai")
    with pytest.raises(InputError, match="another file's"):
        check_alignments(by_name)
    pysam.AlignmentFile(str(unaligned), "wb", header={"HD": {"VN": "1.6"}}).close()
    with pytest.raises(InputError, match="not aligned"):
        check_alignments(unaligned)


def test_an_empty_bam_is_not_assessable(lab, small, call, tmp_path):
    empty = rewrite_bam(small, tmp_path / "a.bam", keep=lambda read: False)
    for tumor, normal in ((empty, small), (small, empty), (empty, empty)):
        result = call(tumor, normal)
        assert (result.call, result.loci_used) == ("not_assessable", 0)


def test_several_lanes_are_one_sample_but_several_samples_are_refused(small, tmp_path):
    def with_groups(second):
        groups = f"@RG\tID:1\tSM:a\n@RG\tID:2\tSM:{second}\tPL:ILLUMINA\n"
        return rewrite_bam(small, tmp_path / "a.bam", header=lambda text: text + groups)

    assert check_alignments(with_groups("a")).has_reads
    with pytest.raises(InputError, match=r"2 samples.*samtools split"):
        check_alignments(with_groups("b"))


def test_other_contigs_and_spliced_reads(tmp_path):
    """The two mitochondria are those of hg19 and GRCh37."""
    allele = "HLA-A*01:01:01:01"
    reads = [{"start": 980, "cigar": cigar} for cigar in ("60M", "10M200N50M")]
    tumor = write_bam(tmp_path / "t.bam", reads, {allele: 3000, "chrM": 16571, "chr6_x_alt": 900})
    normal = write_bam(tmp_path / "n.bam", reads, {allele: 3000, "MT": 16569})
    lines = f"{allele} 1000 1012\nchrM 100 112\nchr6_x_alt 100 112\n"
    (tmp_path / "a.bed").write_text(lines)
    pair = read_pair(tumor, normal, read_loci(tmp_path / "a.bed"))
    assert [paired.tumor.depth for paired in pair.loci] == [1]
    assert pair.reads_dropped == {"tumor spliced": 1, "normal spliced": 1}
    assert pair.loci_lost == {"on an excluded contig": 1, "on a contig that a file lacks": 1}


def test_a_one_based_list_is_refused(lab, small, tmp_path):
    loci = [site.locus for site in lab.panel.sites]
    lines = [f"{locus.contig}\t{locus.start + 1}\t{locus.end}\n" for locus in loci]
    (tmp_path / "a.bed").write_text("".join(lines))
    with pytest.raises(InputError, match="one-based"):
        stacks(lab, small, tmp_path / "a.bed")


def test_a_soft_masked_and_compressed_fasta(lab, small, tmp_path):
    cram = to_cram(small, lab.fasta, tmp_path / "a.cram")
    masked = lab.fasta.read_bytes().lower()
    with pysam.BGZFile(str(tmp_path / "bgzip.fa.gz"), "wb") as file:
        file.write(masked)
    assert stacks(lab, cram, reference=tmp_path / "bgzip.fa.gz") == stacks(lab, small)
    (tmp_path / "gzip.fa.gz").write_bytes(gzip.compress(masked))
    with pytest.raises(InputError, match="bgzip"):
        check_alignments(cram, tmp_path / "gzip.fa.gz")
    scan.find_loci(lab.fasta, tmp_path / "plain.list")
    for name in ("bgzip.fa.gz", "gzip.fa.gz"):
        scan.find_loci(str(tmp_path / name), str(tmp_path / "found.list"))
        assert (tmp_path / "found.list").read_text() == (tmp_path / "plain.list").read_text()
