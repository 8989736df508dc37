"""How micrometres on the upright slide map to the pixels that other programs use."""

from dataclasses import dataclass

import numpy as np

from wsiseg.geometry import Array, Grid

# TIFF and EXIF orientations: whether the stored rows become columns, then mirrors in x and in y.
ORIENTATIONS = {
    1: (False, False, False),
    2: (False, True, False),
    3: (False, True, True),
    4: (False, False, True),
    5: (True, False, False),
    6: (True, True, False),
    7: (True, True, True),
    8: (True, False, True),
}


@dataclass(frozen=True)
class Frame:
    """The level-0 canvas, upright. The bounds offset is in stored pixels.

    Without a scale the pixel size is 1, so that every length in "µm" is really one in pixels.
    """

    width_px: int
    height_px: int
    mpp_x: float
    mpp_y: float
    orientation: int = 1
    bounds_x_px: int = 0
    bounds_y_px: int = 0
    has_scale: bool = True

    @property
    def mpp(self) -> float:
        """The finest square pixel that loses nothing."""
        return min(self.mpp_x, self.mpp_y)

    @property
    def stored_mpp(self) -> tuple[float, float]:
        turned = ORIENTATIONS[self.orientation][0]
        return (self.mpp_y, self.mpp_x) if turned else (self.mpp_x, self.mpp_y)

    @property
    def stored_size(self) -> tuple[int, int]:
        turned = ORIENTATIONS[self.orientation][0]
        return (self.height_px, self.width_px) if turned else (self.width_px, self.height_px)

    def grid(self, mpp: float | None = None) -> Grid:
        return Grid(self.width_px * self.mpp_x, self.height_px * self.mpp_y, mpp or self.mpp)

    def to_qupath(self, points_um: Array) -> Array:
        """(n, 2) x, y as QuPath counts them: stored pixels, from the corner of the bounds."""
        turned, *mirrored = ORIENTATIONS[self.orientation]
        points = points_um / (self.mpp_x, self.mpp_y)
        points = np.where(mirrored, (self.width_px, self.height_px) - points, points)
        return np.subtract(points[:, ::-1] if turned else points, self._offset)

    def stored_corners(self, corners_um: Array, side_um: float) -> Array:
        """(n, 2) x, y of squares' top left corners as OpenSlide counts them: stored pixels."""
        nearest = np.minimum(self.to_qupath(corners_um), self.to_qupath(corners_um + side_um))
        return np.asarray(np.rint(nearest + self._offset).astype(np.int64))

    def from_qupath(self, points_px: Array) -> Array:
        turned, *mirrored = ORIENTATIONS[self.orientation]
        points = np.add(points_px, self._offset)[:, :: -1 if turned else 1]
        points = np.where(mirrored, (self.width_px, self.height_px) - points, points)
        return np.multiply(points, (self.mpp_x, self.mpp_y))

    @property
    def _offset(self) -> Array:
        return np.array([self.bounds_x_px, self.bounds_y_px])
