"""Fetches the larger public data of the files in `configs`, about 20 GB, with git.

python -m benchmarks.public_data [REPOSITORY_PATTERN]

It goes to the folder that WSISEG_LARGE_DATA names, and what is there already is kept. The pattern
says where repositories are, by default https://github.com/{owner}/{name}.
"""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.consep import join_patches
from wsiseg.records import read_yaml
from wsiseg.training.config import TrainingConfig

CONFIG = Path(__file__).parents[1] / "configs" / "colon.yaml"
KATHER = "Kather_texture_2016_image_tiles_5000"
TNBC = "TNBC_NucleiSegmentation"
# Each folder's repository, and its path there.
LABELLED_SETS = {
    "EBHI-SEG": ("emhaihsan", "EBHI-Segmentation", "EBHI-SEG"),
    KATHER: ("toelt-llc", "HSLU-Computer-Vision-Lab", f"data/{KATHER}"),
    "consep-patches": ("RessCris2", "pannuke_app", "tests/resources/consep"),
    TNBC: ("aurea-soriano", "HistopathologicalResultComparison", TNBC),
    "pen-thumbnails": (
        "MSKCC-Computational-Pathology",
        "PenAnnotationExtractor",
        "data/thumbnails",
    ),
}
FOR_TISSUE_ALONE = {"BS9", "BS27"}
# Low-power pictures of the atlas's cases that no model was trained on.
ATLAS_SITE = "patolojiatlasi", "patolojiatlasi.github.io", "docs/screenshots"
ATLAS_THUMBNAILS = [
    "BS18-PAS",
    "BS18-PASD",
    "HER2-intratumoral-heterogeneity-cerbB2",
    "cish",
    "crystalviolet",
    "glioblastoma-GFAP",
    "glioblastoma-NFP",
    "lymphocytic-gastritisCD20",
    "lymphocytic-gastritisCD8",
    "neuroendocrine-cytology-giemsa",
    "nasopharynx-nonkeratinizing-scc-EBER",
    "nasopharynx-nonkeratinizing-scc-p63",
    "nasopharynx-nonkeratinizing-scc-panCK",
    "pancreas-adenosquamous-CK7-p40",
    "secretory-meningioma-EMA",
    "secretory-meningioma-Ki67",
    "secretory-meningioma-PAS",
    "secretory-meningioma-PR",
    "secretory-meningioma-mCEA",
    "melanosiscoli-PAS",
    "BS2-HE",
    "BS4-HE1",
    "BS28-HE",
    "GBD2",
    "cervix-SCC",
    "exostosis-2",
    "hacettepe-com-case-9",
    "hacettepe-com-case-38",
    "ochronosis",
    "organising-thrombus-HE",
]


def large_data():
    if "WSISEG_LARGE_DATA" not in os.environ:
        raise SystemExit("set WSISEG_LARGE_DATA to a folder for the data, outside this checkout")
    return Path(os.environ["WSISEG_LARGE_DATA"])


def atlas_sources():
    sources = TrainingConfig.checked(read_yaml(CONFIG), CONFIG).sources
    return [source for source in sources if source.folder.name == "atlas"]


def fetch(repository, path, folder, files=("",)):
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
        subprocess.run([*checkout, "--", *(Path(path, it) for it in files)], check=True, cwd=tree)
        (tree / path).rename(folder)


def main(pattern="https://github.com/{owner}/{name}"):
    for folder, (owner, name, path) in LABELLED_SETS.items():
        fetch(pattern.format(owner=owner, name=name), path, large_data() / folder)
    join_patches(large_data() / "consep-patches", large_data() / "CoNSeP")
    (owner, name, path), files = ATLAS_SITE, [f"thumbnail_{it}.png" for it in ATLAS_THUMBNAILS]
    fetch(pattern.format(owner=owner, name=name), path, large_data() / "atlas-thumbnails", files)
    cases = {file.split("/")[0] for source in atlas_sources() for file in source.files}
    for case in sorted(cases | FOR_TISSUE_ALONE):
        fetch(pattern.format(owner="pathologyatlas", name=case), ".", large_data() / "atlas" / case)


if __name__ == "__main__":
    main(*sys.argv[1:])
