"""Fits the stain check to half of the overviews' cases, and measures it on the other half.

    python recipes/stain_check.py fit DATA        prints the weights for wsi_msi/stain_check.py
    python recipes/stain_check.py measure DATA    prints the errors on the other half and on TCGA

Each overview is halved, and taken as stored, after ICC correction and at lower strengths.
"""

import argparse
import re
import zlib
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image, ImageCms
from segmenter import case_of, scanner_correction
from sklearn.linear_model import LogisticRegression

from msi_core.bundle import open_bundle
from msi_core.runtime import Compute
from wsi_msi.segmenter.segment import Region, Segmenter
from wsi_msi.stain_check import WEIGHTS, colour_features, judge_stain, tissue_density
from wsi_msi.training.segmenter.images import Pixels, faded, glass_colour, to_density, to_rgb

FOLDERS = ("pen", "no-pen", "tcga-pen", "tcga-no-pen", "not-he")
HE, IHC, SPECIAL = "H&E", "IHC", "special stains and cytology"
# The rest of not-he/ is IHC. In situ hybridisation (EBER, cish) is counted here.
SPECIAL_NAMES = re.compile(
    r"PAS|CSF-|GMS|candida|cish|congored|crystalviolet|[Gg]iemsa|WS|squash|mucicarmine|EBER"
)
# The palest and greyest H&E, which is known to be hard and so cannot be a fair test.
ALWAYS_FITTED = "hacettepe-com-case-10"
# Refusing an H&E counts this many times as much as passing an IHC.
REFUSAL_COST = 4
PARTS_PER_IMAGE = {HE: 2, IHC: 20}
PART_PX = 64


def kind_of(path: Path) -> str:
    """H&E, IHC or another stain."""
    if path.parent.name != "not-he":
        return HE
    return SPECIAL if SPECIAL_NAMES.search(path.stem) else IHC


def overviews(data: Path, *, fitted: bool) -> Iterator[tuple[Path, Pixels]]:
    """The overviews on one side of the split by case."""
    for folder in FOLDERS:
        for path in sorted((data / "overviews" / folder).iterdir()):
            case = case_of(path.stem)
            chosen = zlib.crc32(case.encode()) % 2 == 0 or case == ALWAYS_FITTED
            if (chosen and not folder.startswith("tcga")) == fitted:
                yield path, np.asarray(Image.open(path).convert("RGB").reduce(2))


def versions(stored: Pixels, correction: ImageCms.ImageCmsTransform) -> dict[str, Pixels]:
    """The ways in which one slide may reach the check."""
    return {
        "as stored": stored,
        "ICC-corrected": np.asarray(correction.apply(Image.fromarray(stored))),
        "half strength": faded(stored, 0.5),
        "quarter strength": faded(stored, 0.25),
    }


def parts(
    rgb: Pixels, mask: Pixels, count: int, rng: np.random.Generator
) -> Iterator[tuple[Pixels, Pixels]]:
    """The whole, then pieces of a biopsy's size, each in the colours of some other lab."""
    yield rgb, mask
    glass = glass_colour(rgb)
    for centre in rng.permutation(np.argwhere(mask == Region.TISSUE))[:count]:
        piece = tuple(slice(max(at - PART_PX // 2, 0), at + PART_PX // 2) for at in centre)
        balance = np.exp(rng.normal(0, (0.08, 0, 0.08))).astype(np.float32)
        yield to_rgb(to_density(rgb[piece], glass) * balance, glass), mask[piece]


def print_weights(data: Path, segmenter: Segmenter) -> None:
    """Fit H&E against IHC. Many special stains have H&E's colours, and would only add noise."""
    correction, rng = scanner_correction(data), np.random.default_rng(0)
    rows, is_he = [], []
    for path, stored in overviews(data, fitted=True):
        kind = kind_of(path)
        mask = segmenter.segment(stored)
        if kind == SPECIAL or not (mask == Region.TISSUE).any():
            continue
        for rgb in versions(stored, correction).values():
            for part in parts(rgb, mask, PARTS_PER_IMAGE[kind], rng):
                if len(density := tissue_density(*part)):
                    features = colour_features(density)
                    rows.append([features[name] for name in WEIGHTS])
                    is_he.append(kind == HE)
    he_weight = REFUSAL_COST * is_he.count(False) / is_he.count(True)
    model = LogisticRegression(class_weight={True: he_weight, False: 1}).fit(rows, is_he)
    print(f"INTERCEPT = {model.intercept_[0]:.2f}")
    print("WEIGHTS =", dict(zip(WEIGHTS, model.coef_[0].round(2).tolist(), strict=True)))


def print_errors(data: Path, segmenter: Segmenter) -> None:
    """One line for each kind of image, with the names of those that were judged wrongly."""
    correction = scanner_correction(data)
    verdicts: dict[str, dict[str, bool]] = defaultdict(dict)
    for path, stored in overviews(data, fitted=False):
        kind = kind_of(path)
        for version, rgb in versions(stored, correction).items():
            error = f"{kind} {'refused' if kind == HE else 'passed'}, {version}"
            passed = judge_stain(rgb, segmenter.segment(rgb)).is_he
            verdicts[error][path.stem] = passed == (kind == HE)
    for error, right in sorted(verdicts.items()):
        wrong = [name for name in right if not right[name]]
        print(f"{error}: {len(wrong)} of {len(right)}", *wrong)


if __name__ == "__main__":
    actions = {"fit": print_weights, "measure": print_errors}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=actions)
    parser.add_argument("data", type=Path)
    arguments = parser.parse_args()
    shipped = Segmenter(open_bundle("segmenter", "segmenter"), Compute(threads=1))
    actions[arguments.action](arguments.data, shipped)
