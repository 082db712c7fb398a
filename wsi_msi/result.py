"""What is known about a slide once it has been examined."""

from enum import StrEnum
from typing import Literal

from pydantic import Field

from msi_core.pooling import BagSummary
from msi_core.records import Record
from wsi_msi.settings import WHITE_GLASS, Triple

SlideStatus = Literal["scored", "not_assessable", "failed"]


class Cause(StrEnum):
    """Why a slide is `not_assessable`."""

    TOO_COARSE = "too_coarse"
    NOT_HE = "not_he"
    BLANK = "blank"
    TOO_LITTLE_TISSUE = "too_little_tissue"
    OUT_OF_FOCUS = "out_of_focus"


class Drop(StrEnum):
    """Why a tile is not scored."""

    GLASS = "glass"
    MARKER = "marker"
    BLURRED = "blurred"
    UNREADABLE = "unreadable"


class SlideResult(Record):
    """One slide's outcome. The score follows from `bag` and the model's calibration."""

    status: SlideStatus
    cause: Cause | None = None
    reason: str = ""
    """Why there is no score or, beside a score, what to bear in mind."""
    bag: BagSummary | None = None
    numeric_path: str | None = None
    tissue_mm2: float | None = None
    marker_mm2: float | None = None
    tiles: int = 0
    """In the bag."""
    unsampled: int = 0
    """Tiles that were not needed to fill the bag."""
    dropped: dict[str, int] = Field(default_factory=dict)
    """The rest of the grid, by reason."""
    tissue_unscored: bool = False
    """Tissue is here that no score surely speaks for, so its case cannot be called low risk."""
    traits: dict[str, float] = Field(default_factory=dict)
    size: tuple[int, int] | None = None
    """Width and height in level-0 pixels."""
    origin: tuple[int, int] = (0, 0)
    """The corner of the scanned area, from which QuPath counts."""
    mpp: float | None = None
    glass: Triple = WHITE_GLASS
    """The colour of its bare glass."""
    warmth: float | None = None
    """How much more blue than red its tissue usually absorbs."""
    vendor: str | None = None
    icc: str | None = None
    """Where the profile came from: `embedded`, `settings`, `none` or `damaged`."""
    synthetic: bool = False

    @property
    def is_approximate(self) -> bool:
        """Whether it was scored on a fast path, and so may differ a little from float32."""
        return self.numeric_path is not None and not self.numeric_path.endswith("float32")
