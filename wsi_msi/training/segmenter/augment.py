"""Cut varied training crops from labelled overviews."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from wsi_msi.segmenter.segment import Region
from wsi_msi.training.segmenter import artefacts, ink
from wsi_msi.training.segmenter.images import (
    UNLABELLED,
    Example,
    Floats,
    Pixels,
    Place,
    Scene,
    blood_red,
    blur,
    glass_colour,
    log_uniform,
    morph,
    to_density,
    to_rgb,
)

# Red gets the most practice: it is the ink that looks like eosin and blood.
INK_SHARES = {
    "black": 0.17,
    "aubergine": 0.08,
    "blue": 0.16,
    "green": 0.09,
    "red": 0.45,
    "orange": 0.03,
    "violet": 0.02,
}
_STAIN_SHARES = {
    artefacts.stain_with_pure_dyes: 0.1,
    artefacts.add_dense_cells: 0.19,
    artefacts.add_blood: 0.15,
    artefacts.make_vivid: 0.07,
    artefacts.add_dab: 0.03,
}
_ANCHOR_STEP_PX = 4
_BLOOD_SHARE = 0.14
_MISTAKE_SHARE = 0.25
_DOT_SHARE = 0.35
_INK_HALO_PX = 6


def _anchors(example: Example, rng: np.random.Generator) -> NDArray[np.intp]:
    """Crop centres (row, column), rich in edges, ink, blood and the darkest and palest tissue."""
    rgb = example.rgb[::_ANCHOR_STEP_PX, ::_ANCHOR_STEP_PX].astype(np.int16)
    mask = example.mask[::_ANCHOR_STEP_PX, ::_ANCHOR_STEP_PX]
    tissue = mask == Region.TISSUE
    kinds = [
        (mask != UNLABELLED, 60),
        (tissue, 60),
        (morph(tissue, cv2.MORPH_GRADIENT, 1), 60),
        (mask == Region.MARKER, 80),
    ]
    if tissue.any():
        redness = rgb[..., 0] - rgb[..., 1]
        for measure in (redness, -rgb[..., 0], rgb[..., 1]):
            kinds.append((tissue & (measure >= np.percentile(measure[tissue], 98)), 20))
    chosen = [rng.choice(np.argwhere(kind), count) for kind, count in kinds if kind.any()]
    return np.asarray(np.concatenate(chosen) * _ANCHOR_STEP_PX)


def _blood_anchors(example: Example, rng: np.random.Generator) -> NDArray[np.intp]:
    """Crop centres in pools of blood, more of them the more blood there is."""
    coarse = np.s_[::_ANCHOR_STEP_PX, ::_ANCHOR_STEP_PX]
    blood = blood_red(Example(example.rgb[coarse], example.mask[coarse]))
    places = np.argwhere(morph(blood, cv2.MORPH_OPEN, 1))
    return np.asarray(rng.permutation(places)[: int(len(places) ** 0.6)] * _ANCHOR_STEP_PX)


class CropMaker:
    """An endless supply of crops with varied scale, stain, ink, dirt and scanner."""

    def __init__(
        self, examples: Sequence[Example], rng: np.random.Generator, mistakes: Sequence[Place] = ()
    ) -> None:
        self._examples = examples
        self._mistakes = mistakes
        self._glass = [glass_colour(example.rgb) for example in examples]
        self._anchors = [_anchors(example, rng) for example in examples]
        # Real blood is rare, and the likeliest thing to be taken for ink.
        self._blood = [
            Place(index, row, column)
            for index, example in enumerate(examples)
            for row, column in _blood_anchors(example, rng)
        ]
        self._stamps = [stamp for example in examples for stamp in ink.lift_ink(example, rng)]

    def crop(self, side_px: int, rng: np.random.Generator) -> Example:
        """One crop, which depends only on the state of `rng`."""
        scene = self._cut(side_px, rng)
        real_ink = scene.mask == Region.MARKER
        has_ink = bool(real_ink.any())
        faded = rng.random() < 0.25 and not has_ink
        if has_ink:
            # Masks miss a stroke's faint halo, which would teach that thin ink is tissue.
            halo = morph(real_ink, cv2.MORPH_DILATE, _INK_HALO_PX)
            scene.mask[halo & (scene.mask == Region.TISSUE)] = UNLABELLED
        else:
            _vary_tissue(scene, faded, rng)
        strength = log_uniform(0.16, 0.5, rng) if faded else log_uniform(0.7, 1.45, rng)
        artefacts.restain(scene, strength, rng)
        if rng.random() < 0.4:
            artefacts.add_haze(scene, rng)
        if rng.random() < 0.3:
            artefacts.add_dirt(scene, rng)
        if rng.random() < 0.15:
            artefacts.add_smear(scene, rng)
        for _ in range(rng.choice(3, p=[0.65, 0.35, 0] if has_ink else [0.35, 0.43, 0.22])):
            self._add_ink(scene, rng)
        crop = Example(_scan(scene.density, rng), scene.mask)
        if rng.random() < 0.1:
            artefacts.add_padding(crop, rng)
        return Example(_compress(crop.rgb, rng), crop.mask) if rng.random() < 0.2 else crop

    def _choose_place(self, rng: np.random.Generator) -> Place:
        for places, share in ((self._mistakes, _MISTAKE_SHARE), (self._blood, _BLOOD_SHARE)):
            if places and rng.random() < share:
                return places[int(rng.integers(len(places)))]
        index = int(rng.integers(len(self._examples)))
        anchors = self._anchors[index]
        return Place(index, *anchors[rng.integers(len(anchors))])

    def _cut(self, side_px: int, rng: np.random.Generator) -> Scene:
        index, row, column = self._choose_place(rng)
        example, size = self._examples[index], (side_px, side_px)
        zoom = log_uniform(0.5, 1.4, rng) if rng.random() < 0.75 else log_uniform(1.4, 3.0, rng)
        warp = cv2.getRotationMatrix2D((float(column), float(row)), rng.uniform(0, 360), zoom)
        warp[:, 2] += rng.uniform(0.2, 0.8, 2) * size - (column, row)
        # Nearest-neighbour sampling keeps the pixel-scale grain of an overview made from a scan.
        sharp = zoom < 1.2 and rng.random() < 0.5
        flags = cv2.INTER_NEAREST if sharp else cv2.INTER_LINEAR
        mirror = cv2.BORDER_REFLECT
        rgb = cv2.warpAffine(example.rgb, warp, size, flags=flags, borderMode=mirror)
        mask = cv2.warpAffine(example.mask, warp, size, flags=cv2.INTER_NEAREST, borderMode=mirror)
        # Padding that is whiter than the glass would turn a strange colour when restained.
        density = np.maximum(to_density(np.asarray(rgb, np.uint8), self._glass[index]), -0.06)
        return Scene(density, np.asarray(mask, np.uint8))

    def _add_ink(self, scene: Scene, rng: np.random.Generator) -> None:
        name = str(rng.choice(list(INK_SHARES), p=list(INK_SHARES.values())))
        colour = ink.ink_colour(name, rng)
        tissue = np.flatnonzero(scene.mask == Region.TISSUE)
        # With no glass under it, a dot is the hardest mark to tell from blood or nuclei.
        if len(tissue) and rng.random() < _DOT_SHARE:
            centre = divmod(int(rng.choice(tissue)), scene.mask.shape[1])
            dot = ink.draw_dot(scene.mask.shape, centre, log_uniform(14, 110, rng), rng)
            ink.lay_ink(scene, dot, colour, rng)
        elif self._stamps and rng.random() < 0.35:
            stamp = self._stamps[rng.integers(len(self._stamps))]
            ink.stamp_ink(scene, stamp, colour if rng.random() < 0.65 else None, rng)
        else:
            width_px = log_uniform(3, 30, rng) if rng.random() < 0.45 else log_uniform(25, 150, rng)
            ink.lay_ink(scene, ink.draw_stroke(scene.mask.shape, width_px, rng), colour, rng)


def _vary_tissue(scene: Scene, faded: bool, rng: np.random.Generator) -> None:
    """Make kinds of tissue that overviews have too little of, above all those that resemble ink."""
    if rng.random() < 0.1:
        artefacts.cut_to_core(scene, rng)
    if rng.random() < 0.06:
        artefacts.add_fat(scene, rng)
    if faded:
        return
    draw = rng.random()
    for stain, share in _STAIN_SHARES.items():
        if draw < share:
            stain(scene, rng)
            return
        draw -= share


def _scan(density: Floats, rng: np.random.Generator) -> Pixels:
    """The picture that a scanner with its own lamp, focus and noise takes of a scene."""
    odd_lamp = rng.random() < 0.25
    level = rng.uniform(185, 250) if odd_lamp else rng.uniform(232, 260)
    warmth, greenness = rng.normal(0, (0.03, 0.012) if odd_lamp else (0.005, 0.003))
    glass = level * (1 + np.array([warmth, greenness, -warmth], np.float32))
    if rng.random() < 0.15:
        density = blur(density, rng.uniform(0.5, 2.0))
    if rng.random() < 0.25:
        channels = rng.choice([1, 3])
        noise = rng.random((*density.shape[:2], channels), np.float32) - 0.5
        density = density + noise * log_uniform(0.005, 0.05, rng)
    return to_rgb(density, glass)


def _compress(rgb: Pixels, rng: np.random.Generator) -> Pixels:
    quality = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(60, 96))]
    _, encoded = cv2.imencode(".jpg", cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR), quality)
    return np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR_RGB), np.uint8)
