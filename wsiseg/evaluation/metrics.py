"""The benchmarks' metrics. An image gives a tally of sums, and any tallies added give figures.

That is how GlaS pools its weights over a split, and it makes a bootstrap over images cheap.
docs/evaluation.md has the definitions.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import cv2
import numpy as np

from wsiseg.geometry import Array, Region

Tally = dict[str, float]
PAIP_LEAST_JACCARD = 0.65


def pixel_tally(name: str, found: Array, truth: Array) -> Tally:
    masks = {"found_px": found, "true_px": truth, "shared_px": found & truth}
    return {f"{name}_{count}": int(np.count_nonzero(mask)) for count, mask in masks.items()}


def pixel_figures(name: str, tally: Mapping[str, float]) -> dict[str, float]:
    shared, both = tally[f"{name}_shared_px"], tally[f"{name}_found_px"] + tally[f"{name}_true_px"]
    return {
        f"{name}_dice": _share(2 * shared, both),
        f"{name}_jaccard": _share(shared, both - shared),
    }


def dice(found: Array, truth: Array) -> float:
    return pixel_figures("pixel", pixel_tally("pixel", found, truth))["pixel_dice"]


def paip_scores(jaccard: float, burden_error: float) -> tuple[float, float]:
    """One slide's part in tasks 1 and 2. The error is a fraction, not percentage points."""
    clipped = jaccard if jaccard >= PAIP_LEAST_JACCARD else 0.0
    return clipped, clipped * (1 - abs(burden_error))


def _share(part: float, whole: float) -> float:
    """Finding nothing where there is nothing is right."""
    return part / whole if whole else 1.0


@dataclass(frozen=True)
class Objects:
    """A map's objects, numbered from 1 without gaps. The arrays start at object 1."""

    ids: Array
    areas: Array
    # Left, top, right and bottom, inclusive.
    boxes: Array

    @classmethod
    def of(cls, any_ids: Array) -> Objects:
        y, x = np.nonzero(any_ids)
        _, index, areas = np.unique(any_ids[y, x], return_inverse=True, return_counts=True)
        ids = np.zeros(any_ids.shape, np.int32)
        ids[y, x] = index + 1
        boxes = np.tile([max(ids.shape), max(ids.shape), 0, 0], (len(areas), 1))
        for column, (extreme, axis) in enumerate(
            [(np.minimum, x), (np.minimum, y), (np.maximum, x), (np.maximum, y)]
        ):
            extreme.at(boxes[:, column], index, axis)
        return cls(ids, areas, boxes)


def _overlaps(one: Objects, other: Objects) -> tuple[Array, Array, Array]:
    """For each pair that overlaps: the index in each map, and the pixels that they share."""
    both, count = (one.ids > 0) & (other.ids > 0), max(1, len(other.areas))
    pairs = (one.ids[both] - np.int64(1)) * count + other.ids[both] - 1
    pairs, shared = np.unique(pairs, return_counts=True)
    return pairs // count, pairs % count, shared


def _best_of_each(owners: Array, merit: Array) -> Array:
    """For each owner, the index of its best pair; the first, if several are as good."""
    order = np.lexsort((-merit, owners))
    return order[np.unique(owners[order], return_index=True)[1]]


def gland_tally(found_ids: Array, true_ids: Array, hausdorff: bool = True) -> Tally:
    """GlaS's object F1, Dice and Hausdorff distance (Sirinukunwattana et al. 2017)."""
    found, truth = Objects.of(found_ids), Objects.of(true_ids)
    tally: Tally = {"found_objects": len(found.areas), "true_objects": len(truth.areas)}
    for side, own, other in [("found", found, truth), ("true", truth, found)]:
        mine, theirs, shared = _overlaps(own, other)
        best = _best_of_each(mine, shared)
        mine, theirs, shared = mine[best], theirs[best], shared[best]
        dices = 2 * shared / (own.areas[mine] + other.areas[theirs])
        tally[f"{side}_area"] = int(own.areas.sum())
        tally[f"{side}_area_dice"] = float(own.areas[mine] @ dices)
        if own is found:
            tally["true_positives"] = int((2 * shared > other.areas[theirs]).sum())
        if hausdorff:
            partners = dict(zip(mine.tolist(), theirs.tolist(), strict=True))
            distances = [_distance(own, n, other, partners.get(n)) for n in range(len(own.areas))]
            tally[f"{side}_area_hausdorff"] = float(own.areas @ distances)
    return tally


def gland_figures(tally: Mapping[str, float]) -> dict[str, float]:
    sides = [side for side in ("found", "true") if tally[f"{side}_area"]]

    def weighted(what: str, if_both_empty: float) -> float:
        means = [tally[f"{side}_area_{what}"] / tally[f"{side}_area"] for side in sides]
        return float(np.mean(means)) if sides else if_both_empty

    objects = tally["found_objects"] + tally["true_objects"]
    figures = {
        "object_f1": _share(2 * tally["true_positives"], objects),
        "object_dice": weighted("dice", 1.0),
    }
    if "true_area_hausdorff" in tally:
        figures["object_hausdorff"] = weighted("hausdorff", 0.0)
    return figures


def _distance(own: Objects, index: int, other: Objects, partner: int | None) -> float:
    """To the partner, or else to the nearest object. If there is none, the image's diagonal."""
    if partner is not None:
        return _hausdorff(own, index, other, partner)
    nearest = float(np.hypot(*own.ids.shape))
    at_least = np.abs(other.boxes - own.boxes[index]).max(axis=1)
    for candidate in np.argsort(at_least):
        if at_least[candidate] >= nearest:
            break
        nearest = min(nearest, _hausdorff(own, index, other, int(candidate)))
    return nearest


def _hausdorff(one: Objects, index: int, other: Objects, other_index: int) -> float:
    boxes = np.stack([one.boxes[index], other.boxes[other_index]])
    around = Region.between(*boxes[:, :2].min(axis=0), *boxes[:, 2:].max(axis=0) + 1).slices
    a, b = one.ids[around] == index + 1, other.ids[around] == other_index + 1
    return max(
        float(cv2.distanceTransform((~to).view(np.uint8), cv2.DIST_L2, 0)[start].max())
        for start, to in [(a, b), (b, a)]
    )


def nuclei_scores(found_ids: Array, true_ids: Array) -> dict[str, float]:
    """One image's aggregated Jaccard index (Kumar et al. 2017) and panoptic quality."""
    found, truth = Objects.of(found_ids), Objects.of(true_ids)
    true, predicted, shared = _overlaps(truth, found)
    unions = truth.areas[true] + found.areas[predicted] - shared
    overlap = shared / unions
    best = _best_of_each(true, overlap)
    unmatched = np.delete(truth.areas, true[best]).sum()
    unmatched += np.delete(found.areas, predicted[best]).sum()
    return {
        "aji": float(_share(shared[best].sum(), unions[best].sum() + unmatched)),
        "pq": float(_share(2 * overlap[overlap > 0.5].sum(), len(truth.areas) + len(found.areas))),
    }


def matched_pixels(one: Array, other: Array) -> Array:
    """A flat index within each pair of objects that share over half of their union."""
    both = np.flatnonzero((one > 0) & (other > 0))
    pairs = np.stack([one.flat[both], other.flat[both]])
    (ones, others), first, shared = np.unique(pairs, return_index=True, return_counts=True, axis=1)
    unions = np.bincount(one.ravel())[ones] + np.bincount(other.ravel())[others] - shared
    return both[first[2 * shared > unions]]
