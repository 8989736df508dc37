"""Aperio, Akoya, Leica Versa, OME and plain TIFF, decoded tile by tile with tifffile."""

import threading
from dataclasses import replace
from pathlib import Path
from typing import IO, Any, cast

import numpy as np
import tifffile
from tifffile import EXTRASAMPLE, PHOTOMETRIC

from wsiseg.errors import SlideError
from wsiseg.geometry import Array, Region
from wsiseg.slides.codestreams import from_ycbcr
from wsiseg.slides.location import Location
from wsiseg.slides.remote import RemoteFile
from wsiseg.slides.samples import largest_sample, rgb_order, to_rgb, used_bits
from wsiseg.slides.source import Header, check_size
from wsiseg.slides.tiff_checks import check_complete, check_readable
from wsiseg.slides.tiff_metadata import TiffMetadata, has_alpha
from wsiseg.slides.tiff_pages import Pieces, joined_planes, page_reader
from wsiseg.slides.tiff_pyramid import channel_pages, find_levels, true_size


def open_tiff(file: Path | RemoteFile) -> tifffile.TiffFile:
    """Other files that OME-XML names are left alone: a slide is the file that was given."""
    if isinstance(file, RemoteFile):
        file.seek(0)
    return tifffile.TiffFile(cast(IO[bytes], file), _multifile=False)


class TiffSource:
    def __init__(self, path: Path | RemoteFile) -> None:
        self.remote = path if isinstance(path, RemoteFile) else None
        self._file = open_tiff(path)
        self._lock = threading.Lock()
        # A level is one page, or a page for each of red, green and blue.
        self._levels: list[list[Pieces]] = []
        try:
            self.header = self._describe(path if isinstance(path, Path) else path.url)
        except BaseException:
            self.close()
            raise

    def _describe(self, path: Location) -> Header:
        check_complete(self._file)
        levels = find_levels(self._file)
        page, metadata = levels[0].keyframe, TiffMetadata(levels[0])
        self._imaging = metadata.imaging
        self._order = rgb_order(metadata.channel_names)
        self._levels = [self._readers(level) for level in levels]
        self._bits = page.bitspersample
        if self._bits >= 16:
            coarsest = self._levels[-1][0].level
            largest = largest_sample(coarsest, lambda tile: self._samples(-1, tile))
            self._bits = used_bits(largest, metadata.declared_bits)
        mpp, mpp_source, is_placeholder = metadata.pixel_size()
        return Header(
            format=metadata.format,
            levels=tuple(
                replace(readers[0].level, **true_size(level, levels[0]))
                for readers, level in zip(self._levels, levels, strict=True)
            ),
            files=(path,),
            mpp=mpp,
            mpp_source=mpp_source,
            mpp_is_placeholder=is_placeholder,
            magnification=metadata.magnification,
            imaging=self._imaging,
            icc_profile=page.iccprofile,
            orientation=int(page.tags.valueof("Orientation", 1)),
            halvable_levels=tuple(
                level
                for level, readers in enumerate(self._levels)
                if self._imaging == "colour" and self._order == [0, 1, 2] and readers[0].is_halvable
            ),
        )

    def _readers(self, level: Any) -> list[Pieces]:
        check_readable(level.keyframe)
        count = channel_pages(level) if self._imaging == "colour" else 1
        frames = [frame for frame in level[:count] if frame is not None]
        if len(frames) < count:
            raise SlideError("some of its channels are not stored as images in this file")
        readers = [page_reader(frame, self._lock, self.remote) for frame in frames]
        check_size(readers[0].level)
        return readers

    def tile(self, level: int, tile: Region) -> Array | None:
        samples = self._samples(level, tile)
        if samples is None:
            return None
        page = self._levels[level][0].page
        # Among several channels a palette is only a colour to display them in.
        is_one_image = self._imaging == "colour" and len(self._levels[level]) == 1
        if page.photometric == PHOTOMETRIC.PALETTE and is_one_image:
            # A palette has 16 bits by the standard, but some programs write 8.
            palette = page.colormap.T >> (8 if page.colormap.max() > 255 else 0)
            return np.asarray(palette.astype(np.uint8)[samples[..., 0]])
        colours = 3 if self._imaging == "colour" else 1
        alpha = [colours] if has_alpha(page) and self._imaging != "fluorescence" else []
        wanted = (self._order if colours == 3 else [0]) + alpha
        if wanted != list(range(samples.shape[2])):
            samples = samples.take(wanted, axis=2)
        rgb = to_rgb(samples, self._bits, page.extrasamples[:1] == (EXTRASAMPLE.ASSOCALPHA,))
        return 255 - rgb if page.photometric == PHOTOMETRIC.MINISWHITE else rgb

    def half_tile(self, level: int, tile: Region) -> Array | None:
        return self._levels[level][0].half_tile(tile)

    def grey_tile(self, level: int, tile: Region) -> Array | None:
        page = self._levels[level][0].page
        read = self.tile if page.photometric == PHOTOMETRIC.PALETTE else self._samples
        if (samples := read(level, tile)) is None:
            return None
        if page.photometric == PHOTOMETRIC.MINISWHITE:
            return np.asarray(2**self._bits - 1 - samples[..., 0].astype(np.float32))
        return samples[..., 0]

    def _samples(self, level: int, tile: Region) -> Array | None:
        readers = self._levels[level]
        planes = [it.read(plane, tile) for it in readers for plane in range(it.page.shaped[0])]
        samples = joined_planes(planes)
        return (
            from_ycbcr(samples) if samples is not None and readers[0].needs_converting else samples
        )

    def fetch_ahead(self, level: int, tiles: list[Region]) -> None:
        """In a few requests at once, where one for each tile would wait for each."""
        if self.remote:
            self.remote.parts(part for it in self._levels[level] for part in it.ranges(tiles))

    def is_scanned(self, region: Region) -> bool:
        return self._levels[0][0].is_stored(region)

    def close(self) -> None:
        for readers in self._levels:
            for reader in readers:
                reader.close()
        self._file.close()
