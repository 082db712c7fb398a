"""Viewer tiles over HTTP, and `export`, on one scored slide.

python -m benchmarks.review [SLIDE]
"""

import io
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import httpx
import numpy as np
import openslide
import psutil
from openslide.deepzoom import DeepZoomGenerator
from PIL import ImageCms

from benchmarks.measure import MSI_SCREEN, measure
from msi_screen.cases import Case
from msi_screen.exports.formats import Format
from msi_screen.review.slide_images import OVERLAP_PX, TILE_PX
from msi_screen.runs.folder import RunFolder
from wsi_msi.synthetic.scanners import SCANNERS
from wsi_msi.synthetic.scene import SceneSpec, draw_scene
from wsi_msi.synthetic.writer import write_slide

_TILES = 150
_EXPORTED_CASES = (30, 300)


@contextmanager
def served(run: Path) -> Iterator[tuple[httpx.Client, psutil.Popen]]:
    """A client of `msi-screen review`, and that process."""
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


def time_ms(call: Callable[[], object]) -> float:
    started = time.perf_counter()
    call()
    return 1000 * (time.perf_counter() - started)


def spread(times_ms: Sequence[float]) -> str:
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


def time_tiles(run: Path, slide: Path) -> None:
    """Distinct tiles over scored tissue, from the four finest levels, in a random order."""
    with served(run) as (api, _):
        case = api.get("cases").json()["cases"][0]
        shown = case["mainSlide"]
        names = {"case": case["id"], "slide": shown["id"], "version": shown["version"]}
        get_layers = partial(api.get, "slide", params=names)
        print(f"Opening {slide.name}, with its layers: {time_ms(get_layers):.0f} ms")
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
            print(f"{name}: {spread([time_ms(partial(tile, *place)) for place in tiles])}")


def _multiplied(run: Path, folder: Path, count: int) -> Path:
    """A run of `count` cases, each with the stored files of the one slide in `run`."""
    one, many = RunFolder(run), RunFolder(folder)
    manifest = one.read_manifest()
    (slide,) = manifest.cases[0].slides
    names = [f"C{number:05}" for number in range(count)]
    cases = [Case(case_id=n, patient_id=n, slides=[replace(slide, slide_id=n)]) for n in names]
    keys = dict.fromkeys(names, manifest.slide_keys[slide.slide_id])
    many.write_manifest(manifest.model_copy(update={"cases": tuple(cases), "slide_keys": keys}))
    source = one.slides.folder(slide.slide_id)
    stored = json.loads((source / "result.json").read_bytes())
    others = shutil.ignore_patterns("result.json")
    for name in names:
        shutil.copytree(source, many.slides.folder(name), ignore=others, copy_function=os.link)
        (many.slides.folder(name) / "result.json").write_text(json.dumps(stored | {"id": name}))
    return folder


def time_exports(run: Path) -> None:
    out = run.parent / "exported"
    for count in _EXPORTED_CASES:
        many = _multiplied(run, run.parent / f"run-{count}", count)
        for form in Format:
            taken = measure([MSI_SCREEN, "export", many, "--format", form, "--out", out])
            print(f"Export of {count} cases as {form}: {taken}", flush=True)
            shutil.rmtree(out)


def _biopsy(path: Path) -> Path:
    spec = SceneSpec(mpp=0.5, width_mm=6, height_mm=2.5, cores=2)
    write_slide(path, draw_scene(spec).pixels, spec.mpp, next(iter(SCANNERS)))
    return path


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        run = Path(scratch) / "run"
        slide = Path(sys.argv[1]) if len(sys.argv) > 1 else _biopsy(run.parent / "biopsy.svs")
        measure([MSI_SCREEN, "run", slide, "--out", run])
        time_tiles(run, slide)
        time_exports(run)


if __name__ == "__main__":
    main()
