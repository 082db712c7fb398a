from pathlib import Path

import pytest

from msi_core.tables import Table
from msi_screen.evaluation.covariates import read_covariate


def read(column, cells):
    return read_covariate(Table(Path("t.csv"), {column: cells}, []), column, cells)


def sizes(covariate):
    return {name: inside.sum() for name, inside in covariate.subgroups.items()}


@pytest.mark.parametrize("column", ["gleason", "total_gleason"])
def test_gleason_is_grouped_as_in_the_paper(column):
    covariate = read(column, ["3+3", "7", "4+4", "10", "benign", "NA"])
    assert sizes(covariate) == {"6 or less": 1, "7–8": 2, "9–10": 1}
    assert covariate.unreadable == ("benign",)


def test_grade_groups_and_ready_made_groups_are_left_as_they_are():
    assert sizes(read("gleason", ["1", "5", "5"])) == {"1": 1, "5": 2}
    assert sizes(read("gleason", ["7-8", "9-10", "7-8"])) == {"7-8": 2, "9-10": 1}


def test_a_measure_is_split_at_its_lowest_quartile():
    covariate = read("tumor_percent", ["20%", "30", "30", "50", "60", "70", "80", "90", ""])
    assert sizes(covariate) == {"≤ 30 (lowest quartile)": 3, "> 30": 5}


def test_levels_ignore_case_keep_codes_apart_and_pool_the_rarest():
    assert sizes(read("procedure", ["Biopsy", "biopsy", "Biopsy", "unknown"])) == {"Biopsy": 3}
    assert sizes(read("site", ["007", "7"])) == {"007": 1, "7": 1}
    assert sizes(read("site", [str(code) for code in range(50)]))["(30 rarer, pooled)"] == 30
    assert read("site", ["", "NA"]) is None
