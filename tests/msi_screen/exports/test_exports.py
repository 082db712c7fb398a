import json
import re
import uuid

import cv2
import numpy as np
import pytest
from fhir.resources.R4B.bundle import Bundle
from matplotlib.path import Path as Outline
from typer.testing import CliRunner

from msi_core.errors import InputError
from msi_core.names import file_name_for
from msi_screen.cli.commands import app
from msi_screen.exports.export import export_run
from msi_screen.exports.slide_map import outlines
from msi_screen.next_step import Action
from msi_screen.runs.worklist import open_run
from ngs_msi.result import ReadResult
from tests.builders.review_runs import (
    CORNERS,
    HOT,
    ODD_ID,
    OVERVIEW_SIZE,
    SIDE,
    SIZE,
    TISSUE,
    mark_corners,
    slide_path,
    store_slide,
    write_run,
)
from wsi_msi.geometry import Frame


@pytest.fixture
def run(tmp_path):
    return write_run(tmp_path)


def exported(run, form, case_id, **options):
    return (
        export_run(run, form, run.parent / "out", cases=[case_id], **options).written[0].read_text()
    )


def observations(run, case_id):
    """By code, from a bundle that a FHIR library accepts and whose references all resolve."""
    text = exported(run, "fhir", case_id)
    entries = Bundle.model_validate_json(text).entry
    assert set(re.findall(r'"reference": "(.*)"', text)) <= {entry.fullUrl for entry in entries}
    assert not re.search(r': (null|""|\[\]|\{\})', text)
    resources = [entry["resource"] for entry in json.loads(text)["entry"]]
    found = [resource for resource in resources if resource["resourceType"] == "Observation"]
    return {resource["code"]["coding"][0]["code"]: resource for resource in found}


@pytest.mark.parametrize(
    ("call", "answer"),
    [
        ("MSI-H", ("LA26203-2", "MSI-H")),
        ("MSS", ("LA14122-8", "Stable")),
        ("indeterminate", ("LA11884-6", "Indeterminate")),
        ("not_assessable", None),
        ("failed", None),
    ],
)
def test_a_call_has_its_loinc_answer_or_a_reason_for_none(tmp_path, call, answer):
    found = observations(write_run(tmp_path, reads=ReadResult(call=call, reason="why")), "top")
    msi = found["81695-9"]
    assert ("dataAbsentReason" in msi, "valueCodeableConcept" in msi) == (not answer, bool(answer))
    if answer:
        coding = msi["valueCodeableConcept"]["coding"][0]
        assert (coding["code"], coding["display"]) == answer


def test_a_slide_score_never_has_a_loinc_code(run):
    assert "loinc" not in exported(run, "fhir", ODD_ID)
    screen = observations(run, "007")["he-screen-score"]
    assert screen["valueQuantity"]["value"] == open_run(run).by_id["007"].score
    assert "valueQuantity" not in observations(run, "broken")["he-screen-score"]


def test_a_bundle_is_final_only_while_its_own_result_is_signed(run):
    def statuses():
        return {resource["status"] for resource in observations(run, "top").values()}

    assert statuses() == {"preliminary"}
    open_run(run).decide("top", Action.RESCAN, "Reviewer A")
    assert statuses() == {"preliminary"}
    open_run(run).decide("top", Action.SEND, "Reviewer A")
    assert statuses() == {"final"}
    store_slide(run, "top-1", 2.0)
    assert statuses() == {"preliminary"}


@pytest.mark.parametrize(("cropped", "origin"), [(True, (100, 40)), (False, (0, 0))])
def test_qupath_gets_the_stored_tiles_in_its_own_frame(run, cropped, origin):
    store_slide(run, "007", -3.0, origin=(100, 40))
    text = exported(run, "qupath", "007", cropped=cropped)
    assert "null" not in text
    features = json.loads(text)["features"]
    assert len({uuid.UUID(feature["id"]) for feature in features}) == len(features)
    tiles = [feature for feature in features if feature["properties"]["objectType"] == "tile"]
    evidence = [tile["properties"]["measurements"]["Evidence"] for tile in tiles]
    assert sum(evidence) == pytest.approx(open_run(run).by_id["007"].bag.mean_logit)
    ring = np.array(tiles[np.argmax(evidence)]["geometry"]["coordinates"][0]) + origin
    assert (ring - HOT).tolist() == [[0, 0], [256, 0], [256, 256], [0, 256], [0, 0]]
    tissue = np.array(features[0]["geometry"]["coordinates"][0]) + origin
    assert [*tissue.min(axis=0), *tissue.max(axis=0)] == pytest.approx(TISSUE, abs=4)


def test_qupath_has_the_marks_in_the_corners_of_an_odd_slide(run):
    def boxes(rings):
        return sorted([*np.min(ring, axis=0), *np.max(ring, axis=0)] for ring in rings)

    mark_corners(run, "007")
    tissue, *squares = (
        f["geometry"] for f in json.loads(exported(run, "qupath", "007"))["features"]
    )
    marks = sorted([x, y, x + SIDE, y + SIDE] for x, y in CORNERS)
    assert boxes(square["coordinates"][0] for square in squares) == sorted(marks * 2)
    outlined = boxes(rings[0] for rings in tissue["coordinates"])
    assert np.abs(np.subtract(outlined, marks)).max() <= SIZE[0] / OVERVIEW_SIZE[0]


@pytest.mark.parametrize("least", [0.45, 0.6])
def test_outlines_enclose_exactly_the_masks_pixels(least):
    noise = np.random.default_rng(0).random((40, 60)).astype(np.float32)
    mask = cv2.blur(noise, (2, 2)) > least
    mask[5:20, 5:20], mask[8:17, 8:17], mask[11:14, 11:14] = True, False, True  # an island
    centres = (np.argwhere(np.ones_like(mask))[:, ::-1] + 0.5) * (3, 2)
    rings = [ring for polygon in outlines(mask, Frame(3, 2)) for ring in polygon]
    assert all((ring[0] == ring[-1]).all() for ring in rings)
    crossings = sum(Outline(ring).contains_points(centres).astype(int) for ring in rings)
    assert (crossings.reshape(mask.shape) % 2 == mask).all()


def test_a_report_stands_alone_and_keeps_text_as_text(run):
    open_run(run).decide(ODD_ID, Action.SEND, "<i>A</i>", "<script>x</script>")
    slide_path(run, ODD_ID).unlink()
    html = exported(run, "report", ODD_ID)
    assert (run.parent / "out" / f"{file_name_for(ODD_ID)}.html").exists()
    assert not re.search("<(b|i|script)>", html)
    assert "&lt;script&gt;x" in html
    assert "About 38 in 100" in html
    assert "data:image/png" in html
    assert all(link.startswith("data:") for link in re.findall(r'(?:src|href)="([^"]*)', html))
    assert "Preliminary" in exported(run, "report", "broken")


@pytest.mark.parametrize("form", ["report", "qupath", "fhir"])
def test_every_format_is_repeatable_and_warns_of_its_model(tmp_path, form):
    run = write_run(tmp_path, validated=False, synthetic=True)
    text = exported(run, form, "007")
    assert "Synthetic data" in text
    assert "Unvalidated model" in text
    assert exported(run, form, "007") == text


def test_one_case_is_exported_as_it_is_among_all(run, tmp_path):
    open_run(run).decide("007", Action.SEND, "Reviewer A")
    for form in ("fhir", "report"):
        among_all = export_run(run, form, tmp_path / "all").written[2]
        assert exported(run, form, "007") == among_all.read_text()


def test_a_cut_picture_is_not_put_into_a_report(run, tmp_path):
    (run / "slides/007/overview.jpg").write_bytes(b"cut")
    failed = export_run(run, "report", tmp_path / "out", cases=["007", "broken"]).failed
    assert (
        list(failed) == ["007.html"] and "overview.jpg is damaged; run again" in failed["007.html"]
    )


def test_the_command_accounts_for_every_slide_and_goes_on_past_a_damaged_result(run, tmp_path):
    (run / "slides" / "007" / "tiles.h5").write_text("cut")
    words = ["export", str(run), "--format", "qupath", "--out", str(tmp_path / "out")]
    result = CliRunner().invoke(app, words)
    assert result.exit_code == 1
    assert len(list((tmp_path / "out").iterdir())) == 4
    assert "No broken.geojson: the file is empty" in result.output
    assert "Could not make 007.geojson" in result.output
    assert "Wrote 3 files" in CliRunner().invoke(app, [*words, "--triage", "flagged"]).output
    with pytest.raises(InputError, match="no case 7"):
        export_run(run, "fhir", tmp_path / "out", cases=["7"])
