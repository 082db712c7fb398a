import pytest

import msi_screen
from msi_screen.demonstration.cohort import screening_slides


@pytest.mark.external
def test_the_demo_finds_and_confirms_its_planted_cases(tmp_path):
    cases = msi_screen.demo(tmp_path / "demo").worklist.cases
    planted = {slide.case_id for slide in screening_slides() if slide.is_msi}
    assert {view.case.case_id for view in cases[: len(planted)]} == planted
    assert [view.next_step for view in cases[:4]] == ["refer"] * 3 + ["sequence"]
    assert {view.confirmed for view in cases if view.pick and view.pick.kind == "audit"} == {"MSS"}
    assert all(view.reason.startswith("SYNTHETIC") for view in cases)
