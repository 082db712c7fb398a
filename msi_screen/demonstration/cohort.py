"""The demo's made-up patients and their slides."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from msi_core.atomic import atomic_file
from msi_core.labels import Label
from msi_core.progress import Progress
from msi_core.tables import write_table
from msi_core.threads import map_in_order, usable_cores
from ngs_msi.simulation.reads import SimulatedPair
from wsi_msi.synthetic.scanners import SCANNERS
from wsi_msi.synthetic.scene import SceneSpec, draw_scene
from wsi_msi.synthetic.stain import Marker
from wsi_msi.synthetic.writer import write_slide

_TRAINING_CASES = 88  # half are held out, and a threshold needs 20 positives among those
_MARKERS: tuple[Marker, ...] = ("blue", "black", "green", "red")
_GRADES = ("3+4", "4+3", "4+4", "4+5")


@dataclass(frozen=True)
class DemoSlide:
    """One row of a sheet. A case is MSI-high if its slides carry the planted pattern."""

    case_id: str
    scene: SceneSpec
    block: str = "A1"
    gleason: str = "4+3"
    damaged: bool = False

    @property
    def is_msi(self) -> bool:
        return self.scene.planted_share > 0

    @property
    def scanner(self) -> str:
        return list(SCANNERS)[self.scene.seed % len(SCANNERS)]

    @property
    def file(self) -> str:
        return f"slides/{self.case_id}-{self.block}.svs"


def training_slides() -> list[DemoSlide]:
    """Scanner, marker and grade are spread evenly over both labels, so none is a shortcut."""
    slides = []
    for number in range(_TRAINING_CASES):
        # Each pair of a negative and a positive has one grade, and one marker or none.
        pair, is_msi = divmod(number, 2)
        scene = SceneSpec(
            seed=number,
            planted_share=0.1 + number % 5 / 25 if is_msi else 0.0,
            marker=_MARKERS[pair // 5 % len(_MARKERS)] if pair % 5 == 0 else None,
        )
        slides.append(DemoSlide(f"SYN-T{number:03}", scene, gleason=_GRADES[pair % len(_GRADES)]))
    return slides


def screening_slides() -> list[DemoSlide]:
    """A week's biopsies: a few MSI-high, and the faults that every week brings."""
    planted = {3: 0.25, 6: 0.15, 10: 0.2, 13: 0.12}
    markers: dict[int, Marker] = {2: "blue", 3: "black", 7: "red"}
    slides = {
        number: DemoSlide(
            f"SYN-{number:03}",
            SceneSpec(
                seed=1000 + number,
                width_mm=7,
                height_mm=2.8,
                cores=2,
                planted_share=planted.get(number, 0.0),
                marker=markers.get(number),
            ),
        )
        for number in range(1, 15)
    }
    slides[4] = replace(slides[4], scene=replace(slides[4].scene, cores=0))
    slides[8] = replace(slides[8], damaged=True)
    slides[11] = replace(slides[11], gleason="3+3")
    second = replace(slides[3], block="B1", scene=replace(slides[3].scene, seed=2000, marker=None))
    return [*slides.values(), second]


def write_slides(folder: Path, slides: Sequence[DemoSlide], stage: str, progress: Progress) -> None:
    """Draw the slides that are not there yet."""

    def write(slide: DemoSlide) -> None:
        if (folder / slide.file).exists():
            return
        with atomic_file(folder / slide.file) as draft:
            write_slide(draft, draw_scene(slide.scene).pixels, slide.scene.mpp, slide.scanner)
            if slide.damaged:
                draft.write_bytes(draft.read_bytes()[: draft.stat().st_size // 3])

    for done, _ in enumerate(map_in_order(write, slides, threads=min(usable_cores(), 8)), 1):
        progress(stage, done, len(slides))


def write_sheet(
    path: Path,
    slides: Sequence[DemoSlide],
    *,
    labelled: bool = False,
    reads: Mapping[str, SimulatedPair] | None = None,
) -> Path:
    """A case sheet beside the `slides` and `reads` folders."""
    rows = []
    for slide in slides:
        row = {
            "case_id": slide.case_id,
            "slide": slide.file,
            "block": slide.block,
            "scanner": slide.scanner,
            "gleason": slide.gleason,
        }
        if labelled:
            row["label"] = Label.MSI_H if slide.is_msi else Label.MSS
        if pair := (reads or {}).get(slide.case_id):
            row["tumor_bam"] = f"reads/{pair.tumor.name}"
            row["normal_bam"] = f"reads/{pair.normal.name}"
        rows.append(row)
    write_table(path, list(dict.fromkeys(column for row in rows for column in row)), rows)
    return path
