import pytest

import msi_screen
from tests.builders.runs import read_rows
from tests.builders.slides import slide_file
from wsi_msi.stain_names import names_another_stain, names_he


@pytest.mark.parametrize(
    "name",
    [
        *("PAS", "pas-d", "AB/PAS", "PIN-4", "PIN4", "IHC_p63", "HER2", "EBER ISH", "Ki-67"),
        *("CK5/6", "PAS with diastase", "AE1/AE3", "Ziehl-Neelsen", "L2 PAS", "PAS (McManus)"),
        *("p53", "IHC negative control"),
    ],
)
def test_other_stains_are_known(name):
    assert names_another_stain(name)


@pytest.mark.parametrize(
    "name",
    [
        *("H&E", "HE", "h & e", "Haematoxylin and eosin", "HPS", "", "routine", "passed", "pale"),
        *("H&E (PAS to follow)", "HE2, before IHC", "H and E for MMR", "HE_pre_IHC"),
        *("H&Ex3 (IHC to follow)", "HEx2 + IHC", "Recut for IHC", "Level 3 pre-IHC", "PAS + HE"),
        *("IHC to follow", "PIN-4 requested", "PAS?", "PAS and H & E"),
    ],
)
def test_he_and_unknown_words_leave_it_to_the_colours(name):
    assert not names_another_stain(name)


def test_only_a_plain_name_vouches_for_he():
    plain = ["H&E", "he", "H + E", "H and E", "H&E x3", "Hematoxylin-Eosin", "HE_stain"]
    plain += ["H&E level 2", "Routine H&E", "HE (recut)"]
    assert all(map(names_he, plain))
    assert not any(map(names_he, ["", "HER2", "PAS + HE", "not H&E", "H&E?", "haematoxylin"]))


def test_the_sheets_word_for_he_reaches_the_slide(tmp_path):
    (tmp_path / "a.svs").touch()
    sheet, settings = tmp_path / "sheet.csv", msi_screen.RunSettings()
    sheet.write_text("case_id,slide,stain\n1,a.svs,H&E\n")
    (case,) = msi_screen.read_sheet(sheet)
    assert settings.hints_for(case.slides[0]).known_he


def test_a_slide_that_the_sheet_calls_pas_is_left_out(tmp_path, tiny_model):
    for seed, name in enumerate("abc"):
        slide_file(tmp_path / f"{name}.svs", seed=seed)
    sheet, settings = tmp_path / "sheet.csv", msi_screen.RunSettings(model=tiny_model)

    def run(stain):
        rows = ["case_id,slide,Stain", "1,a.svs,H&E", f"1,b.svs,{stain}", f"2,c.svs,{stain}"]
        sheet.write_text("\n".join(rows))
        msi_screen.run(sheet, tmp_path / "run", settings)
        slides = read_rows(tmp_path / "run/slides.csv", "slide_id")
        return slides, read_rows(tmp_path / "run/cases.csv", "case_id")

    slides, cases = run("PAS")
    assert [slides[name]["status"] for name in "abc"] == ["scored", *["not_assessable"] * 2]
    assert "PAS" in slides["b"]["reason"]
    assert cases["1"]["score"] == slides["a"]["score"] and "left out" in cases["1"]["reason"]
    assert (cases["2"]["triage"], cases["2"]["score"]) == ("incomplete", "")
    assert {row["status"] for row in run("HE")[0].values()} == {"scored"}


def test_a_patients_stain_is_not_that_of_their_slides(tmp_path):
    (tmp_path / "a.svs").touch()
    (tmp_path / "sheet.csv").write_text("case_id,slide\n1,a.svs\n")
    (tmp_path / "clinic.csv").write_text("case_id,stain\n1,MMR IHC\n")
    (case,) = msi_screen.read_sheet(tmp_path / "sheet.csv", clinical_table=tmp_path / "clinic.csv")
    assert case.carried["stain"] == "MMR IHC"
    assert msi_screen.RunSettings().hints_for(case.slides[0]).other_stain is None
