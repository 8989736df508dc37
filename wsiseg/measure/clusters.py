"""Clusters of specks, from the stored table, so that an area excluded later leaves them."""

import numpy as np

from wsiseg.geometry import Array
from wsiseg.measure.counts import object_rows
from wsiseg.point_clusters import find_clusters
from wsiseg.results.result import Result
from wsiseg.results.summary import SpeckCluster
from wsiseg.slides.outlines import Outlines


def speck_centres(result: Result, layer: str, outlines: Outlines) -> Array:
    return np.hstack([np.zeros((3, 0)), *object_rows(result, layer, outlines)])[:2].T


def measure_clusters(result: Result, outlines: Outlines) -> list[SpeckCluster]:
    if not (layer := result.summary.layer_for("specks")):
        return []
    centres = speck_centres(result, layer, outlines)
    return [
        SpeckCluster(
            id=number,
            x_um=each.x_um,
            y_um=each.y_um,
            radius_um=np.hypot(*(centres[list(each.members)] - (each.x_um, each.y_um)).T).max(),
            specks=len(each.members),
            specks_per_cm2=each.specks_per_cm2,
            dense=each.is_dense,
        )
        for number, each in enumerate(find_clusters(centres), 1)
    ]
