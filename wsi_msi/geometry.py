"""Boxes and pyramid levels. Every conversion between a slide's frames is here."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Rgb = NDArray[np.uint8]
"""An image with axes (row, column, channel)."""

_LEVEL_SLACK = 1.03  # so that a level at 4.003 serves a request for 4
_PADDING_PX = 512


@dataclass(frozen=True)
class Level0Box:
    """A region in full-resolution pixels, from the top left of the whole canvas."""

    x: float
    y: float
    width: float
    height: float

    def part(self, block: "PixelBox", width_px: int, height_px: int) -> "Level0Box":
        """The region under `block`, in a picture of this box at the given size."""
        within = Frame(self.width / width_px, self.height / height_px).to_level0(block)
        return Level0Box(self.x + within.x, self.y + within.y, within.width, within.height)

    def overlaps(self, other: "Level0Box") -> bool:
        return (
            self.x < other.x + other.width
            and other.x < self.x + self.width
            and self.y < other.y + other.height
            and other.y < self.y + self.height
        )


@dataclass(frozen=True)
class PixelBox:
    """Whole pixels of one image: a pyramid level, or a picture of the slide."""

    x: int
    y: int
    width: int
    height: int

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.y, self.y + self.height), slice(self.x, self.x + self.width)

    def quarters(self) -> list["PixelBox"]:
        return self.blocks(math.ceil(max(self.width, self.height) / 2))

    def blocks(self, side: int) -> list["PixelBox"]:
        """Cover the box, row by row, with boxes of at most `side` pixels."""
        right, bottom = self.x + self.width, self.y + self.height
        return [
            PixelBox(x, y, min(side, right - x), min(side, bottom - y))
            for y in range(self.y, bottom, side)
            for x in range(self.x, right, side)
        ]


@dataclass(frozen=True)
class Frame:
    """An image that spans the whole canvas, such as the overview or the mask."""

    x_downsample: float
    y_downsample: float

    @classmethod
    def of(cls, shape: Sequence[int], slide_size: tuple[int, int]) -> "Frame":
        return cls(slide_size[0] / shape[1], slide_size[1] / shape[0])

    def to_level0(self, box: PixelBox) -> Level0Box:
        across, down = self.x_downsample, self.y_downsample
        return Level0Box(box.x * across, box.y * down, box.width * across, box.height * down)

    def from_level0(self, box: Level0Box) -> PixelBox:
        """The nearest whole pixels. Boxes that touch at level 0 still touch."""
        left, top = round(box.x / self.x_downsample), round(box.y / self.y_downsample)
        right = round((box.x + box.width) / self.x_downsample)
        bottom = round((box.y + box.height) / self.y_downsample)
        return PixelBox(left, top, max(right - left, 1), max(bottom - top, 1))


@dataclass(frozen=True)
class Level:
    """One level of a pyramid. `index` is its place in the file."""

    index: int
    downsample: float

    @property
    def frame(self) -> Frame:
        return Frame(self.downsample, self.downsample)


def pyramid(sizes: Sequence[tuple[int, int]]) -> list[Level]:
    """The levels whose scale is certain, finest first, from each one's width and height."""
    levels = [Level(0, 1.0)]
    for index, size in enumerate(sizes[1:], 1):
        downsample = _downsample(sizes[0], size)
        if downsample and downsample > levels[-1].downsample:
            levels.append(Level(index, downsample))
    return levels


def levels_for(levels: Sequence[Level], downsample: float) -> list[Level]:
    """The levels with enough detail for a request, cheapest first."""
    return [level for level in levels[:0:-1] if level.downsample <= downsample * _LEVEL_SLACK] + [
        levels[0]
    ]


def _downsample(full: tuple[int, int], size: tuple[int, int]) -> float | None:
    """A level's true scale. The ratio of sizes is off wherever they were rounded or padded."""

    def fits(factor: float, slack_px: float) -> bool:
        return all(abs(side - whole / factor) < slack_px for whole, side in sides)

    sides = list(zip(full, size, strict=True))
    ratio = max(full) / size[full.index(max(full))]
    if round(ratio) and fits(round(ratio), 1):
        return float(round(ratio))
    if all(side % _PADDING_PX == 0 for side in size):
        padded = [
            2.0**power
            for power in range(1, 12)
            if all(-1 < side - whole / 2**power < _PADDING_PX for whole, side in sides)
        ]
        if padded:
            return padded[0] if len(padded) == 1 else None
    return ratio if fits(ratio, 1.5) else None
