"""The JSON files of a run folder."""

from pathlib import Path
from typing import Any

from pydantic import ConfigDict, Field

from msi_core.fingerprint import digest
from msi_core.records import Record
from msi_core.resources import VERSION
from msi_screen.cases import Case
from msi_screen.settings import RunSettings
from ngs_msi.result import ReadResult
from wsi_msi.model import SlideModel
from wsi_msi.result import SlideResult

FORMAT_VERSION = 1

type AssayResult = SlideResult | ReadResult


class ModelCopy(Record):
    """The slide model less its weights, so that a run can be read where the bundle is not."""

    name: str
    folder: Path
    checksum: str
    synthetic: bool
    spec: SlideModel


class Manifest(Record):
    """`run.json`: what the latest `run` was asked to do."""

    format_version: int = FORMAT_VERSION
    product_version: str = VERSION
    model: ModelCopy
    settings: RunSettings
    cases: tuple[Case, ...]
    slide_keys: dict[str, str]
    """For each slide, the key that its stored result must have to count."""
    read_keys: dict[str, str]
    """The same for each case with reads."""
    skipped: dict[str, str] = Field(default_factory=dict)
    """Files in the input folders that are not slides, each with the reason."""


class Provenance(Record):
    """What made a result. All but the bundle's checksum goes into its key."""

    fingerprint: str | None
    """Of the input. None if it could not be read."""
    weights: tuple[str, ...]
    settings: dict[str, Any]
    bundle_checksum: str

    @property
    def key(self) -> str:
        return digest(self.fingerprint, self.weights, self.settings)


class InputFile(Record):
    """Where a file was, and what it held. A run folder may move alone, or with its inputs."""

    path: str
    from_run_folder: str
    fingerprint: str | None
    """None if it cannot be read."""

    def may_be(self, earlier: InputFile) -> bool:
        """Whether it is in that one's place, and unchanged or gone."""
        in_place = self.path == earlier.path or self.from_run_folder == earlier.from_run_folder
        return in_place and self.fingerprint in (None, earlier.fingerprint)


class Stored[Result: AssayResult](Record):
    """`result.json`. The file also has the whole `provenance`, which a worklist need not hold."""

    model_config = ConfigDict(extra="ignore")

    id: str
    key: str
    fingerprint: str | None
    input_files: tuple[InputFile, ...] = ()
    """For reads, by which the call is found again once the files have been moved away."""
    attempts: int = 1
    timeout_s: float = 0
    """The time that the last attempt was allowed."""
    whole_heatmap: bool = False
    files: dict[str, int] = Field(default_factory=dict)
    """The size of each file beside it, by which a lost or cut one is noticed."""
    result: Result

    @property
    def failed(self) -> bool:
        if isinstance(self.result, SlideResult):
            return self.result.status == "failed"
        return self.result.call == "failed"
