"""The tumour and normal pairs of a run, and what they are called with."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from msi_core.errors import InputError
from msi_core.fingerprint import digest, fingerprint_file, sha256_file
from msi_core.progress import Progress
from msi_screen.cases import Case
from msi_screen.planning.assay import AssayPlan, Source
from msi_screen.read_files import check_read_files
from msi_screen.runs.folder import RunFolder
from msi_screen.runs.records import InputFile, Provenance
from msi_screen.settings import RunSettings
from msi_screen.work.tasks import CallReads, ModelRef
from ngs_msi.result import ReadResult
from ngs_msi.settings import RULES_VERSION

_INDEX_SUFFIXES = (".bai", ".csi", ".crai")


class ReadPlan(AssayPlan[ReadResult]):
    """A run without reads needs neither loci nor a model."""

    def __init__(
        self, cases: Iterable[Case], settings: RunSettings, folder: RunFolder, progress: Progress
    ) -> None:
        self.cases = {case.case_id: case for case in cases if case.tumor_bam}
        self.shelf = folder.reads
        self.settings = settings
        if self.cases:
            self._check_method()
        self.sources = self.find_sources("Checking reads", self.cases, progress)
        gone = [name for name, source in self.sources.items() if not source.fingerprint]
        self.archived = {name: found for name in gone if (found := self._find_archived(name))}
        self.sources |= {name: Source(found.fingerprint) for name, found in self.archived.items()}

    def fingerprint(self, name: str) -> str:
        """With the indexes, so that making a missing one counts as a change."""
        parts = []
        for path in self._files(name):
            names = [stem + suffix for stem in (path.name, path.stem) for suffix in _INDEX_SUFFIXES]
            indexes = filter(Path.is_file, map(path.with_name, names))
            parts.append([fingerprint_file(file) for file in (path, *indexes)])
        return digest(parts)

    def provenance(self, name: str) -> Provenance:
        fingerprint = self.sources[name].fingerprint
        return self.archived.get(name) or self._provenance(name, fingerprint, RULES_VERSION)

    def input_files(self, name: str) -> tuple[InputFile, ...]:
        return tuple(map(self._input_file, self._files(name)))

    def failure(self, reason: str) -> ReadResult:
        return ReadResult(call="failed", reason=reason)

    def task(self, name: str) -> CallReads:
        case, settings = self.cases[name], self.settings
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

    def _find_archived(self, name: str) -> Provenance | None:
        """That of the latest call on these files, if the settings and any file left still match.

        Read files are large, and get moved away once called. Neither that nor an upgrade, after
        which they cannot be called again, may undo the call.
        """
        files = self.input_files(name)
        for stored in self.shelf.every_result(name):
            if stored.failed or len(stored.input_files) != len(files):
                continue
            if not all(map(InputFile.may_be, files, stored.input_files, strict=True)):
                continue
            for rules in range(1, RULES_VERSION + 1):
                provenance = self._provenance(name, stored.fingerprint, rules)
                if provenance.key == stored.key:
                    return provenance
        return None

    def _provenance(self, name: str, fingerprint: str | None, rules: int) -> Provenance:
        own = {"rules": rules, "tumor_percent": self.cases[name].tumor_percent}
        return Provenance(
            fingerprint=fingerprint,
            weights=(self._model.checksum,),
            settings=self._method | own,
            bundle_checksum=self._model.checksum,
        )

    def _files(self, name: str) -> list[Path]:
        return list(filter(None, (self.cases[name].tumor_bam, self.cases[name].normal_bam)))

    def _input_file(self, path: Path) -> InputFile:
        fingerprint = None
        with suppress(OSError):
            fingerprint = fingerprint_file(path)
        relative = os.path.relpath(path, self.shelf.root.parent)
        return InputFile(path=str(path), from_run_folder=relative, fingerprint=fingerprint)

    def _check_method(self) -> None:
        from ngs_msi.loci import read_loci
        from ngs_msi.weights import encoding_for, find_model

        settings = self.settings
        if settings.loci is None:
            raise InputError(
                f"{len(self.cases)} of the cases have reads; name the panel's microsatellites "
                "with --loci (`msi-screen loci` makes such a list)"
            )
        read_loci(settings.loci, like_mimsi=settings.reads.encoding == "mimsi")
        check_read_files(self.cases.values(), settings.reference)
        bundle = find_model(settings.reads_model)
        encoding_for(bundle, settings.reads.encoding)  # refused now, not by every worker
        self._model = ModelRef.of(bundle)
        self._method = settings.reads.model_dump(mode="json") | {
            "loci": sha256_file(settings.loci),
            "reference": settings.reference and fingerprint_file(settings.reference),
            "precision": settings.precision,
        }
