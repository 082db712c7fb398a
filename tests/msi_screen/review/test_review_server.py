import io
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import pytest
from fastapi.testclient import TestClient
from PIL import Image

from msi_core.errors import InputError
from msi_screen.next_step import Action
from msi_screen.review import listing
from msi_screen.review.app import create_app
from msi_screen.review.guard import Access
from msi_screen.review.live_run import LiveRun
from msi_screen.review.server import ReviewServer
from msi_screen.runs.folder import RunFolder
from msi_screen.runs.worklist import open_run
from tests.builders.review_runs import GREEN, HOT, ODD_ID, PINK, slide_path, store_slide, write_run
from tests.builders.runs import read_rows
from wsi_msi.synthetic.scanners import SCANNERS

TOKEN = "t" * 24


@pytest.fixture
def run(tmp_path):
    return write_run(tmp_path)


def connect(run, **access):
    """A client, and the run that it sees. Nothing follows the run until `catch_up` is called."""
    live = LiveRun(run)
    app = create_app(live, Access(TOKEN, **access))
    return TestClient(app, base_url=f"http://127.0.0.1:8000/{TOKEN}/api/"), live


def ids(client, **query):
    return [row["id"] for row in client.get("cases", params=query).json()["cases"]]


def case(client, case_id, **query):
    return client.get("case", params={"case": case_id, **query}).json()


def sign(client, shown, action="send", reviewer="Reviewer A", headers=None, **more):
    seen = {"result_id": shown["resultId"], "decisions_seen": len(shown["decisions"])}
    body = {"case": shown["id"], "action": action, "reviewer": reviewer, **seen, **more}
    return client.post("decisions", json=body, headers=headers)


def of_slide(client, path, case_id="007", **query):
    slide = case(client, case_id)["mainSlide"]
    names = {"case": case_id, "slide": slide["id"], "version": slide["version"]}
    return client.get(path, params=names | query)


def pixels(response):
    return np.asarray(Image.open(io.BytesIO(response.content))).astype(int)


def test_the_worklist_filters_searches_sorts_and_pages(run, monkeypatch):
    client, _ = connect(run)
    assert ids(client) == ["top", ODD_ID, "007", "gap", "broken"]
    assert ids(client, group="flagged") == ["top", ODD_ID]
    assert ids(client, group="problem") == ["gap", "broken"]
    assert ids(client, call="MSI-H") == ids(client, step="refer") == ["top"]
    assert ids(client, search="GAP-2") == ["gap"]
    assert ids(client, search="<b>") == [ODD_ID]
    assert ids(client, search="%") == []
    assert ids(client, sort="case", reverse=True) == ["top", "gap", "broken", "007", ODD_ID]
    assert ids(client, sort="triage") == ["top", ODD_ID, "gap", "broken", "007"]
    monkeypatch.setattr(listing, "PAGE_SIZE", 2)
    assert ids(client, page=2) == ["007", "gap"]
    assert ids(client, page=99) == ["broken"]
    assert client.get("cases", params={"sort": "x"}).status_code == 422


def test_a_flagged_case_with_a_failed_slide_is_also_among_the_problems(run):
    store_slide(run, "top-2", None)
    client, _ = connect(run)
    assert "top" in ids(client, group="flagged")
    assert "top" in ids(client, group="problem")


def test_only_a_case_that_the_validation_covers_gets_a_rate(run, tmp_path):
    client, _ = connect(run)
    assert case(client, "top")["meaning"].startswith("About 38 in 100 validation cases")
    assert case(client, "007")["meaning"].startswith("Fewer than 1 in 100")
    assert "in 100" not in case(client, "gap")["meaning"] + case(client, "broken")["meaning"]
    client, _ = connect(write_run(tmp_path / "other", validated=False, synthetic=True))
    shown = case(client, "007")
    assert "in 100" not in shown["meaning"]
    for banners in (shown["banners"], client.get("run").json()["banners"]):
        assert [banner["heading"] for banner in banners] == ["Synthetic data", "Unvalidated model"]


def test_a_decision_reaches_the_tables_and_leaves_the_results_alone(run):
    client, live = connect(run)
    before = {file: file.read_bytes() for file in (run / "slides").rglob("*") if file.is_file()}
    assert sign(client, case(client, "007"), comment="=TILs").status_code == 201
    assert ids(client, review="send") == ids(client, step="awaiting_result") == ["007"]
    place = case(client, "007", review="none")["place"]
    assert place == {"position": None, "total": 4, "previous": ODD_ID, "next": "gap"}
    live.catch_up()
    row = read_rows(run / "cases.csv", "case_id")["007"]
    assert (row["triage"], row["next_step"]) == ("not_flagged", "awaiting_result")
    assert (row["reviewer"], row["comment"]) == ("Reviewer A", "'=TILs")
    assert all(file.read_bytes() == content for file, content in before.items())


def test_a_decision_on_a_result_that_has_just_been_replaced_is_refused(run):
    client, _ = connect(run)
    shown = case(client, "007")
    store_slide(run, "007", 2.0)
    assert sign(client, shown, "decline").status_code == 409
    now = case(client, "007")
    assert (now["triage"]["code"], now["decisions"]) == ("flagged", [])


def test_of_reviewers_who_sign_at_once_one_is_recorded_and_the_rest_are_told(run):
    client, _ = connect(run)
    shown = case(client, "007")
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(lambda name: sign(client, shown, reviewer=name), "ABCD"))
    assert sorted(answer.status_code for answer in answers) == [201, 409, 409, 409]
    other_server, _ = connect(run)
    assert sign(other_server, case(other_server, "007"), "decline").status_code == 201
    assert sign(client, {**shown, "decisions": [1]}).status_code == 409
    assert [made["code"] for made in case(client, "007")["decisions"]] == ["send", "decline"]


def test_a_bad_decision_is_refused_with_its_cause(run):
    client, _ = connect(run)
    shown = case(client, "007")
    assert "reviewer" in sign(client, shown, reviewer="  ").json()["detail"]
    assert "comment" in sign(client, shown, comment="x" * 10_001).json()["detail"]
    assert sign(client, shown, comment="x" * 300_000).status_code == 413
    assert sign(client, shown, action="delete").status_code == 422
    assert sign(client, {**shown, "id": "7"}).status_code == 404
    assert not open_run(run).by_id["007"].decisions


def test_a_run_in_progress_is_followed_and_writes_its_own_first_tables(tmp_path):
    run = write_run(tmp_path, waiting=["007"])
    (run / "cases.csv").unlink()
    with RunFolder(run).exclusive():
        client, live = connect(run)
        assert (ids(client, group="waiting"), ids(client, group="problem")[0]) == (["007"], "gap")
        sign(client, case(client, "gap"), "rescan")
        store_slide(run, "007", 5.0)
        live.catch_up()
        assert client.get("run").json()["busy"]
        assert (ids(client)[0], ids(client, review="rescan")) == ("007", ["gap"])
        assert not (run / "cases.csv").exists()
        store_slide(run, "007", -5.0)  # as when it is scored again in float32
    live.catch_up()
    rows = read_rows(run / "cases.csv", "case_id")
    assert (rows["007"]["triage"], rows["gap"]["decision"]) == ("not_flagged", "rescan")


def test_a_decision_that_a_killed_server_left_out_of_the_tables_is_written_by_the_next(run):
    open_run(run).decide("007", Action.SEND, "Reviewer A")
    LiveRun(run).catch_up()
    assert read_rows(run / "cases.csv", "case_id")["007"]["decision"] == "send"


@pytest.mark.parametrize("scanner", [None, next(iter(SCANNERS))])
def test_tiles_have_the_right_place_size_and_colour_at_every_level(tmp_path, scanner):
    client, _ = connect(write_run(tmp_path, scanner=scanner))
    for level in (12, 11, 10, 9, 8):
        x, y = (corner >> (12 - level) for corner in HOT)
        column, row = x // 510, y // 510
        tile = pixels(
            of_slide(client, "slide/tile", full=True, level=level, column=column, row=row)
        )
        x, y = x - max(column * 510 - 1, 0), y - max(row * 510 - 1, 0)
        is_green = tile[y + 6, :, 0] < (GREEN[0] + PINK[0]) / 2
        assert is_green.argmax() == x
        if level > 9:  # the made-up overview has no profile to correct
            assert np.abs(tile[y + 20, x + 20] - GREEN).max() < 25
            assert np.abs(tile[y + 20, x - 20] - PINK).max() < 5
    corner = of_slide(client, "slide/tile", full=True, level=12, column=5, row=3)
    assert pixels(corner).shape == (1803 - 1529, 3001 - 2549, 3)
    for level, column in ((13, 0), (-1, 0), (12, 6), (12, -1)):
        beyond = of_slide(client, "slide/tile", full=True, level=level, column=column, row=0)
        assert beyond.status_code == 404


@pytest.mark.parametrize("fate", ["moved", "changed"])
def test_without_the_scored_file_only_stored_pictures_are_shown(run, fate):
    client, _ = connect(run)
    square = {"x": HOT[0], "y": HOT[1], "side": 256}
    assert of_slide(client, "slide").json()["fault"] == ""
    if fate == "moved":
        slide_path(run, "007").unlink()
    else:
        slide_path(run, "007").write_bytes(slide_path(run, "top-1").read_bytes())
    assert fate in of_slide(client, "slide").json()["fault"]
    assert of_slide(client, "slide/square", full=True, **square).status_code == 409
    coarse = pixels(of_slide(client, "slide/square", full=False, **square))
    assert np.abs(coarse[96, 96] - GREEN).max() < 10
    overhanging = of_slide(client, "slide/square", full=False, x=2900, y=1700, side=256)
    assert pixels(overhanging).min() > 225
    assert pixels(of_slide(client, "slide/picture", name="heatmap.png")).shape[1] > 1000


def test_only_the_pages_own_requests_for_the_runs_own_files_are_answered(run):
    client, _ = connect(run)
    assert client.get("run").status_code == 200
    for path in ("/", "/api/run", f"/{'u' * 24}/api/run", "/é/"):
        assert client.get(f"http://127.0.0.1:8000{path}").status_code == 403
    assert client.get("run", headers={"Host": "other.example"}).status_code == 403
    for origin in ("https://other.example", "http://127.0.0.1:9", "null"):
        assert sign(client, case(client, "007"), headers={"Origin": origin}).status_code == 403
    assert of_slide(client, "slide", slide="top-1").status_code == 404
    for name in ("label", "macro", "result.json", "../../run.json"):
        assert of_slide(client, "slide/picture", name=name).status_code == 404
        assert client.get("reads", params={"case": "top", "name": name}).status_code == 404
    assert of_slide(client, "slide/thumbnail", ODD_ID).status_code == 200


def test_behind_a_proxy_the_name_is_the_proxys(run):
    client, _ = connect(run, origin="https://lab.example", user_header="X-User")
    proxied = {"Host": "lab.example", "Origin": "https://lab.example"}
    assert sign(client, case(client, "007"), headers=proxied).status_code == 422
    answer = sign(client, case(client, "007"), headers=proxied | {"X-User": "user-b"})
    assert answer.json()["reviewer"] == "user-b"
    for bad in ({"token": "short"}, {"origin": "lab.example/x"}, {"user_header": "X-User"}):
        with pytest.raises(InputError):
            Access(**bad)


def test_the_command_serves_on_loopback_and_writes_the_tables_before_it_ends(run, tmp_path):
    with pytest.raises(InputError, match="not a run folder"):
        ReviewServer(tmp_path)
    command = [sys.executable, "-m", "msi_screen", "review", run, "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = httpx.URL(process.stdout.readline().split()[-1])
            assert url.host == "127.0.0.1"
            with pytest.raises(InputError, match="is taken"):
                ReviewServer(run, port=url.port)
            with httpx.Client(base_url=url.join("api/"), timeout=60, trust_env=False) as client:
                assert sign(client, case(client, "007")).status_code == 201
        finally:
            process.send_signal(signal.SIGTERM)
    assert read_rows(run / "cases.csv", "case_id")["007"]["decision"] == "send"
