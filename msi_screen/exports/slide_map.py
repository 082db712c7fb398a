"""Where a slide's stored findings lie, in level-0 pixels: for the viewer and QuPath alike."""

from dataclasses import dataclass
from pathlib import Path

import contourpy
import cv2
import numpy as np
from numpy.typing import NDArray

from wsi_msi import stored
from wsi_msi.geometry import Frame
from wsi_msi.pictures.files import load_image
from wsi_msi.segmenter.segment import Region
from wsi_msi.stored import StoredTiles

Ring = NDArray[np.float64]
"""Points with axes (point, x and y). The last is the first again."""
Polygon = list[Ring]
"""An outer ring, and then its holes."""

STRONGEST_TILES = 12


@dataclass(frozen=True)
class SlideMap:
    """A slide's tiles with the values that its heatmap shows, and its regions."""

    tiles: StoredTiles
    attention: NDArray[np.float64]
    evidence: NDArray[np.float64]
    """Both as `StoredTiles.relative_values` gives them."""
    tissue: list[Polygon]
    marker: list[Polygon]

    @property
    def supporting(self) -> list[int]:
        """The tiles with the most evidence for MSI-high, strongest first."""
        return _strongest(self.evidence)

    @property
    def opposing(self) -> list[int]:
        return _strongest(-self.evidence)


def read_slide_map(folder: Path, slide_size: tuple[int, int]) -> SlideMap:
    """From a slide's folder in a run. The slide itself is not needed."""
    tiles = StoredTiles.read(folder / stored.TILES)
    mask = load_image(folder / stored.MASK)
    frame = Frame.of(mask.shape, slide_size)
    tissue, marker = (outlines(mask == region, frame) for region in (Region.TISSUE, Region.MARKER))
    return SlideMap(tiles, *tiles.relative_values(), tissue, marker)


def outlines(region: NDArray[np.bool_], frame: Frame) -> list[Polygon]:
    """Polygons along the edges of a mask's pixels.

    OpenCV only finds the pieces, so that the glass between them costs nothing. Its contours run
    through pixels' centres, and touch themselves at thin places, which QuPath does not allow.
    """
    pieces, _ = cv2.findContours(region.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    scale = (frame.x_downsample, frame.y_downsample)
    polygons = []
    for piece in pieces:
        x, y, width, height = cv2.boundingRect(piece)
        inside = np.zeros((height + 2, width + 2), np.uint8)  # with a blank border
        cv2.drawContours(inside, [piece], 0, 1, cv2.FILLED, offset=(1 - x, 1 - y))
        inside[1:-1, 1:-1] &= region[y : y + height, x : x + width]
        tracer = contourpy.contour_generator(z=inside, fill_type="OuterOffset")
        # A little over half, so that pixels which meet only at a corner stay apart.
        for points, starts in zip(*tracer.filled(0.501, 2), strict=True):
            placed = (points + np.array([x, y]) - 0.5) * scale
            polygons.append([_corners(ring) for ring in np.split(placed, starts[1:-1])])
    return polygons


def _corners(ring: Ring) -> Ring:
    """The ring less the points that lie along a straight line."""
    steps = np.diff(ring, axis=0)
    turns = np.abs(np.diff(steps, axis=0)).sum(axis=1) > 1e-6
    return np.asarray(ring[np.concatenate([[True], turns, [True]])])


def _strongest(values: NDArray[np.float64]) -> list[int]:
    order = np.argsort(-values, kind="stable")[:STRONGEST_TILES]
    return [int(index) for index in order if values[index] > 0]
