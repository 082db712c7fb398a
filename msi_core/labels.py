"""The one table of spellings for a case's MSI status."""

import re
from enum import StrEnum

from msi_core.errors import InputError
from msi_core.tables import Row, is_missing


class Label(StrEnum):
    """A known MSI status. Only the first two are trained on or evaluated."""

    MSI_H = "MSI-H"
    MSS = "MSS"
    EQUIVOCAL = "equivocal"


_SPELLINGS = {
    Label.MSI_H: "msih msi msihigh high unstable dmmr mmrd positive pos true yes 1 +1 1.0 1,0",
    Label.MSS: "mss nonmsih nonmsi stable msistable pmmr mmrp negative neg false no 0 0.0 0,0 -1",
    Label.EQUIVOCAL: "msil msilow low equivocal indeterminate msiind inconclusive undetermined",
}
_LABELS = {word: label for label, words in _SPELLINGS.items() for word in words.split()}


def read_label(row: Row, column: str = "label") -> Label | None:
    """A cell as a label, or None if it is missing. An unknown spelling is an error."""
    text = row[column]
    if is_missing(text) or text.lower() == "unknown":
        return None
    # Separators go only between letters: "MSI-" and "-1" do not mean "MSI" and "1".
    word = re.sub(r"(?<=[a-z])[\s_\-–]+(?=[a-z])", "", text.lower())
    if word not in _LABELS:
        raise InputError(
            f"row {row.line}: {column} '{text}' is not a known status; "
            "write MSI-H, MSS or equivocal, or leave it blank"
        )
    return _LABELS[word]
