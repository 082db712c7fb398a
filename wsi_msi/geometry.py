"""Boxes and pyramid levels. Every conversion between a slide's frames is here."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Rgb = NDArray[np.uint8]
"""An image with axes (row, column, channel)."""

_LEVEL_SLACK = 1.03  # so that a level at 4.003 serves a request for 4
# Not compressed twice, it stays as sharp as level 0 averaged down. A GT450's half needs 1.052.
_DECODED_LEVEL_SLACK = 1.06
_PADDING_PX = (256, 512)  # the least and the most to which levels are padded


@dataclass(frozen=True)
class Level0Box:
    """A region in full-resolution pixels, from the top left of the whole canvas."""

    x: float
    y: float
    width: float
    height: float

    def part(self, block: PixelBox, width_px: int, height_px: int) -> Level0Box:
        """The region under `block`, in a picture of this box at the given size."""
        within = Frame(self.width / width_px, self.height / height_px).to_level0(block)
        return Level0Box(self.x + within.x, self.y + within.y, within.width, within.height)

    def overlaps(self, other: Level0Box) -> bool:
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

    def within(self, other: PixelBox) -> PixelBox | None:
        """The part of this box that lies in the other."""
        x, y = max(self.x, other.x), max(self.y, other.y)
        width = min(self.x + self.width, other.x + other.width) - x
        height = min(self.y + self.height, other.y + other.height) - y
        return PixelBox(x, y, width, height) if width > 0 and height > 0 else None

    def seen_from(self, x: int, y: int) -> PixelBox:
        """The same pixels, in an image whose top left corner is at this point."""
        return PixelBox(self.x - x, self.y - y, self.width, self.height)

    def quarters(self) -> list[PixelBox]:
        return self.blocks(math.ceil(max(self.width, self.height) / 2))

    def blocks(self, side: int) -> list[PixelBox]:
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
    def of(cls, shape: Sequence[int], slide_size: tuple[int, int]) -> Frame:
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
    most_enlarged: float = _LEVEL_SLACK

    @property
    def frame(self) -> Frame:
        return Frame(self.downsample, self.downsample)


def pyramid(sizes: Sequence[tuple[int, int]], decoded: Sequence[int] = ()) -> list[Level]:
    """The levels whose scale is certain, finest first, from each one's width and height.

    `decoded` has the downsamples of further levels, which serve where none is stored.
    """
    levels = [Level(0, 1.0)]
    for index, size in enumerate(sizes[1:], 1):
        plain = _plain_downsample(sizes[0], size)
        possible = _padded_downsamples(sizes[0], size) | plain
        if len(levels) > 1 and plain == {levels[-1].downsample ** 2 / levels[-2].downsample}:
            possible = plain  # it continues the pyramid's step
        if len(possible) == 1 and (downsample := possible.pop()) > levels[-1].downsample:
            levels.append(Level(index, downsample))
    levels += [
        Level(index, downsample, _DECODED_LEVEL_SLACK)
        for index, downsample in enumerate(decoded, len(sizes))
        if not any(math.isclose(level.downsample, downsample, rel_tol=0.01) for level in levels)
    ]
    return sorted(levels, key=lambda level: level.downsample)


def is_reduction(size: tuple[int, int], full: tuple[int, int]) -> bool:
    """Whether an image has the shape of a smaller copy of another, and not of a second scene."""
    scales = _plain_downsample(full, size) | _padded_downsamples(full, size)
    return max(scales, default=0) > 1.6


def levels_for(levels: Sequence[Level], downsample: float) -> list[Level]:
    """The levels with enough detail for a request, cheapest first. Level 0 always serves."""
    return [
        level
        for level in reversed(levels)
        if level.downsample <= max(downsample * level.most_enlarged, 1)
    ]


def _plain_downsample(full: tuple[int, int], size: tuple[int, int]) -> set[float]:
    """The scale, if any, at which a level is the whole canvas but for the rounding of its sides."""
    if min(size) < 1:
        return set()
    ratio = max(full) / size[full.index(max(full))]
    for factor, slack_px in ((max(round(ratio), 1), 1), (ratio, 1.5)):
        if all(
            abs(side - whole / factor) < slack_px for whole, side in zip(full, size, strict=True)
        ):
            return {float(factor)}
    return set()


def _padded_downsamples(full: tuple[int, int], size: tuple[int, int]) -> set[float]:
    """The scales at which a level could be the canvas padded to whole tiles, as Philips' are."""
    tile_px = math.gcd(*size, _PADDING_PX[1])
    if tile_px < _PADDING_PX[0]:
        return set()
    return {
        factor
        for factor in (2.0**power for power in range(1, 12))
        if all(-1 < side - whole / factor < tile_px for whole, side in zip(full, size, strict=True))
    }
