import datetime
import shutil
from collections import Counter

import numpy as np
import pytest

from msi_core.errors import InputError
from msi_core.progress import silent
from msi_core.settings import load_settings
from msi_screen.sheet import read_sheet
from msi_screen.slide_training import splitting
from msi_screen.slide_training.recipe import SlideRecipe, Split, load_recipe
from msi_screen.slide_training.selection import Omissions, select
from msi_screen.slide_training.shortcuts import find_shortcuts
from msi_screen.slide_training.studies.search import PAPER_GRID, Grid, with_changes
from msi_screen.slide_training.studies.titration import nested_subset
from tests.builders.training_cohorts import specimen, write_sheet
from wsi_msi.result import SlideResult
from wsi_msi.training.slide.bags import TrainingCase
from wsi_msi.training.slide.tile_cache import CachedSlide


def selected(folder, rows):
    for row in rows:
        row.setdefault("slide", f"{row['case_id']}.svs")
        if row["slide"] and "missing" not in row["slide"] and not (folder / row["slide"]).exists():
            (folder / row["slide"]).write_text(row["slide"])
    omissions = Omissions()
    cases = read_sheet(write_sheet(folder / "sheet.csv", rows))
    return select(cases, SlideRecipe(), omissions, silent), omissions


def test_every_case_is_kept_or_has_a_reason(tmp_path):
    rows = [
        {"case_id": "kept", "label": "MSS", "Gleason score": "3+4"},
        {"case_id": "ungraded", "label": "MSI-H"},
        {"case_id": "low", "label": "MSS", "Gleason score": "3+3"},
        {"case_id": "low group", "label": "MSS", "ISUP": "1"},
        {"case_id": "vague", "label": "MSS", "Gleason score": "6 or 7"},
        {"case_id": "unsure", "label": "MSI-L"},
        {"case_id": "blank", "label": ""},
        {"case_id": "qc", "label": "MSS", "qc": "Fail"},
        {"case_id": "benign", "label": "MSS", "benign": "yes"},
        {"case_id": "bare", "label": "MSS", "slide": ""},
        {"case_id": "gone", "label": "MSS", "slide": "missing.svs"},
        {"case_id": "yes", "label": "MSI-H", "patient_id": "torn"},
        {"case_id": "no", "label": "MSS", "patient_id": "torn"},
    ]
    kept, omissions = selected(tmp_path, rows)
    assert {s.case.case_id for s in kept} == {"kept", "ungraded"}
    assert omissions.reasons == {
        "low": "Gleason under 7",
        "low group": "Gleason under 7",
        "vague": "unclear gleason",
        "unsure": "equivocal label",
        "blank": "no label",
        "qc": "qc is fail",
        "benign": "benign",
        "bare": "no slide",
        "gone": "slide failed",
        "yes": "conflicting labels",
        "no": "conflicting labels",
    }


def test_one_file_under_two_patients_makes_them_one_and_is_reported(tmp_path):
    (tmp_path / "a.svs").write_text("pixels")
    shutil.copy(tmp_path / "a.svs", tmp_path / "b.svs")
    rows = [{"case_id": name, "label": "MSS"} for name in "abcd"]
    rows[2]["patient_id"] = "b"
    kept, omissions = selected(tmp_path, rows)
    patients = {s.case.case_id: s.patient for s in kept}
    assert patients["a"] == patients["b"] == patients["c"] != patients["d"]
    assert "b.svs is a copy of a slide of case a" in omissions.details["b"]


def test_neither_names_nor_order_change_the_cases(tmp_path):
    rows = [{"case_id": f"c{n}", "slide": f"{n}.svs", "label": n % 2} for n in range(8)]
    renamed = [row | {"case_id": f"x{9 - n}"} for n, row in enumerate(rows)][::-1]
    first, second = (selected(tmp_path, own)[0] for own in (rows, renamed))
    assert [(s.content, s.patient) for s in first] == [(s.content, s.patient) for s in second]


def cohort(positives, negatives):
    """Each patient has two cases."""
    return [
        specimen(
            n, n < 2 * positives, f"p{n // 2}", site=f"s{n // 2 % 10}", scanner="ab"[n // 4 % 2]
        )
        for n in range(2 * (positives + negatives))
    ]


@pytest.mark.parametrize(("positives", "held_out"), [(30, 6), (40, 20), (60, 20), (150, 30)])
def test_the_holdout_grows_to_twenty_positives_where_half_of_them_suffice(positives, held_out):
    development, holdout = splitting.hold_out(cohort(positives, 200), Split())
    assert len({s.patient for s in holdout if s.positive}) == held_out
    assert {s.patient for s in holdout}.isdisjoint(s.patient for s in development)
    assert len(holdout) + len(development) == 2 * (positives + 200)


def test_a_temporal_holdout_takes_its_patients_earlier_cases_out_of_training():
    dates = ["2021-01-05", "2022-07-01", "2022-06-30", "2023-01-01 10:30", "2020-02-02"]
    cases = [specimen(n, n == 1, "again" if n > 2 else None, day=d) for n, d in enumerate(dates)]
    split = Split(holdout={"column": "Day", "since": datetime.date(2022, 7, 1)})
    assert splitting.hold_out(cases, split) == ([cases[0], cases[2]], [cases[1], cases[3]])
    with pytest.raises(InputError, match="needs a date such as"):
        splitting.hold_out([*cases, specimen(9, True, day="7/1/22")], split)
    with pytest.raises(InputError, match="case c9 has no Day"):
        splitting.hold_out([*cases, specimen(9, True)], split)


def test_an_external_holdout_must_match_cases():
    cases = cohort(10, 10)
    _, holdout = splitting.hold_out(cases, Split(holdout={"column": "site", "values": ["S3"]}))
    assert {s.case.carried["site"] for s in holdout} == {"s3"}
    with pytest.raises(InputError, match="matches 0 cases"):
        splitting.hold_out(cases, Split(holdout={"column": "site", "values": ["elsewhere"]}))


def test_folds_keep_patients_or_sites_whole_and_balance_scanners():
    cases = cohort(20, 60)
    folds = splitting.deal_folds(cases, Split(), 5)
    assert len({(s.patient, fold) for s, fold in zip(cases, folds, strict=True)}) == 80
    strata = Counter(
        (s.positive, s.case.carried["scanner"], f) for s, f in zip(cases, folds, strict=True)
    )
    assert sorted(strata.values()) == [4] * 10 + [12] * 10
    folds = splitting.deal_folds(cases, Split(group_by="site"), 5)
    assert len({(s.case.carried["site"], f) for s, f in zip(cases, folds, strict=True)}) == 10


def test_grade_groups_are_balanced_like_gleason_scores():
    by_score, by_group = (
        [specimen(n, n < 20, **{column: grades[n % 2]}) for n in range(60)]
        for column, grades in (("gleason", ("7", "9")), ("grade_group", ("2", "5")))
    )
    assert (
        splitting.deal_folds(by_score, Split(), 5) == splitting.deal_folds(by_group, Split(), 5)
    ).all()


def test_titration_subsets_are_nested_and_keep_the_prevalence():
    cases = cohort(10, 40)
    small, large = (nested_subset(cases, fraction, 0) for fraction in (0.2, 0.6))
    assert {s.case.case_id for s in small} < {s.case.case_id for s in large}
    assert [(len(own), sum(s.positive for s in own)) for own in (small, large)] == [
        (20, 4),
        (60, 12),
    ]


@pytest.mark.parametrize("planted", [None, "tile count", "marker area", "site", "scanner"])
def test_only_the_planted_shortcut_is_reported(planted):
    rng = np.random.default_rng(0)
    specimens, cases = [], []
    for n in range(120):
        leak = {planted: n < 30}
        site = "rich" if leak.get("site") else f"s{rng.integers(40)}"
        specimens.append(specimen(n, n < 30, site=site))
        result = SlideResult(
            status="scored",
            tiles=50,
            unsampled=0 if leak.get("tile count") else int(rng.integers(1, 100)),
            marker_mm2=rng.random() + leak.get("marker area", 0),
            vendor="philips" if leak.get("scanner") else str(rng.choice(["aperio", "leica"])),
        )
        slide = CachedSlide(file="none", result=result, weight=1, side_px=1, key="")
        cases.append(TrainingCase(n < 30, (slide,)))
    found = find_shortcuts(specimens, cases, 5)
    assert len(found) == 4
    assert [s.name for s in found if s.is_worrying] == ([planted] if planted else [])


def test_the_shipped_recipes_and_grid_are_valid():
    assert load_recipe("paper") == SlideRecipe()
    for name in ("laptop", "quick", "starter"):
        assert load_recipe(name).architecture.frozen == "all"
    assert load_recipe("finetune").head_stage().architecture.frozen == "all"
    for sweep in load_settings(Grid, PAPER_GRID).sweeps:
        for name, values in sweep.items():
            changed = [with_changes(SlideRecipe(), {name: value}) for value in values]
            assert changed.count(SlideRecipe()) == 1, f"{name} must include the paper's choice"


def test_a_bad_profile_is_refused_before_it_costs_any_slide(tmp_path):
    (tmp_path / "bad.icc").write_text("not a profile")
    recipe = SlideRecipe(icc_profiles={"aperio": tmp_path / "bad.icc"})
    with pytest.raises(InputError, match=r"icc_profiles\.aperio"):
        select([], recipe, Omissions(), silent)
