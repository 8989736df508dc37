"""Kather et al. (2016): 5,000 tiles of colorectal cancer slides, in eight classes."""

import re
from pathlib import Path

from wsiseg.datasets.files import by_stem, subfolder
from wsiseg.datasets.labelled import Dataset, Example, TilePlace, Uniform
from wsiseg.errors import UsageError

KATHER_MPP = 0.495
TILE_PX = 150
FOLDER_CLASSES = {
    "08_EMPTY": "empty",
    "01_TUMOR": "tumour",
    "02_STROMA": "stroma",
    "03_COMPLEX": "complex stroma",
    "04_LYMPHO": "lymphoid",
    "05_DEBRIS": "debris",
    "06_MUCOSA": "mucosa",
    "07_ADIPOSE": "fat",
}
TEST_SLIDES = ("HE-07", "HE-09")
NAME = re.compile(r"CRC-Prim-(?P<region>(?P<slide>HE-\d\d).*?)(\.tif)?_Row_(\d+)_Col_(\d+)")


def load_kather(folder: Path, split: str = "train") -> Dataset:
    """Two of the ten slides are the test split."""
    examples = []
    for label, (name, group) in enumerate(FOLDER_CLASSES.items()):
        for tile in by_stem(subfolder(folder, name), [".tif"]).values():
            if not (found := NAME.search(tile.name)):
                raise UsageError(f"{tile} is not named like Kather's tiles")
            if (found["slide"] in TEST_SLIDES) == (split == "test"):
                row, column = (int(start) // TILE_PX for start in found.groups()[-2:])
                # Each class numbers its regions on its own.
                place = TilePlace(f"{group} {found['region']}", row, column)
                about = f"{place.region} {row},{column}", found["slide"], tile
                examples.append(Example(*about, Uniform(label), KATHER_MPP, group, place))
    classes = tuple(FOLDER_CLASSES.values())
    description = "Kather et al. 2016"
    return Dataset(description, classes, ("tumour",), examples, has_test_split=True)
