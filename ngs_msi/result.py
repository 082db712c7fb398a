"""The result of one tumour and normal pair, its row in ngs.csv, and its evidence's names."""

from typing import Literal

from pydantic import Field

from msi_core.records import Record

Call = Literal["MSI-H", "MSS", "indeterminate", "not_assessable", "failed"]
LengthClass = Literal["stable", "borderline", "unstable"]
TABLE, LENGTHS_PLOT, READS_PLOT = EVIDENCE_FILES = ("loci.csv", "lengths.png", "reads.png")


class ReadResult(Record):
    """A call with its reason. A figure that could not be measured is None, never zero."""

    call: Call
    reason: str
    score: float | None = None
    ci_low: float | None = None
    ci_high: float | None = None
    loci_used: int | None = None
    unstable_percent: float | None = None
    length_class: LengthClass | None = None
    loci_tested: int | None = None  # by the length test, which needs less depth than the network
    shortening_z: float | None = None  # the evidence for dilute instability, over all those loci
    tumor_depth: float | None = None  # median spanning reads at the loci that have any
    normal_depth: float | None = None
    tumor_stutter_percent: float | None = None  # reads one repeat off a homozygous allele
    normal_stutter_percent: float | None = None
    model: str = ""
    panel: str = ""  # what the weights were trained on
    encoding: str = ""
    numeric_path: str = ""
    synthetic: bool = False  # simulated reads, or a model trained on them
    loci_lost: dict[str, int] = Field(default_factory=dict)
    """By filter. With `loci_used`, they add up to the list."""
    reads_dropped: dict[str, int] = Field(default_factory=dict)
    """Spanning reads that were left out, by sample and cause."""


_COUNTS = ("loci_lost", "reads_dropped")
NGS_COLUMNS = ("case_id", *(name for name in ReadResult.model_fields if name not in _COUNTS))


def ngs_row(case_id: str, result: ReadResult) -> dict[str, object]:
    """The case's row in ngs.csv, keyed by NGS_COLUMNS."""
    return {"case_id": case_id, **result.model_dump(exclude=set(_COUNTS))}
