"""Slides made as mosaics of labelled images: real tissue with known truth."""

import math
import os
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, cycle, zip_longest
from pathlib import Path

import cv2
import numpy as np
import shapely
from PIL import Image

import wsiseg
from wsiseg.datasets.glas import GLAS_MPP, load_glas
from wsiseg.datasets.labelled import LabelledImage
from wsiseg.datasets.svs import write_svs
from wsiseg.geometry import Region, paste

DATA = Path(os.environ.get("WSISEG_DATA", Path(__file__).parents[2] / "shared" / "data"))
GLASS = 242
NOT_TISSUE = 255


@dataclass
class Mosaic:
    canvas: Region
    mpp: float
    pieces: list[tuple[Region, LabelledImage]]
    _kept: dict = field(default_factory=dict)

    def paint(self, region, downsample=1):
        full = region.scaled(downsample)
        rgb = np.full((*region.shape, 3), GLASS, np.uint8)
        for index in sorted(self._places.query(_box(full.grown(-0.5)))):
            place, image = self.pieces[index]
            small = place.coarser(downsample)
            paste(rgb, region, self._shrunk(image, place, downsample), small)
        return rgb

    @cached_property
    def _places(self):
        return shapely.STRtree([_box(place) for place, _ in self.pieces])

    def _shrunk(self, image, place, downsample):
        """On the level's own grid, with the glass that shares its edge pixels."""
        if downsample == 1:
            return image.rgb
        key = id(image), place.x % downsample, place.y % downsample, downsample
        if key not in self._kept:
            small = place.coarser(downsample)
            framed = np.full((*small.scaled(downsample).shape, 3), GLASS, np.uint8)
            paste(framed, small.scaled(downsample), image.rgb, place)
            self._kept[key] = cv2.resize(framed, small.shape[::-1], interpolation=cv2.INTER_AREA)
        return self._kept[key]

    def write(self, path):
        return write_svs(path, self.canvas.width, self.canvas.height, self.mpp, self.paint)

    def truth(self):
        """Labels at full resolution, NOT_TISSUE on glass."""
        labels = np.full(self.canvas.shape, NOT_TISSUE, np.uint8)
        for place, image in self.pieces:
            labels[place.slices] = image.labels
        return labels


def _box(region):
    return shapely.box(region.x, region.y, region.right, region.bottom)


def at_resolution(image, mpp):
    size = [max(1, round(side * image.mpp / mpp)) for side in image.labels.shape[::-1]]
    rgb = cv2.resize(image.rgb, size, interpolation=cv2.INTER_AREA)
    labels = cv2.resize(image.labels, size, interpolation=cv2.INTER_NEAREST_EXACT)
    return LabelledImage(image.name, image.patient, rgb, labels, mpp)


def spaced(images, mpp, gap_px=120):
    """Each image once, on a square grid with glass between."""
    images = [at_resolution(image, mpp) for image in images]
    height, width = np.max([image.labels.shape for image in images], axis=0).tolist()
    columns = math.ceil(len(images) ** 0.5)
    pieces = []
    for index, image in enumerate(images):
        row, column = divmod(index, columns)
        x, y = gap_px + column * (width + gap_px), gap_px + row * (height + gap_px)
        pieces.append((Region(x, y, *image.labels.shape[::-1]), image))
    rows = math.ceil(len(images) / columns)
    canvas = Region(0, 0, gap_px + columns * (width + gap_px), gap_px + rows * (height + gap_px))
    return Mosaic(canvas, mpp, pieces)


def resection(images, side_px, mpp=0.499, tissue_share=0.35):
    """The images side by side, over and over, in one disc."""
    images = [at_resolution(image, mpp) for image in images if image.labels.shape == (522, 775)]
    height, width = images[0].labels.shape
    canvas, radius = Region(0, 0, side_px, side_px), side_px * (tissue_share / math.pi) ** 0.5
    places = [
        place
        for place in canvas.tiles(width, height)
        if math.hypot(place.x + (width - side_px) / 2, place.y + (height - side_px) / 2) < radius
    ]
    return Mosaic(canvas, mpp, list(zip(places, cycle(images))))


def glas_images(split, data=DATA):
    """`test`, `train`, or `held-out` for the part that `colon` never saw. Grades alternate."""
    images = load_glas(data / "glas", "test" if split == "test" else "train").images
    if split == "held-out":
        held_out = wsiseg.load_model("colon").card.held_out.values()
        images = [each for each in images if each.name in held_out]
    grades = ([each for each in images if each.labels.max() == grade] for grade in (1, 2))
    return [each for each in chain(*zip_longest(*grades)) if each]


def unlabelled(name, rgb, mpp):
    return LabelledImage(name, name, rgb, np.zeros(rgb.shape[:2], np.uint8), mpp)


def lung_images(data=DATA, mpp=1.0):
    files = sorted((data / "lung" / "images").iterdir())
    return [unlabelled(file.name, np.array(Image.open(file).convert("RGB")), mpp) for file in files]


def skin_image(data=DATA):
    with wsiseg.open_slide(data / "slides" / "CMU-1-Small-Region.svs") as slide:
        return unlabelled("skin", slide.read(slide.grid().region), slide.mpp)


def shifted(images, densities):
    """Another stain or scanner: each channel's optical density times a factor."""
    table = 255 * (np.arange(256)[:, None] / 255) ** np.array(densities)
    return [
        replace(each, rgb=cv2.LUT(each.rgb, table.astype(np.uint8)[:, None])) for each in images
    ]


def beside(one, other):
    """Two mosaics of one pixel size on one slide."""
    left = one.canvas.width
    canvas = Region(0, 0, left + other.canvas.width, max(one.canvas.height, other.canvas.height))
    moved = [(replace(place, x=place.x + left), image) for place, image in other.pieces]
    return Mosaic(canvas, one.mpp, one.pieces + moved)


def glas_mosaic(images):
    return spaced(images, GLAS_MPP)
