"""Draws a whole slide, with the truth about each of its pixels."""

from dataclasses import dataclass
from itertools import product

import cv2
import numpy as np
from numpy.typing import NDArray

from msi_core.errors import refuse_faults
from wsi_msi.geometry import Rgb
from wsi_msi.synthetic.canvas import Floats, clouds
from wsi_msi.synthetic.layout import LAYOUT_MPP, lay_cores, lay_patches, lay_stroke
from wsi_msi.synthetic.stain import Marker, Stain
from wsi_msi.synthetic.tissue import TissuePlane

Mask = NDArray[np.bool_]

_MAX_MEGAPIXELS = 1000
_BLOCK_PX = 256
_NARROWEST_LANE_MM = 0.05
_INK_EDGE_UM = 40


@dataclass(frozen=True)
class SceneSpec:
    """All that decides a scene. The same spec at another `mpp` shows the same slide."""

    seed: int = 0
    mpp: float = 1.0
    width_mm: float = 3.0
    height_mm: float = 2.0
    cores: int = 1
    """0 is blank glass. Cores are 0.6 to 0.9 mm wide where each has 1.25 mm, else narrower."""
    planted_share: float = 0.0
    """The part of the tissue that shows the planted pattern. It changes no other pixel."""
    marker: Marker | None = None
    stain_strength: float | None = None
    """1 is ordinary and 0.2 is faded. By default the seed picks one from 0.8 to 1.25."""
    stain_hue: float | None = None
    """From -1 (pink) to 1 (purple). By default the seed picks one."""

    def __post_init__(self) -> None:
        shorter_mm = min(self.width_mm, self.height_mm)
        rules = {
            "mpp must be from 0.1 to 50": 0.1 <= self.mpp <= 50,
            "cores must be 0 or more": self.cores >= 0,
            f"each side needs {_NARROWEST_LANE_MM} mm, and as much again for each further core": (
                shorter_mm >= _NARROWEST_LANE_MM * max(self.cores, 1)
            ),
            "planted_share must be from 0 to 1": 0 <= self.planted_share <= 1,
            f"the limit is {_MAX_MEGAPIXELS} megapixels; raise mpp or shrink the scene": (
                self.width_mm * self.height_mm <= _MAX_MEGAPIXELS * self.mpp**2
            ),
        }
        refuse_faults("the scene", [rule for rule, kept in rules.items() if not kept])


@dataclass(frozen=True)
class Scene:
    """sRGB pixels, and masks of the same size."""

    pixels: Rgb
    tissue: Mask
    """The cores, with their lumina and whatever ink covers."""
    marker: Mask
    planted: Mask


def draw_scene(spec: SceneSpec) -> Scene:
    """Draw the slide that `spec` describes."""
    height, width = (round(side * 1000 / spec.mpp) for side in (spec.height_mm, spec.width_mm))
    tissue, marker, planted = (np.zeros((height, width), bool) for _ in range(3))
    scene = Scene(np.empty((height, width, 3), np.uint8), tissue, marker, planted)
    painter = _Painter(spec)
    for top, left in product(range(0, height, _BLOCK_PX), range(0, width, _BLOCK_PX)):
        block = np.s_[top : top + _BLOCK_PX, left : left + _BLOCK_PX]
        part = Scene(scene.pixels[block], tissue[block], marker[block], planted[block])
        painter.paint(part, left, top)
    return scene


class _Painter:
    """Paints a scene block by block, which skips bare glass and keeps the work in the cache."""

    def __init__(self, spec: SceneSpec) -> None:
        # A stream for each part, so that adding patches or marker moves nothing else.
        look, core, patch, pen = np.random.default_rng(spec.seed).spawn(4)
        self._mpp = spec.mpp
        strength, hue = look.uniform(0.8, 1.25), look.uniform(-1, 1)
        self._stain = Stain(
            strength if spec.stain_strength is None else spec.stain_strength,
            hue if spec.stain_hue is None else spec.stain_hue,
            spec.marker,
        )
        self._sensor_noise = look.integers(0, 2, (_BLOCK_PX, _BLOCK_PX, 3), np.uint8)
        self._glass = self._stain(np.zeros_like(self._sensor_noise)) + self._sensor_noise

        shape = (
            round(spec.height_mm * 1000 / LAYOUT_MPP),
            round(spec.width_mm * 1000 / LAYOUT_MPP),
        )
        self._cores = lay_cores(shape, spec.cores, core)
        self._thickness = 1 + 0.07 * clouds(shape, 450 / LAYOUT_MPP, core)
        self._patches = lay_patches(self._cores, spec.planted_share, patch)
        self._glands = TissuePlane(spec.mpp, False, core) if spec.cores else None
        self._sheets = TissuePlane(spec.mpp, True, patch) if spec.planted_share else None
        self._ink = None
        if spec.marker:
            cover = np.clip(lay_stroke(self._cores, pen) / _INK_EDGE_UM + 0.5, 0, 1)
            self._ink = cover * (0.8 + 0.07 * clouds(shape, 110 / LAYOUT_MPP, pen))

    def paint(self, part: Scene, left: int, top: int) -> None:
        """Fill in the part of a scene whose corner is at these pixels."""
        height, width = part.tissue.shape
        window = (left, top, width, height)
        depth_um = self._enlarge(self._cores, *window)
        ink = None if self._ink is None else self._enlarge(self._ink, *window)
        if depth_um is None and ink is None:
            part.pixels[:] = self._glass[:height, :width]
            return

        densities = np.zeros((height, width, 3), np.uint8)
        if self._glands and depth_um is not None:
            part.tissue[:] = depth_um > 0
            densities = self._glands.read(*window)
            patch_um = self._enlarge(self._patches, *window)
            if self._sheets and patch_um is not None:
                part.planted[:] = part.tissue & (patch_um > 0)
                cv2.copyTo(self._sheets.read(*window), part.planted.view(np.uint8), densities)
            cover = np.clip(depth_um / max(self._mpp, 1.5), 0, 1)
            # In 128ths, which keeps the multiplication in 8 bits.
            gain = cv2.convertScaleAbs(cover * self._enlarge(self._thickness, *window), alpha=128)
            densities = cv2.multiply(densities, cv2.merge([gain] * 3), scale=1 / 128)
        if ink is not None:
            part.marker[:] = ink > 0.25
            densities[..., 2] = cv2.convertScaleAbs(ink, alpha=255)
        part.pixels[:] = self._stain(densities) + self._sensor_noise[:height, :width]

    def _enlarge(
        self, field: Floats, left: int, top: int, width: int, height: int
    ) -> Floats | None:
        """A window of a layout map at the scene's scale, or None if none of it is above zero."""
        scale = self._mpp / LAYOUT_MPP
        x, y = ((corner + 0.5) * scale - 0.5 for corner in (left, top))
        rows = slice(int(max(y, 0)), int(y + height * scale) + 2)
        columns = slice(int(max(x, 0)), int(x + width * scale) + 2)
        if not (field[rows, columns] > 0).any():
            return None
        to_field = np.array([[scale, 0, x], [0, scale, y]])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        window = cv2.warpAffine(
            field, to_field, (width, height), flags=flags, borderMode=cv2.BORDER_REPLICATE
        )
        return np.asarray(window)
