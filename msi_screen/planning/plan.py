"""Checks a request, and refuses a bad one before anything is written."""

from pathlib import Path

from msi_core.atomic import require_writable
from msi_core.bundle import open_bundle
from msi_core.errors import InputError
from msi_core.progress import Progress
from msi_core.runtime import count_gpus
from msi_screen.inputs import Inputs, gather_inputs, input_paths
from msi_screen.planning.reads import ReadPlan
from msi_screen.planning.slides import SlidePlan
from msi_screen.runs.folder import DERIVED, RunFolder
from msi_screen.runs.records import Manifest, ModelCopy
from msi_screen.settings import RunSettings
from wsi_msi.model import SlideModel


class Plan:
    """A request that has been found sound."""

    def __init__(
        self, inputs: Inputs, out: Path, settings: RunSettings, progress: Progress
    ) -> None:
        self.folder = RunFolder(out)
        self.settings = settings
        self.notices: list[str] = []
        require_writable(self.folder.path)
        earlier_ids = self.folder.earlier_case_ids()
        paths = input_paths(inputs)
        for path in paths:
            if path.name in DERIVED and path.resolve().parent == out.resolve():
                raise InputError(f"a run would replace {path}; copy it out of the run folder first")
        bundle = open_bundle(settings.model, "slide")
        segmenter = open_bundle(settings.segmenter, "segmenter")
        self.model = bundle.spec(SlideModel)
        if settings.device == "cuda" and not (settings.scheduler or settings.cluster):
            count_gpus(settings.device)

        found = gather_inputs(paths, settings, out)
        if left_out := earlier_ids - {case.case_id for case in found.cases}:
            self.notices.append(
                f"Cases of the last run that are not in this input: {len(left_out):,}. Their "
                "results and decisions are kept, and return when they are named again."
            )
        self.reads = ReadPlan(found.cases, settings, self.folder, progress)
        if kept := len(self.reads.archived):
            self.notices.append(f"Calls kept though their read files are gone: {kept:,}.")
        self.slides = SlidePlan(found.cases, bundle, segmenter, settings, self.folder, progress)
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
            slide_keys=self.slides.keys(),
            read_keys=self.reads.keys(),
            skipped=found.skipped,
        )
