"""The CUDA path: its answers beside the CPU's, and its speed beside the encoder's alone.

Name parts to run only those: `python -m benchmarks.gpu agreement scoring`.
"""

import os
import sys
import tempfile
from unittest.mock import patch

import msi_screen
from benchmarks import reads
from benchmarks.slides import BIOPSY, DATA, linked, network_rate, ours, resnet_bundle
from msi_core.runtime import count_gpus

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


def scoring() -> None:
    slides = linked("gpu-batch", (sorted((DATA / "slides").iterdir()) * BATCH)[:BATCH])
    for name, shared in (("One encoder", True), ("Five encoders", False)):
        bundle = resnet_bundle(shared=shared)
        print(f"{name}, one biopsy: {ours(BIOPSY, '--model', bundle)[0]}")
        taken, tiles = ours(slides, "--model", bundle)
        rate, limit = tiles / taken.seconds, network_rate(bundle, "cuda")
        print(
            f"{name}, {BATCH} slides: {taken}; {rate:,.0f} tiles/s, "
            f"{rate / limit:.0%} of the network's {limit:,.0f} alone",
            flush=True,
        )


def confirming() -> None:
    inputs = reads.cached("panel", reads.panel_pair)
    for device, precision in PATHS:
        with patch.dict(os.environ, {"CUDA_VISIBLE_DEVICES": ""} if device == "cpu" else {}):
            taken, result = reads.confirm(inputs, "--precision", precision)
        print(f"confirm: {taken}; {result}", flush=True)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (agreement, scoring, confirming)}
    if not count_gpus("auto"):
        print("There is no GPU, so the CUDA path is not timed.")
    else:
        for chosen in sys.argv[1:] or parts:
            parts[chosen]()
