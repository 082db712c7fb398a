import csv
import math
import re
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from msi_core.errors import InputError
from msi_core.names import file_name_for
from msi_core.numerals import parse_number
from msi_core.tables import read_table, write_table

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
        "case_id,mpp\n007,0.25\nCase ID,MPP,\n7\n",
        "```csv\ncase_id,mpp\n007,0.25\n7,\n```\n",
        "case_id,mpp\n-------,---\n,-\n007,0.25\n7,\n",
        "| case_id | mpp |\n|:---|:---:|\n| 007 | 0.25 |\n| 7 | |\n",
        " case_id | mpp\n---------+-----\n 007 | 0.25\n 7 |\n(2 rows)\n",
        "case_id,mpp\n===,===\n007,0.25\n7,\n2 rows selected.\nPage 1 of 1,\n",
        "CaseID\tmpp\n007\t0.25\n7\n",
        "Prostate cases, March\n\n# case_id, mpp: exported\ncase_id,mpp\n007,0.25\n,\n\n7,\n",
        'sep=,\n"case_id", "mpp",,\n"007", "0,25",,\ncase_id,mpp,,\n 7 ,\n# the end\n',
    ],
)
def test_tables_as_people_save_them(tmp_path, text):
    assert values(read(tmp_path, text)) == [("007", 0.25), ("7", None)]


@pytest.mark.parametrize(
    ("delimiter", "cells", "numbers"),
    [
        ("\t", ["1,250", "0,5"], [1.25, 0.5]),
        (";", ["1.250", "0.5"], [1.25, 0.5]),
        (";", ["1,250"], [1.25]),
        ("\t", ["1.250"], [1.25]),
        ("\t", ["1\u00a0800", "1'234.5", "1.234,5", "1,234,567"], [1800, 1234.5, 1234.5, 1234567]),
        ("\t", ["45%", "4,5 %", "−2", "1E-3"], [0.45, 0.045, -2, 0.001]),
    ],
)
def test_numbers_follow_their_column(tmp_path, delimiter, cells, numbers):
    text = f"case_id{delimiter}mpp\n" + "".join(f"a{delimiter}{cell}\n" for cell in cells)
    assert [number for _, number in values(read(tmp_path, text))] == pytest.approx(numbers)


def test_text_that_looks_the_same_is_the_same(tmp_path):
    table = read(tmp_path, "case\u00a0id\nJosé 1\nJose\u0301\u00a01\n\ufeff\u202aJosé 1\u200b\n")
    assert table.column("case_id") == ["José 1"] * 3


def test_other_columns_may_repeat_lack_a_header_or_span_lines(tmp_path):
    table = read(tmp_path, ',case_id,HER2+,HER2-\n0,a,"x\ny",z\n1,b,,\n')
    assert table.cells == {"case_id": ["a", "b"], "her2": ["x\ny", ""], "her2_4": ["z", ""]}
    assert table.lines == [2, 4]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("case_id,mpp\na,0,25\n", "row 2 has 3 cells"),
        ('case_id,mpp\na,"1,250"\n', "row 2.*ambiguous"),
        ("case_id;mpp\na;1.800\nb;22,5\n", "row 2.*ambiguous"),
        ("case_id\tmpp\na\t1.800\nb\t22,5\n", "row 2.*ambiguous"),
        ("case_id,mpp\na,1\nb;2\n", "row 3 is not split"),
        ('case_id,mpp\n"a,1"\n', "row 2 is not split"),
        ("case_id\na\n".encode("utf-16"), "not UTF-8"),
        ("case_id\na\n".encode("utf-16-le"), "not UTF-8"),
        ("case_id,mpp\na,1\nb,half\n", "row 3.*not a number"),
        ("case_id,mpp,Case ID\na,1,b\n", "stands twice"),
        ('case_id,mpp\n"a,1\nb,2\n', "never closed"),
        ('case_id,mpp,note\na,1,"big\nb,2,\nc,3,"small\n', "never closed"),
        ("case_id\na\ncase_id,mpp\nb,1\n", "row 1 and row 3 are different headers"),
        ("case_id,mpp\na,1\nmpp,case_id\n1,b\n", "row 1 and row 3 are different headers"),
        ("case_id,x\na,1\nx,case_id\n1,b\n", "row 1 and row 3 are different headers"),
        ("case_id,mpp\na,1\nCase ID,x\nb,1\n", "row 1 and row 3 are different headers"),
        ("case_id\n" + "a\n" * 60 + "case_id,mpp\n", "row 1 and row 62 are different headers"),
        ("case_id,mpp,x\n# the end, at last\n", "row 2 could be a comment or data"),
        ("case_id,mpp\na,1\nTotal,1\n\n", "row 3 .* sum up the others"),
        ("case_id,mpp\na,1\nb\0,1\n", "line 3 holds a NUL"),
        ('case_id,mpp\na,"1\nor so"\n', r"row 2: mpp '1\\nor so' is not a number"),
        ("name,size\na,1\n", "no header row"),
        ("", "no header row"),
        ("case_id\nJosé\n".encode("cp1252"), "not UTF-8"),
    ],
)
def test_what_is_unclear_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        values(read(tmp_path, text))


def test_data_is_not_taken_for_a_comment_or_a_header(tmp_path):
    table = read(tmp_path, "case_id,mpp,x\n# 2,1\n# a remark\n##3,1\n```4,1\na,1,mpp\nmpp,1\n")
    assert table.column("case_id") == ["# 2", "##3", "```4", "a", "mpp"]


def test_a_last_row_with_an_id_is_no_total(tmp_path):
    assert read(tmp_path, "resection,case_id\nPartial,a\nTotal,b\n").lines == [2, 3]


@pytest.mark.parametrize(
    "text",
    [
        "resection,case_id,mpp\npartial,1001,1\ntotal,1002,1\n",
        "quality,case_id\ngood,1001\naverage,1002\n",
        "surname,case_id\nLee,1001\nSum,1002\n",
        "case_id,mpp\nSum,1\nSD,1\n",
        "case_id,slide\nTotal-1,1\nSum,2 a.svs\n",
    ],
)
def test_a_real_id_is_no_total(tmp_path, text):
    assert read(tmp_path, text).lines == [2, 3]


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("| case_id | mpp |\n| a | 1 |\n| Total | 1 |", "3"),
        ("case_id,mpp\na,1\nTotal: 2", "3"),
        ("case_id,mpp\na,1\nTotal (n=2),", "3"),
        ("case_id,mpp\na,1\nSum,2 slides", "3"),
        ("case_id,mpp\na,1\nTotal,1\nPrinted by,LIMS", "3"),
        ("case_id,mpp\na,1\nMean,1\nSD,0", "34"),
        ("case_id,mpp\na,1\nSubtotal,1\nb,1", "3"),
        ("site,case_id,mpp\nx,a,1\nTotal,,", "3"),
    ],
)
def test_totals_are_refused_by_row(tmp_path, text, rows):
    with pytest.raises(InputError) as refusal:
        read(tmp_path, text)
    assert re.findall(r"row (\d) \S.* sum up", str(refusal.value)) == list(rows)


@pytest.mark.parametrize("text", ["x\r=1+1", "x\n=1+1", "x\r\n=1+1"])
def test_a_line_end_stays_inside_its_cell(tmp_path, text):
    write_table(tmp_path / "t.csv", [text, "mpp"], [{text: text}])
    with (tmp_path / "t.csv").open(newline="") as file:
        assert list(csv.reader(file)) == [[text, "mpp"], [text, ""]]


IDS = st.text("ab =+-@'\",;/\\.%é", min_size=1).map(str.strip).filter(bool)


@given(st.lists(IDS, min_size=1, max_size=4))
def test_ids_come_back_as_written_and_never_as_formulas(tmp_path_factory, ids):
    path = tmp_path_factory.getbasetemp() / "ids.csv"
    write_table(path, KNOWN, [{"case_id": name, "mpp": 1.0} for name in ids])
    assert [row["case_id"] for row in read_table(path, KNOWN).rows] == ids


def test_a_formula_is_written_as_text_and_a_number_as_it_is(tmp_path):
    write_table(tmp_path / "t.csv", KNOWN, [{"case_id": "=1+1", "mpp": "-1"}])
    assert (tmp_path / "t.csv").read_text() == "case_id,mpp\n'=1+1,-1\n"


@given(st.text('case_idmp,;\t"\n\r#1.% \0\u0301', max_size=60))
def test_any_text_is_read_or_refused(tmp_path_factory, text):
    with suppress(InputError):
        table = read(tmp_path_factory.getbasetemp(), f"case_id{text}")
        assert len(values(table)) == len(table.lines)


@given(st.text("01.,' %-−e", max_size=12))
def test_any_number_is_finite_or_none(text):
    number = parse_number(text)
    assert number is None or math.isfinite(number)


@given(st.integers(-(10**12), 10**12), st.sampled_from([",.", ".,", " ,", "'."]))
def test_a_grouped_number_comes_back(hundredths, signs):
    text = f"{hundredths / 100:,.2f}".translate(str.maketrans(",.", signs))
    assert parse_number(text) == hundredths / 100


@given(st.sets(IDS | IDS.map(lambda name: name * 90), min_size=2))
def test_file_names_are_distinct_and_stay_in_their_folder(ids):
    names = {file_name_for(name) for name in ids}
    assert len(names) == len(ids)
    assert not any("/" in n or n.startswith(".") or len(n.encode()) > 200 for n in names)
