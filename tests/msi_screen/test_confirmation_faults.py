"""`confirm` as a real process, where its surroundings go wrong."""

import csv
import gzip
import json
import multiprocessing
import os
import re
import resource
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pysam
import pytest

from msi_screen.confirmation import confirm
from ngs_msi.alignments import MAX_DEPTH
from ngs_msi.loci import MAX_LIST_GB
from ngs_msi.simulation.panel import make_panel
from ngs_msi.simulation.reads import simulate_pair
from tests.builders.limits import obey_permissions
from tests.builders.reads import counting_bundle, to_cram, write_bam

PAIR = "--tumor case.tumor.bam --normal case.normal.bam"
# Even this small pair is read by several processes, and Python's own connections are told of.
PROGRAM = """
import sys
import ngs_msi.pairing
from msi_screen.cli.main import main
ngs_msi.pairing._PARALLEL_FROM_BYTES = 0
reaching_out = ("socket.connect", "socket.getaddrinfo", "socket.sendto")
sys.addaudithook(lambda event, _: event in reaching_out and print(event, file=sys.stderr))
main()
"""


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("faults")
    counting_bundle(folder / "model")
    simulate_pair(folder, msi=True, loci=55)
    fasta = make_panel(55).write_fasta(folder / "genome.fa")
    to_cram(folder / "case.tumor.bam", fasta, folder / "case.tumor.cram")
    return folder


def start(home, line, out, **options):
    words = f"confirm --model model --loci loci.list --workers 1 {line}".split()
    command = [sys.executable, "-c", PROGRAM, *words, "--out", out]
    return subprocess.Popen(
        command, cwd=home, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, **options
    )


def finish(process):
    """Its errors' pipe closes only when every process that it started has ended too."""
    _, errors = process.communicate(timeout=120)
    assert "Traceback" not in errors, errors
    assert "socket." not in errors
    return process.returncode, errors


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_read_only_folders(home, tmp_path):
    locked = tmp_path / "locked"
    locked.mkdir()
    fasta = shutil.copy(home / "genome.fa", locked)
    locked.chmod(0o555)
    for line, out in ((PAIR, locked), (f"{PAIR} --reference {fasta}", tmp_path / "out")):
        status, errors = finish(start(home, line, out, preexec_fn=obey_permissions))
        assert (status, "read-only" in errors) == (2, True)
    assert list(files_in(tmp_path)) == [locked / "genome.fa"]


def test_a_full_disk_leaves_the_earlier_call_whole(home, tmp_path):
    def fill_after_the_table():
        resource.setrlimit(resource.RLIMIT_FSIZE, (15_000, 15_000))

    (tmp_path / "evidence" / "a").mkdir(parents=True)
    for name in ("evidence/a/loci.csv", "evidence/a/result.json"):
        (tmp_path / name).write_text("earlier")
    earlier = files_in(tmp_path)
    (home / "one.csv").write_text("case_id,tumor_bam,normal_bam\na,case.tumor.bam,case.normal.bam")
    status, errors = finish(start(home, "one.csv", tmp_path, preexec_fn=fill_after_the_table))
    assert (status, "File too large" in errors) == (1, True)
    assert files_in(tmp_path / "evidence") == earlier
    assert [row["call"] for row in rows_in(tmp_path)] == ["failed"]


@pytest.fixture
def stuck(home, tmp_path):
    """A sheet whose first tumour has a pipe for an index, on which htslib waits for ever."""
    shutil.copy(home / "case.tumor.bam", tmp_path / "stuck.bam")
    os.mkfifo(tmp_path / "stuck.bam.bai")
    tumor, normal = home / "case.tumor.bam", home / "case.normal.bam"
    (tmp_path / "cases.csv").write_text(
        f"case_id,tumor_bam,normal_bam\nstuck,stuck.bam,{normal}\nsound,{tumor},{normal}\n"
    )
    return tmp_path / "cases.csv"


def rows_in(folder):
    return list(csv.DictReader((folder / "ngs.csv").read_text().splitlines()))


def test_a_reader_that_crashes_costs_one_case_of_a_sheet(home, stuck, tmp_path):
    process = start(home, stuck, tmp_path / "out")
    with (tmp_path / "stuck.bam.bai").open("wb"):  # which waits for the reader
        children = psutil.Process(process.pid).children()
        (worker,) = (child for child in children if "--process-name" in child.cmdline())
        worker.kill()
    assert finish(process)[0] == 1
    crashed, sound = rows_in(tmp_path / "out")
    assert (crashed["call"], sound["call"]) == ("failed", "MSI-H")
    assert "crashed" in crashed["reason"] and crashed["model"] == sound["model"]
    assert sorted(path.name for path in tmp_path.glob("out/evidence/*")) == ["sound", "stuck"]


def test_a_reader_that_hangs_is_stopped(home, stuck, tmp_path):
    (tmp_path / "limit.yaml").write_text("timeout_s: 2")
    process = start(home, f"{stuck} --config {tmp_path / 'limit.yaml'}", tmp_path / "out")
    assert finish(process)[0] == 1
    assert "stopped after 2 s" in rows_in(tmp_path / "out")[0]["reason"]


def test_a_reader_that_crashes_gives_one_pair_a_failed_row(home, stuck, tmp_path):
    process = start(home, f"--tumor {tmp_path}/stuck.bam --normal case.normal.bam", tmp_path / "o")
    with (tmp_path / "stuck.bam.bai").open("wb"):  # which waits for the reader
        children = psutil.Process(process.pid).children()
        (worker,) = (child for child in children if "--process-name" in child.cmdline())
        worker.kill()
    assert finish(process)[0] == 1
    (row,) = rows_in(tmp_path / "o")
    assert row["call"] == "failed" and "crashed" in row["reason"]
    assert (tmp_path / "o/evidence/stuck/result.json").exists()


@pytest.mark.parametrize("normal", ["--normal case.normal.bam", ""])
def test_a_reader_that_hangs_on_one_pair_is_stopped(home, stuck, tmp_path, normal):
    (tmp_path / "limit.yaml").write_text("timeout_s: 1")
    line = f"--tumor {tmp_path}/stuck.bam {normal} --config {tmp_path}/limit.yaml"
    assert finish(start(home, line, tmp_path / "out"))[0] == 1
    (row,) = rows_in(tmp_path / "out")
    assert row["call"] == "failed" and "stopped after 1 s" in row["reason"]


def test_ctrl_c_while_the_readers_start(home, tmp_path):
    def hear_ctrl_c():  # a shell's background jobs do not
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    process = start(
        home, f"{PAIR} --workers 2", tmp_path, start_new_session=True, preexec_fn=hear_ctrl_c
    )
    wait_for_a_reader(process)
    os.killpg(process.pid, signal.SIGINT)
    assert finish(process)[0] == 130
    assert not files_in(tmp_path)


def test_ctrl_c_again_and_again_from_the_first_process_on(home, tmp_path):
    def hear_ctrl_c():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    process = start(home, PAIR, tmp_path, start_new_session=True, preexec_fn=hear_ctrl_c)
    while process.poll() is None and not psutil.Process(process.pid).children():
        time.sleep(0.001)
    while process.poll() is None:
        os.killpg(process.pid, signal.SIGINT)
        time.sleep(0.005)
    status, errors = finish(process)
    assert status in (130, -signal.SIGINT) and not errors  # a shell shows both as 130
    assert not files_in(tmp_path)


def test_confirm_works_in_a_process_that_may_have_no_children(home, tmp_path):
    files = [home / name for name in ("case.tumor.bam", "case.normal.bam", "loci.list")]
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        result = pool.apply(confirm, [*files, tmp_path], {"model": home / "model"})
    assert result.call == "MSI-H"


def wait_for_a_reader(process):
    """Until one is in the middle of its imports."""
    while process.poll() is None:
        for child in psutil.Process(process.pid).children():
            with suppress(psutil.Error):
                if "--process-name" in child.cmdline() and child.cpu_times().user > 0.02:
                    return
        time.sleep(0.01)


@pytest.fixture
def listener():
    """A local port that never answers, so that any connection is still waiting afterwards."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        yield server


def test_no_connection_is_opened_whatever_the_files_point_to(home, tmp_path, listener):
    address = f"http://127.0.0.1:{listener.getsockname()[1]}"
    with (
        pysam.AlignmentFile(home / "case.tumor.cram") as cram,
        (tmp_path / "header.sam").open("w") as header,
    ):
        header.write(re.sub(r"UR:[^\t\n]*", f"UR:{address}/genome.fa", str(cram.header)))
    for name in ("case.tumor.cram", "case.normal.bam", "case.normal.bam.bai"):
        shutil.copy(home / name, tmp_path)
    pysam.reheader("-i", str(tmp_path / "header.sam"), str(tmp_path / "case.tumor.cram"))
    pysam.index(str(tmp_path / "case.tumor.cram"))
    ticket = {"htsget": {"format": "BAM", "urls": [{"url": f"{address}/reads"}]}}
    (tmp_path / "ticket.bam").write_text(json.dumps(ticket))
    (tmp_path / "cases.csv").write_text(
        "case_id,tumor_bam,normal_bam\n"
        "a,case.tumor.cram,case.normal.bam\nb,ticket.bam,case.normal.bam\n"
    )
    (tmp_path / "part.fa").write_text(f">1\n{make_panel(55).genome['1']}\n")
    other = make_panel(55, seed=1).write_fasta(tmp_path / "other.fa")
    environment = os.environ | {"REF_PATH": f"{address}/%s", "no_proxy": "127.0.0.1"}
    for fasta, call in (
        (home / "genome.fa", "MSI-H"),
        (other, "failed"),
        (tmp_path / "part.fa", "failed"),
    ):
        line = f"{tmp_path / 'cases.csv'} --reference {fasta}"
        finish(start(home, line, tmp_path, env=environment))
        assert [row["call"] for row in rows_in(tmp_path)] == [call, "failed"]
    with pytest.raises(BlockingIOError):
        listener.accept()


def test_input_past_a_limit_is_refused_within_little_memory_and_time(tmp_path):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (400_000_000,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))

    for name, size in (("huge", MAX_LIST_GB * 10**9 + 1), ("one-line", 500_000_000)):
        with (tmp_path / name).open("wb") as file:
            file.truncate(size)  # sparse
    (tmp_path / "lines.gz").write_bytes(gzip.compress(b"\n" * 10**6) * 6)
    (tmp_path / "a.bed").write_text("1 1000 1012")
    with pysam.AlignmentFile(
        write_bam(tmp_path / "a.bam", [{"start": 990, "cigar": "30M"}])
    ) as one:
        read = next(one)
        with pysam.AlignmentFile(tmp_path / "deep.bam", "wb", template=one) as deep:
            for _ in range(MAX_DEPTH + 1):
                deep.write(read)
    pysam.index(str(tmp_path / "deep.bam"))
    program = """
from pathlib import Path
from msi_core.errors import InputError
from ngs_msi.loci import read_loci
from ngs_msi.pairing import read_pair
for name in ("huge", "lines.gz", "one-line", "a.bed"):
    try:
        read_pair(Path("deep.bam"), Path("a.bam"), read_loci(Path(name)))
    except InputError as error:
        print(error)
"""
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    said = subprocess.check_output(
        [sys.executable, "-c", program], cwd=tmp_path, env=environment, preexec_fn=cap, text=True
    )
    assert re.search(r"4 GB.*\n.* 5,000,000 lines.*\n.*100,000 characters.*\n.*200,000 reads", said)


def test_an_earlier_sheets_calls_are_gone_before_the_first_pair_ends(home, stuck, tmp_path):
    out = tmp_path / "out"
    (out / ".scratch" / "left-by-a-kill").mkdir(parents=True)
    (out / "ngs.csv").write_text("case_id,call\nstuck,MSS\n")
    process = start(home, stuck, out)
    with (tmp_path / "stuck.bam.bai").open("wb"):  # which waits for the reader
        calls = [row["call"] for row in rows_in(out)]
        second = finish(start(home, stuck, out))
        process.terminate()
        assert finish(process)[0] == 130
    assert calls == ["failed", "failed"] and not (out / ".scratch").exists()
    assert second[0] == 2 and "another run" in second[1]


@pytest.mark.parametrize(
    ("patient", "more", "message"),
    [
        ("q", "", "stand under case a and b"),
        ("p", "--reference nope.fa", "is not a file"),
        ("p", "--config run.yaml", "only `run` takes loci, reads"),
    ],
)
def test_a_sheet_is_refused_before_any_work_but_not_for_its_slides(
    home, tmp_path, patient, more, message
):
    (home / "run.yaml").write_text("loci: loci.list\nreads: {}")
    files = r"case.tumor.bam,case.normal.bam,D:\scans\a.svs"
    rows = ["case_id,patient_id,tumor_bam,normal_bam,slide", f"a,p,{files}", f"b,{patient},{files}"]
    (home / "twice.csv").write_text("\n".join(rows))
    status, errors = finish(start(home, f"twice.csv {more}", tmp_path))
    assert status == 2 and message in errors
    assert not files_in(tmp_path)
