"""Drawn slides whose truth is known exactly, for the demo, its model and the tests."""

from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np
import shapely
from PIL import Image
from shapely import affinity

from wsiseg.datasets.labelled import Dataset, Example
from wsiseg.datasets.outlined import Outlined
from wsiseg.datasets.svs import write_svs
from wsiseg.geometry import UM2_PER_MM2, Array, Grid, Region
from wsiseg.slides.outlines import rasterise

CLASSES = ("background", "tumour")
GLASS = (243, 242, 244)
TEXTURE_UM = 384
TEXTURE_MPP = 0.25
# Ground colour, nucleus colour, nuclei per mm², and the axes of a nucleus in µm.
STROMA = (232, 160, 200), (110, 60, 150), 1_500, (5.0, 1.8)
TUMOUR = (186, 118, 190), (72, 36, 126), 6_500, (4.5, 3.5)


def ellipse(
    x_um: float, y_um: float, a_um: float, b_um: float | None = None, degrees: float = 0
) -> shapely.Geometry:
    """An ellipse with half-axes `a_um` and `b_um`, or a disc."""
    disc = shapely.Point(x_um, y_um).buffer(1, quad_segs=64)
    return affinity.rotate(affinity.scale(disc, a_um, b_um or a_um), degrees)


@dataclass(frozen=True)
class Drawing:
    """Shapes in micrometres. The tumour lies within the tissue."""

    width_um: float
    height_um: float
    tissue: shapely.Geometry
    tumour: shapely.Geometry = field(default_factory=shapely.Polygon)
    seed: int = 0

    @property
    def tissue_mm2(self) -> float:
        return float(self.tissue.area / UM2_PER_MM2)

    @property
    def tumour_mm2(self) -> float:
        return float(self.tumour.area / UM2_PER_MM2)

    def grid(self, mpp: float) -> Grid:
        return Grid(self.width_um, self.height_um, mpp)

    def paint(self, mpp: float, region: Region | None = None) -> Array:
        grid = self.grid(mpp)
        region = region or grid.region
        rgb = np.tile(np.array(GLASS * region.width, np.uint8), region.height).reshape(
            *region.shape, 3
        )
        for area, is_tumour in [(self.tissue, False), (self.tumour, True)]:
            if (inside := rasterise(area, grid, region)).any():
                tile = texture(is_tumour, mpp, self.seed)
                rows = tile.take(range(region.y, region.bottom), axis=0, mode="wrap")
                painted = rows.take(range(region.x, region.right), axis=1, mode="wrap")
                cv2.copyTo(painted, inside.view(np.uint8), rgb)
        return rgb

    def write(self, path: Path, mpp: float = 0.5) -> Path:
        """As a pyramidal JPEG slide."""
        size = self.grid(mpp).region
        return write_svs(
            path, size.width, size.height, mpp, lambda region, by: self.paint(mpp * by, region)
        )


@lru_cache(maxsize=16)
def texture(is_tumour: bool, mpp: float, seed: int) -> Array:
    size = (max(1, round(TEXTURE_UM / mpp)),) * 2
    return cv2.resize(_finest_texture(is_tumour, seed), size, interpolation=cv2.INTER_AREA)


@lru_cache(maxsize=4)
def _finest_texture(is_tumour: bool, seed: int) -> Array:
    ground, nucleus, per_mm2, axes_um = TUMOUR if is_tumour else STROMA
    rng, side = np.random.default_rng([seed, is_tumour]), round(TEXTURE_UM / TEXTURE_MPP)
    mottle = rng.normal(0, 6, (48, 48, 1)) + rng.normal(0, 2, (48, 48, 3))
    tile = cv2.resize((mottle + ground).clip(0, 255).astype(np.uint8), (side, side))
    for _ in range(round(per_mm2 * TEXTURE_UM**2 / UM2_PER_MM2)):
        centre = rng.integers(side, size=2).tolist()
        axes = (np.array(axes_um) * rng.uniform(0.7, 1.3) / TEXTURE_MPP).astype(int).tolist()
        colour = np.add(nucleus, rng.normal(0, 10)).tolist()
        cv2.ellipse(tile, centre, axes, rng.uniform(0, 180), 0, 360, colour, -1)
    return tile


def demo_drawing() -> Drawing:
    """A resection with a solid lesion and one with a necrotic centre, beside a clear biopsy."""
    resection = ellipse(1750, 1500, 1550, 1200, 12).union(ellipse(2500, 2050, 900, 650, -20))
    hollow = ellipse(2500, 1950, 520, 400, -20).difference(ellipse(2500, 1950, 260, 190))
    return Drawing(
        width_um=4400,
        height_um=3000,
        tissue=resection.union(ellipse(3900, 1100, 850, 190, 78)),
        tumour=hollow.union(ellipse(1150, 1250, 600, 420, 30)),
        seed=1000,
    )


def drawn_dataset(folder: Path, mpp: float, count: int = 24) -> Dataset:
    """Small drawings, written into `folder`, each its own 'patient', numbered from 0."""
    folder.mkdir(parents=True, exist_ok=True)
    examples = []
    for seed in range(count):
        rng = np.random.default_rng(seed)
        blobs = [
            ellipse(*rng.uniform((0, 0, 25, 25, 0), (800, 800, 190, 190, 180))) for _ in range(6)
        ]
        tissue = ellipse(400, 400, *rng.uniform((380, 380, 0), (600, 600, 180)))
        drawing = Drawing(800, 800, tissue, shapely.union_all(blobs).intersection(tissue), seed)
        image = folder / f"drawn_{seed}.png"
        Image.fromarray(drawing.paint(mpp)).save(image, compress_level=1)
        lesions = shapely.get_parts(shapely.transform(drawing.tumour, lambda um: um / mpp))
        truth = Outlined(image, tuple((1, lesion) for lesion in lesions if lesion.area))
        examples.append(Example(image.stem, str(seed), image, truth, mpp))
    return Dataset("slides drawn by wsiseg", CLASSES, ("tumour",), examples, has_test_split=True)
