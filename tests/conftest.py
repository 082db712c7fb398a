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
