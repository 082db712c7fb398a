"""The slides of a run, and the models that they go through."""

from collections.abc import Sequence

from msi_core.bundle import Bundle
from msi_core.errors import InputError
from msi_core.progress import Progress
from msi_core.runtime import Precision
from msi_screen.cases import Case
from msi_screen.planning.assay import AssayPlan
from msi_screen.profiles import check_profiles, require_same_profile
from msi_screen.runs.folder import RunFolder
from msi_screen.runs.records import Provenance, Stored
from msi_screen.settings import RunSettings
from msi_screen.work.tasks import ModelRef, SlideJob
from wsi_msi.identity import fingerprint_slide
from wsi_msi.model import SlideModel
from wsi_msi.result import SlideResult
from wsi_msi.settings import RULES_VERSION


class SlidePlan(AssayPlan[SlideResult]):
    """Calibration and threshold are in no key: changing them needs no slide."""

    def __init__(
        self,
        cases: Sequence[Case],
        bundle: Bundle,
        segmenter: Bundle,
        settings: RunSettings,
        folder: RunFolder,
        progress: Progress,
    ) -> None:
        self.entries = {slide.slide_id: slide for case in cases for slide in case.slides}
        self.shelf = folder.slides
        self.settings = settings
        self._models = ModelRef.of(bundle), ModelRef.of(segmenter)
        self._weights = (bundle.weights_checksum, segmenter.checksum)
        method = bundle.spec(SlideModel).model_dump(mode="json", include={"preprocessing", "bag"})
        self._profiles = check_profiles(settings, cases)
        self._method = method | {"rules": RULES_VERSION, "icc_profiles": self._profiles}
        self.sources = self.find_sources("Checking slides", self.entries, progress)
        self._state_their_mpp = set(filter(self._was_scored_without_mpp, self.entries))

    def fingerprint(self, name: str) -> str:
        return fingerprint_slide(self.entries[name].path)

    def provenance(self, name: str) -> Provenance:
        return self._provenance(name, with_mpp=name not in self._state_their_mpp)

    def has_changed(self, name: str) -> bool:
        """The profiles count too: a worker reads them anew for each slide."""
        try:
            for path in set(self.settings.icc_profiles.values()):
                require_same_profile(self.settings, path, self._profiles)
        except InputError, OSError:
            return True
        return super().has_changed(name)

    def is_settled(self, stored: Stored[SlideResult]) -> bool:
        too_rough = self.settings.precision == "float32" and stored.result.is_approximate
        return super().is_settled(stored) and not too_rough

    def failure(self, reason: str) -> SlideResult:
        return SlideResult(status="failed", reason=reason)

    def job(self, name: str, precision: Precision | None = None) -> SlideJob:
        slide = self.entries[name]
        return SlideJob(
            slide.path,
            self.settings.hints_for(slide),
            *self._models,
            precision or self.settings.precision,
            self.shelf.scratch,
        )

    def _was_scored_without_mpp(self, name: str) -> bool:
        """If so, it states its own pixel size, and `--mpp` is no reason to score it again."""
        if self.settings.mpp is None or self.entries[name].is_tile_folder:
            return False
        stored = self.shelf.load(name, self._provenance(name, with_mpp=False).key)
        return stored is not None and not stored.failed

    def _provenance(self, name: str, *, with_mpp: bool) -> Provenance:
        hints = self.settings.hints_for(self.entries[name]).model_dump(exclude={"icc_profiles"})
        if not with_mpp:
            hints["fallback_mpp"] = None
        return Provenance(
            fingerprint=self.sources[name].fingerprint,
            weights=self._weights,
            settings=self._method | hints,
            bundle_checksum=self._models[0].checksum,
        )
