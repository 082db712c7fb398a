"""What planning has in common for slides and for reads: inputs, their fingerprints, their keys."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import batched

from msi_core.errors import describe
from msi_core.progress import Progress
from msi_core.threads import map_in_order
from msi_screen.runs.folder import Shelf
from msi_screen.runs.records import AssayResult, InputFile, Provenance, Stored
from msi_screen.settings import RunSettings

_FINGERPRINT_THREADS = 8  # they wait on the disk, or on the network
_FINGERPRINT_CHUNK = 64


@dataclass(frozen=True, slots=True)
class Source:
    """An input's fingerprint, or the reason why it has none."""

    fingerprint: str | None
    fault: str = ""


class AssayPlan[Result: AssayResult](ABC):
    """One assay's inputs, each by its ID."""

    shelf: Shelf[Result]
    settings: RunSettings
    sources: dict[str, Source]

    @abstractmethod
    def fingerprint(self, name: str) -> str:
        """Raises OSError if the input cannot be read."""

    @abstractmethod
    def provenance(self, name: str) -> Provenance: ...

    @abstractmethod
    def failure(self, reason: str) -> Result: ...

    def input_files(self, name: str) -> tuple[InputFile, ...]:
        """What a result is to remember of its files."""
        return ()

    def is_settled(self, stored: Stored[Result]) -> bool:
        """Whether a result with the right key needs no more work.

        A failure under a shorter time limit says nothing of this one, so it gets another try.
        """
        if not stored.failed:
            return True
        settings = self.settings
        return stored.attempts >= settings.max_attempts and stored.timeout_s >= settings.timeout_s

    def keys(self) -> dict[str, str]:
        return {name: self.provenance(name).key for name in self.sources}

    def has_changed(self, name: str) -> bool:
        """Whether an input is no longer the one that was planned for."""
        return self._source(name) != self.sources[name]

    def find_sources(
        self, stage: str, identifiers: Iterable[str], progress: Progress
    ) -> dict[str, Source]:
        names = list(identifiers)
        sources: dict[str, Source] = {}
        for chunk in map_in_order(
            lambda chunk: {name: self._source(name) for name in chunk},
            batched(names, _FINGERPRINT_CHUNK, strict=False),
            threads=_FINGERPRINT_THREADS,
        ):
            sources |= chunk
            if len(names) > _FINGERPRINT_CHUNK:
                progress(stage, len(sources), len(names))
        return sources

    def _source(self, name: str) -> Source:
        try:
            return Source(self.fingerprint(name))
        except OSError as error:
            return Source(None, describe(error))
