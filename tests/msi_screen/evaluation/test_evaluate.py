import json
import random

import numpy as np
import pytest
from scipy.stats import mannwhitneyu
from sklearn.metrics import brier_score_loss, roc_auc_score
from typer.testing import CliRunner

from msi_core.errors import InputError
from msi_core.tables import write_table
from msi_screen.cli.app import app
from msi_screen.cli.evaluate import evaluate as evaluate_command
from msi_screen.evaluation import figures
from msi_screen.evaluation.command import evaluate
from msi_screen.pages.content import DataTable, Picture, Section
from tests.builders.scored_tables import scored_rows

PLAIN = ("case_id", "label", "score")


def save(path, rows, columns=None):
    write_table(path, columns or list(rows[0]), rows)
    return path


def auc_of(rows, column="score"):
    return roc_auc_score([row["label"] == "MSI-H" for row in rows], [row[column] for row in rows])


def headings(metrics):
    return [warning.heading for warning in metrics.warnings]


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Evaluates rows without drawing, which takes most of the time."""
    monkeypatch.setattr(figures, "chart", lambda draw, caption, **_: Picture("data:,", caption))

    def run(rows, columns=None, **options):
        return evaluate(save(tmp_path / "t.csv", rows, columns), tmp_path / "out", **options)

    return run


def test_the_command_writes_the_whole_report(tmp_path):
    rows = scored_rows(400, 60)
    for row in rows[::3]:
        row["gleason"] = "3+3"
    rows[0]["score"] = None
    table = save(tmp_path / "t.csv", rows, [*PLAIN, "external", "gleason"])
    options = ["--out", str(tmp_path), "--compare", "external", "--threshold", "0.2"]
    result = CliRunner().invoke(app, [evaluate_command.__name__, str(table), *options])
    assert result.exit_code == 0, result.output
    assert "1 without a score" in result.output
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    assert (metrics["n"], metrics["positives"]) == (399, 59)
    assert metrics["auc"] == pytest.approx(auc_of(rows[1:]))
    assert metrics["auc_ci"][0] < metrics["auc"] < metrics["auc_ci"][1]
    targets = [point["target_sensitivity"] for point in metrics["operating_points"]]
    assert targets == [0.5, 0.7, 0.9, 0.95, None]
    assert list(metrics["cohort"]["gleason"]["counts"]) == ["6", "7", "8", "9", "10"]
    page = (tmp_path / "report.html").read_text()
    assert page.count('src="data:image/svg+xml') == 4
    assert f"{metrics['auc']:.3f}" in page
    assert "Synthetic" not in page


@pytest.mark.filterwarnings("error")
def test_the_smallest_table_with_awkward_text_is_drawn(tmp_path):
    sites = ["_$\\frac{$", "_$\\frac{$", "<script>x</script>"]
    rows = [{"label": int(i == 0), "score": 0.5, "site": site} for i, site in enumerate(sites)]
    metrics = evaluate(save(tmp_path / "t.csv", rows), tmp_path, compare="score", threshold=2)
    assert metrics.auc == 0.5
    assert headings(metrics) == ["Few patients"]
    assert "<script>" not in (tmp_path / "report.html").read_text()
    stored = json.loads((tmp_path / "metrics.json").read_text(), parse_constant=pytest.fail)
    assert stored["operating_points"][-1]["in_cohort"]["ppv"]["value"] is None


def test_subgroups_and_gleason_agree_with_independent_answers(run):
    rows = scored_rows(800, 80)
    metrics = run(rows, threshold=0.1)
    high = [row for row in rows if row["gleason"] in ("4+5", "5+5")]
    group = metrics.subgroups["gleason"][1]
    assert (group.name, group.n) == ("9–10", len(high))
    assert group.auc.value == pytest.approx(auc_of(high))
    sides = [[row["score"] for row in high if row["label"] == name] for name in ("MSI-H", "MSS")]
    assert group.mann_whitney_p == pytest.approx(mannwhitneyu(*sides).pvalue, rel=1e-3, abs=0)
    assert group.sensitivity.value == pytest.approx(np.mean(np.array(sides[0]) >= 0.1))
    assert group.specificity.value == pytest.approx(np.mean(np.array(sides[1]) < 0.1))
    assert metrics.subgroups["tissue_mm2"][0].n == 200
    assert all(sum(group.n for group in groups) == 800 for groups in metrics.subgroups.values())

    graded = [row | {"total": sum(map(int, row["gleason"].split("+")))} for row in rows]
    assert metrics.against_gleason.grade_auc.value == pytest.approx(auc_of(graded, "total"))
    assert metrics.against_gleason.added_value_p < 0.001
    significant = [term.name for term in metrics.regression.terms if term.p_value < 0.001]
    assert significant == ["Score, per SD", "Gleason score, per point"]
    assert metrics.regression.patients == sum(bool(row["procedure"]) for row in rows)


def test_a_score_that_only_echoes_gleason_adds_nothing(run, tmp_path):
    rows = scored_rows(800, 80)
    for row in rows:
        row["score"] = sum(map(int, row["gleason"].split("+"))) + row["tumor_percent"] / 1000
    metrics = run(rows, [*PLAIN, "gleason"])
    assert metrics.auc_ci[0] > 0.5
    assert metrics.against_gleason.added_value_p > 0.05
    assert metrics.calibration is None
    assert "is not shown to add" in (tmp_path / "out" / "report.html").read_text()


def test_a_few_positives_give_no_p_value_against_gleason(run):
    result = run(scored_rows(200, 4), [*PLAIN, "gleason"]).against_gleason
    assert (result.auc_difference.p_value, result.added_value_p) == (None, None)


def test_a_measure_that_cannot_be_read_is_unknown_and_is_warned_of(run):
    rows = scored_rows(60, 20)
    rows[0]["tissue_mm2"] = "<1"
    metrics = run(rows, [*PLAIN, "tissue_mm2"])
    assert metrics.cohort["tissue_mm2"].unknown == (1, 0)
    assert "“<1”" in metrics.warnings[0].text


def test_percentages_are_probabilities_unless_some_lack_the_sign(run):
    rows = [{"label": label, "score": score} for label, score in [(1, "90%"), (0, 0.2), (0, "5%")]]
    metrics = run(rows, threshold=0.9)
    assert (metrics.auc, metrics.operating_points[-1].true_positives) == (1, 1)
    with pytest.raises(InputError, match="row 5: score lacks the percent sign"):
        run([*rows, {"label": 0, "score": 20}])


def test_a_regression_takes_only_the_terms_that_the_positives_support(run):
    regression = run(scored_rows(300, 12)).regression
    assert len(regression.terms) == 2
    assert len(regression.left_out) == 4


def test_calibration_tells_true_probabilities_from_overconfident_ones(run):
    rows = scored_rows(3000, 600)
    result = run(rows, PLAIN).calibration
    assert result.slope.ci[0] < 1 < result.slope.ci[1]
    expected = brier_score_loss(np.arange(3000) < 600, [row["score"] for row in rows])
    assert result.brier.value == pytest.approx(expected, rel=1e-5)
    for row in rows:
        row["score"] = row["score"] ** 2 / (row["score"] ** 2 + (1 - row["score"]) ** 2)
    assert run(rows, PLAIN).calibration.slope.value == pytest.approx(
        result.slope.value / 2, rel=0.01
    )


def test_a_runs_table_is_accounted_for_and_marked(run, tmp_path):
    rows = scored_rows(200, 30)
    for row in rows:
        row |= {"synthetic": True, "triage": "flagged" if row["score"] > 0.2 else "not_flagged"}
    for row in (rows[0], rows[50], rows[51]):
        row |= {"score": None, "triage": "incomplete"}
    for row, label in zip(rows[60:], ["", "failed", "MSI-L"], strict=False):
        row["label"] = label
    extra = Section("Folds", [DataTable(["Fold", "AUC"], [[1, 0.71234]])])
    metrics = run(rows, title="Prostate v2", notes=["Held out by date."], sections=[extra])
    assert vars(metrics.accounting) == {
        "rows": 200,
        "no_label": 2,
        "equivocal": 1,
        "unscored_positives": 1,
        "unscored_negatives": 2,
    }
    assert metrics.n == 194
    assert headings(metrics) == ["Synthetic data", "MSI-H cases without a score"]
    found = sum(row["triage"] == "flagged" for row in rows[:30])
    assert metrics.operating_points[-1].true_positives == found
    page = (tmp_path / "out" / "report.html").read_text()
    for text in (
        "Synthetic data",
        f"{found} of 29",
        "of 30 in all",
        "Prostate v2",
        "Held out by date.",
        "0.712",
    ):
        assert text in page


def test_cases_that_a_run_left_undecided_do_not_count_as_cleared(run, tmp_path):
    counts = {
        "MSS": {"flagged": 10, "not_flagged": 10, "unvalidated": 80},
        "MSI-H": {"flagged": 8, "not_flagged": 2, "incomplete": 5},
    }
    rows = [
        {
            "label": label,
            "score": 0.9 if triage == "flagged" else 0.1,
            "triage": triage,
            "site": "a",
        }
        for label, triages in counts.items()
        for triage, count in triages.items()
        for _ in range(count)
    ]
    metrics = run(rows)
    point, (group,) = metrics.operating_points[-1], metrics.subgroups["site"]
    for result in (point, group):
        assert (result.sensitivity.value, result.specificity.value) == (0.8, 0.5)
    assert point.in_cohort.npv.value == pytest.approx(10 / 12)
    assert (vars(metrics.undecided), group.undecided) == ({"positives": 5, "negatives": 80}, 85)
    page = (tmp_path / "out" / "report.html").read_text()
    for text in ("5 MSI-H and 80 MSS", "leaving out 85", "8 of 10", "of 15 in all", "Undecided"):
        assert text in page

    assert run(rows, threshold=0.5).operating_points[-1].specificity.value == 0.9
    no_decided_positive = run([*rows[:100], *rows[110:]])
    assert all(point.target_sensitivity for point in no_decided_positive.operating_points)
    assert no_decided_positive.undecided.cases == 85


def test_row_order_and_repeated_slides_change_no_statistic(run, tmp_path):
    rows = [row | {"patient": row["case_id"]} for row in scored_rows(150, 40)]
    once = run(rows)
    written = [file.read_bytes() for file in sorted((tmp_path / "out").iterdir())]
    run(random.Random(0).sample(rows, 150))
    assert [file.read_bytes() for file in sorted((tmp_path / "out").iterdir())] == written
    thrice = run([row | {"case_id": f"{row['case_id']}-{i}"} for row in rows for i in range(3)])
    assert (thrice.n, thrice.patients) == (450, 150)
    assert thrice.auc_ci == pytest.approx(once.auc_ci)
    assert thrice.cohort == once.cohort
    assert thrice.calibration.slope.ci == pytest.approx(once.calibration.slope.ci)
    assert thrice.regression.terms[0].p_value == pytest.approx(once.regression.terms[0].p_value)


def test_labels_for_the_top_are_warned_of_and_an_audit_is_reweighted(run):
    rows = sorted(scored_rows(3000, 300), key=lambda row: -row["score"])
    whole = auc_of(rows)
    for rank, row in enumerate(rows):
        row["pick"] = "capacity" if rank < 600 else "audit" if rank % 4 == 0 else ""
        row["label"] = row["label"] if row["pick"] else ""
        row["stands_for"] = 4 if row["pick"] == "audit" else 1
    assert headings(run(rows, PLAIN)) == ["Labels favour high scores"]
    weighted = run(rows, [*PLAIN, "pick"])
    assert weighted.weighted
    assert not weighted.warnings
    assert weighted.auc == pytest.approx(whole, abs=0.03)
    assert weighted.prevalence == pytest.approx(0.1, abs=0.015)
    assert run(rows, [*PLAIN, "stands_for"], weight="stands_for").auc == pytest.approx(weighted.auc)


def test_an_equivocal_label_weighs_as_no_label(run):
    rows = sorted(scored_rows(600, 60), key=lambda row: -row["score"])
    for rank, row in enumerate(rows):
        row["pick"] = "capacity" if rank < 120 else "audit" if rank % 4 == 0 else ""
        row["label"] = row["label"] if row["pick"] else ""
    prevalences = set()
    for unclear in ("", "equivocal"):
        for row in rows[120::8]:
            row["label"] = unclear
        prevalences.add(run(rows, [*PLAIN, "pick"]).prevalence)
    assert len(prevalences) == 1


def test_a_second_table_is_paired_by_case(run, tmp_path):
    rows = scored_rows(200, 40)
    others = [row | {"score": row["external"]} for row in rows[:4:-1]]
    result = run(rows, PLAIN, compare_table=save(tmp_path / "b.csv", others)).comparison
    assert (result.n, result.unpaired) == (195, 5)
    assert result.auc_difference.value == pytest.approx(auc_of(rows[5:]) - auc_of(others))
    expected = np.corrcoef([[row[c] for row in rows[5:]] for c in ("score", "external")])[0, 1]
    assert result.pearson_r.value == pytest.approx(expected, abs=1e-5)

    with pytest.raises(InputError, match="each of them once"):
        run(rows, PLAIN, compare_table=save(tmp_path / "b.csv", others * 2))
    others[0]["label"] = "MSI-H"
    with pytest.raises(InputError, match="row 2: case_id 'C000199' has another label"):
        run(rows, PLAIN, compare_table=save(tmp_path / "b.csv", others))
    others[0]["case_id"] = "1.2E+11"
    with pytest.raises(InputError, match="enter the ID as text"):
        run(rows, PLAIN, compare_table=save(tmp_path / "b.csv", others))


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"label": "maybe"}, {}, "row 2: label 'maybe'"),
        ({"score": "inf"}, {}, "row 2: score 'inf' is not a number"),
        ({"score": "50%", "case_id": "1.2E+11"}, {}, "row 2: case_id '1.2E"),
        ({"score": None}, {}, "has 0 MSI-H and 9 MSS"),
        ({"external": None}, {"compare": "external"}, "cannot compare"),
        ({"tissue_mm2": 0}, {"weight": "tissue_mm2"}, "row 2: tissue_mm2 must be"),
        ({}, {"score": "prob"}, "no column prob; it has: case_id"),
        ({}, {"subgroups": ["ward"]}, "no column ward"),
        ({}, {"sensitivities": [90]}, "for 90%"),
        ({}, {"prevalence": 2.3}, "between 0 and 1"),
    ],
)
def test_bad_input_is_refused_and_nothing_is_written(run, tmp_path, change, options, message):
    rows = scored_rows(10, 1)
    rows[0] |= change
    with pytest.raises(InputError, match=message):
        run(rows, **options)
    assert not (tmp_path / "out").exists()


@pytest.mark.external
def test_tcga_scores(shared_data, tmp_path):
    import pandas as pd

    table = shared_data / "tables" / "tcga-slides-msi.tsv"
    metrics = evaluate(table, tmp_path, label="msi_status_liu2018", score="MANTIS")
    frame = pd.read_csv(table, sep="\t").dropna(subset="mantis")
    frame = frame[frame.msi_status_liu2018.isin(["MSI-H", "MSS"])]
    assert (metrics.n, metrics.patients) == (len(frame), frame.patient.nunique())
    expected = roc_auc_score(frame.msi_status_liu2018 == "MSI-H", frame.mantis)
    assert metrics.auc == pytest.approx(expected)


def test_a_summary_row_is_not_scored_as_a_case(run):
    summaries = [{"case_id": name, "label": 1, "score": 0.2} for name in ("Mean", "SD")]
    with pytest.raises(InputError, match=r"(?s)row 22 .*sum up.*row 23 .*sum up"):
        run([*scored_rows(20, 5), *summaries], PLAIN)


def test_a_category_named_total_is_scored_in_a_table_without_ids(run):
    rows = [
        row | {"resection": "total", "label": int(row["label"] == "MSI-H")}
        for row in scored_rows(20, 5)
    ]
    assert run(rows, ["resection", "label", "score"]).n == 20
