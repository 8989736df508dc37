"""The examples of the manual and of the docstrings run as they stand.

A page's `python` and `sh` blocks run in order. Those marked `shell` need a download or a person.
"""

import doctest
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import tifffile

import wsiseg

ROOT = Path(__file__).parents[1]


def run_page(name, **variables):
    blocks = re.findall(
        r"^```(python|sh)\n(.*?)^```", (ROOT / "docs" / name).read_text(), re.S | re.M
    )
    assert blocks
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    names = {"__name__": "page"}
    for language, code in blocks:
        if language == "sh":
            subprocess.run(
                ["sh", "-ec", code], env=os.environ | variables | {"PATH": path}, check=True
            )
        else:
            exec(code, names)
    assert not [file for file in Path().rglob("slides.csv") if ",failed," in file.read_text()]


@pytest.mark.parametrize("page", ["notebooks.md", "methods.md", "own-models.md", "tiles.md"])
def test_a_how_to(tmp_path, monkeypatch, slide, page):
    monkeypatch.chdir(tmp_path)
    shutil.copy(slide, "slide.svs")
    shutil.copytree(ROOT / "examples", "examples")
    run_page(page)


def test_the_tutorial_on_a_real_slide(tmp_path, monkeypatch, data):
    monkeypatch.chdir(tmp_path)
    with wsiseg.open_slide(data / "real-slides" / "crohn-biopsy.tif") as whole:
        corner = wsiseg.tiles(whole, mpp=1, size=1500, min_share=0.5).corners[0].tolist()
        rgb = whole.read(wsiseg.Region(*corner, 1500, 1500), 1)
    tifffile.imwrite("piece.tif", rgb, resolution=(1e4, 1e4), resolutionunit="centimeter")
    run_page("tutorial.md", SLIDE="piece.tif")
    assert wsiseg.open_result("results").summary.status == "done"


def test_the_docstrings():
    things = [getattr(wsiseg, name) for name in wsiseg.__all__] + [wsiseg.testing.check_method]
    runner = doctest.DocTestRunner()
    for thing in things:
        for test in doctest.DocTestFinder(recurse=False).find(thing):
            runner.run(test)
    assert (runner.failures, runner.tries > 10) == (0, True)
