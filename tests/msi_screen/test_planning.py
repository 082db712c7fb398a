"""A result is reused under its key, so the key must follow all that can move it, and no more."""

import shutil

import pytest

from msi_core.errors import InputError
from msi_core.pooling import Calibration
from msi_core.progress import silent
from msi_screen import RunSettings
from msi_screen.planning.plan import Plan
from ngs_msi.settings import ReadSettings
from tests.builders.reads import counting_bundle
from tests.builders.runs import operating_point, respecified
from tests.builders.slide_models import TINY_PREPROCESSING, write_tiny_model
from wsi_msi.margin import is_near_threshold
from wsi_msi.model import SlideModel
from wsi_msi.synthetic.scanners import SCANNERS, icc_profile

LOCI = "1\t{}\t220\n"
ROW = {
    "case_id": "a",
    "slide": "a.svs",
    "mpp": "",
    "tumor_bam": "t.bam",
    "normal_bam": "n.bam",
    "tumor_percent": "40",
}


@pytest.fixture(scope="module")
def models(tmp_path_factory, tiny_model):
    folder = tmp_path_factory.mktemp("models")
    shutil.copytree(tiny_model, folder / "slide")
    write_tiny_model(folder / "retrained", seed=1)
    look = TINY_PREPROCESSING.model_copy(update={"mpp": 1.0})
    respecified(tiny_model, folder / "finer", preprocessing=look)
    fitted = {"calibration": Calibration(a=2), "operating_point": operating_point(0.3)}
    respecified(tiny_model, folder / "calibrated", **fitted)
    counting_bundle(folder / "reads")
    counting_bundle(folder / "own-reads", encoding="default")
    return folder


@pytest.fixture
def keys(tmp_path, models):
    """The slide's key and the pair's. Planning opens neither, so any bytes will do."""
    for name in ("a.svs", "t.bam", "n.bam"):
        (tmp_path / name).write_text(name)
    (tmp_path / "loci.bed").write_text(LOCI.format(205))

    def plan(cells=None, model="slide", reads_model="reads", **settings):
        row = ROW | (cells or {})
        (tmp_path / "sheet.csv").write_text(f"{','.join(row)}\n{','.join(row.values())}\n")
        usual = {"model": models / model, "reads_model": models / reads_model}
        chosen = RunSettings(loci=tmp_path / "loci.bed", **usual, **settings)
        manifest = Plan([tmp_path / "sheet.csv"], tmp_path / "run", chosen, silent).manifest
        return (*manifest.slide_keys.values(), *manifest.read_keys.values())

    return plan


def changed(before, after):
    return [what for what, a, b in zip(("slide", "reads"), before, after, strict=True) if a != b]


@pytest.mark.parametrize(
    ("change", "redone"),
    [
        ({"model": "retrained"}, ["slide"]),
        ({"model": "finer"}, ["slide"]),
        ({"cells": {"mpp": "0.5"}}, ["slide"]),
        ({"cells": {"tumor_percent": "5"}}, ["reads"]),
        ({"cells": {"tumor_bam": "n.bam", "normal_bam": "t.bam"}}, ["reads"]),
        ({"reads": ReadSettings(encoding="mimsi")}, ["reads"]),
        ({"model": "calibrated", "capacity": 3, "workers": 1, "timeout_s": 9}, []),
        ({"cells": {"case_id": "b", "gleason": "9"}}, []),
    ],
)
def test_a_key_follows_the_models_and_settings(keys, change, redone):
    assert changed(keys(), keys(**change)) == redone


@pytest.mark.parametrize(
    ("name", "content", "redone"),
    [
        ("a.svs", "other", "slide"),
        ("n.bam", "other", "reads"),
        ("t.bam.bai", "new", "reads"),
        ("loci.bed", LOCI.format(200), "reads"),
    ],
)
def test_a_key_follows_the_files(keys, tmp_path, name, content, redone):
    before = keys()
    (tmp_path / name).write_text(content)
    assert changed(before, keys()) == [redone]


def test_a_key_follows_the_content_of_a_given_profile(keys, tmp_path):
    seen = set()
    for scanner in SCANNERS:
        (tmp_path / "scanner.icc").write_bytes(icc_profile(scanner))
        seen.add(keys(icc_profiles={"aperio": tmp_path / "scanner.icc"}))
    assert len(seen) == len(SCANNERS) > 1


def test_an_encoding_that_the_reads_model_never_saw_is_refused(keys, tmp_path):
    with pytest.raises(InputError, match="trained with the default encoding"):
        keys(reads_model="own-reads", reads=ReadSettings(encoding="mimsi"))
    assert not (tmp_path / "run").exists()


def test_the_float32_margin_lies_around_the_calibrated_threshold():
    calibration = Calibration(a=2, b=-3)
    point = operating_point(calibration.score(4), logit_sd=1)
    model = SlideModel(calibration=calibration, operating_point=point)
    near = [is_near_threshold(logit, ["int8"], model) for logit in (3.6, 3.8, 4.2, 4.4)]
    assert near == [False, True, True, False]


def test_a_misspelt_scanner_is_refused_but_an_absent_one_is_not(keys, tmp_path):
    (profile := tmp_path / "scanner.icc").write_bytes(icc_profile(next(iter(SCANNERS))))
    for cells, key in (({"scanner": "Philips UFS"}, "Phillips UFS"), ({}, "hamamatzu")):
        with pytest.raises(InputError, match="did you mean"):
            keys(cells, icc_profiles={key: profile})
    assert keys({"scanner": "GT450"}, icc_profiles={"UFS": profile})
