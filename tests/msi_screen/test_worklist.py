"""Pooling, triage and picks, over stored results that the tests state."""

import math
import sqlite3

import pytest
from hypothesis import given
from hypothesis import strategies as st

from msi_core.labels import Label
from msi_core.pooling import BagSummary
from msi_screen.cases import Case, SlideEntry
from msi_screen.derived import write_derived
from msi_screen.next_step import Action
from msi_screen.picking import outlook, pick_for_audit, pick_for_capacity
from msi_screen.runs.folder import LEDGER, RunFolder
from msi_screen.runs.records import Manifest, ModelCopy, Stored
from msi_screen.runs.worklist import Results, Worklist
from msi_screen.settings import RunSettings
from msi_screen.summary import figures
from msi_screen.summary.page import write_summary
from msi_screen.summary.score_axis import ScoreAxis
from tests.builders.runs import operating_point, read_rows
from wsi_msi.appearance import TRAITS, Appearance
from wsi_msi.margin import is_near_threshold
from wsi_msi.model import Agreement, Population, SlideModel
from wsi_msi.result import SlideResult

USUAL = dict.fromkeys(TRAITS, 0.3)
MODEL = SlideModel(
    operating_point=operating_point(0.5),
    population=Population(min_gleason=7),
    appearance=Appearance.of([USUAL]),
)
FAILED = SlideResult(status="failed", reason="truncated")
BLANK = SlideResult(status="not_assessable", cause="blank", reason="no tissue")
BLURRED = SlideResult(status="not_assessable", cause="out_of_focus", tissue_unscored=True)
THIN = SlideResult(status="not_assessable", cause="too_little_tissue", tissue_unscored=True)
WAITING = None


def scored(logit, tiles=1.0, **fields):
    bag = BagSummary(logits=[logit], log_masses=[math.log(tiles)])
    return SlideResult(status="scored", bag=bag, **{"traits": USUAL} | fields)


class Programme:
    def __init__(self, folder):
        self.folder, self.cases, self.results = RunFolder(folder), {}, Results()

    def add(self, name, *slides, benign=(), scan=None, **fields):
        entries = []
        for number, result in enumerate(slides):
            slide_id = f"{name}{number}"
            entries.append(SlideEntry(slide_id=slide_id, path="x", benign=number in benign))
            if result is not WAITING:
                self.results.slides[slide_id] = Stored[SlideResult](
                    id=slide_id, key="k", fingerprint=scan or slide_id, result=result
                )
        self.cases[name] = Case(**{"case_id": name, "patient_id": name} | fields, slides=entries)

    def worklist(self, capacity=None, synthetic=False):
        model = ModelCopy(name="m", folder="m", checksum="c", synthetic=synthetic, spec=MODEL)
        manifest = Manifest(
            model=model,
            settings=RunSettings(capacity=capacity),
            cases=self.cases.values(),
            slide_keys={},
            read_keys={},
        )
        return Worklist(self.folder, manifest, self.results)

    def pick(self, capacity):
        worklist = self.worklist(capacity)
        picks = pick_for_capacity(worklist.cases, capacity)
        worklist.ledger.add(picks)
        return [pick.case_id for pick in picks]


@pytest.fixture
def programme(tmp_path):
    return Programme(tmp_path)


@pytest.mark.parametrize(
    ("slides", "fields", "expected"),
    [
        ([scored(-1), BLANK], {}, "not_flagged"),
        ([scored(-1), FAILED], {}, "incomplete"),
        ([scored(-1), BLURRED], {}, "incomplete"),
        ([scored(-1, tissue_unscored=True)], {}, "incomplete"),
        ([scored(1), FAILED], {}, "flagged"),
        ([scored(-0.01, numeric_path="int8")], {}, "incomplete"),
        ([scored(-0.01, numeric_path="float32")], {}, "not_flagged"),
        ([scored(-2, tissue_mm2=1), scored(6, tissue_mm2=2)], {"scan": "alike"}, "flagged"),
        ([BLANK], {}, "incomplete"),
        ([], {}, "incomplete"),
        ([scored(1), scored(-9)], {"benign": [1]}, "flagged"),
        ([scored(-1), FAILED], {"benign": [1]}, "not_flagged"),
        ([scored(-1)], {"benign": [0]}, "incomplete"),
        ([scored(-1)], {"carried": {"gleason": "3+3"}}, "unvalidated"),
        ([scored(-1)], {"carried": {"grade_group": "GG1"}}, "unvalidated"),
        ([scored(-1)], {"carried": {"gleason": "Unknown"}}, "not_flagged"),
        ([scored(-1)], {"carried": {"gleason": "3+4"}}, "not_flagged"),
        ([scored(-1, traits=USUAL | {"red absorption": 0.4})], {}, "unvalidated"),
    ],
)
def test_a_cases_triage(programme, slides, fields, expected):
    programme.add("a", *slides, **fields)
    assert programme.worklist().cases[0].triage == expected


def test_a_case_names_the_slide_that_is_left_out_for_its_stain(programme):
    programme.add("a", scored(-1), SlideResult(status="not_assessable", cause="not_he"))
    (view,) = programme.worklist().cases
    assert view.triage == "not_flagged" and "slide a1 is left out" in view.reason


LOGITS = st.integers(-3, 3)  # few, so that cases tie with each other and with the threshold
SLIDES = st.one_of(
    st.builds(scored, LOGITS, st.integers(1, 999)),
    st.builds(scored, LOGITS, tissue_unscored=st.just(True)),
    st.sampled_from([FAILED, BLANK, BLURRED, THIN, WAITING]),
)
CASES = st.lists(
    st.tuples(
        st.lists(SLIDES, max_size=3),
        st.sampled_from("PQRSTU"),
        st.sampled_from([None, None, None, *Label]),
    ),
    max_size=10,
)


def picked_worklist(folder, numbered_cases, capacity):
    programme = Programme(folder)
    for number, (slides, patient, outside) in numbered_cases:
        programme.add(f"{number}-", *slides, patient_id=patient, outside_result=outside)
    cases = programme.worklist(capacity).cases
    picks = {pick.case_id: pick for pick in pick_for_capacity(cases, capacity)}
    for view in cases:
        view.pick = picks.get(view.case.case_id)
    return cases


@given(st.lists(SLIDES, max_size=4), st.sets(st.integers(0, 3)))
def test_only_a_wholly_scored_case_is_low_risk(tmp_path_factory, slides, benign):
    programme = Programme(tmp_path_factory.getbasetemp())
    programme.add("a", *slides, benign=benign)
    (view,) = programme.worklist().cases
    counted = [s for n, s in enumerate(slides) if n not in benign and s is not BLANK]
    whole = bool(counted) and all(s and s.bag and not s.tissue_unscored for s in counted)
    assert (view.triage == "not_flagged") == (whole and view.score < 0.5)
    assert (view.next_step == "none") == (view.triage == "not_flagged")


@given(CASES, st.integers(0, 4))
def test_picks_fill_the_capacity_with_the_best_patients(tmp_path_factory, given_cases, capacity):
    cases = picked_worklist(tmp_path_factory.getbasetemp(), enumerate(given_cases), capacity)
    referred = {view.case.patient_id for view in cases if view.next_step == "refer"}
    best_of_each = {}
    for view in cases:
        untested = view.case.outside_result is None and view.case.patient_id not in referred
        if view.triage == "flagged" and untested:
            best_of_each.setdefault(view.case.patient_id, view)
    best = list(best_of_each.values())
    assert [view.score for view in best] == sorted((view.score for view in best), reverse=True)
    assert [view for view in cases if view.next_step == "sequence"] == best[:capacity]
    assert pick_for_capacity(cases, capacity) == []


@given(CASES, st.randoms())
def test_the_order_of_cases_and_slides_changes_nothing(tmp_path_factory, given_cases, rng):
    def outcome(numbered):
        cases = picked_worklist(tmp_path_factory.getbasetemp(), numbered, 2)
        return [(v.case.case_id, v.rank, v.score, v.triage, v.next_step) for v in cases]

    shuffled = [(rng.sample(slides, len(slides)), *rest) for slides, *rest in given_cases]
    reordered = rng.sample(list(enumerate(shuffled)), len(shuffled))
    assert outcome(reordered) == outcome(enumerate(given_cases))


def test_slides_are_pooled_by_their_claim_to_attention(programme):
    programme.add("a", scored(2, tiles=100), scored(-2, tiles=300))
    programme.add("copies", scored(2, tiles=100), scored(2, tiles=100), scan="same")
    worklist = programme.worklist()
    assert worklist.by_id["a"].bag.mean_logit == pytest.approx(-1)
    assert worklist.by_id["a"].best_slide.entry.slide_id == "a0"
    assert [slide.in_bag for slide in worklist.by_id["copies"].slides] == [True, False]


def test_a_synthetic_model_decides_on_synthetic_slides_only(programme):
    programme.add("made", scored(2, synthetic=True))
    programme.add("real", scored(1))
    made, real = programme.worklist(synthetic=True).cases
    assert (made.triage, real.triage) == ("flagged", "unvalidated")
    assert made.reason.startswith("SYNTHETIC") and real.reason.startswith("SYNTHETIC")


def test_picks_are_kept_and_only_open_ones_use_capacity(programme):
    for name, logit, patient in ("a", 5, "P"), ("b", 4, "P"), ("c", 3, "Q"), ("d", 2, "R"):
        programme.add(name, scored(logit), patient_id=patient)
    programme.add("low", scored(-1))
    programme.add("closed", scored(9), outside_result=Label.MSS)
    assert programme.pick(2) == ["a", "c"]
    programme.add("next week", scored(8))
    assert programme.pick(2) == []
    programme.worklist(2).decide("a", Action.SEND, "Reviewer")
    assert programme.pick(2) == ["next week"]
    programme.worklist(2).decide("c", Action.DECLINE, "Reviewer")
    assert programme.pick(9) == ["d"]
    worklist = programme.worklist(9)
    assert {view.case.case_id: view.next_step for view in worklist.cases} == {
        "closed": "none",
        "next week": "sequence",
        "a": "awaiting_result",
        "b": "waitlist",
        "c": "none",
        "d": "sequence",
        "low": "none",
    }
    expected, score = outlook(worklist.cases), lambda name: worklist.by_id[name].score
    assert expected.expected_found == pytest.approx(sum(map(score, ["next week", "a", "d"])))
    assert expected.expected_missed == pytest.approx(sum(map(score, ["b", "c", "low"])))


def test_the_audit_takes_none_of_the_capacity(programme):
    programme.add("high", scored(1))
    programme.add("low", scored(-1))
    worklist = programme.worklist(1)
    worklist.ledger.add(pick_for_audit(worklist.cases, 1.0, seed=0))
    assert programme.pick(1) == ["high"]


def test_the_audit_draws_unflagged_cases_whatever_the_others(programme):
    for number in range(400):
        programme.add(f"{number}-", scored(1 if number % 2 else -1))
    cases = programme.worklist().cases
    drawn = {pick.case_id for pick in pick_for_audit(cases, 0.2, seed=1)}
    assert 25 < len(drawn) < 55 and all(int(name[:-1]) % 2 == 0 for name in drawn)
    assert {pick.case_id for pick in pick_for_audit(cases[:300], 0.2, seed=1)} < drawn
    assert {pick.case_id for pick in pick_for_audit(cases, 0.2, seed=2)} != drawn


def test_a_request_to_rescan_lapses_with_a_new_scan_and_is_still_on_record(programme):
    programme.add("a", BLURRED)
    programme.worklist().decide("a", Action.RESCAN, "Reviewer")
    programme.add("a", scored(1), scan="new")
    (view,) = programme.worklist().cases
    assert (view.next_step, len(view.decisions)) == ("sequence", 1)


@pytest.mark.parametrize("table", ["decisions", "picks"])
@pytest.mark.parametrize("change", ["DELETE FROM {}", "UPDATE {} SET case_id = 'b'"])
def test_the_ledger_can_only_be_added_to(programme, table, change):
    programme.add("a", scored(1))
    programme.pick(1)
    programme.worklist().decide("a", Action.SEND, "Reviewer")
    with pytest.raises(sqlite3.IntegrityError, match="append-only"):
        sqlite3.connect(programme.folder.path / LEDGER).execute(change.format(table))


def test_a_decline_lapses_when_the_case_becomes_flagged(programme):
    programme.add("a", scored(-1))
    programme.worklist().decide("a", Action.DECLINE, "Reviewer")
    programme.add("a", scored(-2))
    assert programme.worklist().cases[0].decision
    programme.add("a", scored(2))
    assert programme.worklist().cases[0].next_step == "sequence"


def test_the_tables_and_summary_account_for_every_case_and_keep_text_as_text(programme):
    programme.add("<b>", scored(-1), outside_result=Label.MSI_H, carried={"score": "theirs"})
    programme.add("=1+1", FAILED)
    programme.add("top", scored(1))
    programme.add("007", scored(3))
    programme.add("7", scored(2))
    worklist = programme.worklist()
    worklist.ledger.add(pick_for_audit(worklist.cases, 1.0, seed=0))
    write_derived(worklist)
    rows = read_rows(programme.folder.path / "cases.csv", "case_id")
    assert [(name, row["rank"]) for name, row in rows.items()] == [
        ("007", "1"),
        ("7", "2"),
        ("top", "3"),
        ("<b>", "4"),
        ("'=1+1", ""),
    ]
    assert rows["<b>"]["sheet_score"] == "theirs" and "missed" in rows["<b>"]["reason"]
    funnel = figures.funnel(worklist)
    assert [sum(part.values()) for part in vars(funnel).values()] == [5] * 5
    page = (programme.folder.path / "summary.html").read_text()
    assert "<td>=1+10</td>" in page and "<td>truncated <small>" in page
    assert "<td>top0</td>" in page.partition("<h2>Cases to act on")[2].partition("<h2>")[0]
    assert "&lt;b&gt;" in page and "<b>" not in page and "MSI-high: 1, or 100" in page


def test_a_summary_says_when_it_lists_only_some_and_needs_no_score(programme):
    programme.add("0", BLANK)
    for number in range(101):
        programme.add(f"{number}-", FAILED)
    write_summary(programme.worklist())
    page = (programme.folder.path / "summary.html").read_text()
    assert page.count("<td>truncated <small>x</small>") == 100, "failures first, with their files"
    assert "the first 100 of 102" in page


def test_each_score_lies_under_its_own_bar():
    axis = ScoreAxis(0.001, 0.9, 100, 500)
    bars = axis.bars([0.001, *[0.02] * 4, 0.9], 20)
    assert [share for _, _, share in bars] == [0.5, 1, 0.5]
    for score, (x, width, _) in zip((0.001, 0.02, 0.9), bars, strict=True):
        assert x <= axis.place(score) <= x + width + 1


def test_drift_is_found_only_where_scores_have_moved():
    even = [(step + 0.5) / 300 for step in range(300)]
    assert not figures.drift(even, MODEL.operating_point).drifted
    assert figures.drift([score**2 for score in even], MODEL.operating_point).drifted


def test_the_margin_for_rescoring_follows_the_worst_measured_shift():
    seen = Agreement(bags=9, cohort_sd=1, shift_95=0.05, shift_worst=0.1, spearman=1, auc_shift=0)
    model = MODEL.model_copy(update={"agreement": {"int8": seen}})
    near = [is_near_threshold(logit, ["int8"], model) for logit in (-0.25, -0.19, 0.19, 0.25)]
    assert near == [False, True, True, False]
    assert is_near_threshold(0.25, ["int8", "bfloat16"], model)
