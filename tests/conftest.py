import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings
from playwright.sync_api import sync_playwright

import wsiseg
from tests.support import pixel_model, small_drawing

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=30)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The public data, which is not part of the project."""
    folder = Path(os.environ.get("WSISEG_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip(f"needs the public data in {folder}; set WSISEG_DATA")
    return folder


@pytest.fixture(scope="session")
def pixel(tmp_path_factory):
    return pixel_model(tmp_path_factory.mktemp("models") / "pixel")


@pytest.fixture(scope="session")
def slide(tmp_path_factory):
    return small_drawing().write(tmp_path_factory.mktemp("slides") / "drawn.svs")


@pytest.fixture(scope="session")
def segmented(tmp_path_factory, slide, pixel):
    """An output folder with `slide` run through `pixel`. Copy it before changing it."""
    out = tmp_path_factory.mktemp("segmented")
    assert wsiseg.segment(slide, out, model=pixel, workers=1).ok
    return out


@pytest.fixture(scope="module")
def chromium():
    if not (program := shutil.which("chromium")):
        pytest.skip("needs chromium on PATH")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program) as it:
        yield it
