"""From the maps of a model of instances to ids. docs/own-models.md gives each one's channels."""

import cv2
import numpy as np

from wsiseg.compiled import compiled
from wsiseg.geometry import Array, Region
from wsiseg.methods.expand_labels import expand_labels
from wsiseg.models.card import Card

SMALLEST_PX = 10
# A polygon is dropped if likelier ones cover more of it.
MOST_COVERED = 0.4
FRACTION_BITS = 4
# Cellpose's networks give flows five times as long as a step.
FLOW_SCALE, FLOW_STEPS = 5, 200
# A pixel has arrived once it moves less than a pixel in so many steps.
ARRIVAL_STEPS = 10
LEAST_ARRIVALS = 3
# Within an object HoVer-Net's maps rise to the right and downwards. They fall where it ends.
LEAST_FALL_PER_PX = 0.08
SOBEL_GAIN = 128
MOST_GROWTH_PX = 20


def decoded(maps: Array, card: Card) -> Array:
    """(y, x) int32 ids over the window's answer, from its (channel, y, x) maps."""
    cut = 0.5 if card.activation == "none" else 0
    maps = maps[: len(maps) - len(card.object_types)]
    if card.decoder == "stardist":
        ids = star_polygons(maps[0] - cut, maps[1:], card.answer_px)
    elif card.decoder == "cellpose":
        ids = flow_basins(maps[:2] / FLOW_SCALE, maps[2] > cut)
        if card.least_object_logit is not None:
            ids = _without_doubtful(ids, maps[2] - card.least_object_logit)
    else:
        inside = maps[1] > maps[0] if len(maps) == 4 else maps[0] > cut
        ids = hover_objects(maps[-2], maps[-1], inside)
    return np.ascontiguousarray(_without_scraps(np.pad(ids, 1))[1:-1, 1:-1])


def _without_doubtful(ids: Array, margins: Array) -> Array:
    inside = np.flatnonzero(ids)
    own = ids.ravel()[inside]
    ids.ravel()[inside] *= (np.bincount(own, margins.ravel()[inside]) >= 0)[own]
    return ids


@compiled
def _without_scraps(ids: Array) -> Array:
    """Numbers each connected piece that is large enough. The outermost pixels must be 0.

    An id may lie in several pieces, and each piece that is left would be counted as an object.
    """
    flat, width, count = ids.reshape(-1), ids.shape[1], 0
    kept, piece = np.zeros(len(flat), np.int32), np.empty(len(flat), np.int32)
    for first in range(len(flat)):
        own = flat[first]
        if own == 0:
            continue
        flat[first], piece[0] = 0, first
        size, done = 1, 0
        while done < size:
            at = piece[done]
            for near in (at - width, at - 1, at + 1, at + width):
                if flat[near] == own:
                    flat[near], piece[size] = 0, near
                    size += 1
            done += 1
        if size >= SMALLEST_PX:
            count += 1
            kept[piece[:size]] = count
    return kept.reshape(ids.shape)


def object_types(ids: Array, maps: Array, card: Card) -> Array:
    """(y, x) uint8, from 1. All of an object has the type whose logits sum highest over it."""
    logits = maps[len(maps) - len(card.object_types) :]
    return _likeliest_types(ids, logits, len(ids) // logits.shape[1])


@compiled
def _likeliest_types(ids: Array, logits: Array, step: int) -> Array:
    sums = np.zeros((ids.max() + 1, len(logits)))
    for y in range(ids.shape[0]):
        for x in range(ids.shape[1]):
            for kind in range(len(logits) if ids[y, x] else 0):
                sums[ids[y, x], kind] += logits[kind, y // step, x // step]
    types = (sums.argmax(axis=1) + 1).astype(np.uint8)
    types[0] = 0
    return types[ids.reshape(-1)].reshape(ids.shape)


def star_polygons(scores: Array, distances: Array, side_px: int) -> Array:
    """After Schmidt et al. 2018. The maps may be coarser than the picture by a whole factor."""
    ids, step = np.zeros((side_px, side_px), np.int32), side_px // len(scores)
    angles = np.linspace(0, 2 * np.pi, len(distances), endpoint=False)
    rays, whole = np.column_stack([np.cos(angles), np.sin(angles)]), Region(0, 0, side_px, side_px)
    places = np.argwhere(scores > 0)[np.argsort(-scores[scores > 0], kind="stable")]
    for number, (row, column) in enumerate(places.tolist(), 1):
        if ids[row * step, column * step]:
            continue
        lengths = distances[:, row, column, None].clip(0, side_px)
        corners = rays * lengths + (column * step, row * step)
        box = Region(*cv2.boundingRect(corners.astype(np.float32))).grown(1) & whole
        own = np.zeros(box.shape, np.uint8)
        # A distance reaches the first pixel outside, and OpenCV fills the outline too.
        inner = corners - rays * lengths.clip(max=0.5) - (box.x, box.y)
        cv2.fillPoly(
            own, [np.rint(inner * 2**FRACTION_BITS).astype(np.int32)], 1, shift=FRACTION_BITS
        )
        free = (own > 0) & (ids[box.slices] == 0)
        if free.sum() >= (1 - MOST_COVERED) * own.sum():
            ids[box.slices][free] = number
    return ids


def flow_basins(flows: Array, inside: Array) -> Array:
    """After Stringer et al. 2021: pixels that flow to one place are one object."""
    ids = np.zeros(inside.shape, np.int32)
    places = np.argwhere(inside).astype(np.float32)
    _follow(np.ascontiguousarray(flows * inside, np.float32), places)
    rows, columns = np.rint(places).astype(int).T
    arrivals = np.bincount(rows * ids.shape[1] + columns, minlength=ids.size).reshape(ids.shape)
    sinks = cv2.dilate((arrivals >= LEAST_ARRIVALS).view(np.uint8), np.ones((3, 3), np.uint8))
    ids[inside] = cv2.connectedComponents(sinks)[1][rows, columns]
    return ids


@compiled
def _follow(flows: Array, places: Array) -> None:
    """Moves (n, 2) y, x along (2, y, x) flows, in place."""
    last_y, last_x = flows.shape[1] - 1.001, flows.shape[2] - 1.001
    for place in places:
        y, x = min(place[0], last_y), min(place[1], last_x)
        for step in range(1, FLOW_STEPS + 1):
            row, column = int(y), int(x)
            below, beside, dy, dx = y - row, x - column, 0.0, 0.0
            for down, right in ((0, 0), (0, 1), (1, 0), (1, 1)):
                weight = (below if down else 1 - below) * (beside if right else 1 - beside)
                dy += weight * flows[0, row + down, column + right]
                dx += weight * flows[1, row + down, column + right]
            y, x = min(max(y + dy, 0), last_y), min(max(x + dx, 0), last_x)
            if step % ARRIVAL_STEPS == 0:
                has_arrived = abs(y - place[0]) + abs(x - place[1]) < 1
                place[0], place[1] = y, x
                if has_arrived:
                    break


def hover_objects(horizontal: Array, vertical: Array, inside: Array) -> Array:
    """After Graham et al. 2019: cores between the maps' falls, grown to fill the mask."""
    fall = -np.minimum(
        cv2.Sobel(horizontal, cv2.CV_32F, 1, 0, ksize=5),
        cv2.Sobel(vertical, cv2.CV_32F, 0, 1, ksize=5),
    )
    rising = (inside & (fall < LEAST_FALL_PER_PX * SOBEL_GAIN)).view(np.uint8)
    cores = cv2.morphologyEx(rising, cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
    ids = np.asarray(cv2.connectedComponents(np.pad(cores, 1), connectivity=4)[1], np.int32)
    expand_labels(ids, np.pad(inside, 1), MOST_GROWTH_PX)
    return ids[1:-1, 1:-1]
