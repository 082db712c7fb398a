import pytest

from msi_core.operating_point import ScoreBand
from msi_screen.exports.explanation import meaning, score_text
from msi_screen.runs.worklist import open_run
from tests.builders import review_runs


def test_a_band_with_one_kind_of_case_is_told_by_its_interval(tmp_path, monkeypatch):
    bands = (
        ScoreBand(low=0, high=0.5, cases=20, positives=0, rate=0, rate_ci=(0, 0.161)),
        ScoreBand(low=0.5, high=1, cases=20, positives=20, rate=1, rate_ci=(0.839, 1)),
    )
    monkeypatch.setattr(review_runs, "BANDS", bands)
    cases = open_run(review_runs.write_run(tmp_path)).by_id
    assert "up to 17 in 100 may be" in meaning(cases["007"])
    assert "at least 83 in 100" in meaning(cases["top"])


@pytest.mark.parametrize(
    ("score", "text"),
    [(None, "–"), (1e-9, "<0.001"), (0.25, "0.250"), (0.01239, "0.0124"), (1.0, ">0.999")],
)
def test_no_score_reads_as_certain(score, text):
    assert score_text(score) == text
