"""Plots of the strongest loci."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageColor

from msi_core.atomic import atomic_file
from msi_core.drawing import INK, RULE, Canvas, Colour, text_width
from msi_core.palette import MSI_H_COLOUR, MSS_COLOUR
from ngs_msi.cigar import DELETION, DIFFERENT, EQUAL, INSERTION, MATCH
from ngs_msi.pairing import PairedLocus
from ngs_msi.stacks import Stack

PANELS = 8
_COLUMNS = 4
_PANEL_WIDTH, _PANEL_HEIGHT, _HEADER_HEIGHT = 300, 260, 70
_MARGIN, _GAP = 16, 12
_PLOT_LEFT, _PLOT_TOP, _PLOT_RIGHT, _PLOT_BOTTOM = 48, 48, 284, 222  # within a panel
_PLOT_HEIGHT = _PLOT_BOTTOM - _PLOT_TOP
_MAX_SHIFT_BP = 25
# Okabe and Ito's colours, which the colour-blind can tell apart.
_SAMPLES = {
    "tumour": ImageColor.getrgb(MSI_H_COLOUR)[:3],
    "normal": ImageColor.getrgb(MSS_COLOUR)[:3],
}
_OPERATIONS = {
    "aligned": ((228, 231, 235), [MATCH, EQUAL, DIFFERENT]),
    "deleted": (INK, [DELETION]),
    "inserted": ((0, 158, 115), [INSERTION]),
}
_OTHER_OPERATIONS = (230, 159, 0)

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
    draw_panel: Callable[[Canvas, PairedLocus], None],
    title: str,
    legend: dict[str, Colour],
    path: Path,
    is_synthetic: bool,
) -> None:
    height = _HEADER_HEIGHT + _PANEL_HEIGHT * math.ceil(len(shown) / _COLUMNS)
    sheet = Canvas(_COLUMNS * _PANEL_WIDTH, height)
    title = title if shown else "No locus has reads"
    sheet.text(_MARGIN, 12, f"SYNTHETIC. {title}" if is_synthetic else title, size=18)
    left = _MARGIN
    for name, colour in legend.items():
        sheet.bar(left, 44, 14, 14, colour)
        sheet.text(left + 20, 42, name)
        left += 44 + text_width(name)
    for index, (paired, caption) in enumerate(shown):
        panel = Canvas(_PANEL_WIDTH, _PANEL_HEIGHT)
        locus = paired.locus
        shape = f"{locus.length // locus.unit_bp} × {locus.unit_bp} bp"
        panel.text(_MARGIN, 4, f"{locus} ({shape})", size=13)
        panel.text(_MARGIN, 22, caption, size=12)
        draw_panel(panel, paired)
        row, column = divmod(index, _COLUMNS)
        top = _HEADER_HEIGHT + row * _PANEL_HEIGHT
        sheet.paste(column * _PANEL_WIDTH, top, panel.pixels(), frame=False)
    with atomic_file(path) as draft:
        Image.fromarray(sheet.pixels()).save(draft, compress_level=3)


def _draw_lengths(panel: Canvas, paired: PairedLocus) -> None:
    samples = (paired.tumor.lengths, paired.normal.lengths)
    seen = [gained for lengths in samples for gained in lengths if abs(gained) <= _MAX_SHIFT_BP]
    gains = range(min([*seen, 0]) - 1, max([*seen, 0]) + 2)
    shares = np.array([[lengths.get(gained, 0) for gained in gains] for lengths in samples])
    shares = shares / np.array([[sum(lengths.values()) or 1] for lengths in samples])
    top = max(0.2, math.ceil(shares.max() * 5) / 5)
    for level in (0, top / 2, top):
        y = _PLOT_BOTTOM - round(level / top * _PLOT_HEIGHT)
        panel.bar(_PLOT_LEFT, y, _PLOT_RIGHT - _PLOT_LEFT, 1, RULE)
        panel.text(_PLOT_LEFT - 4, y, f"{level:.0%}", size=11, anchor="rm")
    step = (_PLOT_RIGHT - _PLOT_LEFT) / len(gains)
    width = round(0.4 * step)
    for index, gained in enumerate(gains):
        middle = round(_PLOT_LEFT + (index + 0.5) * step)
        bars = zip((middle - width, middle), _SAMPLES.values(), shares[:, index], strict=True)
        for left, colour, share in bars:
            if height := math.ceil(share / top * _PLOT_HEIGHT):
                panel.bar(left, _PLOT_BOTTOM - height, width, height, colour)
        if gained % math.ceil(20 / step) == 0:
            length = str(paired.locus.length + gained)
            panel.text(middle, _PLOT_BOTTOM + 5, length, size=11, anchor="ma")


def _draw_reads(panel: Canvas, paired: PairedLocus) -> None:
    width = (_PLOT_RIGHT - _MARGIN - _GAP) // 2
    for side, (name, stack) in enumerate(zip(_SAMPLES, (paired.tumor, paired.normal), strict=True)):
        left = _MARGIN + side * (width + _GAP)
        if stack.depth:
            image = _stack_image(stack).resize((width, _PLOT_HEIGHT), Image.Resampling.BOX)
            panel.paste(left, _PLOT_TOP, np.asarray(image), frame=False)
        label = f"{name}, {stack.depth} reads"
        panel.text(left + width / 2, _PLOT_BOTTOM + 5, label, size=12, anchor="ma")


def _stack_image(stack: Stack) -> Image.Image:
    palette = np.full((256, 3), _OTHER_OPERATIONS, np.uint8)
    for colour, operations in _OPERATIONS.values():
        palette[operations] = colour
    return Image.fromarray(palette[stack.operations.repeat(stack.counts, axis=0)[::-1]])
