"""Synthetic images on which a method can be tried."""

from pathlib import Path

import cv2
import numpy as np
import shapely
from PIL import Image

from wsiseg.datasets.synthetic import Drawing, ellipse
from wsiseg.geometry import Array

# In the method's pixels. Neither is a multiple of any block or window.
WIDTH_PX, HEIGHT_PX = 1103, 777
# Below this a picture is a micrograph, in which some methods look for no tissue.
LEAST_WIDTH_UM = 1010
COARSEST_MPP = 2.0
FILM_MPP = 100.0


def trial_slide(folder: Path, mpp: float, has_tissue: bool = True) -> tuple[Path, float]:
    """The file and its pixel size. Its tissue has a lumen, and runs over two of its edges."""
    scale = min(mpp, 2 * COARSEST_MPP)
    width, height = max(WIDTH_PX * scale, LEAST_WIDTH_UM), HEIGHT_PX * scale

    def blob(x: float, y: float, across: float, down: float) -> shapely.Geometry:
        return ellipse(x * width, y * height, across * width, down * height, 10)

    tissue = blob(0.65, 0.65, 0.55, 0.55).difference(blob(0.35, 0.5, 0.04, 0.05))
    tumour = blob(0.75, 0.7, 0.3, 0.25)
    shapes = (tissue, tumour) if has_tissue else (shapely.Polygon(),) * 2
    path, mpp = folder / ("tissue.svs" if has_tissue else "glass.svs"), min(mpp, COARSEST_MPP)
    return Drawing(width, height, *shapes).write(path, mpp), mpp


def trial_film(folder: Path) -> tuple[Path, float]:
    """A breast with a cluster of specks, across the corner of four blocks."""
    rng = np.random.default_rng(0)
    film: Array = np.zeros((WIDTH_PX, HEIGHT_PX), np.float32)
    cv2.ellipse(film, (0, WIDTH_PX // 2), (HEIGHT_PX - 120, WIDTH_PX // 2 - 40), 0, 0, 360, 130, -1)
    film = cv2.GaussianBlur(film, (0, 0), 10)
    for x, y in [(256, 512), *rng.integers((226, 482), (286, 542), (9, 2)).tolist()]:
        cv2.circle(film, (x, y), 2, 190, -1)
    film = cv2.GaussianBlur(film, (0, 0), 0.7) + rng.normal(5, 1.5, film.shape)
    Image.fromarray(film.clip(0, 255).astype(np.uint8)).save(path := folder / "film.png")
    return path, FILM_MPP
