"""Olympus VSI, through slideio. The file itself is a preview; the scan is in a folder beside it."""

import re
import threading
from pathlib import Path
from typing import Any

import numpy as np

from wsiseg.errors import SlideError
from wsiseg.geometry import Array, Region
from wsiseg.slides.multifile import files_of, vsi_folder
from wsiseg.slides.samples import FLUOROPHORES, largest_sample, to_rgb, used_bits
from wsiseg.slides.source import Header, Imaging, Level

TILE_PX = 512
PHOTO_NAMES = re.compile("overview|label|macro", re.IGNORECASE)
# The overview is scanned too, through a lens of at most this power.
OVERVIEW_POWER = 2


class VsiSource:
    def __init__(self, path: Path) -> None:
        if not vsi_folder(path).is_dir():
            raise SlideError(
                f"it is only a preview: its data folder, {vsi_folder(path).name}/, is not beside it"
            )
        try:
            import slideio
        except ModuleNotFoundError as error:
            raise SlideError("it is Olympus VSI; install wsiseg's `olympus` extra") from error
        slideio.set_log_level("FATAL")
        self._slide, self._lock = slideio.open_slide(str(path), "VSI"), threading.Lock()
        self._scene = scene = _scan(self._slide)
        sizes = (scene.get_zoom_level_info(level).size for level in range(scene.num_zoom_levels))
        x, y = (1e6 * metres for metres in scene.resolution)
        self.header = Header(
            format="Olympus VSI",
            levels=tuple(Level(size.width, size.height, TILE_PX, TILE_PX) for size in sizes),
            files=files_of(path),
            mpp=(x, y) if x and y else None,
            mpp_source="VSI metadata",
            magnification=scene.magnification or None,
            imaging=_imaging(scene),
        )
        self._bits, coarsest = 8, len(self.header.levels) - 1
        if scene.get_channel_data_type(0) != np.uint8:
            largest = largest_sample(self.header.levels[-1], lambda it: self._samples(coarsest, it))
            self._bits = used_bits(largest, 16)

    def _samples(self, level: int, tile: Region) -> Array:
        size = self.header.levels[level]
        tile &= Region(0, 0, size.width, size.height)
        channels = [0, 1, 2] if self.header.imaging == "colour" else [0]
        with self._lock:
            box = tile.x, tile.y, tile.width, tile.height
            samples: Array = self._scene.read_block_from_level(level, box, (0, 0), channels)
        return np.atleast_3d(samples)

    def tile(self, level: int, tile: Region) -> Array | None:
        samples = self._samples(level, tile)
        if self.header.imaging == "colour" and not samples.any():
            return None
        return to_rgb(samples, self._bits)

    def grey_tile(self, level: int, tile: Region) -> Array | None:
        return self._samples(level, tile)[..., 0]

    def close(self) -> None:
        self._scene.close()
        self._slide.close()


def _scan(slide: Any) -> Any:
    scans = [
        scene
        for scene in map(slide.get_scene, range(slide.num_scenes))
        if not (PHOTO_NAMES.search(scene.name) or 0 < scene.magnification <= OVERVIEW_POWER)
    ]
    if not scans:
        raise SlideError("its data folder holds only the label and overview, and not the scan")
    if len(scans) > 1:
        raise SlideError(f"it holds {len(scans)} separate scans; save each as its own file")
    if (planes := scans[0].num_z_slices * scans[0].num_t_frames) > 1:
        raise SlideError(f"it is a stack of {planes} images; save one plane of it")
    return scans[0]


def _imaging(scene: Any) -> Imaging:
    names = map(scene.get_channel_name, range(scene.num_channels))
    if scene.num_channels not in (1, 3) or any(map(FLUOROPHORES.search, names)):
        return "fluorescence"
    return "colour" if scene.num_channels == 3 else "greyscale"
