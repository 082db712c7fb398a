import shutil

import pytest

from tests.builders.runs import operating_point, respecified
from tests.builders.screening import SHEET, run
from tests.builders.slides import slide_file
from wsi_msi.settings import BagRules


@pytest.fixture(scope="session")
def cohort(tmp_path_factory, tiny_model):
    """A sheet, its slides, a validated model, and the folder of a clean run."""
    folder = tmp_path_factory.mktemp("cohort")
    slide_file(folder / "high.svs", planted_share=0.95, scanner="alder")
    slide_file(folder / "low.svs", seed=1)
    slide_file(folder / "blank.svs", cores=0)
    (folder / "cut.svs").write_bytes((folder / "low.svs").read_bytes()[:9000])
    (folder / "sheet.csv").write_text(SHEET)
    point = operating_point(0.5, logit_sd=0.01)
    respecified(tiny_model, folder / "model", operating_point=point, bag=BagRules(size=50))
    run(folder)
    return folder


@pytest.fixture
def home(cohort, tmp_path):
    return shutil.copytree(cohort, tmp_path / "home")
