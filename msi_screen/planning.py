"""What a run is asked to do: its cases, its models, and the key of every result that it needs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msi_core.bundle import open_bundle
from msi_core.errors import InputError, describe
from msi_core.fingerprint import digest, fingerprint_file, sha256_file
from msi_core.progress import Progress
from msi_core.runtime import Precision, count_gpus
from msi_core.threads import map_in_order
from msi_screen.cases import Case
from msi_screen.inputs import gather_inputs
from msi_screen.runs.folder import DERIVED, EarlierRun, RunFolder
from msi_screen.runs.records import Manifest, ModelCopy, Provenance
from msi_screen.settings import RunSettings
from msi_screen.work.tasks import CallReads, ModelRef, SlideJob
from wsi_msi.identity import fingerprint_slide
from wsi_msi.model import SlideModel

_FINGERPRINT_THREADS = 8  # they wait on the disk, or on the network
_FINGERPRINT_CHUNK = 64
_INDEX_SUFFIXES = (".bai", ".csi", ".crai")


@dataclass(frozen=True, slots=True)
class Source:
    """An input's fingerprint, or the reason why it has none."""

    fingerprint: str | None
    fault: str = ""


class Plan:
    """Checks a request, and refuses a bad one before anything is written."""

    def __init__(
        self, inputs: Sequence[str | Path], out: Path, settings: RunSettings, progress: Progress
    ) -> None:
        self.folder = RunFolder(out)
        self.settings = settings
        self.notices: list[str] = []
        earlier = self.folder.earlier_run()
        for path in map(Path, inputs):
            if path.name in DERIVED and path.resolve().parent == out.resolve():
                raise InputError(f"a run would replace {path}; copy it out of the run folder first")
        bundle = open_bundle(settings.model, "slide")
        segmenter = open_bundle(settings.segmenter, "segmenter")
        self.model = bundle.spec(SlideModel)
        self._slide_models = ModelRef.of(bundle), ModelRef.of(segmenter)
        self._slide_weights = (bundle.weights_checksum, segmenter.checksum)
        self._slide_settings = self.model.model_dump(mode="json", include={"preprocessing", "bag"})
        self._slide_settings["icc_profiles"] = check_profiles(settings)
        if settings.device == "cuda" and not (settings.scheduler or settings.cluster):
            count_gpus(settings.device)

        found = gather_inputs(inputs, settings, out)
        if left_out := {c.case_id for c in earlier.cases} - {c.case_id for c in found.cases}:
            self.notices.append(
                f"Cases of the last run that are not in this input: {len(left_out):,}. Their "
                "results and decisions are kept, and return when they are named again."
            )
        self.slides = {slide.slide_id: slide for case in found.cases for slide in case.slides}
        self.read_cases = {case.case_id: case for case in found.cases if case.tumor_bam}
        self._reads = _ReadsSetup.of(settings, len(self.read_cases)) if self.read_cases else None
        self.slide_sources = _fingerprint_all(
            "Checking slides", self.slides, lambda slide: fingerprint_slide(slide.path), progress
        )
        self.read_sources = _fingerprint_all(
            "Checking reads", self.read_cases, _fingerprint_pair, progress
        )
        self._keep_archived_reads(earlier)
        self._scored_without_mpp = set(filter(self._was_scored_without_mpp, self.slides))
        self.manifest = Manifest(
            model=ModelCopy(
                name=bundle.manifest.name,
                folder=bundle.folder,
                checksum=bundle.checksum,
                synthetic=bundle.manifest.synthetic,
                spec=self.model,
            ),
            settings=settings,
            cases=tuple(found.cases),
            slide_keys={name: self.slide_provenance(name).key for name in self.slides},
            read_keys={name: self.read_provenance(name).key for name in self.read_cases},
            skipped=found.skipped,
        )

    def slide_provenance(self, slide_id: str) -> Provenance:
        """Calibration and threshold are left out: changing them needs no slide."""
        return self._provenance(slide_id, with_mpp=slide_id not in self._scored_without_mpp)

    def _was_scored_without_mpp(self, slide_id: str) -> bool:
        """If so, it states its own pixel size, and `--mpp` is no reason to score it again."""
        if self.settings.mpp is None or self.slides[slide_id].is_tile_folder:
            return False
        stored = self.folder.slides.load(slide_id, self._provenance(slide_id, with_mpp=False).key)
        return stored is not None and not stored.failed

    def _provenance(self, slide_id: str, *, with_mpp: bool) -> Provenance:
        hints = self.settings.hints_for(self.slides[slide_id]).model_dump(exclude={"icc_profiles"})
        if not with_mpp:
            hints["fallback_mpp"] = None
        return Provenance(
            fingerprint=self.slide_sources[slide_id].fingerprint,
            weights=self._slide_weights,
            settings=self._slide_settings | hints,
            bundle_checksum=self._slide_models[0].checksum,
        )

    def slide_job(self, slide_id: str, precision: Precision | None = None) -> SlideJob:
        slide = self.slides[slide_id]
        return SlideJob(
            slide.path,
            self.settings.hints_for(slide),
            *self._slide_models,
            precision or self.settings.precision,
            self.folder.scratch,
        )

    def read_provenance(self, case_id: str) -> Provenance:
        assert self._reads
        return Provenance(
            fingerprint=self.read_sources[case_id].fingerprint,
            weights=(self._reads.model.checksum,),
            settings=self._reads.settings
            | {"tumor_percent": self.read_cases[case_id].tumor_percent},
            bundle_checksum=self._reads.model.checksum,
        )

    def _keep_archived_reads(self, earlier: EarlierRun) -> None:
        """Read files are large, and get moved away once called. That must not undo the call."""
        kept = 0
        for before in earlier.cases:
            name, key = before.case_id, earlier.read_keys.get(before.case_id)
            case = self.read_cases.get(name)
            if not case or not key or (missing := self.read_sources[name]).fingerprint:
                continue
            files = [file and str(file) for file in (case.tumor_bam, case.normal_bam)]
            stored = self.folder.reads.load(name, key)
            if stored and not stored.failed and files == [before.tumor_bam, before.normal_bam]:
                self.read_sources[name] = Source(stored.fingerprint)
                if self.read_provenance(name).key == key:
                    kept += 1
                else:
                    self.read_sources[name] = missing
        if kept:
            self.notices.append(f"Calls kept though their read files are gone: {kept:,}.")

    def read_task(self, case_id: str) -> CallReads:
        case, settings = self.read_cases[case_id], self.settings
        assert self._reads and case.tumor_bam and settings.loci
        return CallReads(
            tumor=case.tumor_bam,
            normal=case.normal_bam,
            loci=settings.loci,
            reference=settings.reference,
            tumor_percent=case.tumor_percent,
            model=self._reads.model,
            settings=settings.reads,
            precision=settings.precision,
            scratch=self.folder.scratch,
        )


@dataclass(frozen=True)
class _ReadsSetup:
    model: ModelRef
    settings: dict[str, Any]

    @classmethod
    def of(cls, settings: RunSettings, cases: int) -> "_ReadsSetup":
        from ngs_msi.loci import read_loci
        from ngs_msi.weights import find_model

        if settings.loci is None:
            raise InputError(
                f"{cases} of the cases have reads; name the panel's microsatellites with --loci "
                "(`msi-screen loci` makes such a list)"
            )
        read_loci(settings.loci, like_mimsi=settings.reads.encoding == "mimsi")
        if settings.reference and not settings.reference.is_file():
            raise InputError(f"the reference {settings.reference} is not a file")
        bundle = find_model(settings.reads_model)
        shared = {
            "loci": sha256_file(settings.loci),
            "reference": settings.reference and fingerprint_file(settings.reference),
            "precision": settings.precision,
        }
        return cls(ModelRef.of(bundle), settings.reads.model_dump(mode="json") | shared)


def check_profiles(settings: RunSettings) -> dict[str, str]:
    """The checksum of each ICC profile that the settings give. A bad one is refused."""
    checksums = {}
    for scanner, path in settings.icc_profiles.items():
        from wsi_msi.colour import ToSrgb

        try:
            ToSrgb(path.read_bytes())
        except (OSError, InputError) as error:
            raise InputError(f"icc_profiles.{scanner} ({path}): {describe(error)}") from error
        checksums[scanner] = sha256_file(path)
    return checksums


def _fingerprint_pair(case: Case) -> str:
    """With the indexes, so that making a missing one counts as a change."""
    parts = []
    for path in filter(None, (case.tumor_bam, case.normal_bam)):
        names = [f"{stem}{suffix}" for stem in (path.name, path.stem) for suffix in _INDEX_SUFFIXES]
        indexes = filter(Path.is_file, map(path.with_name, names))
        parts.append([fingerprint_file(file) for file in (path, *indexes)])
    return digest(parts)


def _fingerprint_all(
    stage: str, inputs: dict[str, Any], fingerprint: Callable[[Any], str], progress: Progress
) -> dict[str, Source]:
    def source_of(name: str) -> Source:
        try:
            return Source(fingerprint(inputs[name]))
        except OSError as error:
            return Source(None, describe(error))

    names = list(inputs)
    chunks = (
        names[at : at + _FINGERPRINT_CHUNK] for at in range(0, len(names), _FINGERPRINT_CHUNK)
    )
    sources: dict[str, Source] = {}
    for chunk in map_in_order(
        lambda chunk: {name: source_of(name) for name in chunk},
        chunks,
        threads=_FINGERPRINT_THREADS,
    ):
        sources |= chunk
        if len(names) > _FINGERPRINT_CHUNK:
            progress(stage, len(sources), len(names))
    return sources
