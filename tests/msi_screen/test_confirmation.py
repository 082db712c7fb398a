import csv
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from msi_core.errors import InputError
from msi_core.runtime import Compute
from msi_screen.cli.commands import app
from msi_screen.confirmation import confirm, confirm_cases, local_readers
from msi_screen.settings import WorkSettings
from msi_screen.sheet import read_sheet
from ngs_msi.cohort import ReadCase
from ngs_msi.simulation.reads import simulate_pair
from ngs_msi.training.recipe import ReadRecipe
from ngs_msi.training.train import train_reads
from tests.builders.reads import counting_bundle


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("confirm")
    counting_bundle(folder / "cache" / "models" / "counting")
    simulate_pair(folder, msi=True, seed=1, loci=55, name="a")
    simulate_pair(folder, msi=False, seed=2, loci=55, name="b")
    return folder


@pytest.fixture
def cli(home, monkeypatch):
    monkeypatch.setenv("MSI_SCREEN_CACHE", str(home / "cache"))
    monkeypatch.chdir(home)
    return lambda line, *more: CliRunner().invoke(
        app, [*line.split(), *map(str, more)], catch_exceptions=False
    )


def rows(folder):
    with (folder / "ngs.csv").open() as file:
        return {row["case_id"]: row for row in csv.DictReader(file)}


def test_one_pair_needs_neither_torch_nor_matplotlib(home, cli, tmp_path):
    line = "confirm --tumor a.tumor.bam --normal a.normal.bam --loci loci.list --model counting"
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "msi_screen", *line.split(), "--out", tmp_path],
        capture_output=True,
        text=True,
        check=True,
    )
    imported = {entry.split("|")[-1].strip() for entry in done.stderr.splitlines()}
    assert "pysam" in imported
    assert not imported & {"matplotlib", "pandas", "scipy.stats", "sklearn"}
    assert "torch" not in imported or "cuda" in rows(tmp_path)["a.tumor"]["numeric_path"]
    assert rows(tmp_path)["a.tumor"]["call"] == "MSI-H"
    names = {path.name for path in (tmp_path / "evidence" / "a.tumor").iterdir()}
    assert names == {"inputs.json", "result.json", "loci.csv", "lengths.png", "reads.png"}


def test_one_pairs_readers_change_nothing(home, cli, tmp_path, monkeypatch):
    def evidence(threads):
        files = "a.tumor.bam", "a.normal.bam", "loci.list"
        confirm(*files, tmp_path, model="counting", compute=Compute(threads=threads))
        return {path.name: path.read_bytes() for path in tmp_path.glob("evidence/a.tumor/*")}

    whole = evidence(1)
    monkeypatch.setattr("ngs_msi.pairing._PARALLEL_FROM_BYTES", 0)
    assert evidence(2) == whole


def test_a_sheet_gives_every_case_a_row(home, cli, tmp_path):
    (home / "sheet.csv").write_text(
        "case_id,tumor_bam,normal_bam,tumor_percent\n"
        "../x,a.tumor.bam,a.normal.bam,\n=1+1,b.tumor.bam,b.normal.bam,5\n"
        "007,gone.bam,b.normal.bam,\n7,a.tumor.bam,,\nslides only,,,\n"
    )
    done = cli("confirm sheet.csv --loci loci.list --model counting --out", tmp_path)
    assert done.exit_code == 1
    assert {name: row["call"] for name, row in rows(tmp_path).items()} == {
        "../x": "MSI-H",
        "'=1+1": "indeterminate",
        "007": "failed",
        "7": "not_assessable",
        "slides only": "not_assessable",
    }
    assert "gone.bam" in (tmp_path / "evidence" / "007" / "result.json").read_text()
    assert len(list((tmp_path / "evidence").iterdir())) == 5


@pytest.mark.parametrize("files", [",", "moved.bam,a.normal.bam", "a.tumor.bam,"])
def test_a_result_without_reads_displaces_no_evidence(home, cli, tmp_path, files):
    header, line = "case_id,tumor_bam,normal_bam\n", "confirm again.csv --loci loci.list"
    (home / "again.csv").write_text(f"{header}a,a.tumor.bam,a.normal.bam\n")
    cli(f"{line} --model counting --out", tmp_path)
    earlier = {path: path.read_bytes() for path in (tmp_path / "evidence" / "a").iterdir()}
    (home / "again.csv").write_text(f"{header}a,{files}\nb,b.tumor.bam,\n")
    cli(f"{line} --model counting --out", tmp_path)
    assert {path: path.read_bytes() for path in earlier} == earlier
    assert rows(tmp_path)["a"]["call"] in ("not_assessable", "failed")
    assert "evidence/a still holds an earlier call" in rows(tmp_path)["a"]["reason"]


def test_a_second_call_under_one_name_keeps_the_first(cli, tmp_path):
    for name in "ab":
        pair = f"--tumor {name}.tumor.bam --normal {name}.normal.bam --case-id tumor"
        shown = cli(f"confirm {pair} --loci loci.list --model counting --out", tmp_path).output
        assert ("Earlier calls" in shown) == (name == "b")
    (first,) = (tmp_path / "history" / "tumor").iterdir()
    for folder, name, call in ((first, "a", "MSI-H"), (tmp_path / "evidence/tumor", "b", "MSS")):
        assert json.loads((folder / "result.json").read_text())["call"] == call
        assert f"{name}.tumor.bam" in (folder / "inputs.json").read_text()
        assert (folder / "loci.csv").exists()


def test_an_interrupt_while_evidence_is_replaced_loses_no_call(cli, tmp_path, monkeypatch):
    def interrupt_the_second_move(source, target, replace=Path.replace):
        if source.is_dir():
            raise KeyboardInterrupt
        return replace(source, target)

    line = "confirm --tumor a.tumor.bam --normal a.normal.bam --loci loci.list --model counting"
    cli(line, "--out", tmp_path)
    monkeypatch.setattr(Path, "replace", interrupt_the_second_move)
    assert cli(line, "--out", tmp_path).exit_code == 130
    assert len(list(tmp_path.glob("history/a.tumor/*/*"))) == 5


def test_an_interrupted_sheet_keeps_its_finished_cases(home, cli, tmp_path):
    def interrupt_the_second(stage, done, total, note=""):
        if done:
            raise KeyboardInterrupt

    (home / "two.csv").write_text(
        "case_id,tumor_bam,normal_bam\na,a.tumor.bam,a.normal.bam\nb,b.tumor.bam,b.normal.bam\n"
    )
    cases, in_turn = read_sheet(home / "two.csv"), WorkSettings(workers=1)
    with pytest.raises(KeyboardInterrupt):
        confirm_cases(
            cases,
            "loci.list",
            tmp_path,
            model="counting",
            work=in_turn,
            progress=interrupt_the_second,
        )
    assert [row["call"] for row in rows(tmp_path).values()] == ["MSI-H", "failed"]


def test_a_sheet_is_read_with_the_columns_setting(home, cli, tmp_path):
    (home / "lims.csv").write_text("Accession,Sample,Control\nS1,b.tumor.bam,b.normal.bam\n")
    (home / "lims.yaml").write_text(
        "min_loci: 60\ncolumns: {case_id: Accession, tumor_bam: Sample, normal_bam: Control}\n"
    )
    line = "lims.csv --loci loci.list --model counting --config lims.yaml --out"
    assert cli(f"confirm {line}", tmp_path).exit_code == 0
    row = rows(tmp_path)["S1"]
    assert (row["call"], row["loci_used"]) == ("not_assessable", "55")
    cli(f"study concordance --encoding mimsi --precision float32 {line}", tmp_path / "study")
    assert "S1" in (tmp_path / "study" / "trials.csv").read_text()


def test_a_mimsi_case_list_and_its_encoding(home, cli, tmp_path):
    (home / "list.txt").write_text(
        "Normal_Bam\tTumor_ID\tTumor_Bam\tLabel\nb.normal.bam\tT_1\tb.tumor.bam\t-1\n"
    )
    done = cli(
        "confirm list.txt --loci loci.list --model counting --encoding mimsi --out", tmp_path
    )
    row = rows(tmp_path)["T_1"]
    assert (done.exit_code, row["call"], row["encoding"]) == (0, "MSS", "mimsi")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--tumor a.tumor.bam --normal a.normal.bam", "msi-screen models get mimsi"),
        ("--tumor gone.bam --normal a.normal.bam --model counting", "gone.bam"),
        ("--model counting", "either a sheet"),
        ("--tumor a.tumor.bam --model counting --scheduler 127.0.0.1:0", "is for a sheet"),
    ],
)
def test_a_refusal_writes_nothing(cli, tmp_path, line, message):
    with pytest.raises(InputError, match=message):
        cli(f"confirm --loci loci.list {line} --out", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_truncated_index_is_refused_and_crashes_nothing(home, cli, tmp_path):
    bam, index = tmp_path / "cut.bam", tmp_path / "cut.bam.bai"
    bam.symlink_to(home / "a.tumor.bam")
    index.write_bytes((home / "a.tumor.bam.bai").read_bytes()[:90])
    line = f"confirm --tumor {bam} --normal a.normal.bam --loci loci.list --model counting --out"
    done = subprocess.run(
        [sys.executable, "-m", "msi_screen", *line.split(), tmp_path / "out"],
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 2
    assert f"delete{index},thenrun:samtoolsindex" in "".join(done.stderr.split())


def test_models_list(cli):
    shown = cli("models list").output
    assert "counting" in shown
    assert "models get mimsi" in shown


def test_loci(cli, tmp_path):
    (tmp_path / "g.fa").write_text(">1\nGATTC" + "CA" * 8 + "GGATC\n")
    assert "Wrote 1 loci" in cli("loci", tmp_path / "g.fa", "--out", tmp_path / "list").output


def test_a_study_of_ones_own_files(home, cli, tmp_path):
    (home / "own.csv").write_text("case_id,tumor_bam,normal_bam\na,a.tumor.bam,a.normal.bam\nc,,\n")
    shown = cli("study depth own.csv --loci loci.list --level 50 --model counting --out", tmp_path)
    assert "Left out c" in shown.output
    assert "synthetic" in shown.output
    assert "50,unlabelled,1,0,0,0,1," in (tmp_path / "summary.csv").read_text()


def test_training_names_a_case_whose_reader_hangs(home, tmp_path):
    stuck = tmp_path / "stuck.bam"
    stuck.symlink_to(home / "a.tumor.bam")
    os.mkfifo(tmp_path / "stuck.bam.bai")  # on which htslib waits for ever
    tumors = [stuck, home / "a.tumor.bam", home / "b.tumor.bam", home / "b.normal.bam"]
    cases = [
        ReadCase(f"c{n}", f"p{n}", tumor, home / "a.normal.bam", is_msi=n < 2)
        for n, tumor in enumerate(tumors)
    ]
    recipe = ReadRecipe(loci=home / "loci.list", folds=2)
    with pytest.raises(InputError, match="case c0: stopped after 2 s"):
        train_reads(cases, tmp_path / "out", recipe, readers=local_readers(1, timeout_s=2))


def test_train_ngs(home, cli, tmp_path, monkeypatch):
    limits = []
    monkeypatch.setattr("msi_core.training.loop.limit_cores", limits.append)
    for seed, name in enumerate("cd", start=3):
        simulate_pair(home, msi=name == "c", seed=seed, loci=55, name=name)
    lines = [f"{n},{n}.tumor.bam,{n}.normal.bam,{int(n in 'ac')}" for n in "abcd"]
    (home / "labelled.csv").write_text("\n".join(["case_id,tumor_bam,normal_bam,PCR", *lines]))
    (home / "recipe.yaml").write_text(
        "loci: loci.list\nfolds: 2\nslim: false\nloop: {epochs: 1}\ncolumns: {label: PCR}\n"
    )
    line = "train ngs labelled.csv --from counting --config recipe.yaml --workers 1 --out"
    shown = cli(line, tmp_path / "m")
    assert limits == [1]
    assert "AUC 1.00 on the 2 cases" in shown.output
    assert "indeterminate in place of MSS" in shown.output
    manifest = json.loads((tmp_path / "m" / "model.json").read_text())
    assert (manifest["synthetic"], manifest["spec"]["encoding"]) == (True, "default")
