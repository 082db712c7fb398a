from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from msi_core.errors import InputError
from msi_screen.next_step import Action
from msi_screen.review import listing
from msi_screen.review.guard import Access
from msi_screen.review.live_run import LiveRun
from msi_screen.runs.folder import RunFolder, Shelf
from msi_screen.runs.worklist import open_run
from tests.builders.review_client import case, connect, ids, of_slide, pixels, sign
from tests.builders.review_runs import (
    CORNERS,
    GREEN,
    HOT,
    ODD_ID,
    OVERVIEW_SIZE,
    PINK,
    SIDE,
    SIZE,
    mark_corners,
    slide_path,
    store_slide,
    write_run,
)
from tests.builders.runs import read_rows
from wsi_msi.synthetic.scanners import SCANNERS


@pytest.fixture
def run(tmp_path):
    return write_run(tmp_path)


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
    assert "Awaiting the sequencing result" in (run / "summary.html").read_text()
    assert all(file.read_bytes() == content for file, content in before.items())


def test_a_decision_on_a_result_that_has_just_been_replaced_is_refused(run):
    client, live = connect(run)
    shown = case(client, "007")
    store_slide(run, "007", 2.0)
    assert sign(client, shown, "decline").status_code == 409
    live.catch_up()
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
    assert "--ink" in client.get("../palette.css").text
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


def test_a_signing_reads_one_case_and_the_follower_only_what_changed(run, monkeypatch):
    client, live = connect(run)
    shown, folder = case(client, "007"), RunFolder(run)
    folder.begin(folder.read_manifest())
    store_slide(run, "gap-2", 5.0)
    loaded, load = [], Shelf.load
    monkeypatch.setattr(Shelf, "load", lambda *given: loaded.append(given[1]) or load(*given))
    with monkeypatch.context() as patch:
        patch.delattr(RunFolder, "read_manifest")
        assert sign(client, shown).status_code == 201
    live.catch_up()
    assert loaded == ["007", "gap-2"]
    assert read_rows(run / "cases.csv", "case_id")["gap"]["triage"] == "flagged"


@pytest.mark.parametrize("change", ["model", "case", "slide key", "read key"])
def test_a_new_run_that_changes_a_case_stops_its_signing_at_once(run, change):
    client, live = connect(run)
    shown, folder = case(client, "top"), RunFolder(run)
    old = folder.read_manifest()
    fewer_slides = replace(old.cases[0], slides=old.cases[0].slides[:1])
    changes = {
        "model": {"model": old.model.model_copy(update={"checksum": "1" * 64})},
        "case": {"cases": (fewer_slides, *old.cases[1:])},
        "slide key": {"slide_keys": old.slide_keys | {"top-2": "new"}},
        "read key": {"read_keys": {"top": "new"}},
    }
    folder.write_manifest(old.model_copy(update=changes[change]))
    assert sign(client, shown).status_code == 409
    assert sign(client, case(client, "007")).status_code == (409 if change == "model" else 201)
    live.catch_up()
    assert case(client, "top")["resultId"] != shown["resultId"]
    assert sign(client, case(client, "top")).status_code == 201


def test_a_result_damaged_in_place_is_noticed_at_signing(run):
    client, live = connect(run)
    live.catch_up()
    (run / "slides/007/result.json").write_text("cut")
    assert sign(client, case(client, "007"), "decline").status_code == 409
    live.catch_up()
    shown = case(client, "007")
    assert shown["triage"]["code"] == "incomplete"
    assert shown["step"]["text"] == "Wait for the run to finish"


def test_marks_in_the_corners_of_an_odd_slide_lie_under_their_overlays(run):
    mark_corners(run, "007")
    client, _ = connect(run)
    layers = of_slide(client, "slide").json()
    assert layers["corners"] == [list(corner) for corner in CORNERS]
    boxes = sorted([*np.min(ring, axis=0), *np.max(ring, axis=0)] for ring in layers["tissue"])
    marks = sorted([x, y, x + SIDE, y + SIDE] for x, y in CORNERS)
    assert np.abs(np.subtract(boxes, marks)).max() <= SIZE[0] / OVERVIEW_SIZE[0]
    for level in range(12, 6, -1):
        downsample = 2 ** (12 - level)
        column, row = (int(side / downsample) // 510 for side in SIZE)
        tile = of_slide(client, "slide/tile", full=True, level=level, column=column, row=row)
        is_glass = pixels(tile)[..., 0] > (GREEN[0] + 245) / 2
        # Where the last mark starts, along a row and a column that run through it.
        x, y = (np.flatnonzero(line[:-2])[-1] + 1 for line in (is_glass[-3], is_glass[:, -3]))
        found = x + max(column * 510 - 1, 0), y + max(row * 510 - 1, 0)
        assert found == pytest.approx(np.divide(CORNERS[-1], downsample), abs=1)
