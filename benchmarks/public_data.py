"""Fetches the larger public data that `configs/colon.yaml` names, about 15 GB, with git.

python -m benchmarks.public_data [REPOSITORY_PATTERN]

It goes to the folder that WSISEG_LARGE_DATA names, and what is there already is kept. The pattern
says where repositories are, by default https://github.com/{owner}/{name}.
"""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from wsiseg.records import read_yaml
from wsiseg.training.config import TrainingConfig

CONFIG = Path(__file__).parents[1] / "configs" / "colon.yaml"
KATHER = "Kather_texture_2016_image_tiles_5000"
# Each folder's repository, and its path there.
LABELLED_SETS = {
    "EBHI-SEG": ("emhaihsan", "EBHI-Segmentation", "EBHI-SEG"),
    KATHER: ("toelt-llc", "HSLU-Computer-Vision-Lab", f"data/{KATHER}"),
}


def large_data():
    if "WSISEG_LARGE_DATA" not in os.environ:
        raise SystemExit("set WSISEG_LARGE_DATA to a folder for the data, outside this checkout")
    return Path(os.environ["WSISEG_LARGE_DATA"])


def atlas_sources():
    sources = TrainingConfig.checked(read_yaml(CONFIG), CONFIG).sources
    return [source for source in sources if source.folder.name == "atlas"]


def fetch(repository, path, folder):
    """The folder appears only once it is whole."""
    if folder.exists():
        return
    print(folder)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=folder.parent, prefix=".") as scratch:
        git, tree = Path(scratch, "git"), Path(scratch, "tree")
        tree.mkdir()
        subprocess.run(["git", "clone", "-q", "--bare", "--depth=1", repository, git], check=True)
        checkout = ["git", f"--git-dir={git}", f"--work-tree={tree}", "checkout", "-q", "HEAD"]
        subprocess.run([*checkout, "--", path], check=True, cwd=tree)
        (tree / path).rename(folder)


def main(pattern="https://github.com/{owner}/{name}"):
    for folder, (owner, name, path) in LABELLED_SETS.items():
        fetch(pattern.format(owner=owner, name=name), path, large_data() / folder)
    for case in sorted({file.split("/")[0] for source in atlas_sources() for file in source.files}):
        fetch(pattern.format(owner="pathologyatlas", name=case), ".", large_data() / "atlas" / case)


if __name__ == "__main__":
    main(*sys.argv[1:])
