"""Times a whole command, and sets up the peers that it is timed beside."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from msi_core.atomic import atomic_folder

BUILD = Path(__file__).parent.parent / "build"
MSI_SCREEN = Path(sys.executable).with_name("msi-screen")


@dataclass(frozen=True)
class Measurement:
    """Wall time, and the peak memory of the whole process tree (shared pages counted once)."""

    seconds: float
    peak_mb: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.peak_mb:.0f} MB"


def measure(
    command: Sequence[object], *, cwd: Path | None = None, env: Mapping[str, str] | None = None
) -> Measurement:
    """Run a command to its end. It must succeed."""
    with tempfile.TemporaryFile("w+") as log:
        started = time.perf_counter()
        process = psutil.Popen([str(w) for w in command], cwd=cwd, env=env, stdout=log, stderr=log)
        peak_bytes = 0
        with ThreadPoolExecutor(1) as beside:  # a wait with a timeout would notice the end late
            ending = beside.submit(process.communicate)
            while not wait([ending], timeout=0.3).done:
                with suppress(psutil.Error):
                    tree = [process, *process.children(recursive=True)]
                    peak_bytes = max(peak_bytes, sum(p.memory_full_info().pss for p in tree))
        seconds = time.perf_counter() - started
        if process.returncode:
            log.seek(0)
            raise RuntimeError(f"{command} failed:\n{log.read()[-3000:]}")
    return Measurement(seconds, peak_bytes / 1e6)


def cached_in(home: Path, name: str, make: Callable[[Path], object]) -> Path:
    """A folder of inputs, made on first use."""
    if not (home / name).exists():
        print(f"Making the inputs '{name}'", flush=True)
        with atomic_folder(home / name) as draft:
            make(draft)
    return home / name


def peer_python(name: str, *installs: Sequence[str]) -> Path:
    """The Python of a peer's own environment, made once. Each install is one `pip install`.

    Both peers need an older Python and torch than ours. uv finds or fetches that Python.
    """
    home, uv = BUILD / "peers" / name, [sys.executable, "-m", "uv", "--quiet"]
    python = home / "bin" / "python"
    if not (home / "ready").exists():
        subprocess.run([*uv, "venv", "--no-project", "--clear", "--python=3.11", home], check=True)
        for arguments in installs:
            install = ["pip", "install", "--python", python, "--compile-bytecode"]
            subprocess.run([*uv, *install, *arguments], check=True)
        (home / "ready").touch()
    return python


def report(work: str, ours: Measurement, peer_name: str, peer: Measurement) -> None:
    """Print one comparison."""
    print(f"{work}: {ours}; {peer_name}: {peer}; {peer.seconds / ours.seconds:.1f}x", flush=True)
