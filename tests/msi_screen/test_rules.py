import pytest
from hypothesis import given
from hypothesis import strategies as st

from msi_core.labels import Label
from msi_screen.gleason import gleason_score
from msi_screen.next_step import Action, CaseState, next_step
from msi_screen.triage import SlideFindings, Triage, triage

GAP, STRANGE = {"gaps": ("failed",)}, {"strange": ("odd",)}
OUTSIDE = {"outside_population": "Gleason 6"}


@pytest.mark.parametrize(
    ("score", "threshold", "more", "expected"),
    [
        (0.5, 0.5, {}, "flagged"),
        (0.49, 0.5, {}, "not_flagged"),
        (None, 0.5, {}, "incomplete"),
        (None, None, GAP, "incomplete"),
        (0.99, None, {}, "unvalidated"),
        (0.01, None, GAP, "unvalidated"),
        (0.9, 0.5, GAP, "flagged"),
        (0.1, 0.5, GAP, "incomplete"),
        (0.9, 0.5, STRANGE, "unvalidated"),
        (0.1, 0.5, STRANGE, "unvalidated"),
        (0.9, 0.5, OUTSIDE, "flagged"),
        (0.1, 0.5, OUTSIDE, "unvalidated"),
        (0.1, 0.5, OUTSIDE | GAP, "incomplete"),
    ],
)
def test_triage(score, threshold, more, expected):
    assert triage(SlideFindings(score, threshold, **more))[0] == expected


SCORES, DOUBTS = st.none() | st.floats(0, 1), st.sampled_from([(), ("a doubt",)])


@given(st.builds(SlideFindings, SCORES, SCORES, DOUBTS, DOUBTS, st.none() | st.just("outside")))
def test_low_risk_needs_a_score_a_threshold_and_no_doubt(findings):
    verdict, reason = triage(findings)
    doubt = findings.gaps or findings.strange or findings.outside_population
    low = None not in (findings.score, findings.threshold) and findings.score < findings.threshold
    assert (verdict is Triage.NOT_FLAGGED) == (low and not doubt)
    assert reason


@pytest.mark.parametrize(
    ("verdict", "more", "expected"),
    [
        ("flagged", {}, "sequence"),
        ("flagged", {"rationed": True}, "waitlist"),
        ("flagged", {"rationed": True, "picked": True}, "sequence"),
        ("not_flagged", {}, "none"),
        ("not_flagged", {"picked": True}, "sequence"),
        ("unvalidated", {}, "review"),
        ("unvalidated", {"has_gaps": True}, "rescan"),
        ("incomplete", {}, "rescan"),
        ("not_flagged", {"action": Action.SEND}, "awaiting_result"),
        ("flagged", {"action": Action.DECLINE, "picked": True}, "none"),
        ("flagged", {"action": Action.RESCAN}, "rescan"),
        ("flagged", {"reads_pending": True}, "awaiting_result"),
        ("not_flagged", {"ngs_call": "MSI-H", "action": Action.DECLINE}, "refer"),
        ("flagged", {"ngs_call": "MSS", "action": Action.SEND}, "none"),
        ("flagged", {"ngs_call": "indeterminate", "action": Action.SEND}, "repeat_or_ihc"),
        ("not_flagged", {"ngs_call": "not_assessable"}, "repeat_or_ihc"),
        ("not_flagged", {"ngs_call": "failed"}, "repeat_or_ihc"),
        ("flagged", {"ngs_call": "failed", "outside_result": Label.MSS}, "none"),
        ("incomplete", {"outside_result": Label.MSI_H}, "refer"),
        ("flagged", {"outside_result": Label.EQUIVOCAL}, "repeat_or_ihc"),
        ("flagged", {"ngs_call": "MSS", "outside_result": Label.MSI_H}, "refer"),
    ],
)
def test_next_step(verdict, more, expected):
    assert next_step(CaseState(Triage(verdict), **more)) == expected


@given(st.builds(CaseState, **dict.fromkeys(CaseState._fields, ...)))
def test_a_case_is_closed_only_by_a_stable_test_a_reviewer_or_low_risk(state):
    step, results = next_step(state), (state.ngs_call, state.outside_result)
    assert (step == "refer") == ("MSI-H" in results)
    if step == "none":
        untested = results == (None, None) and not state.reads_pending
        declined, low_risk = state.action is Action.DECLINE, state.triage is Triage.NOT_FLAGGED
        assert "MSS" in results or (untested and (declined or low_risk))
    if step in ("sequence", "waitlist"):
        assert state.picked or state.triage is Triage.FLAGGED


def test_gleason_scores():
    written = {"7": 7, "3+4": 7, "9 (4 + 5)": 9, "3+3=6": 6, "GS 10": 10, "6; 4+4": 8, "7b": 7}
    written |= {"4": None, "GG2": None, "high": None, "17": None}
    assert {text: gleason_score(text) for text in written} == written
