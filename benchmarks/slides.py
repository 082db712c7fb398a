"""Scoring slides, beside WSInfer and beside our own network alone.

Name parts to run only those: `python -m benchmarks.slides biopsy ensemble`.
"""

import csv
import json
import os
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np

from benchmarks.measure import (
    BUILD,
    MSI_SCREEN,
    Measurement,
    cached_in,
    measure,
    peer_python,
    report,
)
from msi_core.bundle import open_bundle
from msi_core.runtime import Compute, Device, load_network
from msi_core.threads import map_in_order, usable_cores
from wsi_msi.model import SlideModel
from wsi_msi.network import build_network

DATA = Path(os.environ.get("MSI_SCREEN_DATA", BUILD.parent.parent / "shared" / "data"))
HOME = BUILD / "slides"
BIOPSY = DATA / "slides" / "core-gt450-40x.tiff"
BATCH = 20

Timed = tuple[Measurement, int]
"""A whole command, and the tiles that it scored."""


cached = partial(cached_in, HOME)


def resnet_bundle(*, shared: bool) -> Path:
    """ResNet18 at the paper's tile size, with five heads on one encoder or on five."""

    def make(folder: Path) -> None:
        from tests.builders.slide_models import write_resnet_model

        write_resnet_model(folder, shared=shared, pretrained=True)

    return cached("one-encoder" if shared else "five-encoders", make)


def linked(name: str, slides: list[Path]) -> Path:
    def make(folder: Path) -> None:
        for number, slide in enumerate(slides):
            (folder / f"{number:02}-{slide.name}").symlink_to(slide.resolve())

    return cached(name, make)


def ours(slides: Path, *options: object) -> Timed:
    """The whole command into a new run folder, and the number of tiles that it scored."""
    with tempfile.TemporaryDirectory() as out:
        taken = measure([MSI_SCREEN, "run", slides, "--out", out, *options])
        with (Path(out) / "slides.csv").open() as table:
            return taken, sum(int(row["tiles"]) for row in csv.DictReader(table))


def wsinfer(slides: Path, overlap: float) -> Timed:
    """The same for WSInfer at its fastest setting on two cores, with the same ResNet18."""
    packages = ["wsinfer==0.6.1", "zarr<3", "tiffslide<3", "tifffile<2025.5"]
    packages += ["openslide-python", "openslide-bin", "torch==2.14.1", "torchvision==0.29.1"]
    python = peer_python("wsinfer", packages)
    model = cached("wsinfer-model", partial(_write_wsinfer_model, python))
    with tempfile.TemporaryDirectory() as out:
        command = [python, "-P", Path(__file__).with_name("wsinfer_peer.py"), "--backend=openslide"]
        command += [
            "run",
            "--wsi-dir",
            slides,
            "--results-dir",
            out,
            "--num-workers=1",
            "--speedup",
        ]
        command += [f"--patch-overlap-ratio={overlap}"]
        command += ["--model-path", model / "model.pt", "--config", model / "config.json"]
        taken = measure(command)
        tables = Path(out).glob("model-outputs-csv/*.csv")
        return taken, sum(len(table.read_text().splitlines()) - 1 for table in tables)


def _write_wsinfer_model(python: Path, folder: Path) -> None:
    """Traced by the peer's torch, as ours has no TorchScript. Its weights do not bear on speed."""
    script = (
        "import sys, torch, torchvision; net = torchvision.models.resnet18(num_classes=2).eval(); "
        "torch.jit.trace(net, torch.zeros(1, 3, 224, 224)).save(sys.argv[1])"
    )
    measure([python, "-c", script, folder / "model.pt"])
    config = {
        "spec_version": "1.0",
        "architecture": "resnet18",
        "num_classes": 2,
        "class_names": ["MSS", "MSI-H"],
        "patch_size_pixels": 256,
        "spacing_um_px": 0.5,
        "transform": [
            {"name": "Resize", "arguments": {"size": 224}},
            {"name": "ToTensor"},
            {"name": "Normalize", "arguments": {"mean": [0.7] * 3, "std": [0.2] * 3}},
        ],
    }
    (folder / "config.json").write_text(json.dumps(config))


def network_rate(folder: Path, device: Device = "cpu", batches: int = 400) -> float:
    """Tiles a second through the network alone, from memory to answer, fed by all cores."""
    bundle = open_bundle(folder)
    build = partial(build_network, bundle.spec(SlideModel))
    network = load_network(bundle, Compute(device=device), build)
    batch = np.random.default_rng(0).integers(0, 256, (network.batch_size, 224, 224, 3), np.uint8)
    started = time.perf_counter()
    tiles = sum(map(len, map_in_order(network, [batch] * batches, threads=usable_cores())))
    return tiles / (time.perf_counter() - started)


def medians(runs: int, *works: Callable[[], Timed]) -> list[Timed]:
    """The works take turns, so that a machine whose speed drifts slows them alike."""
    turns = [[work() for work in works] for _ in range(runs)]
    return [
        sorted(each, key=lambda run: run[0].seconds)[runs // 2] for each in zip(*turns, strict=True)
    ]


def beside_wsinfer(work: str, slides: Path, overlap: float, runs: int = 1) -> None:
    """WSInfer keeps fewer tiles at a tissue's edge. With `overlap` it scores about as many."""
    bundle = resnet_bundle(shared=True)
    (mine, tiles), (theirs, their_tiles) = medians(
        runs, partial(ours, slides, "--model", bundle), partial(wsinfer, slides, overlap)
    )
    report(f"{work}, {tiles:,} tiles", mine, f"WSInfer, {their_tiles:,} tiles", theirs)
    rate, limit = tiles / mine.seconds, network_rate(bundle)
    print(f"  {rate:.0f} tiles/s: {rate / limit:.0%} of the compiled network's {limit:.0f} alone")


def biopsy() -> None:
    beside_wsinfer("One 40x biopsy", linked("biopsy", [BIOPSY]), overlap=0.13, runs=5)
    with tempfile.TemporaryDirectory() as cache, patch.dict(os.environ, MSI_SCREEN_CACHE=cache):
        first, _ = ours(BIOPSY, "--model", resnet_bundle(shared=True))
    print(f"  On a model's first use, when it is compiled: {first}")


def batch() -> None:
    slides = sorted((DATA / "slides").iterdir())
    beside_wsinfer(
        f"{BATCH} mixed slides", linked("batch", (slides * BATCH)[:BATCH]), overlap=0.045
    )


def ensemble() -> None:
    bundle = resnet_bundle(shared=False)
    in_torch = [sys.executable, "-m", "benchmarks.torch_ensemble", BIOPSY, bundle]
    (mine, tiles), (plain, _) = medians(
        3, partial(ours, BIOPSY, "--model", bundle), lambda: (measure(in_torch), 0)
    )
    report(f"Five encoders, {tiles:,} tiles", mine, "float32 torch", plain)


def starter() -> None:
    taken, tiles = ours(DATA / "slides")
    print(f"The starter model on the four slides, {tiles:,} tiles: {taken}")
    slides = sorted((DATA / "slides").iterdir())
    for folder in (DATA / "slides", linked("forty", slides * 10)):
        with tempfile.TemporaryDirectory() as out:
            taken = measure([MSI_SCREEN, "segment", folder, "--out", out])
        print(f"segment, {len(list(folder.iterdir()))} slides: {taken}")


def interfaces() -> None:
    script = "import sys, msi_screen; msi_screen.run(sys.argv[1:2], sys.argv[2])"
    print(f"The starter on the biopsy: {ours(BIOPSY)[0]}")
    with tempfile.TemporaryDirectory() as out:
        print(f"The same from Python: {measure([sys.executable, '-c', script, BIOPSY, out])}")
        print(f"Running it again: {measure([MSI_SCREEN, 'run', BIOPSY, '--out', out])}")
    print(f"--help: {measure([MSI_SCREEN, '--help']).seconds:.2f} s")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (biopsy, batch, ensemble, starter, interfaces)}
    for name in sys.argv[1:] or parts:
        parts[name]()
