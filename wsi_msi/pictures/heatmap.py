"""`heatmap.png`: the slide, its attention and its evidence, side by side."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from msi_core.drawing import ALERT, Canvas, Colour
from wsi_msi.geometry import Frame, Level0Box, PixelBox, Rgb
from wsi_msi.pictures import scales
from wsi_msi.pictures.scales import Scale
from wsi_msi.segmenter.segment import Region
from wsi_msi.stored import StoredTiles
from wsi_msi.tiling import tile_box

_PANEL_PX = 680
_GAP, _TOP, _LEGEND = 20, 90, 124
_TEXT_PX, _TITLE_PX = 22, 25  # still legible when a report shrinks the picture to a page
_COLOUR_OPACITY = 0.72


@dataclass(frozen=True)
class Panel:
    """The part of the slide that is shown, at the size of one panel."""

    rgb: Rgb
    mask: NDArray[np.uint8]
    shown: Level0Box

    def place_of(self, tile: Level0Box) -> PixelBox:
        """Where a tile lies in the panel, cut to its edges."""
        scale = Frame(self.shown.width / self.rgb.shape[1], self.shown.height / self.rgb.shape[0])
        left, top = max(tile.x - self.shown.x, 0), max(tile.y - self.shown.y, 0)
        right, bottom = tile.x + tile.width - self.shown.x, tile.y + tile.height - self.shown.y
        return scale.from_level0(Level0Box(left, top, right - left, bottom - top))


def frame_tissue(overview: Rgb, mask: NDArray[np.uint8], slide_size: tuple[int, int]) -> Panel:
    """Crop to the tissue and marker, with a margin, and scale to a panel."""
    x, y, width, height = cv2.boundingRect(mask)
    if not width:
        x, y, width, height = 0, 0, mask.shape[1], mask.shape[0]
    margin = max(width, height) // 25
    left, top = max(x - margin, 0), max(y - margin, 0)
    right, bottom = min(x + width + margin, mask.shape[1]), min(y + height + margin, mask.shape[0])
    shown = Frame.of(mask.shape, slide_size).to_level0(
        PixelBox(left, top, right - left, bottom - top)
    )
    scale = _PANEL_PX / max(shown.width, shown.height)
    size = (max(round(shown.width * scale), 1), max(round(shown.height * scale), 1))
    rgb = _resample(overview, shown, slide_size, size, cv2.INTER_LINEAR)
    return Panel(rgb, _resample(mask, shown, slide_size, size, cv2.INTER_NEAREST), shown)


def paint_tiles(panel: Panel, tiles: StoredTiles, colours: Rgb) -> Rgb:
    """Colour the scored tiles over a grey slide. Marker is black, and unscored tissue hatched."""
    grey = cv2.cvtColor(cv2.cvtColor(panel.rgb, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
    paint = grey.copy()
    scored = np.zeros(panel.mask.shape, bool)
    for corner, colour in zip(tiles.coords, colours, strict=True):
        place = panel.place_of(tile_box(corner, tiles.size_level0)).slices
        paint[place], scored[place] = colour, True
    painted: Rgb = cv2.addWeighted(paint, _COLOUR_OPACITY, grey, 1 - _COLOUR_OPACITY, 0)
    unscored = (panel.mask == Region.TISSUE) & ~scored
    painted[unscored & _hatching(panel.mask.shape)] = scales.UNSCORED_COLOUR
    painted[panel.mask == Region.MARKER] = scales.MARKER_COLOUR
    return painted


def outline_regions(rgb: Rgb, mask: NDArray[np.uint8]) -> Rgb:
    """The slide in its own colours, with a line around tissue and marker hatched in black."""
    outlined = rgb.copy()
    tissue = (mask == Region.TISSUE).view(np.uint8)
    edge = cv2.dilate(tissue, np.ones((3, 3), np.uint8)) > tissue
    outlined[edge] = scales.TISSUE_OUTLINE_COLOUR
    outlined[(mask == Region.MARKER) & _hatching(mask.shape)] = scales.MARKER_COLOUR
    return outlined


def draw_heatmap(panel: Panel, tiles: StoredTiles, mpp: float, caption: str, alert: str) -> Rgb:
    """The three panels, with a legend under each."""
    height, width = panel.mask.shape
    column = max(width, 580) + _GAP
    canvas = Canvas(3 * column + _GAP, _TOP + height + _LEGEND)
    canvas.text(_GAP, 12, alert, size=_TEXT_PX, colour=ALERT, bold=True)
    left, middle, right = (_GAP + place * column for place in range(3))
    foot = _TOP + height + 14
    attention, evidence = tiles.relative_values()
    by_attention, by_evidence = scales.attention_scale(attention), scales.evidence_scale(evidence)
    pictures = (
        (left, caption, outline_regions(panel.rgb, panel.mask)),
        (
            middle,
            "Attention: where the model looked",
            paint_tiles(panel, tiles, by_attention(attention)),
        ),
        (right, "Evidence: what it found there", paint_tiles(panel, tiles, by_evidence(evidence))),
    )
    for x, title, picture in pictures:
        canvas.text(x, _TOP - 38, title, size=_TITLE_PX, bold=True)
        canvas.paste(x, _TOP, picture)
    _draw_scale_bar(canvas, left, foot, um_per_px=panel.shown.width * mpp / width)
    _draw_key(canvas, left, foot + 62)
    if len(tiles.coords):
        reach = f"{by_attention.high:g}"
        _draw_colour_bar(canvas, middle, foot, by_attention, (f"1/{reach}", "1", reach))
        canvas.text(middle, foot + 62, "Multiple of an even share of attention", size=_TEXT_PX)
        reach = f"{by_evidence.high:g}"
        _draw_colour_bar(canvas, right, foot, by_evidence, (f"−{reach}", "0", f"+{reach}"))
        canvas.text(
            right, foot + 62, "Blue: against MSI-high. Orange: for it (logit)", size=_TEXT_PX
        )
    return canvas.pixels()


def _resample(
    image: NDArray[np.uint8],
    shown: Level0Box,
    slide_size: tuple[int, int],
    size: tuple[int, int],
    interpolation: int,
) -> NDArray[np.uint8]:
    """Cut `shown` from an image of the whole canvas, to a fraction of a pixel."""
    across, down = (shown.width / size[0], shown.height / size[1])
    frame = Frame.of(image.shape, slide_size)
    if interpolation != cv2.INTER_NEAREST and across > 1.3 * frame.x_downsample:
        smaller = (math.ceil(slide_size[0] / across), math.ceil(slide_size[1] / down))
        image = cv2.resize(image, smaller, interpolation=cv2.INTER_AREA)
        frame = Frame.of(image.shape, slide_size)
    # OpenCV puts a pixel's coordinates at its centre, and ours are at its corner.
    to_image = [
        [across / frame.x_downsample, 0, (shown.x + across / 2) / frame.x_downsample - 0.5],
        [0, down / frame.y_downsample, (shown.y + down / 2) / frame.y_downsample - 0.5],
    ]
    flags = interpolation | cv2.WARP_INVERSE_MAP
    cut: NDArray[np.uint8] = cv2.warpAffine(
        image, np.array(to_image), size, flags=flags, borderMode=cv2.BORDER_REPLICATE
    )
    return cut


def _hatching(shape: tuple[int, ...]) -> NDArray[np.bool_]:
    rows, columns = (np.arange(side, dtype=np.int16) for side in shape)
    return np.asarray((rows[:, None] + columns) & 7 < 3)


def _draw_scale_bar(canvas: Canvas, x: int, y: int, um_per_px: float) -> None:
    longest_um = 220 * um_per_px
    decade = 10 ** math.floor(math.log10(longest_um))
    length_um = max(step * decade for step in (1, 2, 5) if step * decade <= longest_um)
    canvas.bar(x, y + 4, round(length_um / um_per_px), 6)
    label = f"{length_um / 1000:g} mm" if length_um >= 1000 else f"{length_um:g} µm"
    canvas.text(x, y + 18, label, size=_TEXT_PX)


def _draw_key(canvas: Canvas, x: int, y: int) -> None:
    def swatch(colour: Colour, where: NDArray[np.bool_]) -> Rgb:
        return np.where(where[..., None], colour, 235).astype(np.uint8)

    solid, line = np.ones((22, 28), bool), np.zeros((22, 28), bool)
    line[10:13] = True
    entries = (
        ("Tissue edge", swatch(scales.TISSUE_OUTLINE_COLOUR, line), 190),
        ("Marker", swatch(scales.MARKER_COLOUR, solid), 135),
        ("Tissue not scored", swatch(scales.UNSCORED_COLOUR, _hatching(solid.shape)), 0),
    )
    for name, picture, advance in entries:
        canvas.paste(x, y + 1, picture)
        canvas.text(x + 36, y, name, size=_TEXT_PX)
        x += advance


def _draw_colour_bar(canvas: Canvas, x: int, y: int, scale: Scale, ticks: tuple[str, ...]) -> None:
    width = 512
    canvas.paste(x, y, cv2.resize(scale.colours[None].copy(), (width, 18)))
    for place, (label, anchor) in enumerate(zip(ticks, ("la", "ma", "ra"), strict=True)):
        canvas.text(x + place * width / 2, y + 24, label, size=_TEXT_PX, anchor=anchor)
