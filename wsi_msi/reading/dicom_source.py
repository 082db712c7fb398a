"""DICOM series that OpenSlide refuses, read through wsidicom."""

from pathlib import Path

import numpy as np
from wsidicom import WsiDicom

from msi_core.errors import InputError, describe
from wsi_msi.geometry import PixelBox, Rgb
from wsi_msi.identity import companions
from wsi_msi.reading.source import Header, UnreadableRegionError, assemble


class DicomSource:
    """The pyramid of one series. Its label and overview images are never asked for."""

    def __init__(self, path: Path) -> None:
        try:
            self._slide = WsiDicom.open([path, *companions(path)])
            self._levels = list(self._slide.pyramid)
            mpp = self._levels[0].mpp
            # From the dataset: wsidicom's `metadata` fails over faults in unrelated fields.
            optical_paths = self._levels[0].datasets[0].as_dataset().get("OpticalPathSequence")
        except Exception as error:  # a damaged file fails in as many ways as it has fields
            raise InputError(f"not a readable DICOM slide ({describe(error)})") from error
        self.header = Header(
            vendor="dicom",
            level_sizes=tuple(level.size.to_tuple() for level in self._levels),
            mpp=(mpp.width, mpp.height) if mpp else None,
            icc_profile=optical_paths[0].get("ICCProfile") if optical_paths else None,
        )

    def read(self, level: int, box: PixelBox) -> Rgb | None:
        stored = self._levels[level]

        def frame(index: int) -> Rgb:
            row, column = divmod(index, -(-stored.size.width // stored.tile_size.width))
            try:
                return np.asarray(self._slide.read_tile(stored.level, (column, row)).convert("RGB"))
            except Exception as error:
                raise UnreadableRegionError(describe(error)) from error

        return assemble(box, stored.size.to_tuple(), stored.tile_size.to_tuple(), frame)

    def close(self) -> None:
        self._slide.close()
