"""Finds the slide and its levels among the images of a TIFF."""

import math
from typing import Any

import tifffile

from wsiseg.errors import SlideError
from wsiseg.slides.source import LARGEST_PHOTO_PX, NOT_THE_SLIDE, whole_factor

MACRO_SUBFILE = 8


def find_levels(file: tifffile.TiffFile) -> list[Any]:
    """A tifffile series for each level, finest first.

    Label and macro images can show the patient's name and are never among them.
    """
    if _has_copied_shape(file):
        file.is_shaped = False  # type: ignore[attr-defined]
    # Only OME declares its pyramids. Elsewhere tifffile guesses, and may take a label for a level.
    declared = file.series[0].kind == "ome"
    images = [level for each in file.series for level in each.levels[: 1 if declared else None]]
    if len(images) > 1:
        images = [image for image in images if not _is_photo(image)]
    if not images:
        raise SlideError("it holds only label, macro or thumbnail images")
    images.sort(key=lambda image: (image.keyframe.is_tiled, _area(image)), reverse=True)
    base, *others = images
    _check_one_plane(base)
    levels = base.levels if declared else [base, *(it for it in others if _is_level(it, base))]
    scans = [it for it in others if not any(it is level for level in levels)]
    scans = [it for it in scans if _is_scan(it, base, declared)]
    if scans:
        raise SlideError(f"it holds {len(scans) + 1} separate scans; save each as its own file")
    return list(levels)


def _has_copied_shape(file: tifffile.TiffFile) -> bool:
    """libvips repeats tifffile's note of a picture's shape on each level that it makes of it."""
    if not file.is_shaped or len(file.pages) < 2:
        return False
    first, second = file.pages.first, file.pages[1].aspage()
    return first.shape != second.shape and first.description == second.description


def channel_pages(series: Any) -> int:
    """How many pages hold one channel each."""
    if series.keyframe.samplesperpixel > 1:
        return 1
    return int(dict(zip(series.axes, series.shape, strict=True)).get("C", 1))


def _area(image: Any) -> int:
    return int(image.keyframe.imagewidth * image.keyframe.imagelength)


def _is_photo(image: Any) -> bool:
    page = image.keyframe
    names = [image.name, page.tags.valueof("PageName", ""), page.description.split("|")[0][:200]]
    # For Aperio tifffile names the images by their place, which is wrong without a thumbnail.
    if image.kind == "svs":
        names = names[1:]
    return bool(page.subfiletype & MACRO_SUBFILE) or any(map(NOT_THE_SLIDE.search, names))


def _check_one_plane(series: Any) -> None:
    samples = series.keyframe.samplesperpixel * channel_pages(series)
    planes = math.prod(series.shape) // (_area(series) * samples)
    if planes > 1:
        raise SlideError(f"it is a stack of {planes} images; save one plane of it")


def _is_level(image: Any, base: Any) -> bool:
    page, full = image.keyframe, base.keyframe
    if _area(image) >= _area(base) or _storage(image) != _storage(base):
        return False
    size, full_size = (page.imagewidth, page.imagelength), (full.imagewidth, full.imagelength)
    if whole_factor(full_size, size):
        return True
    # A level that was padded to whole tiles has no scale that its size could tell.
    if not page.is_tiled or not (size[0] % page.tilewidth or size[1] % page.tilelength):
        return False
    return bool(abs(size[0] * full_size[1] - size[1] * full_size[0]) <= sum(full_size))


def _storage(image: Any) -> tuple[object, ...]:
    page = image.keyframe
    return page.is_tiled, page.dtype, page.samplesperpixel, len(image)


def _is_scan(image: Any, base: Any, declared: bool) -> bool:
    """Too large to be an unnamed label or macro, so that leaving it out would lose tissue."""
    page = image.keyframe
    if page.is_reduced or page.is_mask or page.is_tiled != base.keyframe.is_tiled:
        return False
    is_large = max(page.imagewidth, page.imagelength) > LARGEST_PHOTO_PX
    return is_large or 2 * _area(image) >= _area(base) or (declared and len(image.levels) > 1)
