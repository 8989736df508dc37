import pytest

from tests.batch.laboratory import Laboratory
from tests.batch.processes import start_scheduler, start_worker, starting


@pytest.fixture
def start():
    with starting() as started:
        yield started


@pytest.fixture(scope="session")
def scheduler(tmp_path_factory):
    """A standing cluster, which spares each of many small runs the start of its own."""
    with starting() as start:
        address = start_scheduler(start, tmp_path_factory.mktemp("scheduler"))
        start_worker(start, address)
        yield address


@pytest.fixture
def lab(tmp_path, scheduler, pixel):
    return Laboratory(tmp_path, scheduler, pixel)
