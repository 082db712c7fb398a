import os

import pytest

from msi_core.errors import InputError
from msi_core.progress import silent
from msi_screen.slide_training.experiment import prepare
from tests.builders.training_cohorts import tiny_recipe, write_sheet

KEY_FILE = """[Virtual Microscope Specimen]
NoLayers=1
NoJpegColumns=1
NoJpegRows=1
ImageFile=pipe
MapFile=pipe
"""


def test_a_reader_that_hangs_costs_one_slide(cohort_rows, tmp_path):
    """OpenSlide waits for ever on this slide, whose pixels are in a pipe."""
    rows, cache = cohort_rows[28:36], tmp_path / "cache"
    sound = prepare(write_sheet(tmp_path / "sound.csv", rows), tiny_recipe(), cache, silent)
    (tmp_path / "stuck.vms").write_text(KEY_FILE)
    os.mkfifo(tmp_path / "pipe")
    stuck = {"case_id": "stuck", "slide": "stuck.vms", "label": "MSS"}
    sheet = write_sheet(tmp_path / "sheet.csv", [stuck, *rows])
    experiment = prepare(sheet, tiny_recipe({"timeout_s": 3}), cache, silent)
    assert experiment.omissions.reasons == {"stuck": "slide failed"}
    assert "stuck.vms: stopped after 3 s" in experiment.omissions.details["stuck"]
    assert experiment.examined == sound.examined
    assert not list(cache.rglob(".draft*"))


def test_a_cache_that_cannot_be_written_is_refused(cohort_rows, tmp_path):
    (tmp_path / "tiles").touch()
    sheet = write_sheet(tmp_path / "sheet.csv", cohort_rows[28:36])
    with pytest.raises(InputError, match=r"^\S*tiles is a file"):
        prepare(sheet, tiny_recipe(), tmp_path, silent)
