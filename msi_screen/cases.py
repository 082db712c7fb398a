"""A case and its slides, as the user described them.

They are slotted dataclasses, at half a `Record`'s size, since a run holds an archive of them.
"""

from pathlib import Path

from pydantic import Field
from pydantic.dataclasses import dataclass

from msi_core.labels import Label


@dataclass(frozen=True, slots=True, kw_only=True)
class SlideEntry:
    """A slide, or a folder of ready tiles."""

    slide_id: str
    path: Path
    is_tile_folder: bool = False
    mpp: float | None = None
    block: str | None = None
    benign: bool = False
    """The sheet says that it holds no tumour, so it stays out of the case's bag."""
    carried: dict[str, str] = Field(default_factory=dict)
    """The other columns of its row, such as `scanner`."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Case:
    """One specimen of one patient: what is ranked, sequenced and reviewed."""

    case_id: str
    patient_id: str
    slides: tuple[SlideEntry, ...] = ()
    tumor_bam: Path | None = None
    normal_bam: Path | None = None
    tumor_percent: float | None = None
    label: Label | None = None
    """The truth for training and evaluation. It plays no part in screening."""
    outside_result: Label | None = None
    """An IHC, PCR or vendor result, which closes the case."""
    outside_method: str | None = None
    carried: dict[str, str] = Field(default_factory=dict)
    """The sheet's other columns, such as `gleason`."""
