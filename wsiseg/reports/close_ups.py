"""Close-ups of a model's lesions, possible lesions and doubts."""

from dataclasses import dataclass, field

import cv2
import numpy as np

from wsiseg.geometry import Array, Grid, Region
from wsiseg.measure.assessed import envelope_of
from wsiseg.reports.pictures import Painter, draw_scale_bar
from wsiseg.results.summary import Doubt, Figures, Lesion
from wsiseg.slides.outlines import rasterise
from wsiseg.slides.slide import Slide

CLOSE_UP_PX = 512
CLOSE_UPS = 3
POSSIBLE_LESIONS_PICTURED = 8
# A possible lesion is judged by the tissue around it, and by its cells as under a 10x objective.
LEAST_CONTEXT_UM = 2000
DETAIL_UM = 500
SEARCH_PX = 128


@dataclass(frozen=True)
class CloseUps:
    lesions: list[tuple[Lesion, Array]] = field(default_factory=list)
    # Each in its surroundings, and its surest part with nothing drawn over the cells.
    possible: list[tuple[Lesion, Array, Array]] = field(default_factory=list)
    doubts: list[Array] = field(default_factory=list)
    small: list[tuple[Lesion, Array]] = field(default_factory=list)


def close_ups(painter: Painter, slide: Slide, figures: Figures) -> CloseUps:
    return CloseUps(
        [(each, _whole(painter, slide, each)) for each in figures.lesions[:CLOSE_UPS]],
        [
            (each, _whole(painter, slide, each, LEAST_CONTEXT_UM), _detail(painter, slide, each))
            for each in figures.possible_lesions[:POSSIBLE_LESIONS_PICTURED]
        ],
        [_disputed(painter, slide, each) for each in figures.doubts[:CLOSE_UPS]],
        [(each, _detail(painter, slide, each)) for each in figures.small_foci[:CLOSE_UPS]],
    )


def _whole(painter: Painter, slide: Slide, lesion: Lesion, least_um: float = 0) -> Array:
    centre, side_um = _extent(lesion)
    return painter.outlined(*read_square(slide, centre, max(1.15 * side_um, least_um)))[0]


def _disputed(painter: Painter, slide: Slide, doubt: Doubt) -> Array:
    view = read_square(slide, np.array([doubt.x_um, doubt.y_um]), 1.5 * doubt.side_um)
    return painter.outlined(*view, disputes=True)[0]


def _detail(painter: Painter, slide: Slide, lesion: Lesion) -> Array:
    """A lesion's centre may hold no tumour, so this looks for where the probability is densest."""
    centre, side_um = _extent(lesion)
    grid, region = _square(slide, centre, max(side_um, DETAIL_UM), SEARCH_PX)
    inside = rasterise(envelope_of([lesion]).buffer(grid.mpp), grid, region)
    probability = (painter.tumour_probability(grid, region) * inside).astype(np.float32)
    density = cv2.GaussianBlur(
        probability, (0, 0), DETAIL_UM / 5 / grid.mpp, borderType=cv2.BORDER_CONSTANT
    )
    row, column = np.unravel_index((density * probability).argmax(), density.shape)
    densest = (np.array([region.x + column, region.y + row]) + 0.5) * grid.mpp
    rgb, grid, _ = read_square(slide, densest, DETAIL_UM)
    picture = rgb.copy()
    draw_scale_bar(picture, grid.mpp)
    return picture


def _extent(lesion: Lesion) -> tuple[Array, float]:
    """The centre and the side of the square that holds it."""
    low, high = np.min(lesion.envelope_um, axis=0), np.max(lesion.envelope_um, axis=0)
    return (low + high) / 2, (high - low).max()


def _square(slide: Slide, centre_um: Array, side_um: float, side_px: int) -> tuple[Grid, Region]:
    grid = slide.grid(side_um / side_px)
    left, top = (centre_um / grid.mpp - side_px / 2).astype(int).tolist()
    return grid, Region(left, top, side_px, side_px) & grid.region


def read_square(slide: Slide, centre_um: Array, side_um: float) -> tuple[Array, Grid, Region]:
    grid, region = _square(slide, centre_um, side_um, CLOSE_UP_PX)
    return slide.read_around_damage(region, grid.mpp)[0], grid, region
