"""Joins a copy of CoNSeP, in which each image is 16 patches, into whole images with masks."""

import numpy as np
from PIL import Image

SIDE_PX, PATCH_PX = 1000, 256
INNER, LAST = (0, 256, 512), SIDE_PX - PATCH_PX
# The patches that fit, then those along the bottom, along the right edge, and the corner.
CORNERS = [
    *((y, x) for y in INNER for x in INNER),
    *((LAST, x) for x in INNER),
    *((y, LAST) for y in INNER),
    (LAST, LAST),
]
PARTS = {
    "images": ("images", "jpg", np.uint8),
    "masks": ("inst", "npy", np.uint16),
    "types": ("seg_mask", "png", np.uint8),
}


def join_patches(patches, out):
    for first in sorted(patches.glob("images/*/*_000.jpg")):
        name, split = first.stem.removesuffix("_000"), first.parent.name
        for folder, (source, suffix, kind) in PARTS.items():
            files = [patches / source / split / f"{name}_{n:03}.{suffix}" for n in range(16)]
            pieces = [np.load(it) if suffix == "npy" else np.array(Image.open(it)) for it in files]
            whole = np.zeros((SIDE_PX, SIDE_PX, *pieces[0].shape[2:]), kind)
            for (y, x), piece in zip(CORNERS, pieces, strict=True):
                whole[y : y + PATCH_PX, x : x + PATCH_PX] = piece
            (out / folder).mkdir(parents=True, exist_ok=True)
            Image.fromarray(whole).save(out / folder / f"{name}.png")
