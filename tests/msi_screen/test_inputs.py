import os
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from msi_core.errors import InputError
from msi_core.labels import Label
from msi_screen.cases import SlideEntry
from msi_screen.columns import COLUMNS, carried_cell
from msi_screen.inputs import gather_inputs
from msi_screen.settings import RunSettings
from msi_screen.sheet import read_labels, read_sheet


def sheet(tmp_path, text, **options):
    (tmp_path / "sheet.csv").write_text(text, encoding="utf-8")
    return read_sheet(tmp_path / "sheet.csv", **options)


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


def gather(*paths, out="elsewhere"):
    return gather_inputs(paths, RunSettings(), paths[0] / out)


def test_a_whole_disk_is_searched_without_its_system_folders(tmp_path):
    touch(tmp_path, "a.svs", "$RECYCLE.BIN/a.svs", "lost+found/#12")
    found = gather(tmp_path)
    assert [case.case_id for case in found.cases] == ["a"]
    assert set(found.skipped) == {str(tmp_path / "$RECYCLE.BIN"), str(tmp_path / "lost+found")}


def test_rows_make_cases(tmp_path):
    first, second = sheet(
        tmp_path,
        "Case ID,slide,block,benign,label,Tumour percent,tumor_bam,Scanner\n"
        "007,scans\\a.svs,A1,,MSIH,30%,,AT2\n"
        "7,,,,,,t.bam,\n"
        "007,b.ome.tiff,A2,Yes,,,,GT450\n",
    )
    assert (first.case_id, first.patient_id, first.label) == ("007", "007", Label.MSI_H)
    assert (first.tumor_percent, first.carried) == (30, {"scanner": "AT2; GT450"})
    assert [(s.slide_id, s.path, s.block, s.benign) for s in first.slides] == [
        ("a", tmp_path / "scans/a.svs", "A1", False),
        ("b", tmp_path / "b.ome.tiff", "A2", True),
    ]
    assert (second.case_id, second.slides, second.tumor_bam) == ("7", (), tmp_path / "t.bam")


def test_a_negative_stain_is_not_taken_for_a_stable_tumour(tmp_path):
    with pytest.raises(InputError, match="row 2: outside_result 'negative'"):
        sheet(tmp_path, "case_id,outside_result,outside_method\na,negative,IHC\n")


def test_the_tumour_content_is_that_of_the_sequenced_sample(tmp_path):
    text = "case_id,tumor_bam,tumor_percent\na,,5\na,t.bam,60\nb,t.bam,\nb,,40\nb,,8\n"
    assert [case.tumor_percent for case in sheet(tmp_path, text)] == [60, 8]


@pytest.mark.parametrize(
    ("row", "message"),
    [("#N/A,a.svs,", "no case_id"), ("a,#N/A,", "names no file"), ("a,,B2", "names no file")],
)
def test_a_failed_look_up_neither_merges_cases_nor_loses_a_slide(tmp_path, row, message):
    with pytest.raises(InputError, match=message):
        sheet(tmp_path, f"case_id,slide,block\na,b.svs,A1\n{row}\n")


@pytest.mark.parametrize(
    "text",
    [
        "case_id,slide_id,block\nA,a,1\nA,#N/A,2\n",
        "case_id,tiles\nA,a\nA,\n",
        "case_id,slide,gleason\nA,a.svs,7\nA,NA,9\n",
    ],
)
def test_a_case_is_not_left_to_its_other_slides(tmp_path, text):
    with pytest.raises(InputError, match="row 3 names no file"):
        sheet(tmp_path, text)


def test_reads_or_a_result_may_have_a_row_of_their_own(tmp_path):
    text = "case_id,slide,tumor_bam,outside_result\nA,a.svs\nA,,t.bam\nA,,,MSS\nB\n"
    assert [len(case.slides) for case in sheet(tmp_path, text)] == [1, 0]


def test_two_exports_joined_are_refused(tmp_path):
    with pytest.raises(InputError, match="row 1 and row 3 are different headers"):
        sheet(tmp_path, "case_id,slide\nA,a.svs\ncase_id,slide,block\nB,b.svs,1\n")


def test_a_sheet_with_nothing_to_screen_is_refused(tmp_path):
    sheet(tmp_path, "case_id,Image\nA,a.svs\n")
    with pytest.raises(InputError, match="setting `columns"):
        gather(tmp_path / "sheet.csv")
    sheet(tmp_path, "case_id,outside_result\nA,MSS\nB,\n")
    assert len(gather(tmp_path / "sheet.csv").cases) == 2


@pytest.mark.parametrize("kind", [str, lambda path: path])
def test_a_lone_path_is_one_input(tmp_path, kind):
    touch(tmp_path, "a.svs")
    (case,) = gather_inputs(kind(tmp_path), RunSettings(), tmp_path / "run").cases
    assert case.case_id == "a"


@pytest.mark.parametrize("named", [b".", b"\xe9", b"\xe9/a.svs"])
def test_a_path_that_is_not_utf8_is_refused(tmp_path, named):
    touch(tmp_path, os.fsdecode(b"\xe9/a.svs"))
    with pytest.raises(InputError, match="not UTF-8"):
        gather(tmp_path / os.fsdecode(named))


def test_the_users_column_names_win_and_must_be_there(tmp_path):
    text = "case_id,Accession,Gleason score\n1,S1,3+3\n1,S2,4+4\n"
    first, _ = sheet(tmp_path, text, columns={"case_id": "accession"})
    assert (first.case_id, first.carried) == ("S1", {"sheet_case_id": "1", "gleason": "3+3"})
    with pytest.raises(InputError, match="no column 'MMR_ICH'"):
        sheet(tmp_path, text, columns={"outside_result": "MMR_ICH"})


def test_all_faults_are_reported_at_once(tmp_path):
    with pytest.raises(InputError, match="has 6 faults") as refusal:
        sheet(
            tmp_path,
            "case_id,slide,mpp,label,tumor_percent,benign\n"
            ",a.svs\nb,b.svs,352\nc,,,maybe\nd,,,MSS,0.3\nd,,,MSI-H\ne,e.svs,,,,perhaps\n",
        )
    for row in ("row 2 ", "row 3:", "row 4:", "row 5:", "rows 5 and 6", "row 7:"):
        assert row in str(refusal.value)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("FILENAME,PATIENT\nS1.1,P\n", {}),
        ("case_id,slide_id,label\nP,S1.1,0\n", {}),
        ("Accession,Scan\nP,S1.1\n", {"columns": {"case_id": "Accession", "slide": "Scan"}}),
    ],
)
def test_other_tools_tables_name_slides_without_an_extension(tmp_path, text, options):
    touch(tmp_path, "wsi/S1.1.svs", "wsi/S1.2.svs")
    (case,) = sheet(tmp_path, text, slide_folder=tmp_path / "wsi", **options)
    assert (case.case_id, case.slides[0].path) == ("P", tmp_path / "wsi/S1.1.svs")


@pytest.mark.parametrize(
    ("written", "file"),
    [
        ("S1.1.h5", "S1.1.svs"),
        ("S1", "gdc/S1.8923A151-A690-40B7-9E5A-FCBEDFC2394F.svs"),
        ("m", "m.mrxs"),
        ("D:\\scans\\a.svs", "a.svs"),
        ("Málaga/José 1.svs", "Ma\u0301laga/Jose\u0301\u00a01.svs"),
        ("Jose\u0301", "José.svs"),
    ],
)
def test_a_slide_is_found_in_the_slide_folder(tmp_path, written, file):
    touch(tmp_path / "wsi", file, "m/Slidedat.ini", "S1.2.svs")
    (case,) = sheet(tmp_path, f"case_id,slide\nP,{written}\n", slide_folder=tmp_path / "wsi")
    assert case.slides[0].path == tmp_path / "wsi" / file


def test_a_slide_that_could_be_two_files_or_is_on_another_machine_is_refused(tmp_path):
    touch(tmp_path, "a.svs", "a.tiff")
    with pytest.raises(InputError, match=r"(?s)a\.svs or a\.tiff.*row 3: .*Windows drive"):
        sheet(tmp_path, "case_id,slide,label\nP,a,0\nQ,C:\\a.svs,1\n")
    assert [case.label for case in read_labels(tmp_path / "sheet.csv")] == ["MSS", "MSI-H"]


@pytest.mark.parametrize("spoilt", ["1.2E+11", "1E+11", "01-Mar", "Sep-23", "#REF!"])
def test_an_id_that_a_spreadsheet_spoilt_is_refused(tmp_path, spoilt):
    with pytest.raises(InputError, match=r"(?s)row 2: case_id.*row 3: patient_id"):
        sheet(tmp_path, f"case_id,patient_id\n{spoilt},p\nc,{spoilt}\n")


def test_awkward_ids_stay_as_written_and_unknown_patients_stay_apart(tmp_path):
    ids = ["007", "7", "7.0", "../x", "=1+1", "<b>", "é b", "#1", "23E104", "2023-01-15"]
    cases = sheet(tmp_path, "case_id,patient\n" + "".join(f"{id_},Unknown\n" for id_ in ids))
    assert [case.case_id for case in cases] == [case.patient_id for case in cases] == ids


def test_one_header_can_serve_two_columns_and_an_alias_still_finds_its_cell(tmp_path):
    text = "Scan,Scanner make,purity\na.svs,AT2,0.6\n"
    (case,) = sheet(tmp_path, text, columns={"case_id": "Scan", "slide": "Scan"})
    assert (case.case_id, case.slides[0].slide_id, case.tumor_percent) == ("a.svs", "a", 60)
    assert carried_cell(case.carried, "Scanner make") == case.carried["scanner"] == "AT2"


def test_a_clinical_table_fills_in_the_sheet(tmp_path):
    clinical = tmp_path / "clinical.csv"
    clinical.write_text("PATIENT,isMSIH,site\nP,MSIH,A\nQ,nonMSIH,B\nother,MSIH,C\n")
    options = {"clinical_table": clinical, "columns": {"label": "isMSIH"}}
    cases = sheet(tmp_path, "FILENAME,PATIENT\na,Q\nb,P\nc,P\nd,R\n", **options)
    assert [(c.case_id, c.label) for c in cases] == [("Q", "MSS"), ("P", "MSI-H"), ("R", None)]
    assert cases[1].carried == cases[1].slides[1].carried == {"site": "A"}
    with pytest.raises(InputError, match="case c has another label"):
        sheet(tmp_path, "case_id,patient,label\nc,P,MSS\n", **options)
    with pytest.raises(InputError, match="none of its values of patient_id"):
        sheet(tmp_path, "case_id\nZ\n", **options)


def test_a_clinical_table_gives_reads_and_its_other_patients_do_not_matter(tmp_path):
    clinical = tmp_path / "clinical.csv"
    clinical.write_text("patient,label,tumor_bam,normal_bam\nP,MSS,t.bam,n.bam\nQ,eh\n,MSS\n")
    (case,) = sheet(tmp_path, "patient,slide\nP,a.svs\n", clinical_table=clinical)
    assert (case.tumor_bam, case.normal_bam) == (tmp_path / "t.bam", tmp_path / "n.bam")
    for text, message in {
        "patient\nQ\n": "row 3: label 'eh'",
        "patient,tumor_bam\nP,u.bam\n": "another tumor_bam",
        "case_id,patient\na,P\nb,P\n": "several cases but one tumor_bam",
    }.items():
        with pytest.raises(InputError, match=message):
            sheet(tmp_path, text, clinical_table=clinical)


def test_faults_of_every_kind_come_together(tmp_path):
    text = "case_id,slide,mpp,benign,mpp\na,x.svs,,,,extra\nb,x.svs,0,eh\nc,y/x.svs\n,z.svs,half\n"
    (tmp_path / "sheet.csv").write_text(text)
    with pytest.raises(InputError, match="has 7 faults") as refusal:
        gather(tmp_path / "sheet.csv")
    for part in ("twice", "row 2 has 6", "3: mpp", "3: benign", "row 5 has no", "5: mpp", "share"):
        assert part in str(refusal.value)


CELLS = st.sampled_from(["", "a", "MSS", "1", "0,5", "30%", "NA", "..", "/", "C:/x", "x" * 300])


@given(st.lists(st.lists(CELLS | st.text('"\\#é\n*~', max_size=3), max_size=15), max_size=4))
def test_any_sheet_is_read_or_refused(tmp_path_factory, rows):
    text = "\n".join(";".join(cells) for cells in [COLUMNS, *rows])
    with suppress(InputError):
        assert all(case.case_id for case in sheet(tmp_path_factory.getbasetemp(), text))


def test_a_mimsi_case_list_is_relative_to_the_working_directory(tmp_path, monkeypatch):
    touch(tmp_path, "work/t.bam")
    monkeypatch.chdir(tmp_path / "work")
    (case,) = sheet(tmp_path, "Tumor_ID\tTumor_Bam\tNormal_Bam\nT1\tt.bam\tn.bam\n")
    assert (case.case_id, case.tumor_bam) == ("T1", tmp_path / "work/t.bam")


@pytest.mark.external
def test_real_tables(shared_data):
    tables = shared_data / "tables"
    assert sum(len(case.slides) for case in read_sheet(tables / "TCGA-CRC-DX_SLIDE.csv")) > 1000
    assert {case.label for case in read_sheet(tables / "SurGen_msi_test.csv")} == {"MSI-H", "MSS"}
    stamp = read_sheet(
        tables / "TCGA-CRC-DX_SLIDE.csv",
        clinical_table=tables / "TCGA-CRC-DX_CLINI.xlsx",
        columns={"label": "MSIStatus"},
    )
    assert sum(case.label is Label.MSI_H for case in stamp) == 64  # One of 65 has no slide.
    gdc = read_sheet(tables / "tcga-slides-msi.tsv", columns={"label": "msi_status_liu2018"})
    assert {case.label for case in gdc} == {*Label, None}


def test_nothing_in_a_folder_is_passed_over(tmp_path):
    touch(tmp_path, "S1.1.svs", "S1.2.svs", "deep/B.SVS", "é b.ome.tiff", "x.isyntax")
    touch(tmp_path, "m.mrxs", "m/Data0000.dat", "m/Slidedat.ini", "run/slides/a/tiles.h5")
    touch(tmp_path, "notes.txt", "label.jpg", "._S1.1.svs")
    (tmp_path / "dead.svs").symlink_to("nowhere")
    (tmp_path / "deep/loop").symlink_to(tmp_path)
    found = gather(tmp_path, out="run")
    ids = {"S1.1", "S1.2", "B", "é b", "x.isyntax", "m", "dead"}
    assert {case.case_id for case in found.cases} == ids
    assert [case.slides[0].path for case in gather(tmp_path / "m").cases] == [tmp_path / "m.mrxs"]
    assert set(found.skipped) == {
        str(tmp_path / n) for n in ("notes.txt", "label.jpg", "._S1.1.svs")
    }


def test_two_slides_of_one_name_are_refused_unless_the_sheet_names_them(tmp_path):
    touch(tmp_path, "x.svs", "siteB/x.svs")
    with pytest.raises(InputError, match=r"siteB/x\.svs.*would share"):
        gather(tmp_path)
    sheet(tmp_path, "case_id,slide,slide_id\na,x.svs,\nb,siteB/x.svs,B-x\n")
    found = gather(tmp_path / "sheet.csv")
    assert [case.slides[0].slide_id for case in found.cases] == ["x", "B-x"]


def test_one_file_under_two_cases_is_refused(tmp_path):
    sheet(tmp_path, "case_id,slide\na,x.svs\nb,x.svs\n")
    with pytest.raises(InputError, match="under case a and b"):
        gather(tmp_path / "sheet.csv")


def test_a_repeated_column_does_not_excuse_a_lost_slide(tmp_path):
    with pytest.raises(InputError, match="row 3 names no file"):
        sheet(tmp_path, "case_id,slide,outside_result\nA,a.svs,equivocal\nA,#N/A,equivocal\n")
    (case,) = sheet(tmp_path, "case_id,slide,tumor_bam\nA,a.svs,\nA,,t.bam\n")
    assert case.tumor_bam.name == "t.bam"


@pytest.mark.parametrize(
    "header",
    ["Tumor %", "% tumour", "Purity (%)", "tumor_pct", "Tumour cellularity", "Tumor content [%]"],
)
def test_one_percent_of_tumour_is_neither_missed_nor_taken_for_all(tmp_path, header):
    (case,) = sheet(tmp_path, f"case_id,tumor,{header}\nA,prostate,1\n")
    assert case.tumor_percent == 1


def test_missing_slides_cost_one_look_each_and_one_listing_a_folder(tmp_path, monkeypatch):
    touch(tmp_path, "a/b/c/here.svs")
    looks, lexists, listdir = [], os.path.lexists, os.listdir
    monkeypatch.setattr(os.path, "lexists", lambda path: looks.append(path) or lexists(path))
    monkeypatch.setattr(os, "listdir", lambda path: looks.append(path) or listdir(path))
    rows = "".join(f"{number},a/b/c/{number}.svs\n" for number in range(100))
    assert len(sheet(tmp_path, f"case_id,slide\n{rows}")) == 100
    assert len(looks) <= 100 + len((tmp_path / "a/b/c").parts)


def test_one_case_may_hold_an_archive_and_a_repeated_row_counts_once(tmp_path, monkeypatch):
    monkeypatch.setattr(SlideEntry, "__eq__", None)  # To compare each pair would take hours.
    rows = "".join(f"A,{number % 50}.svs\n" for number in range(100))
    (case,) = sheet(tmp_path, f"case_id,slide\n{rows}")
    assert [slide.slide_id for slide in case.slides] == list(map(str, range(50)))


def test_a_name_that_a_whole_archive_shares_gives_a_short_message(tmp_path):
    sheet(tmp_path, "case_id,slide\n" + "".join(f"{n},{n}/scan.svs\n" for n in range(100)))
    with pytest.raises(InputError, match=r"3/scan\.svs and 96 more would share"):
        gather(tmp_path / "sheet.csv")


@pytest.mark.parametrize(
    ("columns", "rows", "limit"), [(1, 1_000_001, "1,000,000 rows"), (201, 100_000, "20,000,000 c")]
)
def test_a_case_sheet_has_lower_limits_than_a_table(tmp_path, columns, rows, limit):
    with pytest.raises(InputError, match=f"limit of {limit}"):
        sheet(tmp_path, "case_id" + ",x" * (columns - 1) + "\na" * rows)


def test_a_header_in_the_settings_may_have_macos_accents(tmp_path):
    (case,) = sheet(tmp_path, "Número\nA\n", columns={"case_id": "Nu\u0301mero"})
    assert case.case_id == "A"
