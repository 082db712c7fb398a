"""`confirm` beside MiMSI 0.4.1, and the sequencing commands on other and larger inputs.

`python -m benchmarks.reads [NAME]...`, with the names of `BENCHMARKS`; by default, all. Inputs are
simulated once and kept under build/reads. The usual pair is borderline, the hardest case for a
fast path.
"""

import csv
import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pysam

from benchmarks.measure import (
    BUILD,
    MSI_SCREEN,
    Measurement,
    cached_in,
    measure,
    peer_python,
    report,
)
from ngs_msi.simulation.panel import make_panel
from ngs_msi.simulation.reads import Library, write_library
from ngs_msi.training.mimsi import REQUIREMENT, get_mimsi

HOME = BUILD / "reads"
cached = partial(cached_in, HOME)


def write_pair(folder: Path, loci: int, spacing_bp: int, normal: Library, purity: float) -> None:
    panel = make_panel(loci, seed=7, spacing_bp=spacing_bp)
    tumor = normal.model_copy(update={"seed": 1, "purity": purity, "instability": 1})
    write_library(panel, tumor, folder / "tumor.bam")
    write_library(panel, normal, folder / "normal.bam")
    panel.write_loci(folder / "loci.list")
    panel.write_fasta(folder / "genome.fa")


def panel_pair(folder: Path, loci: int = 1000) -> None:
    """At 600x, with reads on either side as a capture panel has: 1,800 a locus in each file."""
    write_pair(folder, loci, 8000, Library(patient=7, depth=600, capture_bp=93), purity=0.10)


def small_pair(folder: Path) -> None:
    panel_pair(folder, loci=100)
    (folder / "cases.csv").write_text("case_id,tumor_bam,normal_bam\npair,tumor.bam,normal.bam\n")


def exome_pair(folder: Path) -> None:
    write_pair(folder, 10_000, 3000, Library(patient=7, depth=180), purity=0.2)


def cram_pair(folder: Path) -> None:
    panel = cached("panel", panel_pair)
    for name in ("genome.fa", "genome.fa.fai", "loci.list"):
        shutil.copy(panel / name, folder)
    for sample in ("tumor", "normal"):
        cram, bam = str(folder / f"{sample}.cram"), str(panel / f"{sample}.bam")
        pysam.view("-C", "-T", str(panel / "genome.fa"), "-o", cram, bam, catch_stdout=False)
        pysam.index(cram)


def chromosome(folder: Path, length_bp: int) -> None:
    """Random bases, with a microsatellite every kilobase: about as many as a real one has."""
    repeats = "".join(make_panel(1000).genome.values()).encode()
    lines = np.resize(np.frombuffer(repeats, np.uint8), length_bp).reshape(-1, 50)
    lines = np.column_stack([lines, np.full(len(lines), ord("\n"), np.uint8)])
    (folder / "chromosome.fa").write_bytes(b">1\n" + lines.tobytes())


def confirm(inputs: Path, *options: object, suffix: str = "bam") -> tuple[Measurement, str]:
    """Time one call, and describe its result."""
    out = HOME / "out"
    samples = ["--tumor", inputs / f"tumor.{suffix}", "--normal", inputs / f"normal.{suffix}"]
    took = measure(
        [MSI_SCREEN, "confirm", *samples, "--loci", inputs / "loci.list", "--out", out, *options]
    )
    (row,) = csv.DictReader((out / "ngs.csv").read_text().splitlines())
    return took, (
        f"{row['call']}, score {row['score']} ({row['ci_low']} to {row['ci_high']}), "
        f"{row['loci_used']} loci, {row['numeric_path']}"
    )


def mimsi(inputs: Path) -> tuple[Measurement, str]:
    """Time MiMSI's own `analyze`, and describe its result."""
    python = peer_python(
        "mimsi",
        ["numpy==1.23.5", "setuptools<80", "scipy<1.12", "pandas<2.1", "scikit-learn<1.4"],
        ["numpy==1.23.5", "setuptools<80", "pysam", "torch==2.14.1"],
        ["--no-deps", REQUIREMENT],
    )
    out = HOME / "out-mimsi"
    shutil.rmtree(out, ignore_errors=True)
    out.mkdir()
    files = [inputs / name for name in ("tumor.bam", "normal.bam", "loci.list")]
    took = measure([python, "-P", Path(__file__).with_name("mimsi_peer.py"), *files, out], cwd=out)
    (results,) = out.rglob("*_results.txt")
    (row,) = csv.DictReader(results.read_text().splitlines(), delimiter="\t")
    shutil.rmtree(out)  # 350 MB of vectors
    return took, f"score {row['Mean_MSI_Score']} ({row['LCI']} to {row['UCI']})"


def beside_mimsi() -> None:
    inputs = cached("panel", panel_pair)
    ours, our_result = confirm(inputs)
    theirs, their_result = mimsi(inputs)
    report("confirm, 1,000 loci at 600x", ours, "MiMSI 0.4.1", theirs)
    print(f"  ours: {our_result}\n  MiMSI: {their_result}", flush=True)


def on_panel() -> None:
    took, result = confirm(cached("panel", panel_pair))
    print(f"confirm, 1,000 loci at 600x: {took}; {result}", flush=True)


def from_python() -> None:
    program = "import sys, msi_screen; msi_screen.confirm(*sys.argv[1:])"
    inputs = cached("panel", panel_pair)
    files = [inputs / name for name in ("tumor.bam", "normal.bam", "loci.list")]
    took = measure([sys.executable, "-c", program, *files, HOME / "out"])
    print(f"msi_screen.confirm from Python, the same pair: {took}", flush=True)


def in_float32() -> None:
    took, result = confirm(cached("panel", panel_pair), "--precision", "float32")
    print(f"confirm, the same pair on the whole float32 network: {took}; {result}", flush=True)


def from_cram() -> None:
    inputs = cached("cram", cram_pair)
    took, result = confirm(inputs, "--reference", inputs / "genome.fa", suffix="cram")
    print(f"confirm, the same pair as CRAM: {took}; {result}", flush=True)


def on_small_panel() -> None:
    took, result = confirm(cached("small", small_pair))
    print(f"confirm, 100 loci at 600x: {took}; {result}", flush=True)


def on_exome() -> None:
    took, result = confirm(cached("exome", exome_pair))
    print(f"confirm, 10,000 loci at 180x: {took}; {result}", flush=True)


def study_depths() -> None:
    inputs = cached("small", small_pair)
    own = [inputs / "cases.csv", "--loci", inputs / "loci.list"]
    with tempfile.TemporaryDirectory() as out:
        took = measure([MSI_SCREEN, "study", "depth", *own, "--out", out])
    print(f"study depth, 100 loci at five depths: {took}", flush=True)


def scan_chromosomes() -> None:
    for name, length_bp in (("small-chromosome", 25_000_000), ("chromosome", 250_000_000)):
        fasta = cached(name, partial(chromosome, length_bp=length_bp)) / "chromosome.fa"
        took = measure([MSI_SCREEN, "loci", fasta, "--out", HOME / "out" / f"{name}.list"])
        print(f"loci, {length_bp // 1_000_000} Mb: {took}", flush=True)


BENCHMARKS = {
    "panel": on_panel,
    "python": from_python,
    "float32": in_float32,
    "cram": from_cram,
    "small": on_small_panel,
    "exome": on_exome,
    "study": study_depths,
    "loci": scan_chromosomes,
    "peer": beside_mimsi,
}

if __name__ == "__main__":
    get_mimsi()
    for chosen in sys.argv[1:] or BENCHMARKS:
        BENCHMARKS[chosen]()
