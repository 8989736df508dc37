"""OME's own validator and reader. They need an older pydantic, so they run in `.venv-ome`."""

import pickle
import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).parent
PYTHON = HERE.parents[1] / ".venv-ome" / "bin" / "python"


def validate_and_read(store, version, kind):
    """The store's nodes as ome-zarr-py reads them, once it has passed as an Image or ImageLabel."""
    if not PYTHON.exists():
        pytest.skip("needs OME's tools; run `make .venv-ome/installed`")
    command = [PYTHON, "-I", HERE / "examine.py", store, version, kind]
    done = subprocess.run(command, capture_output=True, timeout=240)
    assert done.returncode == 0, done.stderr.decode()
    return pickle.loads(done.stdout)
