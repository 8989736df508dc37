"""Where patches can be taken from, and the pixels around those places, in bounded memory."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial

import cv2
import numpy as np

from wsiseg.datasets.labelled import IGNORE, Example, LabelledImage
from wsiseg.errors import UsageError
from wsiseg.geometry import Array, Region
from wsiseg.methods.base import Survey
from wsiseg.methods.sampling import slide_stains
from wsiseg.stains import USUAL_GLASS, Stains, glass_colour, normalise_stains

# An example up to this size is read whole and kept. A larger one is read patch by patch.
WHOLE_PX = 2048**2
KEPT_PX = 256_000_000
CELLS_PER_PATCH = 8
MOST_CELLS = 2048**2
MOST_SPOTS = 4096
BRIGHTEST_TISSUE = 220
MOST_HELD_OUT_PX = 24_000_000


@dataclass(frozen=True, eq=False)
class Source:
    """`spots` are x and y of patch centres at the working resolution, `cell_px` apart."""

    example: Example
    canvas: Region
    cell_px: float
    spots: Array
    stains: Stains | None

    def read(self, mpp: float, region: Region | None = None) -> LabelledImage:
        image = self.example.read(mpp, region)
        return (
            replace(image, rgb=normalise_stains(image.rgb, self.stains)) if self.stains else image
        )


class Pool:
    """Draws tumour and normal places equally often, and within each, every example equally."""

    def __init__(
        self,
        examples: Sequence[Example],
        mpp: float,
        patch_px: int,
        tumour_labels: Sequence[int],
        normalise: bool = False,
    ) -> None:
        self.mpp = mpp
        surveyed = [
            _survey(example, mpp, patch_px, tumour_labels, normalise) for example in examples
        ]
        kinds = [[each for each in kind if len(each.spots)] for kind in zip(*surveyed, strict=True)]
        self.kinds = [kind for kind in kinds if kind]
        if not self.kinds:
            raise UsageError(f"{examples[0].path} and the images with it hold no labelled tissue")
        largest = max(each.canvas.area for kind in self.kinds for each in kind)
        self._whole = lru_cache(KEPT_PX // min(largest, WHOLE_PX))(partial(Source.read, mpp=mpp))

    def draw(self, rng: np.random.Generator, reach_px: int) -> tuple[LabelledImage, Array]:
        """Some pixels, and a place in them that has `reach_px` around it or the image's edge."""
        kind = self.kinds[rng.integers(len(self.kinds))]
        source = kind[rng.integers(len(kind))]
        centre = source.spots[rng.integers(len(source.spots))]
        centre = centre + rng.uniform(-0.5, 0.5, 2) * source.cell_px
        if source.canvas.area <= WHOLE_PX:
            return self._whole(source), centre
        x, y = centre.astype(int).tolist()
        around = Region(x, y, 1, 1).grown(reach_px) & source.canvas
        return source.read(self.mpp, around), centre - (around.x, around.y)

    def fixed_images(self, side_px: int) -> list[LabelledImage]:
        """What to score on: small examples whole, and of large ones some tiles of each kind."""
        sources, rng = [each for kind in self.kinds for each in kind], np.random.default_rng(0)
        small = {each.example.path: each for each in sources if each.canvas.area <= WHOLE_PX}
        step = sum(each.canvas.area for each in small.values()) // MOST_HELD_OUT_PX + 1
        images = [self._whole(small[path]) for path in sorted(small)[::step]]
        large = [each for each in sources if each.canvas.area > WHOLE_PX]
        for source in large:
            count = max(1, MOST_HELD_OUT_PX // side_px**2 // len(large))
            corners = np.unique((source.spots // side_px * side_px).astype(int), axis=0)
            for x, y in rng.permutation(corners)[:count].tolist():
                tile = Region(x, y, side_px, side_px) & source.canvas
                images.append(source.read(self.mpp, tile))
        return images


def _survey(
    example: Example, mpp: float, patch_px: int, tumour_labels: Sequence[int], normalise: bool
) -> tuple[Source, Source]:
    """An example's places without tumour near them, and those with it."""
    with example.open() as (slide, read_truth):
        canvas = slide.grid(mpp).region
        cell_px = max(patch_px / CELLS_PER_PATCH, (canvas.area / MOST_CELLS) ** 0.5)
        grid = slide.grid(mpp * cell_px)
        rgb, (labels, _) = slide.read(grid.region, grid.mpp), read_truth(grid, grid.region)
        tissue = rgb.min(axis=2) < BRIGHTEST_TISSUE
        survey = Survey(
            slide.frame, grid, glass_colour(rgb) or USUAL_GLASS, tissue, tissue & False, ()
        )
        stains = slide_stains(survey, mpp, partial(slide.read, mpp=mpp)) if normalise else None
    usable = (tissue | (labels > 0)) & (labels != IGNORE)
    near = np.ones((int(patch_px / cell_px / 2) | 1,) * 2, np.uint8)
    has_tumour = cv2.dilate(np.isin(labels, tumour_labels).view(np.uint8), near) > 0
    # Centres keep away from the edge, beyond which a patch holds only a mirror image.
    extent = np.array([canvas.width, canvas.height])
    inset = np.minimum(patch_px / 4, extent / 2)

    def source(where: Array) -> Source:
        spots = (np.argwhere(where)[:, ::-1] + 0.5) * cell_px
        spots = np.random.default_rng(0).permutation(spots)[:MOST_SPOTS]
        return Source(example, canvas, cell_px, spots.clip(inset, extent - inset), stains)

    if canvas.area <= WHOLE_PX and has_tumour.mean() > 0.5:
        # Otherwise the few normal corners of a tumour picture would be drawn over and over.
        has_tumour[:] = True
    return source(usable & ~has_tumour), source(usable & has_tumour)
