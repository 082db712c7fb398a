"""Input past a limit is refused by a process that has little memory and CPU time."""

import os
import resource
import subprocess
import sys
import zipfile

import openpyxl

READ_EACH = """
import sys
from pathlib import Path
from msi_core.errors import InputError
from msi_core.tables import read_table
from msi_core.yaml_file import read_mapping
for path in map(Path, sys.argv[1:]):
    try:
        read = read_mapping(path) if path.suffix == ".yaml" else read_table(path, ["id"]).lines
        print("read", len(read))
    except InputError as error:
        print(error)
"""


def cap():
    resource.setrlimit(resource.RLIMIT_DATA, (600_000_000,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (20, 20))


def write_workbook(path, sheet_xml_chunks):
    openpyxl.Workbook().save(path.with_name("empty.zip"))
    with (
        zipfile.ZipFile(path.with_name("empty.zip")) as empty,
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as book,
    ):
        for name in empty.namelist():
            with book.open(name, "w") as part:
                part.writelines(sheet_xml_chunks if "sheet1" in name else [empty.read(name)])


def worksheet(rows, after=""):
    namespace = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
    header = '<row><c t="inlineStr"><is><t>id</t></is></c></row>'
    xml = f'<worksheet xmlns="{namespace}"><sheetData>{header}{rows}</sheetData>{after}</worksheet>'
    return [xml.encode()]


def test_input_past_a_limit_is_refused_under_a_cap(tmp_path):
    with (tmp_path / "large.csv").open("wb") as file:
        file.truncate(501_000_000)
    aliases = [f"a{n}: &a{n} [{f'*a{n - 1}, ' * 9}]" for n in range(1, 12)]
    texts = {
        "long.csv": "id\n" + "a\n" * 2_000_001,
        "wide.csv": "id" + "," * 20_000,
        "sparse.csv": "id" + "," * 16_000 + "\na" * 100_000,
        "aliases.yaml": "\n".join(["a0: &a0 x", *aliases]),
        "endless.yaml": "a: &a {<<: *a}",
        "deep.yaml": "[" * 50_000,
        "large.yaml": "a: " + "x" * 100_000,
    }
    for name, text in texts.items():
        (tmp_path / name).write_text(text)
    write_workbook(tmp_path / "bomb.xlsx", [b" " * 1_000_000] * 201)
    far_cells = "".join(f'<row><c r="XFD{n}"><v>1</v></c></row>' for n in range(2, 4000))
    write_workbook(tmp_path / "corner.xlsx", worksheet(far_cells))
    merges = "<mergeCells>" + '<mergeCell ref="A1:XFD1048576"/>' * 99 + "</mergeCells>"
    write_workbook(tmp_path / "merged.xlsx", worksheet("", merges))
    write_workbook(tmp_path / "far.xlsx", worksheet('<row r="999999999"><c><v>1</v></c></row>'))
    expected = {
        "large.csv": "limit of 500 MB",
        "long.csv": "limit of 2,000,000 rows",
        "wide.csv": "limit of 16,384 columns",
        "sparse.csv": "limit of 50,000,000 cells",
        "bomb.xlsx": "limit of 200 MB",
        "corner.xlsx": "limit of 50,000,000 cells",
        "merged.xlsx": "limit of 50,000,000 cells",
        "far.xlsx": "read 1",
        "aliases.yaml": "aliases that expand past",
        "endless.yaml": "aliases that expand past",
        "deep.yaml": "not valid YAML",
        "large.yaml": "limit of 0.1 MB",
    }
    command = [sys.executable, "-c", READ_EACH, *(tmp_path / name for name in expected)]
    one_thread = os.environ | {"OPENBLAS_NUM_THREADS": "1"}  # Each thread reserves memory.
    result = subprocess.run(command, capture_output=True, text=True, preexec_fn=cap, env=one_thread)
    assert result.returncode == 0, result.stderr
    for message, line in zip(expected.values(), result.stdout.splitlines(), strict=True):
        assert message in line
