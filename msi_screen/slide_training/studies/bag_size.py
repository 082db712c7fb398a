"""The limit of detection: how AUC falls as fewer tiles are scored. No slide is read."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from msi_core.atomic import require_writable
from msi_core.errors import InputError
from msi_core.fingerprint import seed_from
from msi_core.pooling import Bag
from msi_core.progress import Progress, silent
from msi_core.statistics.auc import auc
from msi_screen.pages.charts import COLOURS, GREY, chart, log_scale
from msi_screen.runs.views import CaseView
from msi_screen.runs.worklist import Worklist
from msi_screen.slide_training.labelled_run import open_labelled_run
from msi_screen.slide_training.score_table import Row
from msi_screen.slide_training.studies.results import Study
from wsi_msi import stored

SIZES = (3, 6, 12, 25, 50, 100, 200, 400, 800)  # Hu et al.
SEEDS = 10


def study_bag_size(
    run: Path | str,
    labels: Path | str,
    out: Path | str,
    *,
    label: str | None = None,
    progress: Progress = silent,
) -> Study:
    """Score a run's labelled cases again from small random bags of their stored tiles."""
    out = Path(out)
    require_writable(out)
    labelled_run = open_labelled_run(run, labels, label)
    worklist = labelled_run.worklist
    cases = [own for own in labelled_run.cases if own.labelled and own.view.bag]
    truth = [own.positive for own in cases]
    if len(set(truth)) < 2:
        raise InputError(f"{labels} must label scored cases of both classes, MSI-H and MSS")
    logits, tiles = [], []
    for own in cases:
        bag = _stored_bag(worklist, own.view)
        tiles.append(len(bag.weights))
        logits.append(sampled_logits(bag, SIZES, SEEDS))
        progress("Drawing bags", len(logits), len(cases))
    areas = np.apply_along_axis(auc, 0, np.array(logits), truth)
    whole = auc([own.view.bag.mean_logit for own in cases if own.view.bag], truth)
    tile_mm2 = (worklist.manifest.model.spec.preprocessing.tile_um / 1000) ** 2
    rows: list[Row] = [
        {
            "tiles": size,
            "area_mm2": size * tile_mm2,
            "auc_mean": float(seeds.mean()),
            "auc_lowest": float(seeds.min()),
            "auc_highest": float(seeds.max()),
            "cases_oversampled": sum(count < size for count in tiles),
        }
        for size, seeds in zip(SIZES, areas, strict=True)
    ]

    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        axes.axhline(whole, color=GREY, linestyle="--", label="Whole bag")
        axes.plot(SIZES, areas, ".", color=COLOURS[0], alpha=0.4)
        axes.plot(SIZES, areas.mean(axis=1), color=COLOURS[0], label="Mean of the seeds")
        log_scale(axes.xaxis)
        axes.set(xticks=SIZES, xlabel="Tiles in the bag", ylabel="AUC")
        axes.legend(loc="lower right")

    study = Study(
        "Bag size",
        f"{len(cases):,} cases ({sum(truth):,} MSI-H) were scored from bags of each size, with "
        f"{SEEDS} seeds. A case with too few tiles repeats them. With whole bags the AUC is "
        f"{whole:.3f}.",
        rows,
        synthetic=any(own.view.synthetic for own in cases),
    )
    study.write(out, chart(draw, "AUC by bag size. Each point is one seed."))
    return study


def sampled_logits(bag: Bag, sizes: Sequence[int], seeds: int) -> NDArray[np.float64]:
    """The mean member logit of a random part of `bag`, with axes (size, seed)."""
    rng = np.random.default_rng(seed_from(bag.summary().logits))
    # `resize` repeats a short bag. Each bag is the start of the next larger one.
    drawn = [np.resize(rng.permutation(len(bag.weights)), max(sizes)) for _ in range(seeds)]
    shares = bag.shares()[drawn]  # (seed, tile, member)
    last = np.array(sizes) - 1
    pooled = (shares * bag.item_logits[drawn]).cumsum(axis=1)[:, last] / shares.cumsum(axis=1)[
        :, last
    ]
    return np.asarray(pooled.mean(axis=2).T)


def _stored_bag(worklist: Worklist, view: CaseView) -> Bag:
    """All the tiles that made a case's score."""
    folders = (worklist.folder.slides.folder(s.entry.slide_id) for s in view.slides if s.in_bag)
    bags = [stored.StoredTiles.read(folder / stored.TILES).bag for folder in folders]
    weights = np.concatenate([bag.weights for bag in bags])
    return Bag(
        np.concatenate([bag.attention_logits for bag in bags])[weights > 0],
        np.concatenate([bag.item_logits for bag in bags])[weights > 0],
        weights[weights > 0],
    )
