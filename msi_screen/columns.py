"""The columns of case sheets and score tables, and the other headers by which they go."""

from collections.abc import Mapping

from msi_core.headers import column_key
from msi_core.tables import is_missing

FILE_COLUMNS = ("slide", "slide_id", "tiles", "tumor_bam", "normal_bam")
ID_COLUMNS = ("case_id", "patient_id", *FILE_COLUMNS)
"""Those that say whose a row is, foremost first."""
COLUMNS = (
    *("case_id", *FILE_COLUMNS, "label", "mpp", "patient_id", "block", "benign"),
    *("tumor_percent", "outside_result", "outside_method"),
)
"""Those that a case is built from. Any other is carried to the results as text."""

CLINICAL = {
    "gleason": "Gleason score",
    "grade_group": "Grade group",
    "procedure": "Procedure",
    "scanner": "Scanner",
    "tissue_mm2": "Tissue area (mm²)",
    "tumor_percent": "Tumour purity",
    "age": "Age",
    "site": "Site",
    "stage": "Stage",
    "histology": "Histology",
    "race": "Race",
}
"""Those that `evaluate` analyses unasked, most important first, with their titles."""

NAMEABLE = tuple(dict.fromkeys([*COLUMNS, *CLINICAL, "stain"]))
"""Those for which the `columns` setting can name a header."""

_TUMOUR = ("tumor", "tumour")
PURITY = ("purity", *(f"{t}_{word}" for word in ("purity", "fraction") for t in _TUMOUR))
"""Under these headers, tumour content may also be a fraction."""
_CONTENT = (*(f"{t}_{word}" for word in ("content", "cellularity") for t in _TUMOUR), *PURITY)
# A header's `%` is read as "percent".
_CONTENT_IN_PERCENT = tuple(
    header
    for what in (*_TUMOUR, "tumor_percent", "tumor_cells", "tumor_nuclei", *_CONTENT)
    for unit in ("percent", "percentage", "pct")
    for header in (f"{what}_{unit}", f"{unit}_{what}")
)

_OTHER_HEADERS = {
    "case_id": ("case", "tumor_id"),  # The last is MiMSI's.
    "patient_id": ("patient",),  # STAMP's, like `filename`
    "slide": ("slide_path", "slide_file", "filename", "wsi"),
    "tumor_bam": ("tumour_bam",),
    "mpp": ("mpp_µm", "mpp_um", "mpp_µm_px", "mpp_um_px", "microns_per_pixel"),
    "tumor_percent": (*_CONTENT_IN_PERCENT, *_CONTENT),
    "gleason": ("gleason_score", "total_gleason", "gleason_sum", "gleason_grade"),
    "grade_group": ("isup", "isup_grade", "isup_grade_group", "gleason_grade_group"),
    "procedure": ("procedure_type",),
    "scanner": ("scanner_make",),
    "stain": ("stain_type", "stain_name"),
    "tissue_mm2": ("tissue_area", "tissue_area_mm2", "tissue_area_mm²"),
    "age": ("age_years",),
}
ALIASES = {header: name for name, headers in _OTHER_HEADERS.items() for header in headers}


def carried_cell(carried: Mapping[str, str], column: str) -> str:
    """A case's or slide's value in a column that the user names, by any header; or blank."""
    key = column_key(column)
    text = carried.get(key, carried.get(ALIASES.get(key, key), ""))
    return "" if is_missing(text) else text
