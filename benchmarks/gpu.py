"""The CUDA path: its answers beside the CPU's, and its speed beside the encoder's alone.

Name parts to run only those: `python -m benchmarks.gpu agreement scoring`.
"""

import csv
import os
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

import msi_screen
from benchmarks import reads
from benchmarks.measure import MSI_SCREEN, measure
from benchmarks.slides import BIOPSY, DATA, linked, ours, resnet_bundle
from msi_core.bundle import open_bundle
from msi_core.runtime import Compute, count_gpus, load_network
from msi_core.threads import map_in_order
from wsi_msi.model import SlideModel
from wsi_msi.network import build_network

BATCH = 160
PATHS = (("cpu", "float32"), ("cpu", "auto"), ("cuda", "float32"), ("cuda", "auto"))


def agreement() -> None:
    """Each path on the real slides, with the starter. The first is the reference."""
    reference = {}
    for device, precision in PATHS:
        settings = msi_screen.RunSettings(device=device, precision=precision, pictures="on_demand")
        with tempfile.TemporaryDirectory() as out:
            stored = msi_screen.run(DATA / "slides", out, settings).worklist.results.slides
        scored = {name: s.result for name, s in sorted(stored.items()) if s.result.bag}
        reference = reference or scored
        shifts = [
            f"{r.bag.mean_logit - reference[n].bag.mean_logit:+.4f}" for n, r in scored.items()
        ]
        paths, tiles = {r.numeric_path for r in scored.values()}, [r.tiles for r in scored.values()]
        print(f"{', '.join(paths)}: tiles {tiles}; logits move by {', '.join(shifts)}", flush=True)


def encoder_rate(folder: Path) -> float:
    """Tiles a second through the network alone, from memory to answer."""
    bundle = open_bundle(folder)
    build = partial(build_network, bundle.spec(SlideModel))
    network = load_network(bundle, Compute(device="cuda"), build)
    batch = np.random.default_rng(0).integers(0, 256, (network.batch_size, 224, 224, 3), np.uint8)
    started = time.perf_counter()
    tiles = sum(map(len, map_in_order(network, [batch] * 500, threads=4)))
    return tiles / (time.perf_counter() - started)


def scoring() -> None:
    slides = linked("gpu-batch", (sorted((DATA / "slides").iterdir()) * BATCH)[:BATCH])
    for name, shared in (("One encoder", True), ("Five encoders", False)):
        bundle = resnet_bundle(shared=shared)
        print(f"{name}, one biopsy: {ours(BIOPSY, '--model', bundle)[0]}")
        taken, tiles = ours(slides, "--model", bundle)
        rate, limit = tiles / taken.seconds, encoder_rate(bundle)
        print(
            f"{name}, {BATCH} slides: {taken}; {rate:,.0f} tiles/s, "
            f"{rate / limit:.0%} of the network's {limit:,.0f} alone",
            flush=True,
        )


def confirming() -> None:
    inputs = reads.cached("panel", reads.panel_pair)
    files = ["--tumor", inputs / "tumor.bam", "--normal", inputs / "normal.bam"]
    for device, precision in PATHS:
        hidden = {"CUDA_VISIBLE_DEVICES": ""} if device == "cpu" else {}
        with tempfile.TemporaryDirectory() as out:
            options = ["--loci", inputs / "loci.list", "--out", out, "--precision", precision]
            taken = measure([MSI_SCREEN, "confirm", *files, *options], env=os.environ | hidden)
            (row,) = csv.DictReader((Path(out) / "ngs.csv").read_text().splitlines())
        print(f"confirm, {row['numeric_path']}: {taken}; {row['call']}, {row['score']}", flush=True)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (agreement, scoring, confirming)}
    if not count_gpus("auto"):
        print("There is no GPU, so the CUDA path is not timed.")
    else:
        for chosen in sys.argv[1:] or parts:
            parts[chosen]()
