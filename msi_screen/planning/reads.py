"""The tumour and normal pairs of a run, and what they are called with."""

from collections.abc import Iterable
from pathlib import Path

from msi_core.errors import InputError
from msi_core.fingerprint import digest, fingerprint_file, sha256_file
from msi_core.progress import Progress
from msi_screen.cases import Case
from msi_screen.planning.assay import AssayPlan, Source
from msi_screen.runs.folder import EarlierCase, EarlierRun, RunFolder
from msi_screen.runs.records import Provenance
from msi_screen.settings import RunSettings
from msi_screen.work.tasks import CallReads, ModelRef
from ngs_msi.result import ReadResult

_INDEX_SUFFIXES = (".bai", ".csi", ".crai")


class ReadPlan(AssayPlan[ReadResult]):
    """A run without reads needs neither loci nor a model."""

    def __init__(
        self, cases: Iterable[Case], settings: RunSettings, folder: RunFolder, progress: Progress
    ) -> None:
        self.cases = {case.case_id: case for case in cases if case.tumor_bam}
        self.shelf = folder.reads
        self._settings = settings
        if self.cases:
            self._check_method()
        self.sources = self.find_sources("Checking reads", self.cases, progress)

    def fingerprint(self, name: str) -> str:
        """With the indexes, so that making a missing one counts as a change."""
        case, parts = self.cases[name], []
        for path in filter(None, (case.tumor_bam, case.normal_bam)):
            names = [stem + suffix for stem in (path.name, path.stem) for suffix in _INDEX_SUFFIXES]
            indexes = filter(Path.is_file, map(path.with_name, names))
            parts.append([fingerprint_file(file) for file in (path, *indexes)])
        return digest(parts)

    def provenance(self, name: str) -> Provenance:
        return self._provenance(name, self.sources[name].fingerprint)

    def failure(self, reason: str) -> ReadResult:
        return ReadResult(call="failed", reason=reason)

    def task(self, name: str) -> CallReads:
        case, settings = self.cases[name], self._settings
        assert case.tumor_bam and settings.loci
        return CallReads(
            tumor=case.tumor_bam,
            normal=case.normal_bam,
            loci=settings.loci,
            reference=settings.reference,
            tumor_percent=case.tumor_percent,
            model=self._model,
            settings=settings.reads,
            precision=settings.precision,
            scratch=self.shelf.scratch,
        )

    def keep_archived(self, earlier: EarlierRun) -> int:
        """Read files are large, and get moved away once called. That must not undo the call."""
        kept = {
            before.case_id: Source(fingerprint)
            for before in earlier.cases
            if (key := earlier.read_keys.get(before.case_id))
            if (fingerprint := self._archived_fingerprint(before, key))
        }
        self.sources |= kept
        return len(kept)

    def _archived_fingerprint(self, before: EarlierCase, key: str) -> str | None:
        """That of files which have gone, if all else is as it was when they were called."""
        name = before.case_id
        if name not in self.cases or self.sources[name].fingerprint:
            return None
        case, stored = self.cases[name], self.shelf.load(name, key)
        files = [file and str(file) for file in (case.tumor_bam, case.normal_bam)]
        if not stored or stored.failed or files != [before.tumor_bam, before.normal_bam]:
            return None
        return stored.fingerprint if self._provenance(name, stored.fingerprint).key == key else None

    def _provenance(self, name: str, fingerprint: str | None) -> Provenance:
        return Provenance(
            fingerprint=fingerprint,
            weights=(self._model.checksum,),
            settings=self._method | {"tumor_percent": self.cases[name].tumor_percent},
            bundle_checksum=self._model.checksum,
        )

    def _check_method(self) -> None:
        from ngs_msi.loci import read_loci
        from ngs_msi.weights import find_model

        settings = self._settings
        if settings.loci is None:
            raise InputError(
                f"{len(self.cases)} of the cases have reads; name the panel's microsatellites "
                "with --loci (`msi-screen loci` makes such a list)"
            )
        read_loci(settings.loci, like_mimsi=settings.reads.encoding == "mimsi")
        if settings.reference and not settings.reference.is_file():
            raise InputError(f"the reference {settings.reference} is not a file")
        self._model = ModelRef.of(find_model(settings.reads_model))
        self._method = settings.reads.model_dump(mode="json") | {
            "loci": sha256_file(settings.loci),
            "reference": settings.reference and fingerprint_file(settings.reference),
            "precision": settings.precision,
        }
