"""EBHI-Seg (Shi et al. 2023): fields of colon biopsies in folders by diagnosis, with masks."""

import re
from pathlib import Path

from wsiseg.datasets.files import by_stem, subfolder
from wsiseg.datasets.labelled import Dataset, Example
from wsiseg.datasets.masks import ClassMask
from wsiseg.errors import UsageError

# The data set states none. This one is judged from the size of normal crypts.
EBHI_MPP = 1.25
CLASSES = ("background", "benign gland", "tumour", "high-grade dysplasia")
FOLDER_LABELS = {
    "Normal": 1,
    "Polyp": 1,
    "Serrated adenoma": 1,
    "Low-grade IN": 1,
    "High-grade IN": 3,
    "Adenocarcinoma": 2,
}
TEST_ENDINGS = ("3", "7")


def load_ebhi(folder: Path, split: str = "train") -> Dataset:
    """Specimens whose number ends in 3 or 7 are the test split."""
    examples = []
    for group, label in FOLDER_LABELS.items():
        fields = subfolder(folder, group)
        images, masks = (by_stem(subfolder(fields, name), [".png"]) for name in ("image", "label"))
        # The masks were resized, which left greys along their edges.
        labels = {grey: label if grey > 127 else 0 for grey in range(256)}
        # Two images are distributed without a mask.
        for stem in sorted(images.keys() & masks.keys()):
            image, specimen = images[stem], _specimen(images[stem])
            if specimen.endswith(TEST_ENDINGS) == (split == "test"):
                truth = ClassMask(masks[stem], labels)
                name = f"{group} {image.stem}"
                examples.append(Example(name, specimen, image, truth, EBHI_MPP, group))
    description = "EBHI-Seg (Shi et al. 2023)"
    return Dataset(description, CLASSES, ("tumour",), examples, has_test_split=True)


def _specimen(image: Path) -> str:
    """The number alone, since one specimen appears as GT2012508 and GTxc2012508."""
    if found := re.match(r"[a-z]*(\d+)-", image.name, re.IGNORECASE):
        return found[1]
    raise UsageError(f"{image} is not named like EBHI-Seg's images, such as GT2001837-1-400-001")
