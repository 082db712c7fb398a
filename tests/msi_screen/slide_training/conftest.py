import pytest

from tests.builders.training_cohorts import write_cohort


@pytest.fixture(scope="package")
def cohort_rows(tmp_path_factory):
    """Sheet rows of 32 MSI-H cases, then 32 MSS ones."""
    return write_cohort(tmp_path_factory.mktemp("cohort"), 32, 32)


@pytest.fixture(scope="package")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")
