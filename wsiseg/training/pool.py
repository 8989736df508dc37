"""Where patches can be taken from, and the pixels around those places, in bounded memory."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from typing import NamedTuple

import cv2
import numpy as np

from wsiseg.datasets.labelled import IGNORE, Example, LabelledImage
from wsiseg.errors import UsageError
from wsiseg.geometry import Array, Region
from wsiseg.methods.sampling import slide_stains
from wsiseg.methods.survey import Survey
from wsiseg.stains import USUAL_GLASS, Stains, estimate_stains, glass_colour, normalise_stains
from wsiseg.training.augment import colour_moments
from wsiseg.training.meanings import Meanings
from wsiseg.training.sheets import Sheet, sheets_of

# An example up to this size is read whole and kept. A larger one is read patch by patch.
WHOLE_PX = 2048**2
KEPT_PX = 256_000_000
CELLS_PER_PATCH = 8
MOST_CELLS = 2048**2
MOST_SPOTS = 4096
BRIGHTEST_TISSUE = 220
# The share of a slide's tissue that counts as cellular, and of the checker's patches drawn there.
CELLULAR_SHARE, CELLULAR_DRAWS = 0.2, 0.6
COLOUR_SAMPLES, COLOUR_SAMPLE_PX = 24, 64


@dataclass(frozen=True, eq=False)
class Piece:
    """A picture, a sheet of tiles or a slide, at the working resolution."""

    patient: str
    group: str
    canvas: Region
    # Takes None for all of it.
    read: Callable[[Region | None], LabelledImage]
    # The x and y of patch centres, `cell_px` apart: without tumour near them, and with it.
    spots: tuple[Array, Array]
    cell_px: float
    # Those of a slide's spots that are richest in nuclei.
    cellular_spots: Array | None = None

    @property
    def is_slide(self) -> bool:
        return self.canvas.area > WHOLE_PX


class Stock(NamedTuple):
    """Some of a piece's spots, how often they are drawn, and the colours of that patient."""

    piece: Piece
    spots: Array
    share: float
    colours: Array | None


class Place(NamedTuple):
    stock: int
    x: float
    y: float


class Pool:
    def __init__(self, stocks: Sequence[Stock]) -> None:
        self.stocks = stocks
        self._ends = np.cumsum([stock.share for stock in stocks])

    @classmethod
    def of(cls, pieces: Sequence[Piece], tumour_share: float = 0.5, recolour: bool = True) -> Pool:
        """A group of pieces is drawn by the root of their number, so a rare one is still seen."""
        colours, stocks = _colours_by_patient(pieces) if recolour else {}, []
        for kind, share in enumerate([1 - tumour_share, tumour_share]):
            holding = [piece for piece in pieces if len(piece.spots[kind])]
            counts = Counter(piece.group for piece in holding)
            total = sum(count**0.5 for count in counts.values())
            for piece in holding:
                own = share / counts[piece.group] ** 0.5 / total
                stocks.append(Stock(piece, piece.spots[kind], own, colours.get(piece.patient)))
        return cls(stocks)

    @classmethod
    def mixed(cls, pools: Sequence[Pool], weights: Sequence[float]) -> Pool:
        return cls(
            [
                stock._replace(share=stock.share * weight / pool._ends[-1])
                for pool, weight in zip(pools, weights, strict=True)
                for stock in pool.stocks
            ]
        )

    def cellular(self) -> Pool:
        """Most of a slide is muscle, fat or stroma, by which no organ can be told from another."""
        stocks = []
        for stock in self.stocks:
            if (spots := stock.piece.cellular_spots) is None:
                stocks.append(stock)
            else:
                stocks.append(stock._replace(spots=spots, share=stock.share * CELLULAR_DRAWS))
                stocks.append(stock._replace(share=stock.share * (1 - CELLULAR_DRAWS)))
        return Pool(stocks)

    def draw(self, rng: np.random.Generator) -> Place:
        index = int(np.searchsorted(self._ends, rng.random() * self._ends[-1]))
        piece, spots, *_ = self.stocks[index]
        x, y = spots[rng.integers(len(spots))] + rng.uniform(-0.5, 0.5, 2) * piece.cell_px
        return Place(index, x, y)

    def around(self, place: Place, reach_px: int) -> tuple[LabelledImage, Array]:
        """Pixels so far around a place, or to the image's edge, and the place within them."""
        piece, centre = self.stocks[place.stock].piece, np.array([place.x, place.y])
        if not piece.is_slide:
            return self._whole(piece), centre
        around = Region(int(place.x), int(place.y), 1, 1).grown(reach_px) & piece.canvas
        return piece.read(around), centre - (around.x, around.y)

    @cached_property
    def _whole(self) -> Callable[[Piece], LabelledImage]:
        areas = (stock.piece.canvas.area for stock in self.stocks if not stock.piece.is_slide)
        return lru_cache(KEPT_PX // max(areas))(lambda piece: piece.read(None))


def pieces_of(
    examples: Sequence[Example],
    mpp: float,
    patch_px: int,
    meanings: Meanings,
    normalise: bool = False,
) -> list[Piece]:
    tiles = [each for each in examples if each.tile]
    pieces = [
        *(_survey(each, mpp, patch_px, meanings, normalise) for each in examples if not each.tile),
        *(_laid_out(sheet, mpp, meanings, normalise) for sheet in sheets_of(tiles, mpp, patch_px)),
    ]
    pieces = [piece for piece in pieces if any(map(len, piece.spots))]
    if examples and not pieces:
        raise UsageError(f"{examples[0].path} and the images with it hold no labelled tissue")
    return pieces


def fixed_images(pieces: Sequence[Piece], side_px: int, most_px: int) -> list[LabelledImage]:
    """What to score on: small pieces whole, and of slides some tiles with tumour and without."""
    small = [piece for piece in pieces if not piece.is_slide]
    step = sum(piece.canvas.area for piece in small) // most_px + 1
    images, rng = [piece.read(None) for piece in small[::step]], np.random.default_rng(0)
    large = [
        (each, spots) for each in pieces if each.is_slide for spots in each.spots if len(spots)
    ]
    for piece, spots in large:
        count = max(1, most_px // side_px**2 // len(large))
        corners = np.unique((spots // side_px * side_px).astype(int), axis=0)
        for x, y in rng.permutation(corners)[:count].tolist():
            images.append(piece.read(Region(x, y, side_px, side_px) & piece.canvas))
    return images


def _colours_by_patient(pieces: Sequence[Piece]) -> dict[str, Array]:
    """One picture may hold only fat or only lymphocytes, which is no laboratory's colour."""
    by_patient = defaultdict(list)
    for piece in pieces:
        by_patient[piece.patient].append(piece)
    return {
        patient: colour_moments(
            np.concatenate(
                [
                    rgb.reshape(-1, 3)
                    for piece in own[:: -(-len(own) // COLOUR_SAMPLES)]
                    for rgb in _samples(piece)
                ]
            )
        )
        for patient, own in by_patient.items()
    }


def _samples(piece: Piece) -> Iterator[Array]:
    if not piece.is_slide:
        yield piece.read(None).rgb[::2, ::2]
        return
    for x, y in np.concatenate(piece.spots)[:COLOUR_SAMPLES].astype(int).tolist():
        yield piece.read(Region(x, y, COLOUR_SAMPLE_PX, COLOUR_SAMPLE_PX) & piece.canvas).rgb


def _normalised(image: LabelledImage, stains: Stains | None) -> LabelledImage:
    return replace(image, rgb=normalise_stains(image.rgb, stains)) if stains else image


def _laid_out(sheet: Sheet, mpp: float, meanings: Meanings, normalise: bool) -> Piece:
    def read(region: Region | None) -> LabelledImage:
        image = sheet.read(mpp)
        return _normalised(image, estimate_stains(image.rgb) if normalise else None)

    first, side = sheet.tiles[0], sheet.region.width
    label = first.read(mpp).labels[0, 0]
    spots = [np.zeros((0, 2)), np.zeros((0, 2))]
    if label != IGNORE:
        spots[int(meanings.is_tumour[label])] = np.full((1, 2), side / 2)
    return Piece(first.patient, first.group, sheet.region, read, (spots[0], spots[1]), side / 2)


def _survey(
    example: Example, mpp: float, patch_px: int, meanings: Meanings, normalise: bool
) -> Piece:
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
    cannot_be_glass = ~meanings.allowed[:, 0]
    usable = (tissue | cannot_be_glass[labels]) & (labels != IGNORE)
    near = np.ones((int(patch_px / cell_px / 2) | 1,) * 2, np.uint8)
    has_tumour = cv2.dilate(meanings.is_tumour[labels].view(np.uint8), near) > 0
    if canvas.area <= WHOLE_PX and has_tumour.mean() > 0.5:
        # Otherwise the few normal corners of a tumour picture would be drawn over and over.
        has_tumour[:] = True
    # Centres keep away from the edge, beyond which a patch holds only a mirror image.
    extent = np.array([canvas.width, canvas.height])
    inset = np.minimum(patch_px / 4, extent / 2)

    def spots(where: Array) -> Array:
        centres = (np.argwhere(where)[:, ::-1] + 0.5) * cell_px
        return (
            np.random.default_rng(0).permutation(centres)[:MOST_SPOTS].clip(inset, extent - inset)
        )

    def read(region: Region | None) -> LabelledImage:
        return _normalised(example.read(mpp, region), stains)

    both = spots(usable & ~has_tumour), spots(usable & has_tumour)
    cellular = None
    if canvas.area > WHOLE_PX and usable.any():
        # Haematoxylin takes red light, and eosin hardly does.
        red = cv2.blur(rgb[..., 0], (3, 3))
        cellular = spots(usable & (red <= np.quantile(red[usable], CELLULAR_SHARE)))
    group = example.group or example.patient
    return Piece(example.patient, group, canvas, read, both, cell_px, cellular)
