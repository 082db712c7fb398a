"""`run` and `review` at an archive's scale, over stored results that are made up, not scored.

python -m benchmarks.archive [CASES]...
"""

import json
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import httpx
import numpy as np

from benchmarks.measure import MSI_SCREEN, measure
from benchmarks.review import served, spread, time_ms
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
_REPEATS = 10
_SIGNING_PAUSE_S = 0.25
_QUERIES = {
    "first page": {},
    "search": {"search": "0042"},
    "filter and sort": {"group": "flagged", "review": "none", "sort": "case", "reverse": True},
}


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


def _sign_ms(api: httpx.Client, number: int) -> float:
    case = api.get("case", params={"case": f"C{number:07}"}).json()
    seen = {"result_id": case["resultId"], "decisions_seen": len(case["decisions"])}
    body = {"case": case["id"], "action": "send", "reviewer": "benchmark", **seen}
    return time_ms(partial(api.post, "decisions", json=body))


def time_review(run: Path, count: int, rerun: list[object]) -> None:
    """Signing is timed at its worst: while another run rewrites the manifest and the tables."""
    started = time.perf_counter()
    with served(run) as (api, server):
        seconds, memory_mb = time.perf_counter() - started, server.memory_info().rss / 1e6
        print(f"  review is up: {seconds:.1f} s, {memory_mb:.0f} MB")
        for name, query in _QUERIES.items():
            times_ms = [time_ms(partial(api.get, "cases", params=query)) for _ in range(_REPEATS)]
            print(f"  worklist, {name}: {spread(times_ms)}")
        cases = [{"case": f"C{number:07}"} for number in range(_REPEATS)]
        times_ms = [time_ms(partial(api.get, "case", params=case)) for case in cases]
        print(f"  opening a case: {spread(times_ms)}")
        times_ms = []
        quiet = subprocess.DEVNULL
        with subprocess.Popen(list(map(str, rerun)), stdout=quiet, stderr=quiet) as process:
            while process.poll() is None:
                times_ms.append(_sign_ms(api, len(times_ms) % count))
                time.sleep(_SIGNING_PAUSE_S)
        assert process.returncode == 0
        print(f"  {len(times_ms)} signings during a rerun: {spread(times_ms)}", flush=True)


def main() -> None:
    """At sizes that show how time and memory grow."""
    for count in [int(word) for word in sys.argv[1:]] or (10_000, 100_000):
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            run = make_archive(folder, count)
            options = ["--out", run, "--model", folder / "model", "--capacity", 50]
            rerun = [MSI_SCREEN, "run", folder / "sheet.csv", *options]
            print(f"{count:,} stored slides\n  run again: {measure(rerun)}", flush=True)
            time_review(run, count, rerun)


if __name__ == "__main__":
    main()
