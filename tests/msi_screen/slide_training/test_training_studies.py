import pytest

from msi_core.errors import InputError
from msi_core.tables import read_table
from msi_screen.slide_training.recipe import load_recipe
from msi_screen.slide_training.studies.recipes import study_recipes
from msi_screen.slide_training.studies.search import Grid, study_search
from msi_screen.slide_training.studies.titration import study_titration
from tests.builders.training_cohorts import tiny_recipe, write_sheet

BLIND = {"loop.learning_rate": 1e-30, "preprocessing.std": [1e30] * 3}
"""Every tile looks alike to this recipe."""


@pytest.fixture
def sheet(cohort_rows, tmp_path):
    """Each patient has two sections."""
    rows = [row | {"patient_id": n // 2, "lab": "AB"[n % 2]} for n, row in enumerate(cohort_rows)]
    return write_sheet(tmp_path / "sheet.csv", rows)


def test_titration_trains_on_growing_parts_of_one_split(sheet, cache, tmp_path):
    study = study_titration(sheet, tmp_path / "out", tiny_recipe({"loop.epochs": 2}), cache=cache)
    assert [row["cases"] for row in study.rows] == [12, 20, 32, 40, 52]
    assert study.rows[-1]["auc"] > 0.8
    assert len((tmp_path / "out" / "results.csv").read_text().splitlines()) == 6


def test_recipes_are_compared_in_pairs_and_between_sections(sheet, cache, tmp_path):
    recipes = {
        "blind": tiny_recipe(BLIND | {"loop.epochs": 1}),
        "seeing": tiny_recipe({"loop.epochs": 3}),
    }
    study = study_recipes(sheet, tmp_path / "out", recipes, sections="lab", cache=cache)
    blind, seeing = study.rows
    assert (blind["auc"], blind["gain"]) == (0.5, None)
    assert seeing["gain"] == pytest.approx(seeing["auc"] - 0.5)
    assert seeing["gain"] > 0.3
    assert seeing["section_r"] > 0.5


def test_copies_of_a_slide_are_one_patient_in_the_scores(cohort_rows, cache, tmp_path):
    rows = cohort_rows[24:40]
    copies = [row | {"case_id": f"copy-{row['case_id']}"} for row in rows]
    sheet = write_sheet(tmp_path / "sheet.csv", [*rows, *copies])
    recipes = {str(seed): tiny_recipe({"loop.epochs": 1, "loop.seed": seed}) for seed in (0, 1)}
    study_recipes(sheet, tmp_path / "out", recipes, cache=cache)
    patients = read_table(tmp_path / "out" / "scores.csv", ["patient_id"]).column("patient_id")
    assert len(patients) == 2 * len(set(patients)) > 0


def test_the_search_writes_the_best_recipe(sheet, cache, tmp_path):
    recipe = tiny_recipe({"loop.epochs": 2})
    grid = Grid(sweeps=[{"preprocessing.std": [[1e30] * 3, [50] * 3]}, {"loop.batch": [4]}])
    study = study_search(sheet, tmp_path / "out", grid, recipe, cache=cache)
    assert [row["chosen"] for row in study.rows] == [False, True, True]
    best = load_recipe(tmp_path / "out" / "best.yaml")
    assert best == tiny_recipe({"loop.epochs": 2, "preprocessing.std": [50] * 3})


@pytest.mark.parametrize("sweep", [{"loop.rate": [1]}, {"loop.batch": [0]}, {"split.seed": [1]}])
def test_a_faulty_grid_is_refused_before_training(sweep, tmp_path):
    with pytest.raises(InputError, match=next(iter(sweep))):
        study_search(tmp_path / "absent.csv", tmp_path, Grid(sweeps=[{"loop.seed": [1]}, sweep]))
