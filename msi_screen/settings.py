"""The settings of `run`, `segment` and `confirm`: one key each in a `--config` file."""

import difflib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Literal

from pydantic import (
    BaseModel,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from msi_core.records import Record
from msi_core.runtime import Compute, Device, Precision
from msi_core.settings import ModelName, SettingsPath
from msi_core.threads import usable_cores
from msi_screen.cases import Case, SlideEntry
from msi_screen.columns import NAMEABLE
from ngs_msi.settings import ReadSettings
from wsi_msi.settings import Mpp, SlideHints
from wsi_msi.stain_names import names_another_stain, names_he


class _TypedOptions(BaseModel):
    """Those of dask-jobqueue's options that are numbers or switches."""

    cores: PositiveInt | None = None
    processes: PositiveInt | None = None
    job_cpu: PositiveInt | None = None
    ncpus: PositiveInt | None = None
    nanny: bool | None = None
    use_stdin: bool | None = None


class Cluster(Record):
    """A Dask cluster that the run starts through a batch system, and stops when it ends."""

    kind: Literal["slurm", "pbs", "lsf", "sge", "htcondor"]
    jobs: PositiveInt
    """The most batch jobs at a time. Jobs that reach their wall time are replaced."""
    options: dict[str, Any]
    """Passed to dask-jobqueue's cluster class: `cores`, `memory`, `queue` and so on."""

    @field_validator("options")
    @classmethod
    def _read_by_type(cls, options: dict[str, Any]) -> dict[str, Any]:
        """Dask converts no text, and so would take `nanny: no` for true."""
        return options | _TypedOptions.model_validate(options).model_dump(exclude_unset=True)


class SheetSettings(Record):
    """How a case sheet is read, by every command that takes one."""

    columns: dict[str, str] = Field(default_factory=dict)
    slide_folder: SettingsPath | None = None
    clinical_table: SettingsPath | None = None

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

    def read_cases(
        self,
        sheet: Path | str,
        check: Callable[[Sequence[Case]], list[str]] | None = None,
        *,
        slides: bool = True,
    ) -> list[Case]:
        """`read_sheet`, with these settings."""
        from msi_screen.sheet import read_sheet  # here, since one pair of reads has no sheet

        return read_sheet(
            sheet,
            columns=self.columns,
            slide_folder=self.slide_folder,
            clinical_table=self.clinical_table,
            check=check,
            slides=slides,
        )


class WorkSettings(Record):
    """Where a batch's tasks are performed, with what, and for how long."""

    workers: PositiveInt | None = Field(None, le=128)
    threads: PositiveInt | None = Field(None, le=1024)
    device: Device = "auto"
    precision: Precision = "auto"
    timeout_s: PositiveFloat = 1800
    """For one slide or one pair of read files."""
    scheduler: str | None = None
    cluster: Cluster | None = None

    @property
    def compute(self) -> Compute:
        """For a command that works in its own process, with a thread in place of each worker."""
        threads = self.threads or self.workers or usable_cores()
        return Compute(threads=threads, device=self.device, precision=self.precision)


class ConfirmSettings(ReadSettings, SheetSettings, WorkSettings):
    """The content of a `--config` file of `confirm` or of a study of reads."""

    @model_validator(mode="before")
    @classmethod
    def _not_those_of_run(cls, values: dict[str, object]) -> dict[str, object]:
        of_run = RunSettings.model_fields.keys() - cls.model_fields.keys()
        if strays := sorted(of_run & values.keys()):
            raise ValueError(
                f"only `run` takes {', '.join(strays)}. Here, write the keys of `reads` at the top "
                "level, and give --loci, --reference and --model as options"
            )
        return values

    @property
    def reads(self) -> ReadSettings:
        """Those that decide a call."""
        return ReadSettings(**self.model_dump(include=set(ReadSettings.model_fields)))


class RunSettings(SheetSettings, WorkSettings):
    """Command-line options overrule these."""

    model: ModelName = "starter"
    """A bundle's folder or a model's name."""
    segmenter: ModelName = "segmenter"
    mpp: Mpp | None = None
    """For slides that state no plausible pixel size."""
    icc_profiles: dict[str, SettingsPath] = Field(default_factory=dict)
    pictures: Literal["always", "on_demand"] = "always"

    reads_model: ModelName | None = None
    loci: SettingsPath | None = None
    reference: SettingsPath | None = None
    reads: ReadSettings = Field(default_factory=ReadSettings)

    capacity: NonNegativeInt | None = None
    audit_share: float = Field(0.0, ge=0, le=1)
    audit_seed: int = 0

    max_attempts: PositiveInt = 3

    def hints_for(self, slide: SlideEntry) -> SlideHints:
        """What these settings and the sheet say about one slide."""
        stain = slide.carried.get("stain", "")
        return SlideHints(
            mpp=slide.mpp,
            fallback_mpp=self.mpp,
            other_stain=stain if names_another_stain(stain) else None,
            known_he=names_he(stain),
            scanner=slide.carried.get("scanner") if self.icc_profiles else None,
            icc_profiles=self.icc_profiles,
        )
