"""Fits the stain check's model, and prints its errors under cross-validation by case.

    python recipes/stain_check.py DATA wsi_msi/stain_model.json

DATA holds `overviews/`, `slides/` and `crc-tiles/`.
"""

import argparse
import re
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import restaining
import torch
from PIL import Image, ImageCms
from segmenter import VIEWER_PARTS, case_of, scanner_correction
from sklearn.preprocessing import StandardScaler
from torch import nn

from msi_core import atomic
from msi_core.bundle import open_bundle
from msi_core.runtime import Compute
from wsi_msi.segmenter.segment import Region, Segmenter
from wsi_msi.slide import open_slide
from wsi_msi.stain_check import tissue_density
from wsi_msi.stain_model import Floats, StainModel, Verdict, colour_features
from wsi_msi.training.segmenter.images import Pixels, faded

HE, IHC, OTHER, MAGENTA = "H&E", "IHC", "other stains", "magenta stains"
# The rest of not-he/ is IHC. The magenta stains are not fitted to: they have H&E's colours, so a
# model that refused them would refuse purple H&E too. The squash is a smear in H&E.
KINDS = {
    MAGENTA: re.compile(r"PAS|EBER|squash"),
    OTHER: re.compile(r"CSF-|GMS|candida|cish|congored|crystalviolet|[Gg]iemsa|WS|mucicarmine"),
}
# Made from each overview: more of the rarer kinds, and of the simulated stains that matter most.
VARIANTS = {HE: 40, IHC: 200, OTHER: 60}
RESTAININGS = dict.fromkeys(restaining.STAINS, 0.5) | {HE: 10}
RESTAININGS |= dict.fromkeys(["negative IHC", "DAB IHC", "red IHC", "PIN-4"], 4)
PARTS, PART_PX, PART_SAMPLES = 8, 60, 500
SLIDE_WEIGHT = 12
FOLDS = 5
NETWORKS, UNITS, EPOCHS = 3, 96, 20
TILES_A_CASE, TILE_SIDE_PX = 6, 32  # 256 µm at the segmenter's 8 µm a pixel


@dataclass(frozen=True)
class Overview:
    """What is kept of one picture: its features as it is, and those of its variants."""

    path: Path
    versions: dict[str, Floats | None]
    """None where the segmenter found next to no tissue, for which a slide is refused anyway."""
    variants: list[tuple[str, Floats]]
    """Each with its stain."""

    @property
    def case_number(self) -> int:
        """The TCGA overviews name no case, so they stay together, and with TCGA's tiles."""
        is_tcga = self.path.parent.name.startswith(("tcga", "crc"))
        return zlib.crc32(("tcga" if is_tcga else case_of(self.path.stem)).encode())


def kind_of(path: Path) -> str:
    if path.parent.name != "not-he":
        return HE
    return next((kind for kind, names in KINDS.items() if names.search(path.stem)), IHC)


class Reader:
    """Takes each overview through the shipped segmenter, as a slide's would go."""

    def __init__(self, data: Path) -> None:
        self._segmenter = Segmenter(open_bundle("segmenter", "segmenter"), Compute(threads=1))
        self._correction: ImageCms.ImageCmsTransform = scanner_correction(data)
        self._rng = np.random.default_rng(0)

    def read_picture(self, path: Path) -> Overview:
        stored = np.array(Image.open(path).convert("RGB"))
        if path.parent.name in ("no-pen", "not-he"):
            for part in VIEWER_PARTS:
                stored[part] = 255
        # Averaging would blend the colours, which are already coarser than a slide's.
        return self._read(path, stored[::2, ::2].copy())

    def read_slide(self, path: Path) -> Overview:
        """These few weigh more: no other picture is at the scale at which slides are judged."""
        with open_slide(path) as slide:
            return self._read(path, slide.overview(self._segmenter.mpp).rgb, SLIDE_WEIGHT)

    def _read(self, path: Path, stored: Pixels, weight: int = 1) -> Overview:
        pictures = {
            "as stored": stored,
            "ICC-corrected": np.asarray(self._correction.apply(Image.fromarray(stored))),
            "half strength": faded(stored, 0.5),
            "quarter strength": faded(stored, 0.25),
        }
        masks = {name: self._segmenter.segment(rgb) for name, rgb in pictures.items()}
        versions = {name: features_of(rgb, masks[name]) for name, rgb in pictures.items()}
        if kind_of(path) == MAGENTA or versions["as stored"] is None:
            return Overview(path, versions, [])
        parts = list(self._parts(stored, masks["as stored"]))
        variants = [each for _ in range(weight) for each in self._variants(kind_of(path), parts)]
        return Overview(path, versions, variants)

    def read_tiles(self, folder: Path) -> Overview:
        """A case's tiles. Overviews are too coarse to show how the dyes part at a slide's scale."""
        tiles = [
            Image.open(path).resize((TILE_SIDE_PX,) * 2, Image.Resampling.BOX)
            for path in sorted(folder.glob("*.jpg"))[:TILES_A_CASE]
        ]
        density = np.log((restaining.GLASS + 1) / (np.reshape(tiles, (-1, 3)) + 1.0))
        return Overview(folder, {}, self._variants(HE, [np.maximum(density, 0)]))

    def _variants(self, kind: str, parts: Sequence[Floats]) -> list[tuple[str, Floats]]:
        scan = partial(restaining.scanned_elsewhere, correction=self._correction, rng=self._rng)
        return [(stain, colour_features(scan(dyed))) for stain, dyed in self._dyeings(kind, parts)]

    def _dyeings(self, kind: str, parts: Sequence[Floats]) -> Iterator[tuple[str, Floats]]:
        """The tissue as other labs would stain it and, if it is H&E, in each other stain."""
        rng = self._rng

        def some_tissue() -> Floats:
            part = parts[rng.integers(len(parts))]
            return part[rng.integers(len(part), size=PART_SAMPLES)]

        vary = {HE: restaining.he_of_another_lab, IHC: restaining.ihc_of_another_lab}
        for _ in range(VARIANTS[kind]):
            yield kind, vary[kind](some_tissue(), rng) if kind in vary else some_tissue()
        for stain, count in RESTAININGS.items() if kind == HE else ():
            for _ in range(int(count + rng.random())):
                dyed = restaining.STAINS[stain](restaining.Section(some_tissue(), rng))
                yield stain, vary[HE](dyed, rng) if stain == HE else dyed

    def _parts(self, rgb: Pixels, mask: Pixels) -> Iterator[Floats]:
        """The whole tissue and pieces of a biopsy's size, about equally often."""
        yield from [tissue_density(rgb, mask)] * PARTS
        for centre in self._rng.choice(np.argwhere(mask == Region.TISSUE), PARTS):
            piece = tuple(slice(max(at - PART_PX // 2, 0), at + PART_PX // 2) for at in centre)
            only_piece = np.where(mask == Region.TISSUE, np.uint8(Region.MARKER), mask)
            only_piece[piece] = mask[piece]
            if len(density := tissue_density(rgb, only_piece)) > 100:
                yield density


def features_of(rgb: Pixels, mask: Pixels) -> Floats | None:
    density = tissue_density(rgb, mask)
    return colour_features(density) if len(density) > 100 else None


def train_network(features: torch.Tensor, is_he: torch.Tensor, seed: int) -> nn.Module:
    torch.manual_seed(seed)
    network = nn.Sequential(nn.Linear(features.shape[1], UNITS), nn.ReLU(), nn.Linear(UNITS, 1))
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.05)
    batches = [part for _ in range(EPOCHS) for part in torch.randperm(len(is_he)).split(512)]
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.01, total_steps=len(batches))
    for batch in batches:
        optimizer.zero_grad()
        nn.BCEWithLogitsLoss()(network(features[batch])[:, 0], is_he[batch]).backward()
        optimizer.step()
        schedule.step()
    return network


def fit(overviews: Sequence[Overview]) -> StainModel:
    """Fit to the variants. The features' scaling is folded into the hidden layer."""
    stains, features = zip(*(pair for each in overviews for pair in each.variants), strict=True)
    scaler = StandardScaler()
    scaled = torch.tensor(scaler.fit_transform(np.array(features, np.float32)))
    is_he = torch.tensor(np.array(stains) == HE).float()
    networks = [train_network(scaled, is_he, seed) for seed in range(NETWORKS)]
    # Their mean is one wider network, which is less sure where they differ.
    hidden, biases, output, output_biases = (
        torch.cat(parts).detach().numpy()
        for parts in zip(*(each.parameters() for each in networks), strict=True)
    )
    hidden = hidden / scaler.scale_

    def short(numbers: Floats) -> list:
        return numbers.astype(float).round(4).tolist()

    return StainModel(
        hidden_weights=short(hidden),
        hidden_biases=short(biases - hidden @ scaler.mean_),
        output_weights=short(output.ravel() / NETWORKS),
        output_bias=short(output_biases.mean()),
    )


def print_errors(judged: Sequence[tuple[Overview, StainModel]]) -> None:
    """A line for each kind and version, with the names that were judged wrongly."""
    verdicts: dict[str, list[tuple[Overview, bool]]] = defaultdict(list)
    for overview, model in judged:
        kind = kind_of(overview.path)
        for version, features in overview.versions.items():
            if features is None:
                print(f"no tissue: {overview.path.stem}, {version}")
                continue
            error = f"{kind} {'refused' if kind == HE else 'passed'}, {version}"
            verdicts[error].append((overview, is_wrong(model, features, kind)))
            if kind == HE:
                unbelieved = model.verdict(features) < Verdict.POSSIBLE
                verdicts[f"{error}, though named H&E"].append((overview, unbelieved))
    for error, pairs in sorted(verdicts.items()):
        names = [overview.path.stem for overview, wrong in pairs if wrong]
        print(f"{error}: {len(names)} of {len(pairs)}", *names)


def print_simulated_errors(judged: Sequence[tuple[Overview, StainModel]]) -> None:
    """The share of each stain's variants that was judged wrongly."""
    verdicts = defaultdict(list)
    for overview, model in judged:
        for stain, features in overview.variants:
            verdicts[stain].append(is_wrong(model, features, stain))
    for stain, wrong in verdicts.items():
        print(f"simulated {stain}: {np.mean(wrong):.1%} of {len(wrong)} wrong")


def print_dismissed(judged: Sequence[tuple[Overview, StainModel]]) -> None:
    """How much of each kind is refused so surely that its case is judged without it."""
    verdicts = defaultdict(list)
    for overview, model in judged:
        kind = kind_of(overview.path)
        real = [(f"{kind}, {version}", features) for version, features in overview.versions.items()]
        for name, features in [*real, *overview.variants]:
            if features is not None:
                verdicts[name].append(model.verdict(features) is Verdict.RULED_OUT)
    for name, sure in sorted(verdicts.items()):
        print(f"surely not H&E, {name}: {sum(sure)} of {len(sure)} ({np.mean(sure):.1%})")


def is_wrong(model: StainModel, features: Floats, stain: str) -> bool:
    return (model.verdict(features) is Verdict.HE) != (stain == HE)


def measure(overviews: Sequence[Overview]) -> None:
    """Judge each overview by a model that saw nothing of its case, then nothing of its lab."""
    models = [
        fit([each for each in overviews if each.case_number % FOLDS != fold])
        for fold in range(FOLDS)
    ]
    judged = [(each, models[each.case_number % FOLDS]) for each in overviews]
    print_errors(judged)
    print_simulated_errors(judged)
    print_dismissed(judged)
    print("Other labs' H&E, by a model fitted to the Pathology Atlas alone:")
    atlas = ("no-pen", "not-he")
    model = fit([each for each in overviews if each.path.parent.name in atlas])
    print_errors([(each, model) for each in overviews if each.path.parent.name not in atlas])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    arguments = parser.parse_args()
    reader = Reader(arguments.data)
    pictures = [reader.read_picture(path) for path in sorted(arguments.data.glob("overviews/*/*"))]
    pictures += [reader.read_slide(path) for path in sorted(arguments.data.glob("slides/*"))]
    pictures += [reader.read_tiles(path) for path in sorted(arguments.data.glob("crc-tiles/*/"))]
    atomic.write_text(arguments.out, fit(pictures).model_dump_json() + "\n")
    measure(pictures)
