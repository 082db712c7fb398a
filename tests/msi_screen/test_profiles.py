"""A profile from the settings is part of a result, as the slide's file is."""

import re
import shutil

import pytest

import msi_screen
from msi_screen.exports.sources import slide_pictures
from msi_screen.profiles import unused_profile_notices
from msi_screen.rehearsal import dry_run
from msi_screen.runs.worklist import open_run
from msi_screen.settings import RunSettings
from tests.builders.review_client import connect, of_slide
from tests.builders.runs import read_rows
from tests.builders.screening import run
from wsi_msi.stored import HEATMAP, TILE_SHEET
from wsi_msi.synthetic.scanners import SCANNERS, icc_profile

FIRST, SECOND = (icc_profile(scanner) for scanner in list(SCANNERS)[:2])


def test_colours_that_the_score_never_saw_are_not_shown(home):
    profile, other = home / "aperio.icc", home / "alder.icc"
    profile.write_bytes(FIRST)
    other.write_bytes(FIRST)
    run(home, icc_profiles={"Aperio": profile, "alder": other}, pictures="on_demand")
    client, _ = connect(home / "run")
    worklist = open_run(home / "run")
    slide = worklist.by_id["../low"].slides[0]

    def fault(case_id):
        return of_slide(client, "slide", case_id).json()["fault"]

    def report():
        return client.get("export", params={"case": "../low", "form": "report"}).text

    assert fault("../low") == ""
    for fate, change in {
        "changed": lambda: profile.write_bytes(SECOND),
        "moved": profile.unlink,
    }.items():
        change()
        assert f"ICC profile has {fate}" in fault("../low")
        assert fault("high") == ""  # of another scanner
        assert set(slide_pictures(worklist, slide)) == {HEATMAP}
        assert re.search(f"tiles are not shown: .*ICC profile has {fate}", report())
    profile.write_bytes(FIRST)
    assert fault("../low") == ""
    assert set(slide_pictures(worklist, slide)) == {HEATMAP, TILE_SHEET}
    assert "not shown" not in report()


def test_a_profile_that_changes_under_the_run_gives_no_score(home):
    def meddle(stage, done, total, note=""):
        if stage == "Scoring slides":
            profile.write_bytes(SECOND)

    shutil.rmtree(home / "run")
    (profile := home / "aperio.icc").write_bytes(FIRST)
    settings = RunSettings(model=home / "model", workers=1, icc_profiles={"aperio": profile})
    msi_screen.run(home / "low.svs", home / "run", settings, progress=meddle)
    assert "changed or removed" in read_rows(home / "run/slides.csv", "slide_id")["low"]["reason"]


@pytest.mark.parametrize("used", ["aperio", "Aperio"])
def test_an_unused_key_is_named_though_its_file_serves_another(tmp_path, used):
    settings = RunSettings(icc_profiles=dict.fromkeys([used, "GT450"], tmp_path / "one.icc"))
    (notice,) = unused_profile_notices(settings, [], ["aperio"])
    assert notice.startswith("icc_profiles.GT450 ")


def test_a_dry_run_names_a_key_that_no_slide_can_match(tmp_path):
    (profile := tmp_path / "one.icc").write_bytes(FIRST)
    (tmp_path / "sheet.csv").write_text("case_id,slide,scanner\nA,a.svs,AT2\n")
    settings = RunSettings(icc_profiles=dict.fromkeys(["at2", "philips", "GT450"], profile))
    (notice,) = dry_run(tmp_path / "sheet.csv", tmp_path / "run", settings).notices
    assert notice.startswith("icc_profiles.GT450 would correct no slide")
