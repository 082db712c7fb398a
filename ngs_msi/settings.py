"""Settings of the sequencing assay. Each default has its one home here."""

from typing import Literal

from pydantic import Field

from msi_core.records import Record

RULES_VERSION = 5
"""In every call's key. Raise it when a change of code, such as a new check, moves calls."""

Encoding = Literal["default", "mimsi"]


class ReadSettings(Record):
    """How reads become a call. The network's depth and pooling belong to its bundle."""

    # "mimsi" feeds the network as MiMSI 0.4.1 does, faults included: docs/sequencing-model.md.
    # "default" gives way to the encoding that a model was trained with.
    encoding: Encoding = "default"
    resamples: int = Field(default=10, ge=2, le=1000)  # Ziegler et al.
    confidence: float = Field(default=0.95, gt=0.5, lt=1)  # Ziegler et al.
    seed: int = Field(default=0, ge=0)
    min_loci: int = Field(default=50, ge=1)  # from `study loci`; see docs/studies.md
    min_tumor_percent: float = Field(default=10, ge=0, le=100)  # below it, MSS is not trusted
    stable_below_percent: float = Field(default=3, ge=0, le=100)  # Ziegler et al., MSIsensor
    unstable_above_percent: float = Field(default=10, ge=0, le=100)  # the same
    # The network takes extra stutter in the tumour for instability; in the normal, it hides some.
    max_tumor_stutter_ratio: float = Field(default=1.25, gt=1)
    max_normal_stutter_ratio: float = Field(default=1.5, gt=1)
    # Past this, the sum of shortened repeats over all loci withholds MSS (docs/sequencing-call.md).
    max_shortening_z: float = Field(default=2.5, gt=0)
