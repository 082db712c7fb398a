"""Runs the U-Net over an overview of any size, one overlapping window at a time."""

import math
from dataclasses import dataclass
from enum import IntEnum
from itertools import product
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np
from numpy.typing import NDArray
from pydantic import PositiveFloat

from msi_core.bundle import DEFAULT_NETWORK, Bundle
from msi_core.errors import InputError
from msi_core.records import Record
from msi_core.runtime import Compute, load_network
from msi_core.threads import map_in_order

if TYPE_CHECKING:
    from torch import nn

# Windows start at multiples of the network's stride, so that neighbours agree about a pixel.
_STRIDE_PX = 16
MARGIN_PX = 3 * _STRIDE_PX
"""The rim of a window that only gives context."""
_DOUBT_LOG_ODDS = 2  # within this of even, a pixel may be ink or not
_LEAST_SURE_SHARE = 0.1


class Region(IntEnum):
    """What a mask pixel is. Ink that lies over tissue is marker."""

    BACKGROUND = 0
    TISSUE = 1
    MARKER = 2


class SegmenterSpec(Record):
    """A segmenter's own part of `model.json`."""

    mpp: PositiveFloat
    """The scale, in µm a pixel, at which slides are given to it."""
    training: dict[str, Any] = {}  # noqa: RUF012 (pydantic copies defaults)
    validation: dict[str, Any] = {}  # noqa: RUF012


@dataclass(frozen=True)
class _Span:
    """Along one axis of the image: what a window sees, and the part that it answers for."""

    seen: slice
    kept: slice

    @property
    def kept_in_window(self) -> slice:
        return slice(self.kept.start - self.seen.start, self.kept.stop - self.seen.start)


def _spans(length_px: int, window_px: int) -> list[_Span]:
    starts = range(0, max(length_px - 2 * MARGIN_PX, 1), window_px - 2 * MARGIN_PX)
    cuts = [0, *(start + MARGIN_PX for start in starts[1:]), length_px]
    # The last window steps back to fill itself: mirrored, the end of a stroke looks like a blob.
    last = max(math.ceil((length_px - window_px) / _STRIDE_PX) * _STRIDE_PX, 0)
    return [
        _Span(slice(start, start + window_px), slice(cuts[index], cuts[index + 1]))
        for index, start in enumerate([*starts[:-1], last])
    ]


def _build_unet() -> nn.Module:
    from wsi_msi.segmenter.network import build_unet

    return build_unet()


class Segmenter:
    """A loaded segmenter bundle. Slides are to be given to it at `mpp` µm a pixel."""

    def __init__(self, bundle: Bundle, compute: Compute) -> None:
        self.mpp: float = bundle.spec(SegmenterSpec).mpp
        self._window_px = bundle.manifest.networks[DEFAULT_NETWORK].input_shape[-1]
        self._threads = compute.threads
        self._network = load_network(bundle, compute, _build_unet)
        self.numeric_path: str = self._network.numeric_path

    def segment(self, rgb: NDArray[np.uint8]) -> NDArray[np.uint8]:
        """The Region of each pixel of a (height, width, 3) sRGB image."""
        if rgb.dtype != np.uint8 or rgb.ndim != 3 or rgb.shape[2] != 3 or not rgb.size:
            raise InputError(f"the segmenter needs 8-bit RGB, not {rgb.dtype} of shape {rgb.shape}")
        height, width = rgb.shape[:2]
        mask = np.full((height, width), Region.BACKGROUND, np.uint8)
        windows = [
            (rows, columns)
            for rows, columns in product(
                _spans(height, self._window_px), _spans(width, self._window_px)
            )
            if not _is_flat(rgb[rows.seen, columns.seen])
        ]

        def fill(batch: list[tuple[_Span, _Span]]) -> None:
            inputs = [self._as_input(rgb[rows.seen, columns.seen]) for rows, columns in batch]
            for (rows, columns), logits in zip(batch, self._network(np.stack(inputs)), strict=True):
                regions = _best_regions(logits, self._window_px)
                mask[rows.kept, columns.kept] = regions[rows.kept_in_window, columns.kept_in_window]

        size = self._network.batch_size
        batches = (windows[start : start + size] for start in range(0, len(windows), size))
        for _ in map_in_order(fill, batches, threads=self._threads):
            pass
        return mask

    def _as_input(self, view: NDArray[np.uint8]) -> NDArray[np.uint8]:
        """Channels first, and mirrored out to a whole window where the image ends."""
        below, right = (self._window_px - side for side in view.shape[:2])
        window = cv2.copyMakeBorder(view, 0, below, 0, right, cv2.BORDER_REFLECT)
        return np.stack(cv2.split(window))


def _is_flat(view: NDArray[np.uint8]) -> bool:
    """Whether all pixels are alike, as on the unscanned part of a canvas."""
    first_row = view[0]
    return bool((first_row == first_row[0]).all() and (view == first_row).all())


def _best_regions(logits: NDArray[np.float32], window_px: int) -> NDArray[np.uint8]:
    """The Region of the highest logit, after the half-size maps are enlarged as in training."""
    planes = (logits[Region.BACKGROUND], logits[Region.TISSUE], _marker_around_sure_ink(logits))
    background, tissue, marker = (cv2.resize(plane, (window_px, window_px)) for plane in planes)
    regions = np.asarray(tissue > background, np.uint8)
    regions[marker > np.maximum(background, tissue)] = Region.MARKER
    return regions


def _marker_around_sure_ink(logits: NDArray[np.float32]) -> NDArray[np.float32]:
    """Marker's logits, raised in each patch of possible ink of which a part is sure.

    A stroke is plain on the glass and doubtful where it crosses tissue. Dark tissue and smooth
    muscle are doubtful throughout, but for specks.
    """
    background, tissue, marker = logits
    rival = np.maximum(background, tissue)
    possible, sure = marker > rival - _DOUBT_LOG_ODDS, marker > rival + _DOUBT_LOG_ODDS
    count, patches = cv2.connectedComponents(possible.view(np.uint8))
    area, sure_area = (np.bincount(patches[part], minlength=count) for part in (possible, sure))
    is_ink = sure_area > _LEAST_SURE_SHARE * area
    unfounded = possible & ~is_ink[patches]
    return np.asarray(np.where(unfounded, rival - 1, marker + _DOUBT_LOG_ODDS), np.float32)
