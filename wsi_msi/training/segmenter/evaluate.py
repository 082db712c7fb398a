"""Measures a segmenter on images that it was not trained on."""

from collections import Counter
from collections.abc import Callable, Sequence

import cv2
import numpy as np

from msi_core.progress import Progress, silent
from msi_core.records import Record
from wsi_msi.segmenter.segment import Region
from wsi_msi.training.segmenter import ink
from wsi_msi.training.segmenter.images import (
    UNLABELLED,
    Example,
    Flags,
    Floats,
    Pixels,
    Scene,
    blood_red,
    faded,
    glass_colour,
    log_uniform,
    to_density,
    to_rgb,
)

Segment = Callable[[Pixels], Pixels]

COLOURS = ("black", "blue", "green", "red")
_INKED_SQUARE_PX = 320
_STROKES_OF_EACH_KIND = 4  # a few wide, faint strokes would otherwise decide a pooled figure


class Figures(Record):
    """Shares of pixels, pooled over images. A figure that no pixel bears on is left out."""

    images: int
    shares: dict[str, float]


class _Tally:
    def __init__(self) -> None:
        self._parts: Counter[str] = Counter()
        self._wholes: Counter[str] = Counter()

    def add(self, name: str, part: int, whole: int) -> None:
        self._parts[name] += int(part)
        self._wholes[name] += int(whole)

    def add_share(self, name: str, hits: Flags, among: Flags) -> None:
        self.add(name, int(np.count_nonzero(hits & among)), int(np.count_nonzero(among)))

    def shares(self) -> dict[str, float]:
        wholes = sorted(self._wholes.items())
        return {name: round(self._parts[name] / whole, 5) for name, whole in wholes if whole}


def evaluate(segment: Segment, examples: Sequence[Example], progress: Progress = silent) -> Figures:
    """Compare masks on the images as they are, with their stain faded, and with ink added."""
    rng = np.random.default_rng(0)
    stamps = [stamp for example in examples for stamp in ink.lift_ink(example, rng)]
    tally = _Tally()
    for done, example in enumerate(examples, 1):
        predicted = segment(example.rgb)
        _compare(tally, example, predicted)
        if (example.mask == Region.MARKER).any():
            _real_ink(tally, example, predicted)
        elif (example.mask == Region.TISSUE).any():
            _faded_area(tally, segment, example, predicted)
            for colour in COLOURS * _STROKES_OF_EACH_KIND:
                _added_ink(tally, segment, example, colour, None, rng)
                if stamps:
                    _added_ink(
                        tally, segment, example, colour, stamps[rng.integers(len(stamps))], rng
                    )
        progress("Evaluating", done, len(examples))
    return Figures(images=len(examples), shares=tally.shares())


def _compare(tally: _Tally, example: Example, predicted: Pixels) -> None:
    labelled = example.mask != UNLABELLED
    tissue, found = example.mask == Region.TISSUE, (predicted == Region.TISSUE) & labelled
    tally.add("tissue Dice", 2 * (tissue & found).sum(), tissue.sum() + found.sum())
    tally.add("pixels unlabelled", (~labelled).sum(), labelled.size)
    tally.add_share("clean tissue called marker", predicted == Region.MARKER, tissue)
    tally.add_share(
        "background called marker", predicted == Region.MARKER, example.mask == Region.BACKGROUND
    )
    tally.add_share("blood-red tissue kept", predicted == Region.TISSUE, blood_red(example))


def _colour_name(red: float, green: float, blue: float) -> str:
    if red - max(green, blue) > 50:
        return "red"
    if green - red > 12 and green > blue - 15:
        return "green"
    return "blue" if blue - red > 35 else "black"


def _real_ink(tally: _Tally, example: Example, predicted: Pixels) -> None:
    """Each connected stroke counts towards the colour of its median pixel."""
    count, strokes = cv2.connectedComponents((example.mask == Region.MARKER).astype(np.uint8))
    inked = strokes > 0
    numbers, colours, found = strokes[inked], example.rgb[inked], predicted[inked] == Region.MARKER
    for number in range(1, count):
        stroke = numbers == number
        name = _colour_name(*np.median(colours[stroke], axis=0))
        tally.add_share(f"marker recall, real, {name}", found, stroke)


def _faded_area(tally: _Tally, segment: Segment, example: Example, predicted: Pixels) -> None:
    labelled = example.mask != UNLABELLED
    area = (labelled & (predicted == Region.TISSUE)).sum()
    for name, strength in (("half", 0.5), ("quarter", 0.25)):
        found = segment(faded(example.rgb, strength)) == Region.TISSUE
        tally.add(f"tissue area at {name} strength", (labelled & found).sum(), area)


def _added_ink(
    tally: _Tally,
    segment: Segment,
    example: Example,
    colour: str,
    stamp: Floats | None,
    rng: np.random.Generator,
) -> None:
    """Ink a square around some tissue with a drawn stroke or, given one, a recoloured real one."""
    centre = rng.choice(np.flatnonzero(example.mask == Region.TISSUE))
    top, left = (max(0, at - _INKED_SQUARE_PX // 2) for at in divmod(centre, example.mask.shape[1]))
    square = np.s_[top : top + _INKED_SQUARE_PX, left : left + _INKED_SQUARE_PX]
    glass, under = glass_colour(example.rgb), example.mask[square]
    scene = Scene(to_density(example.rgb[square], glass), under.copy())
    if stamp is None:
        stroke = ink.draw_stroke(under.shape, log_uniform(6, 120, rng), rng)
        ink.lay_ink(scene, stroke, ink.ink_colour(colour, rng), rng)
    else:
        ink.stamp_ink(scene, stamp, ink.ink_colour(colour, rng), rng)
    found = segment(to_rgb(scene.density, glass)) == Region.MARKER
    inked = scene.mask == Region.MARKER
    tally.add_share(
        f"marker recall, added on tissue, {colour}", found, inked & (under == Region.TISSUE)
    )
    tally.add_share(
        f"marker recall, added on glass, {colour}", found, inked & (under == Region.BACKGROUND)
    )
    tally.add_share(
        f"tissue beside added ink called marker, {colour}", found, scene.mask == Region.TISSUE
    )
