import datetime
import random
import zipfile
from contextlib import suppress

import openpyxl
import pytest
from openpyxl.cell.rich_text import CellRichText, TextBlock
from openpyxl.cell.text import InlineFont

from msi_core.errors import InputError
from msi_core.tables import Row, read_table

KNOWN = ("case_id", "mpp", "patient_id")


def workbook(*rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    return book


def read(tmp_path, book):
    book.save(tmp_path / "t.xlsx")
    return read_table(tmp_path / "t.xlsx", KNOWN)


def test_cells_read_as_excel_shows_them(tmp_path):
    book = workbook(["Title"], ["Case ID", "mpp"], [7, 0.25], [7.0, 0.3], [120000000001, 3, "note"])
    book.active["A3"].number_format = "000"
    book.active["B4"].number_format = "0%"
    book.active["B5"].number_format = "0\\%"
    book.active.row_dimensions[4].hidden = True
    table = read(tmp_path, book)
    assert table.cells == {"case_id": ["007", "7", "120000000001"], "mpp": ["0.25", "30%", "3"]}


def formatted(tmp_path, *cells):
    book = workbook(["case_id"], *([value] for value, _ in cells))
    for line, (_, number_format) in enumerate(cells, start=2):
        book.active.cell(line, 1).number_format = number_format
    return read(tmp_path, book)


def test_ids_under_simple_formats_read_as_shown(tmp_path):
    cells = {
        "23.1": (23.1, "General"),
        "23.10": (23.1, "0.00"),
        "07.5": (7.5, "00.0"),
        "23-00045": (2300045, "00-00000"),
        "123-00045": (12300045, "00\\-00000"),
        "S0-007": (7, '"S0-"000'),
    }
    table = formatted(tmp_path, *cells.values())
    assert table.parsed("case_id", Row.identifier, []) == list(cells)


@pytest.mark.parametrize(
    ("value", "number_format"),
    [(23.14, "0.0"), (23, "0.00"), (2345, "#-###"), (7, '0" mm"'), (7, "[>5]000;00")],
)
def test_under_another_format_a_number_is_exact_but_no_id(tmp_path, value, number_format):
    table, faults = formatted(tmp_path, (value, "General"), (value, number_format)), []
    assert table.parsed("case_id", table.number, faults) == [value, value]
    assert table.parsed("case_id", Row.identifier, faults) == [str(value), None]
    assert [fault[:5] for fault in faults] == ["row 3"]
    with pytest.raises(InputError, match="enter the name as text"):
        table.file(table.rows[1], "case_id")


def test_the_one_visible_worksheet_with_the_columns_is_read(tmp_path):
    book = workbook(["case_id", "mpp"], ["a", 1])
    book.create_sheet("Read me", 0).append(["Cases of March"])
    copy = book.copy_worksheet(book["Sheet"])
    with pytest.raises(InputError, match="could each be the table"):
        read(tmp_path, book)
    copy.sheet_state = "hidden"
    assert read(tmp_path, book).column("case_id") == ["a"]


def test_a_merged_cell_belongs_to_each_of_its_rows(tmp_path):
    book = workbook(["case_id", "patient_id"], ["a", "P"], ["b"], ["c"])
    book.active.merge_cells("B2:B3")
    assert read(tmp_path, book).column("patient_id") == ["P", "P", ""]


def test_a_formula_without_a_result_is_not_a_blank(tmp_path):
    with pytest.raises(InputError, match="row 2 has a formula"):
        read(tmp_path, workbook(["case_id", "mpp"], ["a", "=1/4"]))


@pytest.mark.parametrize("spoilt", [datetime.date(2023, 3, 1), 1234567890123456789])
def test_an_id_that_excel_changed_is_refused_but_text_is_not(tmp_path, spoilt):
    text, changed = read(tmp_path, workbook(["case_id"], [str(spoilt)], [spoilt])).rows
    assert text.identifier("case_id") == str(spoilt)
    with pytest.raises(InputError, match=r"row 3: .*enter the ID as text"):
        changed.identifier("case_id")


def test_a_damaged_workbook_is_read_or_refused(tmp_path):
    book = workbook(["case_id", "mpp"], ["a", 0.5], [datetime.date(2023, 3, 1), 2])
    book.active.merge_cells("B2:B3")
    book.save(tmp_path / "whole.xlsx")
    with zipfile.ZipFile(tmp_path / "whole.xlsx") as whole:
        parts = {name: whole.read(name) for name in whole.namelist()}
    rng, were_read = random.Random(0), 0
    for _ in range(60):
        name = rng.choice(["xl/worksheets/sheet1.xml"] * 9 + sorted(parts))
        pieces = parts[name].split(b'"')
        pieces[rng.randrange(len(pieces))] = rng.choice([b"", b"-1", b"s", b"1e999", b"A:B", b"<"])
        with zipfile.ZipFile(tmp_path / "t.xlsx", "w") as damaged:
            for part, content in (parts | {name: b'"'.join(pieces)}).items():
                damaged.writestr(part, content)
        with suppress(InputError):
            were_read += bool(read_table(tmp_path / "t.xlsx", KNOWN).columns)
    assert 0 < were_read < 60


def test_plain_and_partly_bold_text_read_alike(tmp_path):
    partly_bold = CellRichText("S", TextBlock(InlineFont(b=True), "07"))
    book = workbook(["case_id"], [" S07 "], [partly_bold], [True], [1])
    assert read(tmp_path, book).column("case_id") == ["S07", "S07", "True", "1"]
