"""`run`, end to end, with real worker processes."""

import json
import os
import shutil
import subprocess
from dataclasses import dataclass

import h5py
import numpy as np
import pytest
import tifffile
from PIL import Image

import msi_screen
from msi_core.errors import InputError
from msi_core.pooling import Calibration, sigmoid
from msi_screen import RunSettings
from msi_screen.next_step import Action
from msi_screen.runs.folder import RunFolder
from tests.builders.runs import operating_point, read_rows, respecified
from tests.builders.screening import SHEET, command, outputs, run
from tests.builders.slides import scene, slide_file
from wsi_msi.settings import BagRules
from wsi_msi.synthetic.scanners import SCANNERS, icc_profile


def test_every_slide_has_its_row_and_files(cohort):
    slides = read_rows(cohort / "run/slides.csv", "slide_id")
    statuses = {"high": "scored", "low": "scored", "blank": "not_assessable", "cut": "failed"}
    assert {name: row["status"] for name, row in slides.items()} == statuses
    assert slides["blank"]["score"] == "" and "truncated" in slides["cut"]["reason"]
    cases = read_rows(cohort / "run/cases.csv", "case_id")
    assert [(name, row["triage"], row["next_step"]) for name, row in cases.items()] == [
        ("high", "flagged", "sequence"),
        ("../low", "not_flagged", "none"),
        ("broken", "incomplete", "rescan"),
    ]
    assert "block A1" in cases["high"]["reason"]
    for name, whole in (("high", True), ("low", False)):
        folder = cohort / "run/slides" / name
        assert set(np.unique(Image.open(folder / "mask.png"))) <= {0, 1, 2}
        assert Image.open(folder / "heatmap.png").width > 1000
        with h5py.File(folder / "tiles.h5") as tiles:
            assert tiles["coords"].attrs["patch_size_level0"] == 64
            assert (len(tiles["coords"]) > 50) == whole
            score = sigmoid(tiles["evidence"][:].sum())
        assert score == pytest.approx(float(slides[name]["score"]), abs=1e-5)


def test_a_rerun_does_only_the_new_work_and_gives_up_on_failures(home, cohort):
    stages = {}
    assert run(home, stages, max_attempts=2).reused == 3
    assert stages == {"Scoring slides": 1}
    stages.clear()
    report = run(home, stages, max_attempts=2)
    assert not stages and "not tried again" in report.notices[0] and report.failures == 1
    assert outputs(home) == outputs(cohort)


def test_a_longer_time_limit_gives_an_abandoned_slide_another_try(home, cohort):
    shutil.rmtree(home / "run/slides/low")
    hurried = {"max_attempts": 1, "timeout_s": 0.001}
    run(home, **hurried)
    stages = {}
    (low, _) = run(home, stages, **hurried).worklist.by_id["../low"].slides
    assert not stages and "stopped after" in low.result.reason
    run(home, stages, max_attempts=1)
    assert stages == {"Scoring slides": 1}
    assert outputs(home) == outputs(cohort)


@dataclass(frozen=True)
class Greedy:
    job: object
    pictures: bool

    def perform(self, compute):
        return bytearray(2**60)


def test_running_out_of_memory_is_named_and_costs_no_attempt(home, cohort, monkeypatch):
    shutil.rmtree(home / "run/slides/low")
    with monkeypatch.context() as patch:
        patch.setattr("msi_screen.orchestrator.ScoreSlide", Greedy)
        (low, _) = run(home, max_attempts=1).worklist.by_id["../low"].slides
    assert "memory ran out" in low.result.reason
    run(home, max_attempts=1)
    assert outputs(home) == outputs(cohort)


def test_what_changed_is_recomputed_and_what_was_there_is_kept(home, cohort):
    msi_screen.open_run(home / "run").decide("../low", Action.SEND, "Reviewer")
    slide_file(home / "low.svs", seed=2)
    (home / "run/slides/blank/tiles.h5").write_bytes(b"cut")
    stages = {}
    view = run(home, stages, max_attempts=1).worklist.by_id["../low"]
    assert stages == {"Scoring slides": 2}
    assert view.next_step == "awaiting_result" and "on an earlier result" in view.reason
    (home / "low.svs").unlink()
    assert run(home, max_attempts=1).worklist.by_id["../low"].triage == "incomplete"
    shutil.copy(cohort / "low.svs", home)
    stages.clear()
    run(home, stages, max_attempts=1)
    assert not stages
    assert (home / "run/slides.csv").read_text() == (cohort / "run/slides.csv").read_text()


def test_a_new_calibration_or_capacity_reads_no_slide_but_a_new_setting_does(home):
    respecified(home / "model", home / "shifted", calibration=Calibration(a=2, b=-30))
    stages = {}
    report = run(home, stages, "shifted", max_attempts=1, capacity=1)
    assert not stages and report.worklist.by_id["high"].triage == "not_flagged"
    respecified(home / "model", home / "smaller", bag=BagRules(size=40))
    run(home, stages, "smaller", pictures="on_demand")
    assert stages["Scoring slides"] == 4 and not (home / "run/slides/low/heatmap.png").exists()


def test_a_case_near_its_threshold_is_decided_in_float32(home):
    point = operating_point(msi_screen.open_run(home / "run").by_id["../low"].score, logit_sd=0.1)
    respecified(home / "model", home / "close", operating_point=point)
    run(home, model="close", max_attempts=1)
    rows = read_rows(home / "run/slides.csv", "slide_id")
    assert (rows["low"]["numeric_path"], rows["high"]["numeric_path"]) == ("float32", "int8")


def test_a_case_that_cannot_be_rescored_keeps_its_score_and_stays_undecided(home):
    score = msi_screen.open_run(home / "run").by_id["../low"].score
    respecified(home / "model", home / "close", operating_point=operating_point(1.01 * score, 0.1))
    report = run(home, model="close", max_attempts=1, timeout_s=0.001)
    view = report.worklist.by_id["../low"]
    assert (view.score, view.triage) == (score, "incomplete")
    assert any("could not be scored in float32" in notice for notice in report.notices)


def test_an_old_worklist_cannot_write_over_a_later_runs_tables(home):
    old = msi_screen.open_run(home / "run")
    respecified(home / "model", home / "shifted", calibration=Calibration(b=30))
    run(home, model="shifted", max_attempts=1)
    old.decide("high", Action.SEND, "Reviewer")
    with pytest.raises(InputError, match="reviewer"):
        old.decide("high", Action.SEND, " ")
    msi_screen.write_tables(old)
    cases = read_rows(home / "run/cases.csv", "case_id")
    assert (cases["../low"]["triage"], cases["high"]["decision"]) == ("flagged", "send")


def test_reads_added_later_are_the_only_new_work(home, monkeypatch):
    from ngs_msi.simulation.reads import simulate_pair
    from tests.builders.reads import counting_bundle

    pair = simulate_pair(home, msi=True, name="high")
    header, first, *rest = SHEET.splitlines()
    rows = [f"{header},tumor_bam,normal_bam", f"{first},{pair.tumor},{pair.normal}", *rest]
    (home / "sheet.csv").write_text("\n".join([*rows, "no slides,,,,lost.bam,lost.bam"]))
    with pytest.raises(InputError, match="--loci"):
        run(home)
    counting_bundle(home / "reads-model")
    stages = {}
    run(home, stages, loci=pair.loci, reads_model=home / "reads-model", max_attempts=1)
    assert stages == {"Calling reads": 1}
    cases = read_rows(home / "run/cases.csv", "case_id")
    assert (cases["high"]["ngs_call"], cases["high"]["next_step"]) == ("MSI-H", "refer")
    assert (cases["no slides"]["ngs_call"], cases["no slides"]["next_step"]) == (
        "failed",
        "repeat_or_ihc",
    )
    assert read_rows(home / "run/ngs.csv", "case_id")["high"]["synthetic"] == "True"
    pair.tumor.unlink()
    report = run(home, loci=pair.loci, reads_model=home / "reads-model", max_attempts=1)
    assert report.worklist.by_id["high"].next_step == "refer" and "gone" in report.notices[0]

    def step(**more):
        usual = {"loci": pair.loci, "reads_model": home / "reads-model", "max_attempts": 1}
        return run(home, **usual | more).worklist.by_id["high"].next_step

    assert step(reads={"resamples": 5}) == "repeat_or_ihc"
    monkeypatch.setattr("msi_screen.planning.reads.RULES_VERSION", 99)
    assert step() == "refer"
    for other in ("repeat.bam", f"second-batch/{pair.tumor.name}"):
        (home / "sheet.csv").write_text("\n".join(rows).replace(pair.tumor.name, other))
        assert step() == "repeat_or_ihc"
    (home / "sheet.csv").write_text("\n".join(rows))
    assert step() == "refer"
    pair.normal.rename(pair.tumor)  # new reads, and the other file is gone
    assert step() == "repeat_or_ihc"


def test_folders_that_are_busy_newer_or_not_ours_are_refused(home):
    with RunFolder(home / "run").exclusive(), pytest.raises(InputError, match="another run"):
        run(home)
    (home / "run/run.json").write_text(json.dumps({"format_version": 99}))
    for opening in (lambda: run(home), lambda: msi_screen.open_run(home / "run")):
        with pytest.raises(InputError, match="newer msi-screen"):
            opening()
    (home / "run/run.json").write_text("damaged")
    with pytest.raises(InputError, match="would replace"):
        msi_screen.run([home / "run/cases.csv"], home / "run")
    assert run(home, max_attempts=1).reused == 3
    shutil.rmtree(home / "run/slides")
    (home / "run/run.json").write_text('{"another": "tool"}')
    with pytest.raises(InputError, match="not a run folder"):
        run(home)


def test_a_profile_that_corrects_no_slide_is_named(home):
    profiles = {key: home / f"{key}.icc" for key in ("aperio", "philips")}
    for path in profiles.values():
        path.write_bytes(icc_profile(next(iter(SCANNERS))))
    (notice,) = run(home, icc_profiles=profiles).notices
    assert "icc_profiles.philips corrected no slide" in notice


def test_adding_mpp_leaves_slides_that_state_their_own(home):
    stages = {}
    report = run(home, stages, mpp=0.5)
    assert stages == {"Scoring slides": 1} and "other than --mpp" in report.notices[0]


def test_a_dry_run_finds_faults_and_writes_nothing(home):
    estimate = msi_screen.dry_run(
        [home / "sheet.csv"], home / "new", RunSettings(model=home / "model")
    )
    assert (estimate.slides_to_score, list(estimate.faults)) == (4, ["cut"])
    assert estimate.core_seconds > 0 and 0.3 < estimate.disk_mb < 10
    assert not (home / "new").exists()


WATCH = """
import sys
def watch(event, args):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.sendto") or (
        event == "import" and args[0] in ("torch", "pandas", "matplotlib")
    ):
        open(LOG, "a").write(f"{event} {args[0]}\\n")
sys.addaudithook(watch)
open(LOG, "a").write("watching\\n")
"""


def test_no_connection_no_torch_and_nothing_of_the_patient(home):
    secret = "DOE^JOHN"
    with tifffile.TiffWriter(home / "low.svs") as file:
        description = f"Aperio Image Library\n|MPP = 2|Patient = {secret}"
        file.write(scene().pixels, tile=(256, 256), description=description, metadata=None)
        label = np.full((250, 375, 3), (0, 255, 0), np.uint8)
        file.write(label, tile=(256, 256), description="Aperio\nlabel 375x250", metadata=None)
    (home / "sitecustomize.py").write_text(f"LOG = {str(home / 'log')!r}{WATCH}")
    environment = os.environ | {"PYTHONPATH": str(home)}
    done = subprocess.run(command(home), capture_output=True, text=True, env=environment)
    assert done.returncode == 1 and "Slides: 2 scored, 1 not assessable, 1 failed" in done.stdout
    events = (home / "log").read_text().splitlines()
    assert len(events) > 1 and set(events) == {"watching"}
    files = [file for file in (home / "run").rglob("*") if file.is_file()]
    assert not any(secret.encode() in file.read_bytes() for file in files)
    assert np.asarray(Image.open(home / "run/slides/low/overview.jpg"))[..., 0].mean() > 150


def test_a_refusal_has_exit_status_2_and_writes_nothing(home):
    shutil.rmtree(home / "run")
    done = subprocess.run(command(home, "--mpp", "352"), capture_output=True, text=True)
    assert done.returncode == 2 and "mpp" in done.stderr and not (home / "run").exists()


def test_segment_takes_slides_and_pictures(home):
    Image.fromarray(scene(marker="blue").pixels[::4, ::4]).save(home / "picture.png")
    inputs = [home / name for name in ("low.svs", "cut.svs", "picture.png")]
    rows = msi_screen.segment(inputs, home / "masks", RunSettings(workers=1))
    assert [row.status for row in rows] == ["failed", "segmented", "segmented"]
    mask = np.asarray(Image.open(home / "masks/picture.mask.png"))
    assert (mask[scene(marker="blue").marker[::4, ::4]] == 2).mean() > 0.9


@pytest.mark.external
def test_the_real_slides_with_the_shipped_models(shared_data, tmp_path):
    report = msi_screen.run([shared_data / "slides", shared_data / "awkward"], tmp_path)
    slides = {name: stored.result for name, stored in report.worklist.results.slides.items()}
    for name in ("core-gt450-40x", "cores-at2-20x-icc", "pale-cores-at2-20x-icc"):
        assert (slides[name].status, slides[name].numeric_path) == ("scored", "int8")
        assert slides[name].marker_mm2 < 0.01 * slides[name].tissue_mm2
        assert report.worklist.by_id[name].triage == "unvalidated"
    causes = {name: slides[name].cause for name in ("fluorescence", "level", "crop")}
    assert causes == {"fluorescence": "not_he", "level": "too_coarse", "crop": "too_little_tissue"}
    for name in ("jpeg2000-no-mpp", "webp", "wrong-mpp"):
        assert slides[name].status == "failed" and "--mpp" in slides[name].reason
    assert len(slides) == 11 and "dicom-ybr-full" in slides
