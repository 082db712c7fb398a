"""The formats of `export`. Kept apart so that the command line can list them and start at once."""

from enum import StrEnum


class Format(StrEnum):
    REPORT = "report"
    QUPATH = "qupath"
    FHIR = "fhir"
