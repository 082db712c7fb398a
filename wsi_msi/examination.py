"""From an open slide to its bag of tiles, or to the reason why it has none.

Scoring and training both come through here, so a model is trained on what it will be shown.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from msi_core.errors import InputError
from msi_core.outcomes import NotAssessable
from wsi_msi.appearance import TRAITS
from wsi_msi.geometry import Frame, Level0Box, Rgb
from wsi_msi.result import Cause, Drop, SlideResult
from wsi_msi.sampling import Sample, TileWork, draw_sample
from wsi_msi.segmenter.segment import Region, Segmenter
from wsi_msi.settings import BagRules, Preprocessing, SlideHints
from wsi_msi.slide import MOST_UNREADABLE, Slide, open_slide
from wsi_msi.stain_check import judge_stain
from wsi_msi.tiling import TilePlan, plan_grid, plan_ready_tiles

COARSEST_RATIO = 1.3  # a scan may be enlarged by this much to reach the model's scale
MOST_BLURRED = 0.5
MOST_LOST_UNREMARKED = 0.25
BLANK_BELOW_MM2 = 0.02


@dataclass(frozen=True)
class Examination:
    """A slide's pictures and sample. `result` lacks only what the network adds."""

    result: SlideResult
    overview: Rgb
    mask: NDArray[np.uint8]
    plan: TilePlan
    sample: Sample

    @property
    def weight(self) -> float:
        """How many of the slide's tiles each one in the bag stands for."""
        return len(self.plan.coords) / max(self.sample.examined, 1)


@dataclass(frozen=True)
class Examiner:
    """Applies one model's preprocessing and rules to slides."""

    preprocessing: Preprocessing
    rules: BagRules
    segmenter: Segmenter

    @contextmanager
    def open(self, path: Path, hints: SlideHints) -> Iterator[Slide]:
        """Open a slide or a tile folder. Ready tiles of the model's size are at its scale."""
        if path.is_dir() and not (hints.mpp or hints.fallback_mpp):
            hints = hints.model_copy(update={"mpp": self.preprocessing.mpp})
            with open_slide(path, hints) as slide:
                self._require_model_size(slide.header.ready_tiles[0].width)
                yield slide
        else:
            with open_slide(path, hints) as slide:
                yield slide

    def examine(self, slide: Slide, work: TileWork) -> Examination:
        """Segment, tile, check and sample. A slide too damaged to judge raises `InputError`."""
        overview = slide.overview(self.segmenter.mpp, work.threads)
        if slide.header.ready_tiles:
            plan = plan_ready_tiles(slide, self.preprocessing)
            mask = _mask_of_ready_tiles(slide, overview.rgb.shape)
        else:
            mask = self.segmenter.segment(overview.rgb)
            plan = plan_grid(slide, overview, mask, self.preprocessing)
        tissue_mm2, marker_mm2 = region_areas_mm2(mask, slide.size, slide.mpp)
        require_readable(np.count_nonzero(overview.damaged), np.count_nonzero(mask))
        stain = judge_stain(
            overview.rgb, mask, slide.hints, file_denies_he=slide.header.other_stain
        )

        sample = Sample()
        refusal = self._too_coarse(slide)
        # Ink may hide more, and tints what little is left. A dark field only looks like ink.
        if marker_mm2 > max(tissue_mm2, self.rules.floor_mm2) and not stain.dark_field:
            refusal = refusal or self._too_little(
                slide, tissue_mm2, "tissue free of ink", marker_mm2
            )
        if not stain.is_he:
            refusal = refusal or NotAssessable(Cause.NOT_HE, stain.reason)
        refusal = refusal or self._too_little(slide, tissue_mm2, "tissue")
        if not refusal:
            sample = draw_sample(slide, plan, self.preprocessing, self.rules.size, work)
        lost = Counter(sample.dropped.values())
        unreadable = lost[Drop.UNREADABLE]
        require_readable(unreadable, sample.examined - unreadable, "the model's tiles")
        usable_tiles = len(plan.coords) * len(sample.results) / max(sample.examined, 1)
        # Every tile of the plan was taken for tissue, so one that read as glass is a loss too.
        lost_share = 1 - usable_tiles / max(len(plan.coords) + plan.inked_tissue, 1)
        tile_mm2 = (plan.size_level0 * slide.mpp / 1000) ** 2
        usable_mm2 = min(usable_tiles * tile_mm2, tissue_mm2)
        refusal = refusal or _out_of_focus(lost[Drop.BLURRED], sample.examined)
        # Whole tiles measure an area only to within one, and a mask's last pixels decide which.
        short = self._too_little(
            slide, usable_mm2, "usable tissue", tissue_mm2, within_mm2=tile_mm2
        )
        if short and not refusal:
            refusal = replace(short, reason=short.reason + _where_the_rest_went(plan, sample))

        notes = list(slide.notes)
        if refusal:
            notes.insert(0, refusal.reason)
            sample = Sample(dropped=sample.dropped)
            unscored = stain.doubtful or refusal.code not in (Cause.NOT_HE, Cause.BLANK)
        else:
            unscored = lost_share > MOST_LOST_UNREMARKED
            notes += self._remarks(slide, usable_mm2, lost_share, stain.reason)
        scanned = slide.header.scanned or Level0Box(0, 0, *slide.size)
        result = SlideResult(
            status="not_assessable" if refusal else "scored",
            cause=Cause(refusal.code) if refusal else None,
            reason="; ".join(notes),
            tissue_mm2=tissue_mm2,
            marker_mm2=marker_mm2,
            tiles=len(sample.results),
            unsampled=len(plan.coords) - sample.examined,
            dropped={drop.value: plan.dropped[drop] + lost[drop] for drop in Drop},
            tissue_unscored=unscored,
            traits=_median_traits(sample),
            size=slide.size,
            origin=(int(scanned.x), int(scanned.y)),
            mpp=slide.mpp,
            glass=plan.glass,
            warmth=plan.warmth,
            vendor=slide.header.vendor,
            icc=slide.profile_source,
            synthetic=slide.header.synthetic,
        )
        return Examination(result, overview.rgb, mask, plan, sample)

    def _require_model_size(self, stored_px: int) -> None:
        if stored_px not in (self.preprocessing.tile_px, self.preprocessing.input_px):
            raise InputError(
                f"its tiles are {stored_px} px and the model's are {self.preprocessing.tile_px} "
                "px; give their microns per pixel with --mpp, or in the sheet's mpp column"
            )

    def _too_coarse(self, slide: Slide) -> NotAssessable | None:
        if slide.mpp <= COARSEST_RATIO * self.preprocessing.mpp:
            return None
        return NotAssessable(
            Cause.TOO_COARSE,
            f"the scan is too coarse: {slide.mpp:.3g} µm/px, "
            f"where the model needs {self.preprocessing.mpp:.3g}",
        )

    def _too_little(
        self,
        slide: Slide,
        area_mm2: float,
        what: str,
        at_most_mm2: float = 0,
        *,
        within_mm2: float = 0,
    ) -> NotAssessable | None:
        """`at_most_mm2` is what tissue the slide may hold, counted or not."""
        floor_mm2 = 0.0 if slide.header.ready_tiles else self.rules.floor_mm2
        if area_mm2 > 0 and area_mm2 + within_mm2 >= floor_mm2:
            return None
        if max(area_mm2, at_most_mm2) < BLANK_BELOW_MM2:
            return NotAssessable(Cause.BLANK, "no tissue was found")
        return NotAssessable(
            Cause.TOO_LITTLE_TISSUE,
            f"too little {what}: {area_mm2:.2f} mm², where the model needs {floor_mm2:g}",
        )

    def _remarks(
        self, slide: Slide, usable_mm2: float, lost_share: float, of_stain: str
    ) -> list[str]:
        remarks = []
        if usable_mm2 < self.rules.scant_mm2 and not slide.header.ready_tiles:
            remarks.append(f"scant tissue ({usable_mm2:.2f} mm²)")
        if of_stain:
            remarks.append(of_stain)
        if lost_share > MOST_LOST_UNREMARKED:
            remarks.append(f"{lost_share:.0%} of the tissue is inked, blurred or unreadable")
        return remarks


def region_areas_mm2(
    mask: NDArray[np.uint8], size: Sequence[int], mpp: float
) -> tuple[float, float]:
    """The areas of tissue and of marker, in a mask over `size` pixels of `mpp` microns."""
    pixel_mm2 = size[0] * size[1] * (mpp / 1000) ** 2 / mask.size
    tissue, marker = (np.count_nonzero(mask == r) for r in (Region.TISSUE, Region.MARKER))
    return float(tissue * pixel_mm2), float(marker * pixel_mm2)


def require_readable(
    unreadable: int | np.integer, readable: int | np.integer, what: str = "what may be tissue"
) -> None:
    """Fail a slide of which too much cannot be decoded."""
    share = unreadable / max(unreadable + readable, 1)
    if share > MOST_UNREADABLE:
        raise InputError(
            f"the file is damaged: {share:.0%} of {what} cannot be decoded, "
            f"and the limit is {MOST_UNREADABLE:.0%}; copy or scan it again"
        )


def _out_of_focus(blurred: int, examined: int) -> NotAssessable | None:
    if blurred <= MOST_BLURRED * examined:
        return None
    return NotAssessable(
        Cause.OUT_OF_FOCUS, f"out of focus: {blurred / examined:.0%} of the tiles are blurred"
    )


def _where_the_rest_went(plan: TilePlan, sample: Sample) -> str:
    if Drop.MARKER in sample.dropped.values():
        return "; some lies under ink"
    if not len(plan.coords):
        return "" if plan.inked_tissue else "; the pieces are too small or thin to fill a tile"
    without_detail = sum(drop in (Drop.GLASS, Drop.BLURRED) for drop in sample.dropped.values())
    if without_detail <= MOST_BLURRED * sample.examined:
        return ""
    return "; most tiles show no cells, so it is out of focus or is not tissue"


def _mask_of_ready_tiles(slide: Slide, shape: tuple[int, ...]) -> NDArray[np.uint8]:
    mask = np.zeros(shape[:2], np.uint8)
    frame = Frame.of(shape, slide.size)
    for tile in slide.header.ready_tiles:
        mask[frame.from_level0(Frame(1, 1).to_level0(tile)).slices] = Region.TISSUE
    return mask


def _median_traits(sample: Sample) -> dict[str, float]:
    if not sample.traits:
        return {}
    return dict(zip(TRAITS, np.median(sample.traits, axis=0).tolist(), strict=True))
