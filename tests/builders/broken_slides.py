"""Slides whose headers lie, and a process with little memory and time in which to open them."""

import json
import os
import resource
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import tifffile

from msi_core.errors import InputError
from wsi_msi.geometry import Level0Box
from wsi_msi.settings import SlideHints
from wsi_msi.slide import open_slide


def with_tags(path, **values):
    """Overwrite tags of the first page."""
    with tifffile.TiffFile(path, mode="r+") as file:
        for name, value in values.items():
            wide = {} if isinstance(value, str) else {"dtype": "I"}
            file.pages[0].tags[name].overwrite(value, **wide)
    return path


def mutated(path, rng):
    """The bytes of a little-endian classic TIFF, with one to three faults, mostly in its tags."""
    data = bytearray(path.read_bytes())
    with tifffile.TiffFile(path) as file:
        pages = [*file.pages, *(file.pages[0].pages or ())]
        tags = [tag for page in pages for tag in page.tags]
    numbers = [0, 1, 2, 3, 4, 6, 7, 8, 16, 255, 257, 4096, 65_535, 2**24, 2**31, 2**32 - 1]
    numbers += [page.offset for page in pages]
    for _ in range(rng.integers(1, 4)):
        tag, other = (tags[i] for i in rng.integers(len(tags), size=2))
        number = int(rng.choice(numbers))
        inside = tag.valueoffset + int(rng.integers(tag.valuebytecount))
        at, new = [
            (tag.offset, struct.pack("<H", other.code)),
            (tag.offset + 2, struct.pack("<H", rng.integers(19))),  # its type
            (tag.offset + 4, struct.pack("<I", number)),  # its count
            (tag.offset + 8, struct.pack("<I", number)),  # its value, or where that is
            (tag.offset + 12, struct.pack("<I", number)),  # after a page's last, the next page
            (inside, rng.bytes(1)),
            (inside, bytes([rng.choice(list(b'0123456789e-.,|="<'))])),
            (int(rng.integers(len(data))), rng.bytes(4)),
        ][rng.integers(8)]
        data[at : at + len(new)] = new
    return bytes(data)


def outcomes_under_caps(paths, *, memory_mb, cpu_seconds):
    """For each slide, our error or "read". Any other end fails the test."""
    command = [sys.executable, "-m", __name__, str(memory_mb), str(cpu_seconds)]
    root = Path(__file__).parents[2]
    names = json.dumps([str(path) for path in paths])
    env = os.environ | {"OPENBLAS_NUM_THREADS": "1"}  # which takes memory for each core
    ended = subprocess.run(command, input=names, capture_output=True, text=True, cwd=root, env=env)
    outcomes = [json.loads(line) for line in ended.stdout.splitlines()]
    assert ended.returncode == 0, f"{paths[len(outcomes) :][:1]}: {ended.stderr[-3000:]}"
    return outcomes


def _outcome(path):
    try:
        with open_slide(path, SlideHints(fallback_mpp=0.5)) as slide:
            assert 0.05 <= slide.mpp <= 40
            overview = slide.overview(16 * slide.mpp)
            assert slide.read(Level0Box(0, 0, 64, 64), 32, 32).shape == (32, 32, 3)
            assert overview.rgb.dtype == np.uint8
    except InputError as error:
        return str(error)
    return "read"


if __name__ == "__main__":
    memory_mb, cpu_seconds = map(int, sys.argv[1:])
    # This limit counts what is allocated, touched or not, but not the libraries' code.
    resource.setrlimit(resource.RLIMIT_DATA, (memory_mb * 1_000_000,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (cpu_seconds,) * 2)
    for name in json.load(sys.stdin):
        print(json.dumps(_outcome(Path(name))), flush=True)
