"""What a reads bundle says about its networks, readable without torch."""

from typing import Literal

from pydantic import Field, PositiveInt

from msi_core.records import Record
from ngs_msi.loci import MAX_LOCUS_BP
from ngs_msi.settings import Encoding

MIMSI_ORIGIN = "MiMSI (Ziegler et al.)"
STAGE_ONE_BLOCKS = 2  # the third block halves the maps and widens them


class Architecture(Record):
    """The sizes of the network. The defaults are MiMSI's 200X attention model."""

    reads: int = Field(default=100, ge=2, le=200, multiple_of=2)
    """Rows for each sample: 50, 100, 150 and 200 are the paper's 100X to 400X."""
    pooling: Literal["attention", "mean"] = "attention"
    columns: int = Field(default=MAX_LOCUS_BP, ge=4, le=MAX_LOCUS_BP, multiple_of=4)
    stem: PositiveInt = 32
    trunk: PositiveInt = 64
    hidden: tuple[PositiveInt, ...] = Field((32, 32, 64, 64, 64, 64), min_length=3)
    """The channels inside each residual block."""
    dense: PositiveInt = 512
    embedding: PositiveInt = 512
    ranks: dict[str, PositiveInt] = Field(default_factory=dict)
    """In a slim copy: the layers that are split in two, each with the channels in between."""
    is_sideways: bool = False
    """In a slim copy: the convolutions take rows for columns."""


class SlimNetwork(Record):
    """A copy of the network that leaves out what barely reaches the logits."""

    name: str
    architecture: Architecture
    max_locus_bp: PositiveInt


class ReadsModel(Record):
    """The assay's part of `model.json`."""

    architecture: Architecture
    slim: tuple[SlimNetwork, ...] = ()
    """Narrowest first. If there are any, the last takes every locus."""
    panel: str
    """The assay whose reads the weights were trained on."""
    origin: str
    licence: str = ""
    encoding: Encoding | None = None
    """The one that `train ngs` used. MiMSI's own weights take either."""
    validation: dict[str, float] = Field(default_factory=dict)

    @property
    def doubt_of_mss(self) -> str | None:
        """Why this model may not rule MSI out, if it may not. MiMSI's validation is its paper."""
        if not self.validation and self.origin.startswith(MIMSI_ORIGIN):
            return None
        if not {"auc_low", "sensitivity"} <= self.validation.keys():
            return "this model records no validation that lets it rule MSI out"
        if (low := self.validation["auc_low"]) <= 0.5:
            return f"this model may be no better than chance (its AUC's interval reaches {low:.2f})"
        if self.validation["sensitivity"] <= 0.5:
            return "this model missed at least half of its held-out MSI-H cases"
        return None
