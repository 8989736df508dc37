"""Joins foci of tumour through the pools that they touch, and says which of them are lesions."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np
import shapely

from wsiseg.geometry import UM2_PER_MM2
from wsiseg.measure.foci import Focus
from wsiseg.measure.footprint import Footprint, footprint_cell_px
from wsiseg.measure.pools import Pool, PoolFinder, convex_hull
from wsiseg.models.card import LesionCalibration
from wsiseg.models.confidence import certainty, confidence
from wsiseg.results.summary import Lesion, Measuring

MOST_DISMISSED, MOST_SMALL = 50, 200
# A quarter of a pixel beyond the outermost centres holds them all and hardly any others.
PIXEL_CORNERS = np.array([(-0.25, -0.25), (-0.25, 0.25), (0.25, -0.25), (0.25, 0.25)])


@dataclass(frozen=True)
class Verdicts:
    """Lesions come largest first, and the others surest first."""

    lesions: list[Lesion]
    possible: list[Lesion]
    # The surest MOST_DISMISSED, out of `dismissed_count`.
    dismissed: list[Lesion]
    dismissed_count: int
    # The same for the foci that are too small for a lesion.
    small: list[Lesion]
    small_count: int
    # Those of `lesions`.
    footprints: list[Footprint] = field(compare=False)


@dataclass(frozen=True)
class _Candidate:
    foci: list[Focus]
    pools: list[Pool]
    certainty: float

    @property
    def pixels(self) -> float:
        return sum(focus.pixels for focus in self.foci)

    @property
    def viable_px(self) -> int:
        return sum(focus.viable_px for focus in self.foci)


@dataclass(frozen=True)
class Judge:
    """Sorts the foci on a grid of `mpp` into lesions, possible lesions and the rest."""

    mpp: float
    measuring: Measuring
    calibration: LesionCalibration | None

    def verdicts(self, foci: list[Focus], pools: PoolFinder | None = None) -> Verdicts:
        alone = [_Candidate([each], [], certainty(each.histogram, self.mpp)) for each in foci]
        # A pool takes in specks, but does not bring back what was large enough to be dismissed.
        dismissed: list[_Candidate] = []
        joining: list[_Candidate] = []
        for each in alone:
            is_out = self._is_large(each.pixels) and self._is_dismissed(each)
            (dismissed if is_out else joining).append(each)
        standing: list[_Candidate] = []
        small: list[_Candidate] = []
        for parts, own_pools in _by_pools(joining, pools):
            if joined := self._together(parts, own_pools):
                standing.append(joined)
            else:
                small += parts
        sure = sorted(filter(self._is_sure, standing), key=lambda each: -each.viable_px)
        return Verdicts(
            self._numbered(sure),
            self._numbered(_surest_first(each for each in standing if not self._is_sure(each))),
            self._numbered(_surest_first(dismissed)[:MOST_DISMISSED]),
            len(dismissed),
            self._numbered(_surest_first(small)[:MOST_SMALL]),
            len(small),
            [*map(self._footprint, sure)],
        )

    def _footprint(self, candidate: _Candidate) -> Footprint:
        patches = [patch for focus in candidate.foci for patch in focus.patches]
        return Footprint(self.mpp * footprint_cell_px(self.mpp), patches, candidate.pools)

    def _together(self, parts: list[_Candidate], pools: list[Pool]) -> _Candidate | None:
        """As certain as the surest parts that make up a lesion's least area between them.

        Histograms are not added, or a large pool would gather a sure area from many doubtful
        specks. For the same reason a speck has a say only if it is sure by itself.
        """
        pixels = 0.0
        for part in _surest_first(parts):
            pixels += part.pixels * (self._is_large(part.pixels) or self._is_sure(part))
            if self._is_large(pixels):
                foci = [focus for each in parts for focus in each.foci]
                return _Candidate(foci, pools, part.certainty)
        return None

    def _is_large(self, pixels: float) -> bool:
        return pixels >= self.measuring.min_lesion_area_um2 / self.mpp**2

    def _is_sure(self, candidate: _Candidate) -> bool:
        return self._confidence(candidate) >= self.measuring.sure_confidence

    def _is_dismissed(self, candidate: _Candidate) -> bool:
        least = min(self.measuring.possible_confidence, self.measuring.sure_confidence)
        return self.calibration is not None and self._confidence(candidate) < least

    def _confidence(self, candidate: _Candidate) -> float:
        return confidence(candidate.certainty, self.calibration)

    def _numbered(self, candidates: Iterable[_Candidate]) -> list[Lesion]:
        return [self._lesion(number, each) for number, each in enumerate(candidates, start=1)]

    def _lesion(self, number: int, candidate: _Candidate) -> Lesion:
        mpp, foci, pools = self.mpp, candidate.foci, candidate.pools
        pixels, sum_x, sum_y = np.sum([focus.moments for focus in foci], axis=0)
        centres = convex_hull(
            *(focus.hull + 0.5 for focus in foci), *(pool.hull_um / mpp for pool in pools)
        )
        diameter_px = max(np.hypot(*(centres - centre).T).max() for centre in centres)
        corners = (centres[:, None] + PIXEL_CORNERS).reshape(-1, 2)
        envelope = shapely.multipoints(corners * mpp).convex_hull
        return Lesion(
            id=number,
            area_mm2=candidate.viable_px * mpp**2 / UM2_PER_MM2,
            longest_diameter_mm=diameter_px * mpp / 1000,
            x_um=sum_x / pixels * mpp,
            y_um=sum_y / pixels * mpp,
            confidence=self._confidence(candidate),
            certainty=candidate.certainty,
            adjoining_mm2=sum(pool.area_mm2 for pool in pools),
            envelope_um=shapely.get_coordinates(envelope)[:-1].round(3).tolist(),
        )


def _surest_first(candidates: Iterable[_Candidate]) -> list[_Candidate]:
    return sorted(candidates, key=lambda each: (-each.certainty, -each.pixels))


def _by_pools(
    parts: list[_Candidate], finder: PoolFinder | None
) -> Iterator[tuple[list[_Candidate], list[Pool]]]:
    """The parts in groups that share pools, each group with its pools."""
    if finder is None:
        yield from (([part], []) for part in parts)
        return
    pools = finder.pools()
    touched = [{finder.pool_of(n) for focus in part.foci for n in focus.pools} for part in parts]
    beside: dict[int, list[int]] = {}
    for index, own in enumerate(touched):
        for pool in own:
            beside.setdefault(pool, []).append(index)
    taken: set[int] = set()
    for first in range(len(parts)):
        if first in taken:
            continue
        group, reached = [first], []
        taken.add(first)
        for index in group:  # It grows meanwhile.
            for pool in sorted(touched[index] & beside.keys()):
                reached.append(pools[pool])
                group += [other for other in beside.pop(pool) if other not in taken]
                taken.update(group)
        yield [parts[index] for index in group], reached
