"""The review server over HTTP: viewer tiles, and the worklist of a whole archive.

python -m benchmarks.review [CASES [SLIDE]]
"""

import io
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import httpx
import numpy as np
import openslide
import psutil
from openslide.deepzoom import DeepZoomGenerator
from PIL import ImageCms

from benchmarks.archive import make_archive
from benchmarks.measure import MSI_SCREEN, measure
from msi_screen.review.slide_images import OVERLAP_PX, TILE_PX
from wsi_msi.synthetic.scanners import SCANNERS
from wsi_msi.synthetic.scene import SceneSpec, draw_scene
from wsi_msi.synthetic.writer import write_slide

_TILES = 150
_REPEATS = 10
_QUERIES = {
    "first page": {},
    "search": {"search": "0042"},
    "filter and sort": {"group": "flagged", "review": "none", "sort": "case", "reverse": True},
}


@contextmanager
def _server(run: Path) -> Iterator[tuple[httpx.Client, psutil.Popen]]:
    command = [MSI_SCREEN, "review", run, "--no-browser"]
    with psutil.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = f"{process.stdout.readline().split()[-1]}api/"
            hooks = {"response": [httpx.Response.raise_for_status]}
            with httpx.Client(base_url=url, timeout=120, event_hooks=hooks, trust_env=False) as api:
                api.get("run")
                yield api, process
        finally:
            process.terminate()


def _timed(calls: Sequence[Callable[[], object]]) -> str:
    times_ms = []
    for call in calls:
        started = time.perf_counter()
        call()
        times_ms.append(1000 * (time.perf_counter() - started))
    return f"median {statistics.median(times_ms):.1f} ms, worst {max(times_ms):.0f} ms"


def _openslide_tiles(slide: Path) -> Callable[[int, int, int], None]:
    """The same work by openslide-python's Deep Zoom generator, and with no HTTP."""
    opened = openslide.OpenSlide(slide)
    generator = DeepZoomGenerator(opened, TILE_PX, OVERLAP_PX)
    profile = opened.color_profile
    srgb = profile and ImageCms.buildTransform(
        profile, ImageCms.createProfile("sRGB"), "RGB", "RGB"
    )

    def tile(level: int, column: int, row: int) -> None:
        image = generator.get_tile(level, (column, row))
        if srgb:
            ImageCms.applyTransform(image, srgb, inPlace=True)
        image.save(io.BytesIO(), "JPEG", quality=90, subsampling=0)

    return tile


def time_tiles(folder: Path, slide: Path | None) -> None:
    """Distinct tiles over scored tissue, from the four finest levels, in a random order."""
    if slide is None:
        slide, spec = folder / "biopsy.svs", SceneSpec(mpp=0.5, width_mm=6, height_mm=2.5, cores=2)
        write_slide(slide, draw_scene(spec).pixels, spec.mpp, next(iter(SCANNERS)))
    measure([MSI_SCREEN, "run", slide, "--out", folder / "run"])
    with _server(folder / "run") as (api, _):
        case = api.get("cases").json()["cases"][0]
        shown = case["mainSlide"]
        names = {"case": case["id"], "slide": shown["id"], "version": shown["version"]}
        get_layers = partial(api.get, "slide", params=names)
        print(f"Opening {slide.name}, with its layers: {_timed([get_layers])}")
        layers = get_layers().json()
        last = (max(layers["size"]) - 1).bit_length()
        places = {
            (last - step, (x >> step) // TILE_PX, (y >> step) // TILE_PX)
            for x, y in layers["corners"]
            for step in range(4)
        }
        tiles = np.random.default_rng(0).permutation(sorted(places))[:_TILES].tolist()

        def ours(level: int, column: int, row: int) -> None:
            place = {"level": level, "column": column, "row": row, "full": True}
            api.get("slide/tile", params=names | place)

        for name, tile in (
            ("Viewer tile", ours),
            ("OpenSlide's, no HTTP", _openslide_tiles(slide)),
        ):
            print(f"{name}: {_timed([partial(tile, *place) for place in tiles])}", flush=True)


def time_worklist(folder: Path, count: int) -> None:
    run = make_archive(folder, count)
    started = time.perf_counter()
    with _server(run) as (api, process):
        seconds, memory_mb = time.perf_counter() - started, process.memory_info().rss / 1e6
        print(f"Review of {count:,} cases is up: {seconds:.1f} s, {memory_mb:.0f} MB")
        for name, query in _QUERIES.items():
            print(
                f"Worklist, {name}: {_timed([partial(api.get, 'cases', params=query)] * _REPEATS)}"
            )
        ids = [row["id"] for row in api.get("cases").json()["cases"][:_REPEATS]]
        opens = [partial(api.get, "case", params={"case": case_id}) for case_id in ids]
        print(f"Opening a case: {_timed(opens)}")
        decision = {"action": "send", "reviewer": "benchmark", "decisions_seen": 0}
        bodies = [
            decision | {"case": case["id"], "result_id": case["resultId"]}
            for case in (open_case().json() for open_case in opens)
        ]
        signs = [partial(api.post, "decisions", json=body) for body in bodies]
        print(f"Signing a decision: {_timed(signs)}", flush=True)


def main() -> None:
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 100_000
    with tempfile.TemporaryDirectory() as scratch:
        time_tiles(Path(scratch), Path(sys.argv[2]) if len(sys.argv) > 2 else None)
        time_worklist(Path(scratch) / "archive", count)


if __name__ == "__main__":
    main()
