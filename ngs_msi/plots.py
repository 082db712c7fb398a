"""Plots of the strongest loci. Drawn with Pillow: matplotlib would add a tenth to a call's time."""

import math
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image, ImageColor, ImageDraw, ImageFont

from msi_core.atomic import atomic_file
from ngs_msi.cigar import DELETION, DIFFERENT, EQUAL, INSERTION, MATCH
from ngs_msi.pairing import PairedLocus
from ngs_msi.stacks import Stack

PANELS = 8
_COLUMNS = 4
_PANEL_WIDTH, _PANEL_HEIGHT, _HEADER_HEIGHT = 300, 260, 70
_PLOT_LEFT, _PLOT_TOP, _PLOT_RIGHT, _PLOT_BOTTOM = 48, 48, 284, 222  # within a panel
_MAX_SHIFT_BP = 25
_INK, _GRID = "#1f2933", "#d9dee3"
# Okabe and Ito's colours, which the colour-blind can tell apart.
_SAMPLES = {"tumour": "#d55e00", "normal": "#0072b2"}
_OPERATIONS = {
    "aligned": ("#e4e7eb", (MATCH, EQUAL, DIFFERENT)),
    "deleted": ("#1f2933", (DELETION,)),
    "inserted": ("#009e73", (INSERTION,)),
}
_OTHER_OPERATIONS = "#e69f00"

Shown = Sequence[tuple[PairedLocus, str]]  # each locus with its caption


def plot_lengths(shown: Shown, path: Path, *, is_synthetic: bool) -> None:
    """Tumour against normal repeat lengths."""
    title = "Repeat length in bases at the strongest loci, as a share of each sample's reads"
    _save_sheet(shown, _draw_lengths, title, _SAMPLES, path, is_synthetic)


def plot_reads(shown: Shown, path: Path, *, is_synthetic: bool) -> None:
    """The reads as the network sees them, a row for each, sorted by their gaps."""
    title = "Reads across the strongest loci: a row for each read, a column for each base"
    legend = {name: colour for name, (colour, _) in _OPERATIONS.items()}
    legend["clipped or skipped"] = _OTHER_OPERATIONS
    _save_sheet(shown, _draw_reads, title, legend, path, is_synthetic)


def _save_sheet(
    shown: Shown,
    draw_panel: Callable[[Image.Image, PairedLocus], None],
    title: str,
    legend: dict[str, str],
    path: Path,
    is_synthetic: bool,
) -> None:
    height = _HEADER_HEIGHT + _PANEL_HEIGHT * math.ceil(len(shown) / _COLUMNS)
    sheet = Image.new("RGB", (_COLUMNS * _PANEL_WIDTH, height), "white")
    title = title if shown else "No locus has reads"
    _write(sheet, (16, 12), f"SYNTHETIC. {title}" if is_synthetic else title, size=18)
    left = 16
    for name, colour in legend.items():
        sheet.paste(colour, (left, 43, left + 14, 57))
        _write(sheet, (left + 20, 42), name)
        left += 44 + round(_font(14).getlength(name))
    for index, (paired, caption) in enumerate(shown):
        panel = Image.new("RGB", (_PANEL_WIDTH, _PANEL_HEIGHT), "white")
        locus = paired.locus
        _write(panel, (16, 4), f"{locus}  ({locus.length // locus.unit_bp} x {locus.unit_bp} bp)")
        _write(panel, (16, 22), caption, size=12)
        draw_panel(panel, paired)
        row, column = divmod(index, _COLUMNS)
        sheet.paste(panel, (column * _PANEL_WIDTH, _HEADER_HEIGHT + row * _PANEL_HEIGHT))
    with atomic_file(path) as draft:
        sheet.save(draft, compress_level=3)


def _draw_lengths(panel: Image.Image, paired: PairedLocus) -> None:
    samples = (paired.tumor.lengths, paired.normal.lengths)
    seen = [gained for lengths in samples for gained in lengths if abs(gained) <= _MAX_SHIFT_BP]
    gains = range(min([*seen, 0]) - 1, max([*seen, 0]) + 2)
    shares = np.array([[lengths.get(gained, 0) for gained in gains] for lengths in samples])
    shares = shares / np.array([[sum(lengths.values()) or 1] for lengths in samples])
    top = max(0.2, math.ceil(shares.max() * 5) / 5)
    draw = ImageDraw.Draw(panel)
    for level in (0, top / 2, top):
        y = _PLOT_BOTTOM - level / top * (_PLOT_BOTTOM - _PLOT_TOP)
        draw.line((_PLOT_LEFT, y, _PLOT_RIGHT, y), _GRID)
        _write(panel, (_PLOT_LEFT - 4, y), f"{level:.0%}", size=11, anchor="rm")
    step = (_PLOT_RIGHT - _PLOT_LEFT) / len(gains)
    for index, gained in enumerate(gains):
        middle = _PLOT_LEFT + (index + 0.5) * step
        for side, (colour, share) in enumerate(
            zip(_SAMPLES.values(), shares[:, index], strict=True)
        ):
            left = middle + (side - 1) * 0.4 * step
            y = _PLOT_BOTTOM - share / top * (_PLOT_BOTTOM - _PLOT_TOP)
            if share:
                draw.rectangle((left, y, left + 0.4 * step, _PLOT_BOTTOM), colour)
        if gained % math.ceil(20 / step) == 0:
            length = str(paired.locus.length + gained)
            _write(panel, (middle, _PLOT_BOTTOM + 5), length, size=11, anchor="ma")


def _draw_reads(panel: Image.Image, paired: PairedLocus) -> None:
    width = (_PLOT_RIGHT - 16 - 12) // 2
    for side, (name, stack) in enumerate(zip(_SAMPLES, (paired.tumor, paired.normal), strict=True)):
        left = 16 + side * (width + 12)
        if stack.depth:
            size = (width, _PLOT_BOTTOM - _PLOT_TOP)
            panel.paste(_stack_image(stack).resize(size, Image.Resampling.BOX), (left, _PLOT_TOP))
        label = f"{name}, {stack.depth} reads"
        _write(panel, (left + width / 2, _PLOT_BOTTOM + 5), label, size=12, anchor="ma")


def _stack_image(stack: Stack) -> Image.Image:
    palette = np.tile(np.array(ImageColor.getrgb(_OTHER_OPERATIONS), np.uint8), (256, 1))
    for colour, operations in _OPERATIONS.values():
        palette[list(operations)] = ImageColor.getrgb(colour)
    return Image.fromarray(palette[stack.operations.repeat(stack.counts, axis=0)[::-1]])


def _write(
    image: Image.Image, at: tuple[float, float], text: str, size: int = 14, anchor: str = "la"
) -> None:
    ImageDraw.Draw(image).text(at, text, _INK, _font(size), anchor)


@cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)
