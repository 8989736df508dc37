from functools import cache

import pytest

from tests.slides.deepzoom_fixtures import DEEPZOOM_WRITERS
from tests.slides.dicom_fixtures import DICOM_WRITERS
from tests.slides.microscope_fixtures import MICROSCOPE_WRITERS
from tests.slides.open_fixtures import OPEN_WRITERS
from tests.slides.vendor_fixtures import VENDOR_WRITERS


@pytest.fixture(scope="session")
def written_by(tmp_path_factory):
    """Writes each fixture once. A test that changes one works on a copy."""
    return cache(lambda writer: writer(tmp_path_factory.mktemp(writer.__name__)))


@pytest.fixture(
    params=OPEN_WRITERS + VENDOR_WRITERS + DICOM_WRITERS + MICROSCOPE_WRITERS + DEEPZOOM_WRITERS,
    ids=lambda writer: writer.__name__,
)
def written(request, written_by):
    return written_by(request.param)
