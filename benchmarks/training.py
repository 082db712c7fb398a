"""Trains on the paper's bags of 200 tiles, beside a plain float32 loop over `read_region`.

Each loop runs in a process of its own, on the same generated slide, with all cores and the GPU if
there is one. Start-up is not timed, nor is tiling, which is done once for all epochs and members.

Then `calibrate` and `study bag-size` are timed whole, on runs whose stored scores are made up.
"""

import json
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import openslide
import timm
import torch
from torchvision.transforms import v2

from benchmarks.archive import make_archive
from benchmarks.measure import MSI_SCREEN, measure
from msi_core.bundle import open_bundle
from msi_core.mil import MilHead, bag_logit
from msi_core.pooling import Bag, sigmoid
from msi_core.progress import silent
from msi_core.tables import write_table
from msi_core.training.settings import LoopSettings
from msi_screen.runs.worklist import open_run
from wsi_msi.model import SlideModel
from wsi_msi.settings import SlideHints
from wsi_msi.stored import TILES, StoredTiles
from wsi_msi.synthetic.scene import SceneSpec, draw_scene
from wsi_msi.synthetic.writer import write_slide
from wsi_msi.training.slide.bags import TrainingCase
from wsi_msi.training.slide.ensemble import Ensemble
from wsi_msi.training.slide.settings import TrainingSettings
from wsi_msi.training.slide.tile_cache import SlideSource, TileCache

SETTINGS = TrainingSettings(weights="random", loop=LoopSettings(epochs=1, patience=None))
BAGS = 64 if torch.cuda.is_available() else 2
RUN_CASES = (200, 2000)


def ours(slide: Path) -> Callable[[], object]:
    """The product's own loop, as `train slide` runs it."""
    cache = TileCache(slide.parent, SETTINGS.preprocessing, SETTINGS.bag, open_bundle("segmenter"))
    tiles = cache.get(SlideSource(slide, "benchmark", SlideHints()))
    if tiles.result.tiles < SETTINGS.training_bag:
        raise RuntimeError(f"the slide gave too few tiles: {tiles.result}")
    cases = [TrainingCase(number % 2 == 0, (tiles,)) for number in range(BAGS)]
    ensemble = Ensemble(SlideModel(), SETTINGS, slide.parent, silent)
    return lambda: ensemble.train_member(0, cases, stopping=[])


def plain(slide: Path) -> Callable[[], object]:
    """What one would write first: read, augment and encode a whole bag, then step."""
    device = "cuda" if torch.cuda.is_available() else "cpu"
    encoder = timm.create_model(SETTINGS.architecture.encoder, num_classes=0)
    model = torch.nn.Sequential(encoder, MilHead(encoder.num_features)).to(device)
    optimizer = torch.optim.Adam(model.parameters(), lr=SETTINGS.loop.learning_rate)
    side = SETTINGS.preprocessing.tile_px
    transform = v2.Compose(
        [
            v2.RandomCrop(SETTINGS.preprocessing.input_px),
            v2.RandomHorizontalFlip(),
            v2.RandomVerticalFlip(),
            v2.ColorJitter(**SETTINGS.jitter.model_dump(exclude={"per"})),
            v2.ToImage(),
            v2.ToDtype(torch.float32, scale=True),
        ]
    )
    reader = openslide.OpenSlide(slide)
    corners = np.load(slide.with_suffix(".npy"))
    rng = np.random.default_rng(0)

    def train() -> None:
        for number in range(BAGS):
            chosen = rng.choice(corners, SETTINGS.training_bag, replace=False).tolist()
            tiles = [reader.read_region(xy, 0, (side, side)).convert("RGB") for xy in chosen]
            logit = bag_logit(model(torch.stack([transform(t) for t in tiles]).to(device)))
            label = torch.full_like(logit, number % 2)
            torch.nn.functional.binary_cross_entropy_with_logits(logit, label).backward()
        optimizer.step()
        model.cpu()  # which waits for the GPU

    return train


def time_loop(name: str, slide: Path) -> dict[str, float]:
    """Time one loop in this process."""
    train = {"ours": ours, "plain": plain}[name](slide)
    wall, cpu = time.perf_counter(), time.process_time()
    train()
    return {
        "seconds": (time.perf_counter() - wall) / BAGS,
        "cpu_seconds": (time.process_time() - cpu) / BAGS,
        "peak_gb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9,
    }


def write_test_slide(path: Path) -> None:
    """Two cores at the paper's scale and, beside them, the corners of their tiles."""
    side, mpp = SETTINGS.preprocessing.tile_px, SETTINGS.preprocessing.mpp
    scene = draw_scene(SceneSpec(mpp=mpp, width_mm=4.0, height_mm=2.5, cores=2))
    write_slide(path, scene.pixels, mpp)
    centres = scene.tissue[side // 2 :: side, side // 2 :: side]
    np.save(path.with_suffix(".npy"), np.argwhere(centres)[:, ::-1] * side)


def compare_loops() -> None:
    found = {}
    with tempfile.TemporaryDirectory() as folder:
        slide = Path(folder) / "cores.svs"
        write_test_slide(slide)
        for name in ("ours", "plain"):
            command = [sys.executable, "-m", "benchmarks.training", name, str(slide)]
            found[name] = own = json.loads(subprocess.check_output(command))
            print(
                f"Training, {name}: {own['seconds']:.1f} s a bag ({own['cpu_seconds']:.1f} s of "
                f"CPU), peak {own['peak_gb']:.2f} GB",
                flush=True,
            )
    speed = found["plain"]["seconds"] / found["ours"]["seconds"]
    print(f"Training: {speed:.1f}x the plain loop (the targets are 2x, and under 4 GB)")


def make_labelled_run(folder: Path, cases: int) -> tuple[Path, Path]:
    """A run in which every slide stores the same full bag, and labels that follow its scores."""
    rng = np.random.default_rng(0)
    run, tiles = make_archive(folder, cases), SETTINGS.bag.size
    logits = rng.normal(size=(2, tiles, SETTINGS.architecture.members)).astype(np.float32)
    corners = np.zeros((tiles, 2), np.int64)
    bag = Bag(logits[0], logits[1], np.ones(tiles))
    StoredTiles(corners, 512, 256, bag, corners[:0]).write(folder / TILES)
    worklist, rows = open_run(run), []
    for slide_id in worklist.manifest.slide_keys:
        (worklist.folder.slides.folder(slide_id) / TILES).hardlink_to(folder / TILES)
    for view in worklist.cases:
        assert view.bag
        positive = rng.random() < sigmoid(view.bag.mean_logit)
        rows.append({"case_id": view.case.case_id, "label": int(positive)})
    write_table(folder / "labels.csv", list(rows[0]), rows)
    return run, folder / "labels.csv"


def time_commands(cases: int) -> None:
    with tempfile.TemporaryDirectory() as name:
        run, labels = make_labelled_run(Path(name), cases)
        for command in (["calibrate"], ["study", "bag-size"]):
            options = ["--labels", labels, "--out", Path(name) / command[-1]]
            taken = measure([MSI_SCREEN, *command, run, *options])
            print(f"{' '.join(command)}, {cases:,} cases: {taken}", flush=True)


if __name__ == "__main__":
    if len(sys.argv) == 1:
        compare_loops()
        for count in RUN_CASES:
            time_commands(count)
    else:
        print(json.dumps(time_loop(sys.argv[1], Path(sys.argv[2]))))
