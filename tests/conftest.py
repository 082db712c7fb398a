import os
from pathlib import Path

import pytest
from hypothesis import settings

from msi_core import telemetry

telemetry.switch_off()
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_data():
    """The real slides, overviews, tiles and reads. Tests that use them are marked `external`."""
    default = Path(__file__).parents[2] / "shared" / "data"
    folder = Path(os.environ.get("MSI_SCREEN_DATA", default))
    assert folder.is_dir(), f"{folder} is missing; set MSI_SCREEN_DATA"
    return folder


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    """The folder of a slide model that scores planted tissue high, and runs in milliseconds."""
    from tests.builders.slide_models import write_tiny_model

    return write_tiny_model(tmp_path_factory.mktemp("tiny-model"), int8=True).folder
