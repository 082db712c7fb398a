"""Put marker on a scene: strokes drawn at random, or real ones lifted off inked slides."""

import cv2
import numpy as np

from wsi_msi.segmenter.segment import Region
from wsi_msi.training.segmenter.images import (
    UNLABELLED,
    Example,
    Floats,
    Pixels,
    Scene,
    blur,
    clouds,
    glass_colour,
    log_uniform,
    morph,
    tint,
    to_density,
)

# Hue (degrees), saturation and value of each ink where it lies thick on glass, as (least, most).
INKS = {
    "black": ((0, 360), (0.0, 0.3), (0.0, 0.25)),
    "blue": ((195, 245), (0.65, 1.0), (0.35, 1.0)),
    "green": ((100, 185), (0.55, 1.0), (0.25, 0.8)),
    "red": ((343, 372), (0.78, 1.0), (0.68, 1.0)),
    "aubergine": ((265, 335), (0.3, 0.75), (0.1, 0.3)),  # Black dye, as many scanners show it.
    "orange": ((15, 55), (0.8, 1.0), (0.5, 1.0)),
    "violet": ((245, 265), (0.8, 1.0), (0.35, 0.8)),
}
STAMP_PX = 96


def ink_colour(name: str, rng: np.random.Generator) -> Floats:
    """The share of red, green and blue light that one ink of this family lets through."""
    hue, saturation, value = (rng.uniform(*limits) for limits in INKS[name])
    colour = cv2.cvtColor(
        np.array([[[hue % 360, saturation, value]]], np.float32), cv2.COLOR_HSV2RGB
    )
    return np.asarray(np.maximum(colour[0, 0], 0.004), np.float32)


def draw_stroke(shape: tuple[int, ...], width_px: float, rng: np.random.Generator) -> Floats:
    """The coverage, 0 to 1, of a wandering line, a ruled line or a row of dots."""
    height, width = shape[:2]
    steps = 24
    step_px = max(height, width, 3 * width_px) * rng.uniform(0.3, 1.6) / steps
    style = rng.choice(["wandering", "ruled", "dots"], p=[0.65, 0.2, 0.15])
    turns = rng.normal(rng.normal(0, 0.12), 0.15, steps) * (style != "ruled")
    heading = rng.uniform(0, 2 * np.pi) + np.cumsum(turns)
    path = np.cumsum(np.column_stack([np.cos(heading), np.sin(heading)]) * step_px, axis=0)
    path += rng.uniform(0.1, 0.9, 2) * (width, height) - path[steps // 2]
    points = path.astype(np.int32)

    canvas = np.zeros((height, width), np.uint8)
    if style == "dots":
        for x, y in points[::6]:
            cv2.circle(canvas, (int(x), int(y)), max(5, round(width_px / 2)), 1, cv2.FILLED)
    else:
        cv2.polylines(canvas, [points], False, 1, round(width_px))
    return _with_an_edge(canvas, width_px, rng)


def draw_dot(
    shape: tuple[int, ...], centre: tuple[int, int], width_px: float, rng: np.random.Generator
) -> Floats:
    """The coverage of a dot or a short dash at this (row, column), as is put on a focus."""
    length_px = width_px * max(rng.uniform(-1, 1.5), 0)
    heading = rng.uniform(0, 2 * np.pi)
    reach = np.array([np.cos(heading), np.sin(heading)]) * length_px / 2
    ends = np.array([centre[::-1] - reach, centre[::-1] + reach], np.int32)
    canvas = np.zeros(shape[:2], np.uint8)
    cv2.polylines(canvas, [ends], False, 1, round(width_px))
    return _with_an_edge(canvas, width_px, rng)


def _with_an_edge(canvas: Pixels, width_px: float, rng: np.random.Generator) -> Floats:
    coverage = canvas.astype(np.float32)
    if rng.random() < 0.25:
        return coverage
    # Ink lies on the coverslip, above the plane of focus, so its edge is soft and uneven.
    coverage = blur(coverage, min(0.5 + width_px * rng.uniform(0, 0.15), 7))
    ragged = clouds(canvas.shape, max(4, width_px / 2), rng) * rng.uniform(0, 0.8)
    return np.asarray(np.clip(coverage * (1 + ragged * (1 - coverage)), 0, 1), np.float32)


def lay_ink(scene: Scene, coverage: Floats, colour: Floats, rng: np.random.Generator) -> None:
    """Lay ink of a random opacity over the scene, and label it."""
    thickness = coverage
    if rng.random() < 0.7:
        mottle = clouds(coverage.shape, log_uniform(6, 60, rng), rng) * rng.uniform(0.03, 0.3)
        thickness = coverage * np.exp(mottle)
    if rng.random() < 0.55:
        # A dye filters the light and leaves the tissue's pattern showing through.
        absorbance = -np.log(np.maximum(colour, 0.03))
        darkest = log_uniform(0.5, 4.0, rng)
        scene.density += tint(thickness, absorbance * darkest / absorbance.max())
    else:
        # A pigment hides what lies under it.
        opacity = np.minimum(thickness * rng.uniform(0.35, 1.1), 1)
        light = np.exp(-scene.density) * tint(1 - opacity, np.ones(3)) + tint(opacity, colour)
        scene.density = -np.log(light)
    _label(scene, coverage)


def _label(scene: Scene, coverage: Floats) -> None:
    # The soft rim of a stroke may pass for marker, but on glass never for tissue.
    scene.mask[(coverage > 0.12) & (scene.mask == Region.TISSUE)] = UNLABELLED
    scene.mask[(coverage > 0.25) & (scene.mask == Region.BACKGROUND)] = Region.MARKER
    scene.mask[coverage > 0.4] = Region.MARKER


def lift_ink(example: Example, rng: np.random.Generator, most: int = 6) -> list[Floats]:
    """Stamps of real ink: the density of squares where marker lies on bare glass."""
    marker = example.mask == Region.MARKER
    places = np.argwhere(marker[STAMP_PX // 2 : -STAMP_PX // 2, STAMP_PX // 2 : -STAMP_PX // 2])
    if not len(places):
        return []
    glass = glass_colour(example.rgb)
    stamps: list[Floats] = []
    for top, left in rng.choice(places, 10 * most):
        square = np.s_[top : top + STAMP_PX, left : left + STAMP_PX]
        if len(stamps) < most and (example.mask[square] == Region.TISSUE).mean() < 0.01:
            near_ink = morph(marker[square], cv2.MORPH_DILATE, 3)
            density = np.maximum(to_density(example.rgb[square], glass), 0)
            stamps.append(density * near_ink[..., None])
    return stamps


def stamp_ink(scene: Scene, stamp: Floats, colour: Floats | None, rng: np.random.Generator) -> None:
    """Press real ink on the scene, turned and enlarged, in its own colour or a given one."""
    height, width = scene.mask.shape
    centre = (STAMP_PX / 2, STAMP_PX / 2)
    warp = cv2.getRotationMatrix2D(centre, rng.uniform(0, 360), log_uniform(0.7, 4.5, rng))
    warp[:, 2] += rng.uniform(0.2, 0.8, 2) * (width, height) - centre
    density = cv2.warpAffine(stamp, warp, (width, height))
    amount = cv2.transform(density, np.full((1, 3), 1 / 3))
    typical = float(np.percentile(stamp.mean(axis=2)[stamp.any(axis=2)], 70))
    if colour is None:
        scene.density += density * max(rng.uniform(0.5, 1.3), 0.5 / typical)
    else:
        absorbance = -np.log(np.maximum(colour, 0.03))
        darkest = log_uniform(0.9, 4.0, rng)
        scene.density += tint(amount / typical, absorbance * darkest / absorbance.max())
    _label(scene, amount / typical)
