"""Prints the stain check's errors on the half of the overviews that it was not fitted to.

    python recipes/stain_check.py DATA

Each overview is halved, then judged as stored and after ICC correction, and H&E at lower strengths
too, always with the mask that the shipped segmenter gives it.
"""

import argparse
import zlib
from collections import defaultdict
from pathlib import Path

import numpy as np
from PIL import Image
from segmenter import case_of, scanner_correction

from msi_core.bundle import open_bundle
from msi_core.runtime import Compute
from wsi_msi.segmenter.segment import Segmenter
from wsi_msi.stain_check import judge_stain
from wsi_msi.training.segmenter.images import faded

FOLDERS = ("pen", "no-pen", "tcga-pen", "tcga-no-pen", "not-he")


def print_errors(data: Path) -> None:
    """One line for each kind of image, with the names of those that were judged wrongly."""
    segmenter = Segmenter(open_bundle("segmenter", "segmenter"), Compute())
    correction = scanner_correction(data)
    verdicts: dict[str, dict[str, bool]] = defaultdict(dict)
    for path in (
        path for folder in FOLDERS for path in sorted((data / "overviews" / folder).iterdir())
    ):
        was_fitted = zlib.crc32(case_of(path.stem).encode()) % 2 == 0
        if was_fitted and not path.parent.name.startswith("tcga"):
            continue
        is_he = path.parent.name != "not-he"
        image = Image.open(path).convert("RGB").reduce(2)
        stored = np.asarray(image)
        versions = {"as stored": stored, "ICC-corrected": np.asarray(correction.apply(image))}
        if is_he:
            versions |= {
                "half strength": faded(stored, 0.5),
                "quarter strength": faded(stored, 0.25),
            }
        for version, rgb in versions.items():
            kind = f"H&E refused, {version}" if is_he else f"other stains passed, {version}"
            verdicts[kind][path.stem] = judge_stain(rgb, segmenter.segment(rgb)).is_he == is_he
    for kind, right in verdicts.items():
        wrong = [name for name in right if not right[name]]
        print(f"{kind}: {len(wrong)} of {len(right)}", *wrong)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    print_errors(parser.parse_args().data)
