"""Warped and restained patches of nuclei, with the maps that the network is to give."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from wsiseg.datasets.nuclei import TRUTH_SCALE, NucleusField
from wsiseg.geometry import Array
from wsiseg.methods.decoders import FLOW_SCALE
from wsiseg.methods.links import connected_regions, links_of
from wsiseg.training import augment

# Nuclei that the patch cuts need their whole shape, to have the right centre.
RIM_PX = 12
# Flows have full length outside this distance from the centre, and fade within it.
FADING_PX = 3
# A blob of a black and white mask that fills less of its hull may be several nuclei.
LEAST_SOLIDITY = 0.94
RECOLOURED_SHARE = 0.5
SCANNED_SHARE = 0.6
GLASS_SHARE = 0.08


class CellPatch(NamedTuple):
    rgb: Array
    inside: Array
    # (2, y, x), and where they are known.
    flows: Array
    has_flow: Array
    types: Array


class CellSampler:
    def __init__(self, fields: Sequence[NucleusField], weights: Sequence[float], side_px: int):
        self._fields, self._shares, self._side = fields, np.divide(weights, sum(weights)), side_px
        self._colours = [augment.colour_moments(it.rgb[::4, ::4].reshape(-1, 3)) for it in fields]
        self._truths = [_packed(field) for field in fields]
        self._scanner = augment.scanner()

    def patch(self, rng: np.random.Generator) -> CellPatch:
        own, other = rng.choice(len(self._fields), 2, p=self._shares)
        rgb, crop = self._fields[own].rgb, (slice(RIM_PX, -RIM_PX),) * 2
        centre = rng.uniform(0.1, 0.9, 2) * rgb.shape[1::-1]
        places = augment.warp_map(centre, self._side + 2 * RIM_PX, rng)
        rgb = cv2.remap(rgb, places[crop], None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)
        finer = (places + 0.5) * TRUTH_SCALE - 0.5
        ids, types, is_single = cv2.split(
            cv2.remap(
                self._truths[own], finer, None, cv2.INTER_NEAREST, borderMode=cv2.BORDER_REFLECT
            )
        )
        flows = flows_of(connected_regions(links_of(ids)))[:, *crop]
        inside = ids[crop] > 0
        recolouring = augment.recolouring(self._colours[own], self._colours[other])
        is_recoloured = rng.random() < RECOLOURED_SHARE
        rgb = augment.restain(rgb, rng, 0.2, first=recolouring if is_recoloured else None)
        if rng.random() < SCANNED_SHARE:
            self._scanner.set_random_seed(int(rng.integers(2**31)))
            rgb = self._scanner(image=rgb)["image"]
        if rng.random() < GLASS_SHARE:
            glass = np.s_[: rng.integers(self._side)]
            rgb[glass], inside[glass] = rng.integers(230, 256), False
        known_types = (types[crop] * inside).astype(np.int64)
        return CellPatch(rgb, inside, flows, inside & (is_single[crop] > 0), known_types)


def flows_of(ids: Array) -> Array:
    """(2, y, x), towards each object's centre."""
    places, areas = np.indices(ids.shape), np.bincount(ids.ravel()).clip(1)
    centres = np.stack([np.bincount(ids.ravel(), axis.ravel()) / areas for axis in places])
    offsets = (centres[:, ids] - places).astype(np.float32)
    return np.asarray(offsets * (ids > 0) * FLOW_SCALE / np.hypot(*offsets).clip(FADING_PX))


def _packed(field: NucleusField) -> Array:
    """Ids, types and whether an object is one nucleus, so that one warp serves all three."""
    is_single = np.ones(field.ids.shape, np.uint8)
    if not field.is_parted:
        mask = (field.ids > 0).view(np.uint8)
        for outline in cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
            smooth = cv2.approxPolyDP(outline, 1, closed=True)
            if cv2.contourArea(smooth) < LEAST_SOLIDITY * cv2.contourArea(cv2.convexHull(smooth)):
                cv2.fillPoly(is_single, [outline], 0)
    return np.dstack([field.ids, field.types, is_single]).astype(np.uint16)
