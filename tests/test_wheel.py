"""The wheel, installed outside the checkout. Its dependencies are borrowed from our environment."""

import json
import re
import subprocess
import sys
import sysconfig
from pathlib import Path

import httpx
import pytest

from ngs_msi.simulation.reads import simulate_pair
from tests.builders.runs import read_rows

pytestmark = pytest.mark.external


def test_the_wheel_screens_confirms_and_serves_the_review_page(shared_data, tmp_path):
    def call(*words):
        return subprocess.run(
            words, cwd=tmp_path, check=True, capture_output=True, text=True
        ).stdout

    call(sys.executable, "-m", "pip", "wheel", "--no-deps", Path(__file__).parents[1])
    call(sys.executable, "-m", "venv", "--without-pip", "env")
    python, program = tmp_path / "env/bin/python", tmp_path / "env/bin/msi-screen"
    call(
        sys.executable,
        "-m",
        "pip",
        "--python",
        python,
        "install",
        "--no-deps",
        *tmp_path.glob("*.whl"),
    )
    (packages,) = tmp_path.glob("env/lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))

    call(program, "run", shared_data / "slides/core-gt450-40x.tiff", "--out", "run")
    assert (
        read_rows(tmp_path / "run/slides.csv", "slide_id")["core-gt450-40x"]["status"] == "scored"
    )
    model = json.loads((tmp_path / "run/run.json").read_text())["model"]["folder"]
    assert Path(model).is_relative_to(packages)

    pair = simulate_pair(tmp_path, msi=True)
    reads = ["--tumor", pair.tumor, "--normal", pair.normal, "--loci", pair.loci]
    call(program, "confirm", *reads, "--out", "calls")
    assert list(read_rows(tmp_path / "calls/ngs.csv", "call")) == ["MSI-H"]

    review = [program, "review", "run", "--no-browser"]
    with subprocess.Popen(review, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = httpx.URL(re.search(r"http\S+", server.stdout.readline())[0])
            with httpx.Client(follow_redirects=True, trust_env=False, timeout=60) as browser:
                page = browser.get(url)
                viewer = re.search(r'src="([^"]*openseadragon[^"]*)"', page.text)[1]
                assert "OpenSeadragon" in browser.get(page.url.join(viewer)).text
        finally:
            server.terminate()
