"""Shows that training learns: a tenth of each positive's tissue carries a planted pattern.

It trains the quick recipe on generated slides, screens others, and measures where their evidence
lies. Then it trains on shuffled labels, which must give chance and no threshold.
"""

import tempfile
from pathlib import Path

import numpy as np

from msi_core.statistics.auc import auc
from msi_core.tables import write_table
from msi_screen.orchestrator import run
from msi_screen.runs.worklist import open_run
from msi_screen.settings import RunSettings
from msi_screen.slide_training.findings import auc_sentence, threshold_sentence
from msi_screen.slide_training.recipe import load_recipe
from msi_screen.slide_training.train import train_slide
from wsi_msi.stored import TILES, StoredTiles
from wsi_msi.synthetic.scene import Scene, SceneSpec, draw_scene
from wsi_msi.synthetic.writer import write_slide

MPP = 2.0
PLANTED_SHARE = 0.1
LABELLED = {seed: seed < 1044 for seed in range(1000, 1100)}
SCREENED = {seed: seed < 2010 for seed in range(2000, 2020)}


def scene(seed: int, positive: bool) -> Scene:
    return draw_scene(SceneSpec(seed=seed, mpp=MPP, planted_share=PLANTED_SHARE * positive))


def write_sheet(path: Path, labels: dict[int, bool]) -> Path:
    rows = [{"case_id": s, "slide": f"{s}.svs", "label": int(p)} for s, p in labels.items()]
    write_table(path, list(rows[0]), rows)
    return path


def report_evidence(folder: Path) -> None:
    """How much of the screened positives' evidence for MSI-H lies on the pattern."""
    worklist = open_run(folder)
    scores = [worklist.by_id[str(seed)].score for seed in SCREENED]
    print(f"Screened: AUC {auc(np.array(scores), list(SCREENED.values())):.3f} on {len(scores)}")
    areas, evidences = [], []
    for seed in (seed for seed, positive in SCREENED.items() if positive):
        tiles = StoredTiles.read(worklist.folder.slides.folder(str(seed)) / TILES)
        truth, side = scene(seed, positive=True).planted, tiles.size_level0
        planted = np.array(
            [truth[y : y + side, x : x + side].mean() > 0.5 for x, y in tiles.coords]
        )
        for_msi = np.maximum(tiles.bag.evidence(), 0)
        areas.append(planted.mean())
        evidences.append(for_msi[planted].sum() / for_msi.sum())
    print(
        f"Tiles that are mostly planted are {np.mean(areas):.0%} of a positive's, and hold "
        f"{np.mean(evidences):.0%} of its positive evidence (at least {min(evidences):.0%})"
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        home = Path(name)
        for seed, positive in (LABELLED | SCREENED).items():
            write_slide(home / f"{seed}.svs", scene(seed, positive).pixels, MPP)
        mixed = np.random.default_rng(0).permutation(list(LABELLED.values()))
        shuffled = dict(zip(LABELLED, mixed.tolist(), strict=True))
        for title, labels in (("true", LABELLED), ("shuffled", shuffled)):
            sheet = write_sheet(home / f"{title}.csv", labels)
            model = train_slide(
                sheet, home / title, load_recipe("quick"), cache=home / "cache"
            ).model
            assert model.validation.holdout
            print(f"With {title} labels, the holdout has {auc_sentence(model.validation.holdout)}.")
            print(threshold_sentence(model), flush=True)
        settings = RunSettings(model=str(home / "true"), pictures="on_demand")
        run([write_sheet(home / "screened.csv", SCREENED)], home / "run", settings)
        report_evidence(home / "run")


if __name__ == "__main__":
    main()
