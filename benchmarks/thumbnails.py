"""Tissue and ink on real low-power pictures that took no part in training.

python -m benchmarks.thumbnails WORK_FOLDER

The truth is model-labelled, by rules that use no network. Tissue is what stays darker than the
glass under a median filter, in large pieces. Ink is what the rule for training labels is sure of.
Glass is all that lies well away from both. WORK_FOLDER gets each picture with its mistakes.
"""

import sys
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

import wsiseg
from benchmarks.mosaics import DATA
from benchmarks.public_data import ATLAS_THUMBNAILS, large_data
from wsiseg.methods.tissue.masks import lumens_in, morph, pieces_holding
from wsiseg.stains import glass_colour, optical_density
from wsiseg.training.tissue.labels import pen_marks

# Grey levels, and the radius over which gaps are closed.
USUAL, PALE, FAT = (10, 0), (3, 3), (3, 14)
LEAST_PIECE_SHARE, AWAY_PX = 0.002, 12
# The atlas's pictures have a title above and a locator map at the top right.
TITLE_PX, MAP_PX = 40, (165, 215)
LOST, FALSE, INK_LEFT_IN = (255, 0, 0), (0, 0, 255), (255, 0, 255)


def pictures():
    """Each one's group, file, pixel size and rule."""
    troublesome = DATA / "troublesome"
    yield "immunostain", troublesome / "lymphocytic-gastritisCD3.png", 8, PALE
    yield "GMS", troublesome / "brain-mucormycosis-GMS.jpg", 8, USUAL
    yield "fat", troublesome / "fat-crop.jpg", 4.03, FAT
    for name in ATLAS_THUMBNAILS:
        yield "many stains", large_data() / "atlas-thumbnails" / f"thumbnail_{name}.png", 16, USUAL
    for file in sorted((large_data() / "pen-thumbnails").glob("*[05].jpg")):
        yield "pen", file, 25, USUAL


def truth(rgb, mpp, rule, has_pen):
    """Masks of tissue, glass and ink."""
    (least, radius), glass = rule, glass_colour(rgb)
    smooth = cv2.GaussianBlur(rgb, (0, 0), 1) if rule == FAT else cv2.medianBlur(rgb, 5)
    contrast = np.subtract(glass, smooth).max(axis=2)
    darker = contrast >= least
    darker = morph(pieces_holding(darker, darker, 30), cv2.MORPH_CLOSE, radius, cv2.MORPH_ELLIPSE)
    ink, possible = pen_marks(optical_density(rgb, glass)) if has_pen else [darker & False] * 2
    solid = morph(darker & ~morph(possible, cv2.MORPH_DILATE, 4), cv2.MORPH_OPEN, 2)
    tissue = pieces_holding(solid, solid, LEAST_PIECE_SHARE * solid.size)
    tissue = pieces_holding(tissue, contrast >= USUAL[0], 1)
    near = morph(tissue | possible, cv2.MORPH_DILATE, AWAY_PX, cv2.MORPH_ELLIPSE)
    return tissue, ~(near | lumens_in(near, mpp)), ink


def counted(folder, shape):
    result = wsiseg.open_result(folder)
    grid = result.frame.grid()
    tissue, spoilt = (
        result.pyramid(it).sample(grid, grid.region) for it in ("tissue", "artefacts")
    )
    return (tissue > spoilt)[: shape[0], : shape[1]]


def main(work):
    (work := Path(work)).mkdir(parents=True, exist_ok=True)
    listed = list(pictures())
    lines = (f"{file.stem},{file},{mpp}\n" for _, file, mpp, _ in listed)
    (work / "list.csv").write_text("".join(["name,path,mpp\n", *lines]))
    wsiseg.segment(work / "list.csv", work / "out", method="tissue", overwrite=True)
    groups = {}
    for group, file, mpp, rule in listed:
        rgb = np.array(Image.open(file).convert("RGB"))
        found, masks = (
            counted(work / "out" / file.stem, rgb.shape),
            truth(rgb, mpp, rule, group == "pen"),
        )
        for mask in masks if file.suffix == ".png" else ():
            mask[:TITLE_PX] = mask[: MAP_PX[0], -MAP_PX[1] :] = False
        groups.setdefault(group, []).append([[(found & it).sum(), it.sum()] for it in masks])
        tissue, glass, ink = masks
        rgb[tissue & ~found], rgb[glass & found], rgb[ink & found] = LOST, FALSE, INK_LEFT_IN
        Image.fromarray(rgb).save(work / f"{file.stem}.png", compress_level=1)
    for group, counts in groups.items():
        found, whole = np.moveaxis(counts, -1, 0)
        (tissue, glass, ink), each = found.sum(0) / whole.sum(0).clip(1), found / whole.clip(1)
        print(
            f"{group}, {len(counts)}: tissue kept {tissue:.1%} (least {each[:, 0].min():.1%}), "
            f"glass taken {glass:.2%} (most {each[:, 1].max():.1%})"
            + f", ink left out {1 - ink:.1%} (least {1 - each[:, 2].max():.1%})"
            * (group == "pen")
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
