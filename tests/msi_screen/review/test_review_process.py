"""`review` and `export` as real processes: their connections, and faults around them."""

import http.client
import os
import resource
import signal
import subprocess
import sys
from contextlib import closing, contextmanager

import httpx
import psutil
import pytest

from msi_core.errors import InputError
from msi_screen.exports.export import export_run
from msi_screen.exports.formats import Format
from msi_screen.review.guard import MAX_BODY_BYTES
from msi_screen.review.server import ReviewServer
from msi_screen.runs.worklist import open_run
from tests.builders.limits import obey_permissions
from tests.builders.review_client import case, of_slide, sign
from tests.builders.review_runs import serving, write_run
from tests.builders.runs import read_rows

# The program, with each reach for the network told on its standard error.
WATCHED = """
import sys
from msi_screen.cli.main import main
def watch(event, args):
    if event.startswith(("socket.connect", "socket.send", "socket.getaddr", "socket.gethostby")):
        print("NETWORK", event, args, file=sys.stderr)
    if event == "socket.bind":
        print("LISTENS", args[1][0], file=sys.stderr)
sys.addaudithook(watch)
main()
"""


@pytest.fixture
def run(tmp_path):
    return write_run(tmp_path)


def command(*words):
    return [sys.executable, "-c", WATCHED, *map(str, words)]


@contextmanager
def reviewing(run, end=signal.SIGINT, **options):
    """A client and its server, which must end cleanly. Its standard error is then in `said`."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    process = psutil.Popen(
        command("review", run, "--no-browser"), process_group=0, **pipes, **options
    )
    try:
        greeting = process.stdout.readline()
        assert greeting, process.stderr.read()
        url = httpx.URL(greeting.split()[-1])
        with httpx.Client(base_url=url.join("api/"), timeout=60, trust_env=False) as client:
            yield client, process
    finally:
        os.killpg(process.pid, end)
        process.said = process.communicate()[1]
    assert process.returncode == 0 and "Traceback" not in process.said
    with pytest.raises(ProcessLookupError):
        os.killpg(process.pid, 0)


def test_review_stays_on_this_machine_and_ctrl_c_leaves_the_tables_written(run):
    with reviewing(run) as (client, process):
        assert "default-src 'none'" in client.get("../").headers["content-security-policy"]
        of_slide(client, "slide/tile", full=True, level=12, column=1, row=1).raise_for_status()
        for form in Format:
            client.get("export", params={"case": "007", "form": form.value}).raise_for_status()
        with pytest.raises(InputError, match="is taken"):
            ReviewServer(run, port=client.base_url.port)
        sockets = process.net_connections()  # also those that no Python code opened
        assert {each.laddr for each in sockets} == {("127.0.0.1", client.base_url.port)}
        assert sign(client, case(client, "007")).status_code == 201
    assert process.said == "LISTENS 127.0.0.1\n"
    assert read_rows(run / "cases.csv", "case_id")["007"]["decision"] == "send"


def test_a_full_disk_refuses_a_signing_and_loses_no_earlier_one(run):
    with reviewing(run, signal.SIGTERM) as (client, process):
        assert sign(client, case(client, "007")).status_code == 201
        process.rlimit(resource.RLIMIT_FSIZE, (100, resource.RLIM_INFINITY))
        refusal = sign(client, case(client, "gap"), "rescan")
        assert refusal.status_code == 500 and "nothing was recorded" in refusal.json()["detail"]
        assert case(client, "gap")["decisions"] == []
        assert len(read_rows(run / "cases.csv", "case_id")) == 5
        process.rlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        assert sign(client, case(client, "gap"), "decline").status_code == 201
    rows = read_rows(run / "cases.csv", "case_id")
    assert (rows["007"]["decision"], rows["gap"]["decision"]) == ("send", "decline")
    assert not list(run.glob(".draft*"))


def test_a_read_only_run_can_be_viewed_but_not_signed(run):
    open_run(run).decide("007", "send", "Reviewer A")  # so its tables are behind
    for path in (*run.rglob("*"), run):
        path.chmod(0o555)
    with reviewing(run, preexec_fn=obey_permissions) as (client, process):
        shown = case(client, "007")
        assert shown["decision"]["reviewer"] == "Reviewer A"
        assert of_slide(client, "slide/picture", name="heatmap.png").status_code == 200
        assert "read-only" in client.get("run").json()["whyNoSigning"]
        assert "read-only" in sign(client, shown, "decline").json()["detail"]
    assert process.said == "LISTENS 127.0.0.1\n"


def test_export_stays_on_this_machine_and_a_full_disk_spares_the_earlier_files(run, tmp_path):
    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000))

    out = tmp_path / "out"
    for form in Format:
        export_run(run, form, out, cases=["007"])
    before = {file: file.read_bytes() for file in out.iterdir()}
    words = command("export", run, "--format", "qupath", "--out", out, "--case", "007")
    full = subprocess.run(words, capture_output=True, text=True, preexec_fn=small_disk)
    assert full.returncode == 1 and full.stderr.startswith("Error: cannot write")
    assert "007.geojson: File too large" in full.stderr and len(full.stderr.splitlines()) == 1
    assert {file: file.read_bytes() for file in out.iterdir()} == before
    words = command("export", run, "--format", "report", "--out", out, "--case", "top")
    done = subprocess.run(words, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "Exporting: 1/1\n")


def test_a_request_past_the_limit_is_refused_before_its_body_is_sent(run):
    chunked = {"Transfer-Encoding": "chunked"}
    too_long = {"Content-Length": str(MAX_BODY_BYTES + 1)}
    with serving(run) as address:
        url = httpx.URL(address)
        for headers in (too_long, chunked, chunked | {"Content-Length": "10"}):
            with closing(http.client.HTTPConnection(url.host, url.port, timeout=20)) as connection:
                connection.request("POST", f"{url.path}api/decisions", headers=headers)
                answer = connection.getresponse()
                assert answer.status == 413 and b"200,000 bytes" in answer.read()


def test_another_kind_of_folder_is_refused_and_left_as_it_was(tmp_path):
    with pytest.raises(InputError, match="not a run folder"):
        ReviewServer(tmp_path)
    assert not list(tmp_path.iterdir())
