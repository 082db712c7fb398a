"""Turns a trained U-Net into a bundle, with the fast paths that give the same masks."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from torch import nn

from msi_core.bundle import (
    DEFAULT_NETWORK,
    Bundle,
    NetworkFiles,
    NetworkSpec,
    seal_bundle,
)
from msi_core.runtime import Compute
from msi_core.training.export import export_network
from wsi_msi.segmenter.segment import Segmenter, SegmenterSpec
from wsi_msi.training.segmenter import ink
from wsi_msi.training.segmenter.augment import CropMaker
from wsi_msi.training.segmenter.images import Pixels, Scene, clouds, tint, to_rgb
from wsi_msi.training.segmenter.settings import SegmenterSettings

LEAST_INT8_AGREEMENT = 0.99
_FLOAT_LAYERS = ("colour", "stages.0.0", "blocks.0/conv1", "segmentation_head")
_CALIBRATION_WINDOWS = 24
_AGREEMENT_WINDOWS = 24


def export_segmenter(
    unet: nn.Module, crops: CropMaker, folder: Path, settings: SegmenterSettings
) -> tuple[NetworkSpec, float | None]:
    """Write the network's files. Returns how to run them, and int8's share of equal pixels."""
    rng = np.random.default_rng(settings.seed)
    side_px = settings.window_px

    def window() -> Pixels:
        """Four crops, so that few windows cover the whole range of stains and inks."""
        rows = [np.hstack([crops.crop(side_px // 2, rng).rgb for _ in range(2)]) for _ in range(2)]
        return np.vstack(rows)

    network = export_network(
        unet,
        folder,
        probe=_as_batch(_probe(side_px)),
        calibration=[_as_batch(window()) for _ in range(_CALIBRATION_WINDOWS * settings.int8)],
        # Faint tissue is a few grey levels from glass, which 8 bits hold only once stretched.
        # The first and last convolutions decide close calls, and cost little.
        # In int8, the decoder's first would alone change over 1% of the pixels.
        keep_float=[f".*/{name}/.*" for name in _FLOAT_LAYERS],
        fast_paths=("int8",),
    )
    if not settings.int8:
        return network, None
    bundle = seal(folder, "draft", network, SegmenterSpec(mpp=settings.mpp))
    agreement = _agreement(bundle, [window() for _ in range(_AGREEMENT_WINDOWS)])
    if agreement is not None and agreement >= LEAST_INT8_AGREEMENT:
        return network, agreement
    NetworkFiles.of(folder).int8_graph.unlink()
    return network.model_copy(update={"fast_paths": ()}), agreement


def seal(folder: Path, name: str, network: NetworkSpec, spec: SegmenterSpec) -> Bundle:
    """Write the manifest of a segmenter whose network lies in `folder`."""
    networks = {DEFAULT_NETWORK: network}
    return seal_bundle(folder, kind="segmenter", name=name, networks=networks, spec=spec)


def _as_batch(rgb: Pixels) -> Pixels:
    return np.stack(cv2.split(rgb))[None]


def _probe(side_px: int) -> Pixels:
    """A made-up piece of tissue under two inks, for the self-check."""
    rng = np.random.default_rng(0)
    shape = (side_px, side_px)
    stain = (clouds(shape, side_px / 3, rng) > 0) * (0.6 + 0.15 * clouds(shape, 3, rng))
    scene = Scene(tint(stain, np.array([0.35, 1, 0.45])), np.zeros(shape, np.uint8))
    for colour in ("black", "red"):
        ink.lay_ink(scene, ink.draw_stroke(shape, 24, rng), ink.ink_colour(colour, rng), rng)
    return to_rgb(scene.density, np.full(3, 243, np.float32))


def _agreement(bundle: Bundle, windows: Sequence[Pixels]) -> float | None:
    """None if this CPU cannot run int8."""
    fast = Segmenter(bundle, Compute(threads=1, device="cpu"))
    if fast.numeric_path != "int8":
        return None
    exact = Segmenter(bundle, Compute(threads=1, device="cpu", precision="float32"))
    return round(float(np.mean([fast.segment(rgb) == exact.segment(rgb) for rgb in windows])), 5)
