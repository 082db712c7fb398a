import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from msi_core.errors import InputError
from msi_core.labels import Label, read_label
from msi_core.names import file_name_for
from msi_core.tables import Row, read_table, write_table

KNOWN = ("case_id", "mpp")


def read(tmp_path, text):
    path = tmp_path / "table.csv"
    path.write_bytes(text.encode() if isinstance(text, str) else text)
    return read_table(path, KNOWN)


def values(table):
    return [(row["case_id"], table.number(row, "mpp")) for row in table.rows]


@pytest.mark.parametrize(
    "text",
    [
        "case_id,mpp\n007,0.25\n7,\n",
        "\ufeffcase_id,mpp\r\n007,0.25\r\n7,NA\r\n",
        "Case ID;MPP\n007;0,25\n7;\n",
        "CaseID\tmpp\n007\t0.25\n7\n",
        "Prostate cases, March\n\n# case_id, mpp: exported\ncase_id,mpp\n007,0.25\n,\n\n7,\n",
        'sep=,\n"case_id", "mpp",,\n"007", "0,25",,\ncase_id,mpp,,\n 7 ,\n# the end\n',
    ],
)
def test_tables_as_people_save_them(tmp_path, text):
    assert values(read(tmp_path, text)) == [("007", 0.25), ("7", None)]


def test_a_workbook_reads_as_excel_shows_it(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    sheet = book.create_sheet("Cases")
    for row in (["Title"], ["Case ID", "mpp"], [7, 0.25], [7.0, 0.3]):
        sheet.append(row)
    sheet["A3"].number_format, sheet["B4"].number_format = "000", "0%"
    book.save(tmp_path / "t.xlsx")
    assert values(read_table(tmp_path / "t.xlsx", KNOWN)) == [("007", 0.25), ("7", 30)]
    book.copy_worksheet(sheet)
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(InputError, match="could each be the table"):
        read_table(tmp_path / "t.xlsx", KNOWN)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("case_id,mpp\na,0,25\n", "row 2 has 3 cells"),
        ('case_id,mpp\na,"1,250"\n', "row 2.*ambiguous"),
        ("case_id,mpp\na,1\nb,half\n", "row 3.*not a number"),
        ("case_id,mpp,Case ID\na,1,b\n", "stands twice"),
        ('case_id,mpp\n"a,1\nb,2\n', "never closed"),
        ('case_id,mpp,note\na,1,"big\nb,2,\nc,3,"small\n', "never closed"),
        ("name,size\na,1\n", "no header row"),
        ("", "no header row"),
        ("case_id\nJosé\n".encode("cp1252"), "not UTF-8"),
    ],
)
def test_what_is_unclear_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        values(read(tmp_path, text))


IDS = st.text("ab =+-@'\",;/\\.%é", min_size=1).map(str.strip).filter(bool)


@given(st.lists(IDS, min_size=1, max_size=4))
def test_ids_come_back_as_written_and_never_as_formulas(tmp_path_factory, ids):
    path = tmp_path_factory.getbasetemp() / "ids.csv"
    write_table(path, KNOWN, [{"case_id": name, "mpp": 1.0} for name in ids])
    assert [row["case_id"] for row in read_table(path, KNOWN).rows] == ids


def test_a_formula_is_written_as_text_and_a_number_as_it_is(tmp_path):
    write_table(tmp_path / "t.csv", KNOWN, [{"case_id": "=1+1", "mpp": "-1"}])
    assert (tmp_path / "t.csv").read_text() == "case_id,mpp\n'=1+1,-1\n"


@given(st.text('case_idmp,;\t"\n\r#1 \0', max_size=60))
def test_any_text_is_read_or_refused(tmp_path_factory, text):
    try:
        table = read(tmp_path_factory.getbasetemp(), f"case_id{text}")
    except InputError as error:
        assert "table.csv" in str(error)
    else:
        assert all(set(row.cells) <= set(table.columns) for row in table.rows)


@given(st.sets(IDS | IDS.map(lambda name: name * 90), min_size=2))
def test_file_names_are_distinct_and_stay_in_their_folder(ids):
    names = {file_name_for(name) for name in ids}
    assert len(names) == len(ids)
    assert not any("/" in n or n.startswith(".") or len(n.encode()) > 200 for n in names)


@pytest.mark.parametrize(
    ("spellings", "label"),
    [
        (["MSI-H", "MSIH", "msi", "1", "MSI High", "dMMR"], Label.MSI_H),
        (["MSS", "nonMSIH", "Stable", "0", "-1", "non-MSI-H"], Label.MSS),
        (["MSI-L", "Equivocal"], Label.EQUIVOCAL),
        (["", "NA"], None),
    ],
)
def test_labels(spellings, label):
    assert {read_label(Row(2, {"label": text})) for text in spellings} == {label}


@pytest.mark.parametrize("text", ["MSI-", "2", "not MSI-H"])
def test_an_unknown_label_names_its_row(text):
    with pytest.raises(InputError, match="row 9"):
        read_label(Row(9, {"label": text}))
