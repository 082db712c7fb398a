"""Reads the sheet of images and masks that a segmenter is trained on."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from msi_core.errors import InputError, describe, refuse_faults
from msi_core.fingerprint import digest, seed_from, sha256_file
from msi_core.tables import Row, Table, is_missing, read_table
from wsi_msi.reading.picture import on_white
from wsi_msi.segmenter.segment import Region
from wsi_msi.training.segmenter.images import UNLABELLED, Example, Pixels

COLUMNS = ("image", "mask", "case_id", "split")
MAX_MEGAPIXELS = 50


@dataclass(frozen=True)
class Dataset:
    """A sheet's examples. No case is on both sides."""

    train: list[Example]
    test: list[Example]
    checksum: str


@dataclass(frozen=True)
class _Entry:
    example: Example
    image_checksum: str
    mask_checksum: str
    case: str
    split: str
    line: int


def read_dataset(sheet: Path, test_share: float, seed: int) -> Dataset:
    """Load every row, or refuse the sheet with all that is wrong with it."""
    table = read_table(sheet, COLUMNS)
    absent = [column for column in ("image", "mask") if column not in table.columns]
    refuse_faults(sheet, [f"it needs a column named {column}" for column in absent])
    entries, faults = [], []
    for row in table.rows:
        try:
            entries.append(_read_row(table, row))
        except (InputError, OSError, Image.DecompressionBombError) as error:
            faults.append(f"row {row.line}: {describe(error)}")
    refuse_faults(sheet, faults)

    # In order of content, so that the order of rows and the names of files change nothing.
    entries.sort(key=lambda entry: (entry.image_checksum, entry.mask_checksum))
    if any(entry.split for entry in entries):
        held_out = [entry.split == "test" for entry in entries]
    else:
        cases = sorted({entry.case for entry in entries}, key=lambda case: seed_from(seed, case))
        test_cases = set(cases[: int(test_share * len(cases))])
        held_out = [entry.case in test_cases for entry in entries]
    refuse_faults(sheet, _leaks(entries, held_out))

    sides = list(zip(entries, held_out, strict=True))
    train = [entry.example for entry, is_test in sides if not is_test]
    if not any((example.mask == Region.TISSUE).any() for example in train):
        raise InputError(f"{sheet} has no training image with tissue (1) in its mask")
    checksum = digest(
        [(entry.image_checksum, entry.mask_checksum, is_test) for entry, is_test in sides]
    )
    return Dataset(train, [entry.example for entry, is_test in sides if is_test], checksum)


def _leaks(entries: list[_Entry], held_out: list[bool]) -> list[str]:
    lines: dict[tuple[str, str], dict[bool, int]] = defaultdict(dict)
    for entry, is_test in zip(entries, held_out, strict=True):
        lines["case", entry.case][is_test] = entry.line
        lines["image", entry.image_checksum][is_test] = entry.line
    return [
        f"rows {sides[False]} and {sides[True]} put one {what} in both train and test; "
        "give them one case_id and one split"
        for (what, _), sides in lines.items()
        if len(sides) == 2
    ]


def _read_row(table: Table, row: Row) -> _Entry:
    image_file, mask_file = table.file(row, "image"), table.file(row, "mask")
    if image_file is None or mask_file is None:
        raise InputError("it needs both an image and a mask")
    split = "" if is_missing(row["split"]) else row["split"].lower()
    if split not in ("train", "test", ""):
        raise InputError(f"split '{row['split']}' must be train, test or blank")
    rgb, mask = _read_rgb(image_file), _read_mask(mask_file)
    if mask.shape != rgb.shape[:2]:
        raise InputError(f"{mask_file.name} is not of the size of {image_file.name}")
    checksum = sha256_file(image_file)
    case = row.identifier("case_id") or checksum
    return _Entry(Example(rgb, mask), checksum, sha256_file(mask_file), case, split, row.line)


def _require_overview_size(image: Image.Image, path: Path) -> None:
    if image.width * image.height > MAX_MEGAPIXELS * 1e6:
        raise InputError(f"{path.name} is over {MAX_MEGAPIXELS} megapixels; give an overview")


def _read_rgb(path: Path) -> Pixels:
    with Image.open(path) as image:
        _require_overview_size(image, path)
        return on_white(image)


def _read_mask(path: Path) -> Pixels:
    with Image.open(path) as image:
        _require_overview_size(image, path)
        mask = np.asarray(image)
    values = set(np.unique(mask).tolist())
    if mask.ndim != 2 or not values <= {*Region, UNLABELLED}:
        raise InputError(
            f"{path.name} must have one channel, of 0 (background), 1 (tissue), 2 (marker) "
            f"and {UNLABELLED} (unlabelled)"
        )
    if UNLABELLED in values and values <= {Region.BACKGROUND, UNLABELLED}:
        raise InputError(f"{path.name} looks black and white; write tissue as 1, not {UNLABELLED}")
    return mask.astype(np.uint8)
