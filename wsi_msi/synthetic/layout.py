"""Where the cores, the planted patches and the pen stroke lie on a slide.

Each is a depth map: how many µm a place lies inside the shape, negative outside. Such a map can
be drawn coarsely and still give a sharp edge at any magnification.
"""

import cv2
import numpy as np

from wsi_msi.synthetic.canvas import Floats, clouds

LAYOUT_MPP = 6.0
_OUTSIDE_UM = -1000.0
_CORE_WIDTHS_UM = (600, 900)


def lay_cores(shape: tuple[int, int], count: int, rng: np.random.Generator) -> Floats:
    """Curved needle cores, each in its own lane along the longer side."""
    if shape[0] > shape[1]:
        return np.ascontiguousarray(lay_cores((shape[1], shape[0]), count, rng).T)
    if not count:
        return np.full(shape, _OUTSIDE_UM, np.float32)
    lanes = np.array_split(np.arange(shape[0]), count)
    return np.vstack([_core((len(rows), shape[1]), rng) for rows in lanes])


def _grid_um(shape: tuple[int, ...]) -> tuple[Floats, Floats]:
    """A row of x and a column of y."""
    down, across = (np.arange(side, dtype=np.float32) * LAYOUT_MPP for side in shape)
    return across[None, :], down[:, None]


def _core(shape: tuple[int, int], rng: np.random.Generator) -> Floats:
    x, y = _grid_um(shape)
    lane_um, length_um = (side * LAYOUT_MPP for side in shape)
    width_um = min(rng.uniform(*_CORE_WIDTHS_UM), 0.72 * lane_um)
    wavelength_um = rng.uniform(4000, 7000) + 0.4 * length_um
    sway_um = min(0.45 * lane_um - 0.6 * width_um, 0.09 * wavelength_um) * rng.uniform(0.6, 1)
    phase = 2 * np.pi * (x / wavelength_um + rng.random())
    slope = sway_um * 2 * np.pi / wavelength_um * np.cos(phase)
    off_axis_um = (y - lane_um / 2 - sway_um * np.sin(phase)) / np.hypot(1, slope)
    swell = 1 + 0.06 * clouds((1, shape[1]), 700 / LAYOUT_MPP, rng)
    from_side_um = swell * width_um / 2 - np.abs(off_axis_um)

    # The needle cuts the ends on a slant, and they fray more than the sides do.
    along_um = x + off_axis_um * (slope + rng.uniform(-0.2, 0.2))
    start_um, spare_um = (rng.uniform(0.02, 0.04) * length_um + 0.17 * width_um for _ in range(2))
    from_end_um = np.minimum(along_um - start_um, length_um - spare_um - along_um)
    from_end_um += 0.05 * width_um * clouds(shape, 170 / LAYOUT_MPP, rng)
    corner_um = 0.35 * width_um
    beyond = [np.maximum(corner_um - depth, 0) for depth in (from_side_um, from_end_um)]
    depth_um = corner_um - np.sqrt(beyond[0] ** 2 + beyond[1] ** 2)
    for size_um, reach in ((200, 0.018), (55, 0.009), (16, 0.005)):
        depth_um += reach * width_um * clouds(shape, size_um / LAYOUT_MPP, rng)
    return np.asarray(depth_um, np.float32)


def lay_patches(cores: Floats, share: float, rng: np.random.Generator) -> Floats:
    """One or two patches, grown from deep inside the cores until they hold `share` of them."""
    tissue = cores > 0
    if not share or not tissue.any():
        return np.full_like(cores, _OUTSIDE_UM)
    if share == 1:
        return np.full_like(cores, -_OUTSIDE_UM)
    x, y = _grid_um(cores.shape)
    deep = np.flatnonzero(cores > 0.7 * cores.max())
    rows, columns = np.unravel_index(rng.choice(deep, rng.integers(1, 3)), cores.shape)
    distances_um = [
        np.sqrt((x - x[0, column]) ** 2 + (y - y[row, 0]) ** 2)
        for row, column in zip(rows, columns, strict=True)
    ]
    distance_um = np.min(distances_um, axis=0)
    distance_um *= np.exp(0.2 * clouds(cores.shape, 190 / LAYOUT_MPP, rng))
    distance_um += 12 * clouds(cores.shape, 40 / LAYOUT_MPP, rng)
    return np.asarray(np.quantile(distance_um[tissue], share) - distance_um, np.float32)


def lay_stroke(cores: Floats, rng: np.random.Generator) -> Floats:
    """A pen line beside the tissue that clips its edge, or across bare glass."""
    height, width = cores.shape
    if height > width:
        return np.ascontiguousarray(lay_stroke(cores.T, rng).T)
    half_width_um = min(rng.uniform(130, 190), 0.09 * height * LAYOUT_MPP)
    columns = np.linspace(0, 0.45, 30) * width + rng.uniform(0.15, 0.4) * width
    tissue = cores[:, columns.astype(int)] > 0
    edge_rows = np.where(tissue.any(axis=0), tissue.argmax(axis=0), height / 2)
    along = np.linspace(-1, 1, len(columns))
    smooth_rows = np.polyval(np.polyfit(along, edge_rows, 2), along)
    rows = smooth_rows - half_width_um / LAYOUT_MPP * (1.3 - 0.9 * along**2 + 0.3 * along)
    rows = np.maximum(rows, 0.6 * half_width_um / LAYOUT_MPP)
    off_line = np.ones(cores.shape, np.uint8)
    cv2.polylines(off_line, [np.column_stack([columns, rows]).astype(np.int32)], False, 0)
    distance_um = LAYOUT_MPP * cv2.distanceTransform(off_line, cv2.DIST_L2, 5)
    wobble = 0.05 * clouds(cores.shape, 130 / LAYOUT_MPP, rng)
    return np.asarray(half_width_um * (1 + wobble) - distance_um, np.float32)
