"""DICOM series that OpenSlide refuses or gives in wrong colours, read through wsidicom."""

import functools
import logging
import math
from pathlib import Path
from typing import Any

import numpy as np
from pydicom.uid import JPEG2000TransferSyntaxes, JPEGBaseline8Bit
from wsidicom import WsiDicom
from wsidicom.errors import WsiDicomNotFoundError

from msi_core.errors import InputError
from wsi_msi.geometry import PixelBox, Rgb, is_reduction
from wsi_msi.identity import companions
from wsi_msi.reading.decoding import decode_jpeg, decode_jpeg2000
from wsi_msi.reading.grid import SegmentGrid, decoding_a_segment
from wsi_msi.reading.source import Header, NotColourError, blaming_the_file, require_one_scan

# What wsidicom logs about a damaged file, we raise.
logging.getLogger("wsidicom").addHandler(logging.NullHandler())


class DicomSource:
    """The pyramid of one series. Its label and overview images are never asked for."""

    def __init__(self, path: Path) -> None:
        with blaming_the_file("not a readable DICOM slide"):
            try:
                self._slide = WsiDicom.open([path, *companions(path)])
            except WsiDicomNotFoundError as error:
                raise InputError(
                    "the DICOM series holds no readable scan: it is truncated, or only a label, "
                    "an overview or another kind of image"
                ) from error
            try:
                self._read_header()
            except BaseException:
                self._slide.close()
                raise

    def read(self, level: int, box: PixelBox) -> Rgb | None:
        return self._grids[level].read(box)

    def close(self) -> None:
        for grid in self._grids:
            grid.forget()
        self._slide.close()

    def _read_header(self) -> None:
        levels = list(self._slide.pyramid)
        sizes = [pyramid.size.to_tuple() for pyramid in self._slide.pyramids]
        require_one_scan(sum(not is_reduction(size, sizes[0]) for size in sizes))
        # From the dataset: wsidicom's `metadata` fails over faults in unrelated fields.
        dataset = levels[0].datasets[0].as_dataset()
        if (dataset.SamplesPerPixel, dataset.BitsAllocated) != (3, 8):
            raise NotColourError(
                "not an 8-bit brightfield colour scan "
                f"(channels: {dataset.SamplesPerPixel}, bits: {dataset.BitsAllocated})"
            )
        self._grids = [
            SegmentGrid(
                level.size.to_tuple(),
                level.tile_size.to_tuple(),
                functools.partial(self._frame, level),
            )
            for level in levels
        ]
        mpp, optical_paths = levels[0].mpp, dataset.get("OpticalPathSequence")
        self.header = Header(
            vendor="dicom",
            level_sizes=tuple(grid.size for grid in self._grids),
            mpp=(mpp.width, mpp.height) if mpp else None,
            icc_profile=optical_paths[0].get("ICCProfile") if optical_paths else None,
        )

    def _frame(self, level: Any, index: int) -> Rgb:
        row, column = divmod(index, math.ceil(level.size.width / level.tile_size.width))
        place = (level.level, (column, row))
        stored, size = level.default_instance.image_data, level.tile_size.to_tuple()
        rgb = stored.photometric_interpretation == "RGB"
        with decoding_a_segment():
            if stored.transfer_syntax not in (JPEGBaseline8Bit, *JPEG2000TransferSyntaxes):
                return np.asarray(self._slide.read_tile(*place).convert("RGB"))
            data = self._slide.read_encoded_tile(*place, crop_to_image_boundary=False)
            if stored.transfer_syntax == JPEGBaseline8Bit:
                return decode_jpeg(data, size, stored_as_rgb=rgb)
            return decode_jpeg2000(data, size, stored_as_rgb=rgb)
