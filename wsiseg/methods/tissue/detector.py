"""The small network that finds tissue and artefacts on an overview."""

import hashlib
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from wsiseg.errors import UsageError
from wsiseg.geometry import Array, Colour, Region
from wsiseg.stains import density_table
from wsiseg.threads import in_threads

BUNDLED = Path(__file__).with_name("bundled")
GRAPH_FILE, CARD_FILE = "detector.onnx", "card.json"
# Its outputs, each a logit of its own, since ink may lie on tissue or on glass.
FINDINGS = ("tissue", "ink", "out of focus", "fold")
# One of its answers spans so many pixels, and a side of its input is a multiple of CELL_PX.
STEP, CELL_PX = 2, 32
TILE_PX, MARGIN_PX = 1024, 96
FINEST_MPP = 5.5
CHANNELS = 8
# Optical density and detail in grey levels are compressed above these, so the faintest stand out.
FAINT_DENSITY, FAINT_DETAIL = 0.04, 8
OPAQUE_DENSITY = 3.5
# A tile that is nowhere darker than the glass by so many grey levels is not looked at.
LEAST_CONTRAST = 4
_lending = threading.Lock()
_idle: dict[str, list[Any]] = defaultdict(list)


def features(rgb: Array, glass: Colour) -> Array:
    """(y, x, CHANNELS) float32. Glass of any tint is 0, and so is whatever is brighter.

    Compressed optical densities show pale tissue, and the finest detail shows focus. Plain ones
    tell dark colours apart, and under ink even the brightest pixel nearby is dark.
    """
    densities = density_table(glass)
    compressed = np.arcsinh(densities / FAINT_DENSITY) / 3
    details = np.arcsinh(np.arange(256) / FAINT_DETAIL) / 3
    green = np.minimum(cv2.extractChannel(rgb, 1), np.uint8(np.clip(glass[1], 0, 255)))
    detail = cv2.convertScaleAbs(cv2.Laplacian(green, cv2.CV_16S))
    brightest = cv2.dilate(green, np.ones((7, 7), np.uint8))
    plain = densities.clip(max=OPAQUE_DENSITY)
    table = np.column_stack([compressed, details, plain, plain[:, 1]]).astype(np.float32)
    return cv2.LUT(cv2.merge([rgb, detail, rgb, brightest]), table[:, None])


@dataclass(frozen=True)
class Detector:
    # None for the bundled one, which each worker finds in its own installation.
    folder: Path | None
    content_hash: str

    def chances(self, rgb: Array, mpp: float, glass: Colour) -> Array:
        """(finding, y, x) uint8, from 0 to 255, for an overview."""
        size = rgb.shape[1::-1]
        if mpp < FINEST_MPP:
            shrunk = [max(1, round(side * mpp / FINEST_MPP)) for side in size]
            rgb = cv2.resize(rgb, shrunk, interpolation=cv2.INTER_AREA)
        whole = Region(0, 0, *rgb.shape[1::-1])
        chances = np.zeros((len(FINDINGS), *whole.shape), np.uint8)

        def fill(tile: Region) -> None:
            if (rgb[tile.slices] < np.subtract(glass, LEAST_CONTRAST).astype(np.uint8)).any():
                chances[:, *tile.slices] = self._of_tile(rgb, tile, glass)

        list(in_threads(fill, whole.split(TILE_PX)))
        if mpp < FINEST_MPP:
            return np.stack([cv2.resize(plane, size) for plane in chances])
        return chances

    def _of_tile(self, rgb: Array, tile: Region, glass: Colour) -> Array:
        window = tile.grown(MARGIN_PX).coarser(CELL_PX).scaled(CELL_PX)
        seen = window & Region(0, 0, *rgb.shape[1::-1])
        top, left = seen.y - window.y, seen.x - window.x
        bottom, right = window.bottom - seen.bottom, window.right - seen.right
        padded = cv2.copyMakeBorder(rgb[seen.slices], top, bottom, left, right, cv2.BORDER_REFLECT)
        with _request(self) as request:
            [answer] = request.infer(features(padded, glass)[None], share_inputs=True)[0]
        planes = (cv2.convertScaleAbs(plane, alpha=255) for plane in answer)
        return np.stack([cv2.resize(it, window.shape[::-1])[tile.within(window)] for it in planes])


def load_detector(folder: Path | None = None) -> Detector:
    graph = (folder or BUNDLED) / GRAPH_FILE
    if not graph.is_file():
        raise UsageError(f"{folder} is no tissue detector: it has no {GRAPH_FILE}")
    return Detector(folder and folder.resolve(), hashlib.sha256(graph.read_bytes()).hexdigest())


@contextmanager
def _request(detector: Detector) -> Iterator[Any]:
    """Threads that shared one compiled graph would queue for its single core."""
    with _lending:
        idle = _idle[detector.content_hash]
        request = idle.pop() if idle else _compiled(detector)
    yield request
    idle.append(request)


def _compiled(detector: Detector) -> Any:
    import openvino as ov

    from wsiseg.models.cpu import SETTINGS

    graph = ov.Core().read_model((detector.folder or BUNDLED) / GRAPH_FILE)
    graph.reshape([1, CHANNELS, -1, -1])
    steps = ov.preprocess.PrePostProcessor(graph)
    steps.input().tensor().set_layout(ov.Layout("NHWC"))
    steps.input().model().set_layout(ov.Layout("NCHW"))
    return ov.Core().compile_model(steps.build(), "CPU", SETTINGS).create_infer_request()
