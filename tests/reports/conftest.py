import pytest

from tests.reports.stored import write_slide


@pytest.fixture(scope="session")
def wide_slide(tmp_path_factory):
    return write_slide(tmp_path_factory.mktemp("slides") / "wide.svs")
