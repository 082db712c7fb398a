"""Reads a case sheet into cases."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from msi_core.errors import InputError, describe, refuse_faults
from msi_core.labels import read_label, read_test_result
from msi_core.tables import Row, Table, is_missing, read_table
from msi_screen.cases import Case, SlideEntry
from wsi_msi.formats import SLIDE_SUFFIXES, slide_id_of
from wsi_msi.identity import slide_in_folder
from wsi_msi.settings import PLAUSIBLE_MPP

COLUMNS = (
    "case_id",
    "slide",
    "slide_id",
    "tiles",
    "tumor_bam",
    "normal_bam",
    "label",
    "mpp",
    "patient_id",
    "block",
    "benign",
    "tumor_percent",
    "outside_result",
    "outside_method",
)

_ALIASES = {
    "tumour_bam": "tumor_bam",
    "tumour_percent": "tumor_percent",
    "case": "case_id",
    **dict.fromkeys(("gleason_score", "total_gleason", "gleason_sum", "gleason_grade"), "gleason"),
    **dict.fromkeys(("isup", "isup_grade", "isup_grade_group"), "grade_group"),
    "tumor_id": "case_id",  # MiMSI
    "patient": "patient_id",  # STAMP
    "filename": "slide",  # STAMP
}
_YES = frozenset({"yes", "y", "true", "1", "x", "benign"})
_NO = frozenset({"no", "n", "false", "0", "tumor", "tumour"})


def read_sheet(
    path: Path, *, columns: Mapping[str, str] | None = None, slide_folder: Path | None = None
) -> list[Case]:
    """The sheet's cases, in order. All its faults are reported at once.

    Args:
        columns: The sheet's own header for any of `COLUMNS`, `gleason` or `scanner`.
        slide_folder: Where to look for slides that the sheet names without a path or an
            extension, as STAMP's and CLAM's tables do. By default, beside the sheet.
    """
    own = {header: name for name, header in (columns or {}).items()}
    table = read_table(path, COLUMNS, aliases=_ALIASES, chosen=own)
    id_column = "case_id" if "case_id" in table.columns else "patient_id"
    if id_column not in table.columns:
        raise InputError(f"{path} has no case_id column; it has: {', '.join(table.columns)}")
    if not table.rows:
        raise InputError(f"{path} has a header but no cases")
    reader = _CaseReader(table, slide_folder)
    rows_by_case: dict[str, list[Row]] = {}
    for row in table.rows:
        if not is_missing(row[id_column]):
            rows_by_case.setdefault(row[id_column], []).append(row)
        else:
            reader.faults.append(f"row {row.line} has no {id_column}")
    cases = [reader.case(case_id, rows) for case_id, rows in rows_by_case.items()]
    refuse_faults(path, reader.faults)
    return cases


class _CaseReader:
    """Builds each case from its rows, and gathers faults as it goes."""

    def __init__(self, table: Table, slide_folder: Path | None) -> None:
        self.table = table
        self.faults: list[str] = []
        self._slide_folder = slide_folder
        self._slides_by_id: dict[Path, dict[str, list[Path]]] = {}
        self._carried = [column for column in table.columns if column not in COLUMNS]
        parsers: dict[str, Callable[[Row, str], object]] = {
            "patient_id": _text,
            "tumor_bam": self._reads,
            "normal_bam": self._reads,
            "label": read_label,
            "outside_result": read_test_result,
            "outside_method": _text,
        }
        self._parsers = {name: parse for name, parse in parsers.items() if name in table.columns}

    def case(self, case_id: str, rows: list[Row]) -> Case:
        fields = {column: self._agreed(case_id, rows, column) for column in self._parsers}
        if fields.get("normal_bam") and not fields.get("tumor_bam"):
            self.faults.append(f"row {rows[0].line}: case {case_id} has no tumor_bam")
        fields["patient_id"] = fields.get("patient_id") or case_id
        fields["tumor_percent"] = self._sequenced_percent(rows)
        slides = [entry for row in rows if (entry := self._checked(self._slide, row))]
        slides = [entry for place, entry in enumerate(slides) if entry not in slides[:place]]
        if slides:  # they alone must not decide a case that has another
            self.faults += [
                f"row {row.line} is that of a slide, but names no file"
                for row in rows
                if "slide" in self.table.columns and _lacks_its_slide(row)
            ]
        # A case's rows may differ in these, as when its slides come from two scanners.
        carried = {
            column: "; ".join(dict.fromkeys(row[column] for row in rows if row[column]))
            for column in self._carried
        }
        return Case(case_id=case_id, slides=tuple(slides), carried=carried, **fields)

    def _checked(self, parse: Callable[..., Any], row: Row, *column: str) -> Any:
        try:
            return parse(row, *column)
        except InputError as error:
            self.faults.append(str(error))
        except OSError as error:
            self.faults.append(f"row {row.line}: {describe(error)}")
        return None

    def _agreed(self, case_id: str, rows: list[Row], column: str) -> Any:
        """The one value that a case's rows give. It need stand on only one of them."""
        lines = {self._checked(self._parsers[column], row, column): row.line for row in rows}
        lines.pop(None, None)
        if len(lines) > 1:
            where = " and ".join(str(line) for line in lines.values())
            self.faults.append(f"rows {where} disagree on the {column} of case {case_id}")
        return next(iter(lines), None)

    def _reads(self, row: Row, column: str) -> Path | None:
        beside = self.table.file(row, column)
        # In MiMSI's case lists, paths are relative to the working directory.
        if beside and "tumor_id" in self.table.headers and not beside.exists():
            return self.table.file(row, column, within=Path())
        return beside

    def _sequenced_percent(self, rows: list[Row]) -> float | None:
        """Slides differ in tumour content: take that beside the reads, or else the least."""
        if "tumor_percent" not in self.table.columns:
            return None
        percents = [(row, self._checked(self._percent, row)) for row in rows]
        stated = [(not row["tumor_bam"], value) for row, value in percents if value is not None]
        return min(stated)[1] if stated else None

    def _percent(self, row: Row) -> float | None:
        column = "tumor_percent"
        percent = self.table.number(row, column)
        where = f"row {row.line}: {column} '{row[column]}'"
        if percent is not None and not 0 <= percent <= 100:
            raise InputError(f"{where} is not between 0 and 100")
        if percent is not None and 0 < percent < 1 and "%" not in row[column]:
            raise InputError(f"{where} may be a fraction; write 30 or 30% for three tenths")
        return percent

    def _slide(self, row: Row) -> SlideEntry | None:
        slide, tiles = self._slide_path(row), self.table.file(row, "tiles")
        path = slide or tiles
        if path is None:
            return None
        if slide and tiles:
            raise InputError(f"row {row.line} has both a slide and tiles; give each its own row")
        mpp = self.table.number(row, "mpp")
        if mpp is not None and not PLAUSIBLE_MPP[0] <= mpp <= PLAUSIBLE_MPP[1]:
            raise InputError(f"row {row.line}: mpp '{row['mpp']}' is not a plausible pixel size")
        benign = row["benign"].lower()
        if not (is_missing(benign) or benign in _YES | _NO):
            raise InputError(f"row {row.line}: benign '{row['benign']}' is neither yes nor no")
        return SlideEntry(
            slide_id=row["slide_id"] or (slide_id_of(path) if slide else path.name),
            path=slide_in_folder(path) if slide else path,
            is_tile_folder=slide is None,
            mpp=mpp,
            block=_text(row, "block"),
            benign=benign in _YES or row["gleason"].lower() == "benign",
            carried={column: row[column] for column in self._carried},
        )

    def _slide_path(self, row: Row) -> Path | None:
        # CLAM's tables name a slide by its ID alone.
        column = "slide" if {"slide", "tiles"} & set(self.table.columns) else "slide_id"
        path = self.table.file(row, column, within=self._slide_folder)
        if path is None or path.suffix.lower() in SLIDE_SUFFIXES or path.exists():
            return path
        if path.parent not in self._slides_by_id:
            found = self._slides_by_id[path.parent] = {}
            for file in path.parent.glob("*"):
                if file.suffix.lower() in SLIDE_SUFFIXES:
                    found.setdefault(slide_id_of(file), []).append(file)
        matches = self._slides_by_id[path.parent].get(path.name, [path])
        if len(matches) > 1:
            names = " or ".join(sorted(match.name for match in matches))
            raise InputError(f"row {row.line}: slide '{row[column]}' could be {names}")
        return matches[0]


def _lacks_its_slide(row: Row) -> bool:
    """As when a spreadsheet's look-up has failed, or the slide has not been scanned yet."""
    holds_more = ("slide", "tiles", "tumor_bam", "outside_result")
    describes_one = row["slide_id"] or row["block"] or row["slide"].startswith("#")
    return bool(describes_one) and all(is_missing(row[column]) for column in holds_more)


def _text(row: Row, column: str) -> str | None:
    return None if is_missing(row[column]) else row[column]
