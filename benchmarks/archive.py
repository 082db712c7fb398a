"""The orchestrator at an archive's scale, over stored results that are made up, not scored."""

import json
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.measure import MSI_SCREEN, measure
from msi_core.pooling import BagSummary
from msi_core.progress import silent
from msi_core.resources import SHIPPED_MODELS
from msi_screen.planning.plan import Plan
from msi_screen.runs.records import Stored
from msi_screen.settings import RunSettings
from tests.builders.runs import operating_point, respecified
from wsi_msi.appearance import TRAITS
from wsi_msi.result import SlideResult

_SCANNERS = ("GT450", "AT2", "UFS")


def make_archive(folder: Path, count: int) -> Path:
    """Write a sheet of `count` placeholder slides, a model and a finished run. Returns the run."""
    rng = np.random.default_rng(0)
    (folder / "slides").mkdir(parents=True)
    lines = ["case_id,slide,scanner,gleason"]
    for number in range(count):
        (folder / f"slides/S{number:07}.svs").write_text(str(number))
        lines.append(
            f"C{number:07},slides/S{number:07}.svs,{_SCANNERS[number % 3]},{7 + number % 4}"
        )
    (folder / "sheet.csv").write_text("\n".join(lines))
    fields = {"operating_point": operating_point(0.5), "appearance": None}
    model = respecified(SHIPPED_MODELS / "starter", folder / "model", **fields)
    plan = Plan([folder / "sheet.csv"], folder / "run", RunSettings(model=model), silent)
    plan.folder.write_manifest(plan.manifest)
    for slide_id, key in plan.manifest.slide_keys.items():
        provenance = plan.slides.provenance(slide_id)
        stored = Stored[SlideResult](
            id=slide_id, key=key, fingerprint=provenance.fingerprint, result=_made_up(rng)
        )
        # Written directly: syncing each of so many to disk would take far longer than the test.
        content = stored.model_dump(mode="json") | {
            "provenance": provenance.model_dump(mode="json")
        }
        plan.folder.slides.folder(slide_id).mkdir(parents=True)
        (plan.folder.slides.folder(slide_id) / "result.json").write_text(json.dumps(content))
    return plan.folder.path


def _made_up(rng: np.random.Generator) -> SlideResult:
    logits = rng.normal(-2, 1.5) + rng.normal(0, 0.3, 5)
    return SlideResult(
        status="scored",
        bag=BagSummary(logits=logits.tolist(), log_masses=rng.normal(6, 1, 5).tolist()),
        numeric_path="float32",
        tissue_mm2=rng.uniform(3, 60),
        marker_mm2=0.0,
        tiles=int(rng.integers(200, 1600)),
        dropped={"glass": 4000, "marker": 0, "blurred": 3, "unreadable": 0},
        traits=dict(zip(TRAITS, rng.random(len(TRAITS)).tolist(), strict=True)),
        size=(80_000, 60_000),
        mpp=0.25,
        vendor="aperio",
        icc="embedded",
    )


def main() -> None:
    """Time a rerun that finds all its work done, at sizes that show how it grows."""
    for count in [int(word) for word in sys.argv[1:]] or (10_000, 100_000):
        folder = Path(tempfile.mkdtemp())
        run = make_archive(folder, count)
        options = ["--out", run, "--model", folder / "model", "--capacity", 50]
        taken = measure([MSI_SCREEN, "run", folder / "sheet.csv", *options])
        print(
            f"Rerun of {count:,} stored slides: {taken}; {taken.seconds / count * 1e3:.2f} ms each"
        )
        shutil.rmtree(folder)


if __name__ == "__main__":
    main()
