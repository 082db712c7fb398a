"""Reads a case sheet into cases."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import filterfalse
from pathlib import Path
from typing import Any

from msi_core.errors import InputError, describe, listed, refuse_faults
from msi_core.grids import Limits
from msi_core.labels import read_label, read_test_result
from msi_core.numerals import parse_number
from msi_core.tables import Row, Table, is_missing, read_table
from msi_core.text import plain_text
from msi_screen.cases import Case, SlideEntry
from msi_screen.columns import ALIASES, COLUMNS, FILE_COLUMNS, ID_COLUMNS, NAMEABLE, PURITY
from msi_screen.slide_lookup import SlideLookup
from wsi_msi.formats import slide_id_of
from wsi_msi.identity import slide_in_folder
from wsi_msi.settings import PLAUSIBLE_MPP

# A run holds every case in memory, with each cell for both the case and its slide.
LIMITS = Limits(rows=1_000_000, cells=20_000_000, text_mb=200)

_YES = frozenset({"yes", "y", "true", "1", "1.0", "x", "benign"})
_NO = frozenset({"no", "n", "false", "0", "0.0", "tumor", "tumour"})
_SLIDE_COLUMNS = frozenset({"slide", "slide_id", "tiles"})
_READS = ("tumor_bam", "normal_bam")
_CLINICAL_FIELDS = ("label", "outside_result", "outside_method", "tumor_percent", *_READS)


def read_sheet(
    path: Path | str,
    *,
    columns: Mapping[str, str] | None = None,
    slide_folder: Path | None = None,
    clinical_table: Path | None = None,
    check: Callable[[Sequence[Case]], list[str]] | None = None,
    slides: bool = True,
) -> list[Case]:
    """The sheet's cases, in order. All its faults are reported at once.

    Args:
        columns: The sheet's own header for any of `columns.NAMEABLE`.
        slide_folder: Where to look for slides that the sheet names without a path or an
            extension, as STAMP's and CLAM's tables do. By default, beside the sheet.
        clinical_table: Labels and other columns by patient or case, as STAMP keeps them.
        check: Finds more faults in the cases, to be reported with the rest.
        slides: False passes over the slides, which then need not be on this machine.
    """
    sheet = _Sheet(Path(path), columns or {}, slide_folder, unread=() if slides else _SLIDE_COLUMNS)
    clinical = None
    if clinical_table:
        clinical = _Sheet(clinical_table, columns or {}, unread=_SLIDE_COLUMNS)
    sheet.require_chosen_columns(clinical)
    cases = sheet.cases(sheet.id_column())
    if clinical:
        cases = _with_clinical(cases, sheet, clinical)
    refuse_faults(path, sheet.faults + (check(cases) if check else []))
    return cases


def read_labels(path: Path | str, *, columns: Mapping[str, str] | None = None) -> list[Case]:
    """A sheet's cases without their files, which need not be on this machine."""
    sheet = _Sheet(Path(path), columns or {}, unread=FILE_COLUMNS)
    cases = sheet.cases(sheet.id_column())
    refuse_faults(path, sheet.faults)
    return cases


def _with_clinical(cases: list[Case], sheet: _Sheet, clinical: _Sheet) -> list[Case]:
    """Fill in what the sheet does not say. The clinical table may hold other patients too."""
    key = clinical.id_column(prefer=sheet.id_column())
    case_counts = Counter(getattr(case, key) for case in cases)
    known = {case.case_id: case for case in clinical.cases(key, only=case_counts)}
    sheet.faults += [f"in {clinical.table.path}, {fault}" for fault in clinical.faults]
    if not known:
        sheet.faults.append(f"{clinical.table.path} has none of its values of {key}")
    sheet.faults += [
        f"patient {name} has several cases but one tumor_bam; put it in the sheet, beside its case"
        for name, other in known.items()
        if other.tumor_bam and case_counts[name] > 1
    ]

    def joined(case: Case, other: Case) -> Case:
        fields = {}
        for name in _CLINICAL_FIELDS:
            ours, theirs = getattr(case, name), getattr(other, name)
            fields[name] = theirs if ours is None else ours
            if None not in (ours, theirs) and ours != theirs:
                sheet.faults.append(f"case {case.case_id} has another {name} in the clinical table")
        if "patient_id" not in sheet.table.cells:
            fields["patient_id"] = other.patient_id
        # A patient's stain is that of some test, not of each of their slides.
        shared = {name: text for name, text in other.carried.items() if name != "stain"}
        slides = tuple(replace(s, carried=_filled(s.carried, shared)) for s in case.slides)
        return replace(case, slides=slides, carried=_filled(case.carried, other.carried), **fields)

    others = [known.get(getattr(case, key)) for case in cases]
    return [joined(c, other) if other else c for c, other in zip(cases, others, strict=True)]


def _filled(cells: dict[str, str], others: dict[str, str]) -> dict[str, str]:
    return cells | {name: text for name, text in others.items() if is_missing(cells.get(name, ""))}


class _Sheet:
    """Builds each case from its rows, and gathers faults as it goes."""

    def __init__(
        self,
        path: Path,
        chosen: Mapping[str, str],
        slide_folder: Path | None = None,
        *,
        unread: Collection[str] = (),
    ) -> None:
        self.faults: list[str] = []
        self.table: Table = read_table(
            path,
            NAMEABLE,
            ids=ID_COLUMNS,
            aliases=ALIASES,
            chosen=chosen,
            faults=self.faults,
            limits=LIMITS,
        )
        self._chosen = chosen
        self._slide_folder = slide_folder
        self._lookup = SlideLookup(slide_folder)
        self._read = set(self.table.cells) - set(unread)
        self._slide_columns = self._read & _SLIDE_COLUMNS
        # CLAM's tables name a slide by its ID alone.
        self._file_column = "slide_id" if self._slide_columns == {"slide_id"} else "slide"
        self._carried = [column for column in self.table.cells if column not in COLUMNS]
        parsers: dict[str, Callable[[Row, str], object]] = {
            "patient_id": Row.identifier,
            "tumor_bam": self._reads,
            "normal_bam": self._reads,
            "label": read_label,
            "outside_result": read_test_result,
            "outside_method": _text,
        }
        self._parsers = {name: parse for name, parse in parsers.items() if name in self._read}

    def require_chosen_columns(self, clinical: _Sheet | None) -> None:
        tables = [sheet.table for sheet in (self, clinical) if sheet]
        for header in self._chosen.values():
            if not any(table.has_header(header) for table in tables):
                lack = f"neither it nor {clinical.table.path} has a" if clinical else "it has no"
                self.faults.append(f"{lack} column '{header}', which the settings name")

    def id_column(self, prefer: str = "case_id") -> str:
        """The column that tells cases apart. Without case IDs, each patient is a case."""
        present = [name for name in (prefer, "case_id", "patient_id") if name in self.table.cells]
        if not present:
            self.faults.append(
                f"it has no case_id column; rename one of {', '.join(self.table.columns)}, "
                "or name it in the setting `columns: {case_id: HEADER}`"
            )
            refuse_faults(self.table.path, self.faults)
        return present[0]

    def cases(self, id_column: str, only: Collection[str] | None = None) -> list[Case]:
        """With `only`, rows of other IDs are passed over. A spoilt ID might be anyone's."""
        if not self.table.rows and not self.faults:
            self.faults.append("it has a header but no cases")
        rows_by_case: dict[str, list[Row]] = {}
        nameless = []
        for row in self.table.rows:
            case_id = self._checked(Row.identifier, row, id_column)
            if only is not None and case_id not in only:
                continue
            if is_missing(row[id_column]):
                written = f" ('{case_id}' means not known)" if case_id else ""
                self.faults.append(f"row {row.line} has no {id_column}{written}")
            if case_id:
                rows_by_case.setdefault(case_id, []).append(row)
            else:
                nameless.append(row)
        cases = [self._case(case_id, rows) for case_id, rows in rows_by_case.items()]
        for row in nameless:  # for their other faults
            self._case(f"in row {row.line}", [row])
        self.faults[:] = dict.fromkeys(self.faults)
        return cases

    def _case(self, case_id: str, rows: list[Row]) -> Case:
        fields = {column: self._agreed(case_id, rows, column) for column in self._parsers}
        if fields.get("normal_bam") and all(is_missing(row["tumor_bam"]) for row in rows):
            self.faults.append(f"row {rows[0].line}: case {case_id} has no tumor_bam")
        fields["patient_id"] = fields.get("patient_id") or case_id
        fields["tumor_percent"] = self._sequenced_percent(rows)
        slides = [entry for row in rows if (entry := self._checked(self._slide, row))]
        slides = _without_repeats(slides)
        if slides:  # They alone must not decide a case whose other slide a look-up has lost.
            self.faults += [
                f"row {row.line} names no file, though case {case_id} has slides in other rows; "
                "name its slide, or delete the row"
                for row in self._idle_rows(rows)
            ]
        # A case's rows may differ in these, as when its slides come from two scanners.
        carried = {column: _distinct([row[column] for row in rows]) for column in self._carried}
        return Case(case_id=case_id, slides=tuple(slides), carried=carried, **fields)

    def _idle_rows(self, rows: list[Row]) -> Iterator[Row]:
        """Those with no slide, and no reads or result but what the slides' rows have too."""
        bare = list(filter(self._is_bare, rows))
        if not bare:
            return
        others = list(filterfalse(self._is_bare, rows))
        given = {column: {row[column] for row in others} for column in (*_READS, "outside_result")}
        for row in bare:
            if all(is_missing(row[column]) or row[column] in given[column] for column in given):
                yield row

    def _is_bare(self, row: Row) -> bool:
        return is_missing(row[self._file_column]) and is_missing(row["tiles"])

    def _checked(self, parse: Callable[..., Any], row: Row, *column: str) -> Any:
        try:
            return parse(row, *column)
        except (InputError, OSError) as error:
            fault, where = describe(error), f"row {row.line}"
            self.faults.append(fault if fault.startswith(where) else f"{where}: {fault}")
        return None

    def _agreed(self, case_id: str, rows: list[Row], column: str) -> Any:
        """The one value that a case's rows give. It need stand on only one of them."""
        lines = {self._checked(self._parsers[column], row, column): row.line for row in rows}
        lines.pop(None, None)
        if len(lines) > 1:
            where = listed(lines.values())
            self.faults.append(f"rows {where} disagree on the {column} of case {case_id}")
        return next(iter(lines), None)

    def _reads(self, row: Row, column: str) -> Path | None:
        beside = self.table.file(row, column)
        # In MiMSI's case lists, paths are relative to the working directory.
        if beside and not beside.exists() and self.table.has_header("tumor_id"):
            return self.table.file(row, column, within=Path())
        return beside

    def _sequenced_percent(self, rows: list[Row]) -> float | None:
        """Slides differ in tumour content: take that beside the reads, or else the least."""
        if "tumor_percent" not in self._read:
            return None
        stated = [
            (is_missing(row["tumor_bam"]), percent)
            for row in rows
            if (percent := self._checked(self._percent, row, "tumor_percent")) is not None
        ]
        return min(stated)[1] if stated else None

    @cached_property
    def _purity_is_fraction(self) -> bool:
        numbers = map(parse_number, self.table.column("tumor_percent"))
        return any(map(self.table.has_header, PURITY)) and all((n or 0) <= 1 for n in numbers)

    def _percent(self, row: Row, column: str) -> float | None:
        percent = self.table.number(row, column)
        if percent is None:
            return None
        if "%" in row[column] or self._purity_is_fraction:
            percent = round(100 * percent, 9)
        elif 0 < percent < 1:
            raise row.fault(column, "may be a fraction; write 30 or 30% for three tenths")
        if not 0 <= percent <= 100:
            raise row.fault(column, "is not between 0 and 100")
        return percent

    def _mpp(self, row: Row) -> float | None:
        mpp = self.table.number(row, "mpp") if row["mpp"] else None
        if mpp is not None and not PLAUSIBLE_MPP[0] <= mpp <= PLAUSIBLE_MPP[1]:
            raise row.fault("mpp", "is not a plausible pixel size in microns")
        return mpp

    def _slide(self, row: Row) -> SlideEntry | None:
        if all(is_missing(row[column]) for column in self._slide_columns):
            return None
        slide = self._checked(self._slide_path, row)
        tiles = self._checked(self.table.file, row, "tiles")
        mpp, benign = self._checked(self._mpp, row), self._checked(_is_benign, row)
        slide_id = row.identifier("slide_id")
        if slide and tiles:
            raise InputError(f"row {row.line} has both a slide and tiles; give each its own row")
        if not (slide or tiles):
            return None
        return SlideEntry(
            slide_id=slide_id or plain_text(slide_id_of(slide) if slide else tiles.name),
            path=slide_in_folder(slide) if slide else tiles,
            is_tile_folder=slide is None,
            mpp=mpp,
            block=_text(row, "block"),
            benign=bool(benign),
            carried={column: row[column] for column in self._carried},
        )

    def _slide_path(self, row: Row) -> Path | None:
        column = self._file_column
        path = self.table.file(row, column, within=self._slide_folder)
        if path is None:
            return None
        files = self._lookup.candidates(path)
        if len(files) > 1:
            names = (str(file.relative_to(path.parent)) for file in files)
            raise row.fault(column, f"could be {' or '.join(names)}")
        return files[0]


def _without_repeats(slides: list[SlideEntry]) -> list[SlideEntry]:
    """A row may stand twice. Entries cannot be hashed whole, since they hold a dictionary."""
    if len(slides) < 2:
        return slides
    distinct = {
        (s.slide_id, s.path, s.is_tile_folder, s.mpp, s.block, s.benign, *s.carried.values()): s
        for s in slides
    }
    return list(distinct.values())


def _is_benign(row: Row) -> bool:
    word = row["benign"].lower()
    if not (is_missing(word) or word in _YES or word in _NO):
        raise row.fault("benign", "is neither yes nor no")
    return word in _YES or row["gleason"].lower() == "benign"


def _distinct(cells: list[str]) -> str:
    """Each value once, whatever its letter case. `NA` gives way to a value."""
    if len(cells) == 1:
        return cells[0]
    firsts: dict[str, str] = {}
    for cell in [cell for cell in cells if not is_missing(cell)] or cells[:1]:
        firsts.setdefault(cell.casefold(), cell)
    return "; ".join(firsts.values())


def _text(row: Row, column: str) -> str | None:
    return None if is_missing(row[column]) else row[column]
