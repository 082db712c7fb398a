"""Draws the two kinds of tissue: prostate glands in stroma, and the planted tumour sheets."""

from dataclasses import dataclass

import cv2
import numpy as np

from wsi_msi.synthetic.canvas import Canvas, Densities, Floats, Points, clouds, ellipses

_GLANDS_SIDE_UM, _SHEETS_SIDE_UM = 1536, 768
_FIELD_MPP = 8
_OUTLINE_CORNERS = 160


@dataclass(frozen=True)
class _Gland:
    centre: complex
    radius_um: float
    outline: Points

    @property
    def is_large(self) -> bool:
        return self.radius_um > 45


def draw_glands(rng: np.random.Generator) -> Densities:
    """Large folded glands and crowds of small acini, in fibromuscular stroma."""
    canvas = Canvas(_GLANDS_SIDE_UM, haematoxylin=12, eosin=72)
    glands = _place_glands(canvas.side_um, rng)
    _draw_stroma(canvas, _flow_round(glands, canvas.side_um, rng), rng)
    for gland in glands:
        _draw_gland(canvas, gland, rng)
    return canvas.finish(rng)


def draw_sheets(rng: np.random.Generator) -> Densities:
    """Crowded tumour cells with open nuclei and nucleoli, peppered with lymphocytes.

    The cytoplasm is pale, so that the mean colour stays near that of the glands.
    """
    canvas = Canvas(_SHEETS_SIDE_UM, haematoxylin=7, eosin=58)
    steps = np.linspace(0, canvas.side_um, 54, endpoint=False)
    grid: Points = np.add.outer(1j * steps, steps)
    grid[::2] += steps[1] / 2
    count = grid.size
    cells: Points = grid.ravel() + 2.8 * (rng.normal(size=count) + 1j * rng.normal(size=count))
    long_um, angles = rng.uniform(3.2, 5.4, count), rng.uniform(0, np.pi, count)
    short_um = long_um * rng.uniform(0.7, 0.95, count)

    bodies = ellipses(cells, long_um + 4.5, short_um + 4, angles)
    canvas.fill(bodies, rng.uniform(2, 12, count), rng.uniform(40, 85, count))
    canvas.stroke(bodies[::2, :5], 0.5, 3, 14)
    flow = np.exp(2j * clouds((canvas.side_um // _FIELD_MPP,) * 2, 24, rng))
    canvas.stroke(_fibres(flow, _scatter(90, canvas.side_um, rng), 14, rng), 2.5, 12, 115)
    canvas.fill(ellipses(cells, long_um, short_um, angles), rng.uniform(80, 125, count), 55)
    chromatin = ellipses(cells, long_um - 0.9, short_um - 0.9, angles)
    canvas.fill(chromatin, rng.uniform(25, 75, count), 45)
    canvas.fill(ellipses(cells + np.exp(2j * angles), 1.0, 0.9, angles), 150, 120)
    lymphocytes = _scatter(750, canvas.side_um, rng)
    radii_um = rng.uniform(2.2, 3.0, len(lymphocytes))
    canvas.fill(ellipses(lymphocytes, radii_um + 1, radii_um + 1, 0), 4, 36)
    canvas.fill(
        ellipses(lymphocytes, radii_um, radii_um, 0), rng.uniform(160, 215, len(radii_um)), 70
    )
    return canvas.finish(rng)


def _scatter(count: int, side_um: int, rng: np.random.Generator) -> Points:
    return rng.uniform(0, side_um, count) + 1j * rng.uniform(0, side_um, count)


def _look_up(field: np.ndarray, points: Points) -> np.ndarray:
    rows, columns = ((part // _FIELD_MPP).astype(int) for part in (points.imag, points.real))
    return np.asarray(field[rows % len(field), columns % len(field)])


def _place_glands(side_um: int, rng: np.random.Generator) -> list[_Gland]:
    """Throw glands at the canvas, largest first, and keep those that land on free stroma."""
    crowding = clouds((side_um // _FIELD_MPP,) * 2, 48, rng)
    large, small = _scatter(110, side_um, rng), _scatter(4500, side_um, rng)
    large = large[_look_up(crowding, large) < 0.1]
    small = small[_look_up(crowding, small) > rng.normal(0.5, 0.3, len(small))]
    radii_um = [*rng.uniform(55, 135, len(large)), *np.sort(rng.uniform(17, 40, len(small)))[::-1]]
    glands: list[_Gland] = []
    centres, reaches_um = np.empty(0, complex), np.empty(0)
    half = side_um / 2
    for centre, radius_um in zip([*large, *small], radii_um, strict=True):
        apart = centres - centre
        across, down = ((part + half) % side_um - half for part in (apart.real, apart.imag))
        reach_um = 1.06 * radius_um
        if (np.hypot(across, down) > reaches_um + reach_um).all():
            glands.append(_Gland(centre, radius_um, centre + radius_um * _blob(radius_um, rng)))
            centres, reaches_um = np.append(centres, centre), np.append(reaches_um, reach_um)
    return glands


def _waves(lowest: int, highest: int, rng: np.random.Generator) -> Floats:
    """A closed random wave of unit spread round an outline, from a band of harmonics."""
    around = np.linspace(0, 2 * np.pi, _OUTLINE_CORNERS, endpoint=False)
    harmonics = np.arange(lowest, highest + 1)[:, None]
    waves = np.sin(harmonics * around + rng.uniform(0, 2 * np.pi, harmonics.shape))
    return np.asarray(waves.sum(axis=0) * np.sqrt(2 / len(harmonics)))


def _blob(radius_um: float, rng: np.random.Generator) -> Points:
    """A closed outline of about unit radius, the more lobed the larger it will be."""
    circle = np.exp(2j * np.pi * np.arange(_OUTLINE_CORNERS) / _OUTLINE_CORNERS)
    lobed = circle * (1 + (0.03 + radius_um / 1200) * _waves(2, 5, rng))
    squashed = 1.1 * lobed.real + 1j * rng.uniform(0.62, 0.95) * lobed.imag
    return np.asarray(squashed * np.exp(2j * np.pi * rng.random()))


def _draw_gland(canvas: Canvas, gland: _Gland, rng: np.random.Generator) -> None:
    spokes = gland.outline - gland.centre
    lengths_um = np.abs(spokes)
    wall_um = rng.uniform(13, 18) + 1.2 * _waves(3, 9, rng)
    if gland.is_large:
        papillae = 1 + np.tanh(1.2 * _waves(4, 12, rng) - 0.4)
        wall_um += 2 + gland.radius_um / 9 * papillae
    lumen = gland.centre + spokes * np.maximum(1 - wall_um / lengths_um, 0.12)
    tone = rng.uniform(0.8, 1.2) * (1 if gland.is_large else 1.35)
    canvas.fill(gland.outline[None], 21 * tone, 46 * tone)

    bases, inwards = _along(gland.outline, 6.5, rng)
    canvas.stroke(np.column_stack([bases, bases + 14 * inwards]), 0.5, 36, 75)
    _draw_nuclei(canvas, bases + inwards * rng.normal(5, 1, len(bases)), inwards, rng)
    if gland.is_large:
        apices, inwards = _along(lumen, 10, rng)
        _draw_nuclei(canvas, apices - inwards * rng.normal(10, 1.5, len(apices)), inwards, rng)
    canvas.fill(lumen[None], 0, 1)
    canvas.stroke(lumen[None], 0.5, 22, 70)
    if rng.random() < 0.25:
        # A corpus amylaceum, or in a small acinus a drop of secretion.
        body = 0.65 * np.abs(lumen - gland.centre).min() * _blob(0, rng)
        rings = gland.centre + np.outer([1, 0.8, 0.6, 0.35], body)
        canvas.fill(rings, 8, [95, 70, 105, 80])


def _along(outline: Points, spacing_um: float, rng: np.random.Generator) -> tuple[Points, Points]:
    """Roughly even places on a closed outline, and the inward direction at each."""
    steps = np.roll(outline, -1) - outline
    travelled_um = np.cumsum(np.abs(steps))
    stops_um = np.arange(0, travelled_um[-1], spacing_um)
    stops_um += rng.normal(0, spacing_um / 7, len(stops_um))
    corners = np.searchsorted(travelled_um, stops_um % travelled_um[-1])
    forwards = steps[corners] / np.abs(steps[corners])
    return outline[corners], 1j * forwards


def _draw_nuclei(canvas: Canvas, places: Points, inwards: Points, rng: np.random.Generator) -> None:
    count = len(places)
    long_um, short_um = rng.uniform(2.4, 3.8, count), rng.uniform(1.7, 2.6, count)
    nuclei = ellipses(places, long_um, short_um, np.angle(inwards) + rng.normal(0, 0.3, count))
    canvas.fill(nuclei, rng.uniform(85, 170, count), 55)
    canvas.fill(
        places[:, None] + 0.55 * (nuclei - places[:, None]), rng.uniform(60, 150, count), 50
    )


def _flow_round(glands: list[_Gland], side_um: int, rng: np.random.Generator) -> Points:
    """The direction of the fibres: along the contours of a landscape whose hills are glands."""
    side_px = side_um // _FIELD_MPP
    hills = np.zeros((3 * side_px, 3 * side_px), np.float32)
    for gland in glands:
        corners = np.column_stack([gland.outline.real, gland.outline.imag]) / _FIELD_MPP + side_px
        cv2.fillPoly(hills, [corners.astype(np.int32)], 1)
    hills = cv2.GaussianBlur(hills, (0, 0), 2.5).reshape(3, side_px, 3, side_px).sum(axis=(0, 2))
    height = 3 * hills + clouds(hills.shape, 24, rng)
    down, across = (np.roll(height, -1, axis) - np.roll(height, 1, axis) for axis in (0, 1))
    return np.asarray(np.exp(1j * np.arctan2(across, -down)))


def _fibres(flow: Points, starts: Points, step_um: float, rng: np.random.Generator) -> Points:
    """Wavy lines that follow the flow, with axes (fibre, corner)."""
    corners = [starts]
    for _ in range(5):
        wobble = np.exp(1j * rng.normal(0, 0.22, len(starts)))
        corners.append(corners[-1] + step_um * wobble * _look_up(flow, corners[-1]))
    return np.column_stack(corners)


def _draw_stroma(canvas: Canvas, flow: Points, rng: np.random.Generator) -> None:
    muscle = clouds(flow.shape, 9, rng)
    starts = _scatter(7000, canvas.side_um, rng)
    in_muscle = _look_up(muscle, starts) > rng.normal(0.1, 0.5, len(starts))
    canvas.stroke(_fibres(flow, starts[in_muscle], 10, rng), 5, 18, 108)
    canvas.stroke(_fibres(flow, starts[~in_muscle], 8, rng), 3, 9, 52)
    # Collagen from dense to loose, and last the clefts that open between fibres.
    for count, width_um, eosin in (
        (9000, 1, 125),
        (16000, 0.5, 95),
        (16000, 0.5, 35),
        (2500, 1, 18),
    ):
        fibres = _fibres(flow, _scatter(count, canvas.side_um, rng), 6, rng)
        canvas.stroke(fibres, width_um, eosin / 7, eosin)
    count = 4200
    places = _scatter(count, canvas.side_um, rng)
    long_um = rng.uniform(2.5, 8.5, count)
    short_um = rng.uniform(0.8, 1.4, count) + 2.5 / long_um
    angles = np.angle(_look_up(flow, places)) + rng.normal(0, 0.2, count)
    canvas.fill(ellipses(places, long_um, short_um, angles), rng.uniform(85, 190, count), 70)
