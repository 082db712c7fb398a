"""The settings of `run` and `segment`: one key each in a `--config` file."""

import difflib
from typing import Any, Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, field_validator

from msi_core.records import Record
from msi_core.runtime import Device, Precision
from msi_core.settings import ModelName, SettingsPath
from msi_screen.cases import SlideEntry
from msi_screen.columns import NAMEABLE
from ngs_msi.settings import ReadSettings
from wsi_msi.settings import Mpp, SlideHints
from wsi_msi.stain_names import names_another_stain


class Cluster(Record):
    """A Dask cluster that the run starts through a batch system, and stops when it ends."""

    kind: Literal["slurm", "pbs", "lsf", "sge", "htcondor"]
    jobs: PositiveInt
    """The most batch jobs at a time. Jobs that reach their wall time are replaced."""
    options: dict[str, Any]
    """Passed to dask-jobqueue's cluster class: `cores`, `memory`, `queue` and so on."""


class RunSettings(Record):
    """Command-line options overrule these."""

    model: ModelName = "starter"
    """A bundle's folder or a model's name."""
    segmenter: ModelName = "segmenter"
    mpp: Mpp | None = None
    """For slides that state no plausible pixel size."""
    icc_profiles: dict[str, SettingsPath] = Field(default_factory=dict)
    pictures: Literal["always", "on_demand"] = "always"

    columns: dict[str, str] = Field(default_factory=dict)
    slide_folder: SettingsPath | None = None
    clinical_table: SettingsPath | None = None

    reads_model: ModelName | None = None
    loci: SettingsPath | None = None
    reference: SettingsPath | None = None
    reads: ReadSettings = Field(default_factory=ReadSettings)

    capacity: NonNegativeInt | None = None
    audit_share: float = Field(0.0, ge=0, le=1)
    audit_seed: int = 0

    workers: PositiveInt | None = Field(None, le=128)
    threads: PositiveInt | None = Field(None, le=1024)
    device: Device = "auto"
    precision: Precision = "auto"
    timeout_s: PositiveFloat = 1800
    """For one slide or one pair of read files."""
    max_attempts: PositiveInt = 3
    scheduler: str | None = None
    cluster: Cluster | None = None

    @field_validator("columns")
    @classmethod
    def _known_columns(cls, columns: dict[str, str]) -> dict[str, str]:
        for name in columns:
            if name not in NAMEABLE:
                (nearest,) = difflib.get_close_matches(name.lower(), NAMEABLE, n=1, cutoff=0)
                raise ValueError(
                    f"'{name}' is not one of our columns; did you mean '{nearest}'? "
                    "Write ours first, then the sheet's header: {case_id: Accession}"
                )
        return columns

    def hints_for(self, slide: SlideEntry) -> SlideHints:
        """What these settings and the sheet say about one slide."""
        stain = slide.carried.get("stain", "")
        return SlideHints(
            mpp=slide.mpp,
            fallback_mpp=self.mpp,
            other_stain=stain if names_another_stain(stain) else None,
            scanner=slide.carried.get("scanner") if self.icc_profiles else None,
            icc_profiles=self.icc_profiles,
        )
