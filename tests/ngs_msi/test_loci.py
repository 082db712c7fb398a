import gzip
import os
import re
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from msi_core.errors import InputError
from ngs_msi import loci as loci_module
from ngs_msi import scan
from ngs_msi.loci import Locus, read_loci, read_targets

BAT26 = Locus("2", 47641559, 47641586, 1)


def listed(tmp_path, text, **options):
    (tmp_path / "list").write_text(text, encoding="utf-8")
    return read_loci(tmp_path / "list", **options)


@pytest.mark.parametrize(
    "text",
    [
        "2\t47641559\t1\t0\t27\t299\t687\tA\tCAGGT\tGGGTT\n",
        "chromosome\tlocation\nchr2\t47641559\t1\t0\t27\t299\t687\tA\tCAGGT\tGGGTT\r\n",
        "chromosome\tlocation\n2\t47641559\t1\t27\tA\tCAGGT\tGGGTT\t-1\t-1\tPASS\n",
        "\ufeff2 47641559 1 0 27\n\n",
        '"seqnames"\t"start"\n"chr2"\t47641559\t1\t0\t27\n',
    ],
)
def test_every_list_layout_gives_the_same_locus(tmp_path, text):
    assert listed(tmp_path, text).loci == [BAT26]


def test_a_locus_is_shown_one_based_as_in_a_genome_browser():
    assert str(BAT26) == "2:47641560-47641586"


@pytest.mark.parametrize("rest", ["", "\tBAT26", "\t1\t0\t+"])
def test_bed_leaves_the_unit_to_the_reads(tmp_path, rest):
    text = f"track name=x\n# note\nchr2\t47641559\t47641586{rest}\n"
    assert listed(tmp_path, text).loci == [BAT26._replace(unit_bp=0)]


@pytest.mark.parametrize("name", ["list.gz", "list.BGZ"])
def test_gzipped_list(tmp_path, name):
    (tmp_path / name).write_bytes(gzip.compress(b"2 47641559 1 0 27\n"))
    assert read_loci(tmp_path / name).loci == [BAT26]


def test_every_line_is_kept_or_counted(tmp_path):
    kept = ["1 100 1 0 10", "1 200 2 1 5", "1 300 5 1 2", "X 100 1 0 12"]
    dropped = ["1 400 1 0 9", "1 500 4 1 4", "1 600 1 0 41", "chrM 100 1 0 12", "1 100 1 0 10"]
    text = "\n".join(kept + dropped)
    ours, theirs = listed(tmp_path, text), listed(tmp_path, text, like_mimsi=True)
    assert [locus.start for locus in ours.loci] == [100, 200, 300, 100]
    assert ours.lost == {"too short or too long": 3, "on an excluded contig": 1, "listed twice": 1}
    assert [locus.start for locus in theirs.loci] == [100, 100, 200, 300]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no usable locus"),
        ("1\t100\t900\n", "no usable locus"),
        ("1 100 120\n1 x 3\n", "line 2"),
        ("1 4.76E+07 4.76E+07\n", r"line 1 begins '1 4\.76E"),  # a spreadsheet has rounded it
        ("1 100 50\n", "end lies before"),
    ],
)
def test_bad_lists_are_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        listed(tmp_path, text)


@pytest.mark.parametrize("end", ["\n", "\r", "\r\n"])
def test_too_many_lines_are_refused_before_any_is_parsed(tmp_path, monkeypatch, end):
    monkeypatch.setattr(loci_module, "MAX_LINES", 2)
    assert listed(tmp_path, f"1 100 120{end}" * 2).loci
    with pytest.raises(InputError, match="or 2 lines"):
        listed(tmp_path, f"not a locus{end}" * 3)


def test_too_many_lines_from_a_pipe_are_refused(monkeypatch):
    monkeypatch.setattr(loci_module, "MAX_LINES", 2)
    reader, writer = os.pipe()
    os.write(writer, b"1 100 120\n" * 3)
    os.close(writer)
    with pytest.raises(InputError, match="or 2 lines"):
        read_loci(Path(f"/dev/fd/{reader}"))
    os.close(reader)


@given(st.lists(st.lists(st.sampled_from(["1", "0", "12", "100", "-3", "A", "chr", "²", "#"]))))
def test_any_text_is_read_or_refused(tmp_path_factory, lines):
    try:
        found = listed(tmp_path_factory.mktemp("fuzz"), "\n".join(map("\t".join, lines)))
    except InputError:
        return
    assert all(5 <= locus.length <= 40 for locus in found.loci)


@given(st.integers(0, 70), st.integers(0, 9), st.binary(max_size=6), st.booleans())
def test_a_damaged_list_or_bed_is_read_or_refused(tmp_path_factory, at, lost, junk, is_gzipped):
    whole = b"chr2\t100\t1\t0\t27\t299\t687\tA\tCAGGT\tGGGTT\n2\t500\t520\tname\n"
    whole = gzip.compress(whole, mtime=0) if is_gzipped else whole
    path = tmp_path_factory.getbasetemp() / ("damaged.gz" if is_gzipped else "damaged")
    path.write_bytes(whole[:at] + junk + whole[at + lost :])
    with suppress(InputError):
        assert all(5 <= locus.length <= 40 for locus in read_loci(path).loci)
    path.write_bytes(whole[:at].replace(b"\t1\t", b"\t120\t") + junk + whole[at + lost :])
    with suppress(InputError):
        assert all(0 <= s <= e for spans in read_targets(path).values() for s, e in spans)


def test_scan_finds_every_planted_locus(lab, tmp_path, monkeypatch):
    monkeypatch.setattr(scan, "_BLOCK_BP", 1405)  # so that block edges cut through loci
    scan.find_loci(lab.fasta, tmp_path / "found")
    assert set(lab.loci.read_text().splitlines()) <= set(
        (tmp_path / "found").read_text().split("\n")
    )


def test_scan_compresses_as_the_name_says(lab, tmp_path):
    plain, *packed = (tmp_path / name for name in ("list", "a.list.gz", "b.BGZ"))
    for path in (plain, *packed):
        scan.find_loci(lab.fasta, path)
        assert read_loci(path).loci == read_loci(plain).loci
    assert packed[0].read_bytes() == packed[1].read_bytes()


def test_scan_writes_the_codes_of_msisensor(tmp_path):
    (tmp_path / "g.fa").write_text(
        ">2 BAT26\nttcaggt" + "a" * 27 + "\nGGGTTC" + "N" * 20 + "ACGTAC"
    )
    assert scan.find_loci(tmp_path / "g.fa", tmp_path / "found") == 1
    line = (tmp_path / "found").read_text().splitlines()[1]
    assert line == "2\t7\t1\t0\t27\t299\t687\tA\tCAGGT\tGGGTT"


@given(st.lists(st.tuples(st.sampled_from("ACGT"), st.integers(1, 45)), max_size=12))
def test_scan_agrees_with_a_regular_expression_on_homopolymers(runs):
    bases = "".join(base * count for base, count in runs)
    expected = [
        match.span()
        for match in re.finditer(r"(.)\1*", bases)
        if 10 <= len(match[0]) <= 40 and 5 <= match.start() <= len(bases) - 5 - len(match[0])
    ]
    found = scan.scan_contig("1", bases, [(0, len(bases))])
    assert [(locus.start, locus.end) for locus in found if locus.unit_bp == 1] == expected


def test_scan_keeps_to_targets(lab, tmp_path):
    locus = lab.panel.sites[3].locus
    bed, out = tmp_path / "targets.bed", tmp_path / "found"
    bed.write_text(
        f"chr1\t{locus.start - 3}\t{locus.start + 1}\nchr1\t{locus.start}\t{locus.end}\n"
    )
    scan.find_loci(lab.fasta, out, bed)
    assert read_loci(out).loci == [locus]
    bed.write_text("9\t0\t500\n")
    with pytest.raises(InputError, match="one genome build"):
        scan.find_loci(lab.fasta, out, bed)
    with pytest.raises(InputError, match="one of the inputs"):
        scan.find_loci(lab.fasta, bed, bed)
    assert read_loci(out).loci == [locus]
