"""`segment`: tissue and marker masks, without scoring."""

from contextlib import closing
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Literal

from msi_core.atomic import require_writable
from msi_core.bundle import open_bundle
from msi_core.names import file_name_for
from msi_core.outcomes import Failed
from msi_core.progress import Progress, silent
from msi_core.tables import write_table
from msi_screen.cases import SlideEntry
from msi_screen.inputs import Inputs, gather_inputs
from msi_screen.profiles import check_profiles
from msi_screen.settings import RunSettings
from msi_screen.work.dispatch import Dispatcher
from msi_screen.work.tasks import ModelRef, SegmentImage

TABLE = "masks.csv"
_MASK, _OVERLAY = ".mask.png", ".overlay.jpg"


@dataclass(frozen=True)
class MaskRow:
    """One file's outcome. A picture of unknown scale has no areas."""

    slide_id: str
    status: Literal["segmented", "failed", "skipped"]
    reason: str = ""
    tissue_mm2: float | None = None
    marker_mm2: float | None = None


def segment(
    inputs: Inputs,
    out: str | Path,
    settings: RunSettings | None = None,
    *,
    progress: Progress = silent,
) -> list[MaskRow]:
    """Write `<slide_id>.mask.png` (0 background, 1 tissue, 2 marker) for slides and overviews.

    Beside each is an overlay to look at, and `masks.csv` lists them all.
    """
    settings, folder = settings or RunSettings(), Path(out).absolute()
    require_writable(folder)
    segmenter = ModelRef.of(open_bundle(settings.segmenter, "segmenter"))
    found = gather_inputs(inputs, settings, folder, pictures=True)
    check_profiles(settings, found.cases)
    slides = [slide for case in found.cases for slide in case.slides]
    slides = [slide for slide in slides if not slide.path.name.endswith((_MASK, _OVERLAY))]

    def task_for(slide: SlideEntry) -> SegmentImage:
        name = file_name_for(slide.slide_id)
        files = (folder / f"{name}{_MASK}", folder / f"{name}{_OVERLAY}")
        hints = settings.hints_for(slide)
        return SegmentImage(slide.path, hints, segmenter, settings.precision, *files)

    rows = [MaskRow(file, "skipped", why) for file, why in found.skipped.items()]
    with closing(Dispatcher(settings, progress)) as dispatcher:
        for slide, outcome in dispatcher.each("Segmenting", slides, task_for):
            if isinstance(outcome, Failed):
                rows.append(MaskRow(slide.slide_id, "failed", outcome.reason))
            else:
                rows.append(MaskRow(slide.slide_id, "segmented", "", *(outcome or ())))
    rows.sort(key=lambda row: row.slide_id)
    write_table(folder / TABLE, [column.name for column in fields(MaskRow)], map(asdict, rows))
    return rows
