"""The squares in which the members of an ensemble disagree most."""

import heapq

import numpy as np

from wsiseg.geometry import Array, Region, cell_sums
from wsiseg.results.summary import Doubt

SQUARE_CELLS = 64
LEAST_DISPUTED_SHARE = 0.05
MOST_DOUBTS = 6


def doubts_in(is_disputed: Array, tile: Region, mpp: float) -> list[Doubt]:
    disputed = cell_sums(is_disputed, SQUARE_CELLS)
    return [
        Doubt(
            x_um=(tile.x + (column + 0.5) * SQUARE_CELLS) * mpp,
            y_um=(tile.y + (row + 0.5) * SQUARE_CELLS) * mpp,
            side_um=SQUARE_CELLS * mpp,
            disputed_mm2=disputed[row, column] * (mpp / 1000) ** 2,
        )
        for row, column in np.argwhere(disputed >= LEAST_DISPUTED_SHARE * SQUARE_CELLS**2)
    ]


def worst_doubts(doubts: list[Doubt]) -> list[Doubt]:
    return heapq.nlargest(MOST_DOUBTS, doubts, lambda each: each.disputed_mm2)
