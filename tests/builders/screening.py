"""Runs the small cohort that the `cohort` and `home` fixtures hold."""

import sys

import msi_screen
from msi_screen import RunSettings

SHEET = """case_id,slide,block,scanner
high,high.svs,A1,alder
../low,low.svs,,
../low,blank.svs,,
broken,cut.svs,,
"""


def run(home, stages=None, model="model", **settings):
    def progress(stage, done, total, note=""):
        if stages is not None:
            stages[stage] = total

    chosen = RunSettings(**{"model": home / model, "workers": 1} | settings)
    return msi_screen.run([home / "sheet.csv"], home / "run", chosen, progress=progress)


def command(home, *more):
    words = ["run", home / "sheet.csv", "--out", home / "run", "--model", home / "model", *more]
    return [sys.executable, "-m", "msi_screen", *words]


def outputs(home):
    files = [*(home / "run").glob("*.csv"), *(home / "run").glob("slides/*/*")]
    return {f.relative_to(home): f.read_bytes() for f in files if f.name != "result.json"}
