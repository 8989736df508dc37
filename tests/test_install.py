"""The package as users get it: a wheel, outside the checkout, without the training libraries."""

import re
import subprocess
import sys
import zipfile
from pathlib import Path

from tests.support import with_startup_code

WITHOUT_EXTRAS = """
    import sys
    extras = ["torch", "onnx", "onnxruntime", "albumentations", "scipy", "timm", "h5py"]
    sys.modules.update(dict.fromkeys(extras))
    sys.path.insert(0, {wheel!r})
"""


def test_the_demo_runs_from_a_built_wheel(tmp_path):
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path]
    subprocess.run(build, cwd=Path(__file__).parents[1], check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "installed")
    assert "research-only" in next(tmp_path.glob("installed/*.dist-info/METADATA")).read_text()
    environment = with_startup_code(
        tmp_path / "site", WITHOUT_EXTRAS.format(wheel=str(tmp_path / "installed"))
    )

    def python(*arguments):
        return subprocess.run(
            [sys.executable, *arguments],
            cwd=tmp_path,
            env=environment,
            capture_output=True,
            text=True,
        )

    assert str(tmp_path) in python("-c", "import wsiseg; print(wsiseg.__file__)").stdout
    everything = "import sys; del sys.modules['scipy']; from wsiseg import *; from_torch, train"
    assert python("-c", everything).stderr == ""
    done = python("-m", "wsiseg", "demo")
    errors = [abs(float(error)) for error in re.findall(r"([-+]\d+\.\d+)%", done.stdout)]
    assert (done.returncode, done.stderr, "drawn" in done.stdout, len(errors)) == (0, "", True, 5)
    assert max(errors) < 1
    assert (tmp_path / done.stdout.split()[-1]).is_file()
    assert "`train` extra" in python("-m", "wsiseg", "train", "a.yaml", "--out", "m").stderr
