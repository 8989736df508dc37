"""Finds the slide and its levels among the images of a TIFF."""

import math
from typing import Any
from xml.etree import ElementTree

import tifffile

from wsiseg.errors import SlideError
from wsiseg.slides.source import LARGEST_PHOTO_PX, NOT_THE_SLIDE, whole_factor

MACRO_SUBFILE = 8
LEICA_MACRO_FACTOR = 5


def find_levels(file: tifffile.TiffFile) -> list[Any]:
    """A tifffile series for each level, finest first.

    Label and macro images can show the patient's name and are never among them.
    """
    if _has_copied_shape(file):
        file.is_shaped = False  # type: ignore[attr-defined]
    # Elsewhere tifffile guesses the pyramids, and may take a label for a level.
    declared = file.series[0].kind in ("ome", "qpi", "scn", "bif")
    images = [level for each in file.series for level in each.levels[: 1 if declared else None]]
    if len(images) > 1:
        images = [image for image in images if not _is_photo(image)]
    if not images:
        raise SlideError("it holds only label, macro or thumbnail images")
    images.sort(key=lambda image: (image.keyframe.is_tiled, _area(image)), reverse=True)
    base, *others = images
    _check_one_plane(base)
    levels = base.levels if declared else [base, *(it for it in others if _is_level(it, base))]
    # One whose scale cannot be told is left out, and a finer one serves.
    levels = [it for it in levels if not _is_whole_tiles(it) or _size_if_known(it, base)]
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
    if image.kind == "scn":
        sizes = leica_pixel_sizes(image.parent)
        return sizes[page.index][0] > LEICA_MACRO_FACTOR * min(sizes.values())[0]
    return bool(page.subfiletype & MACRO_SUBFILE) or any(map(NOT_THE_SLIDE.search, names))


def _check_one_plane(series: Any) -> None:
    samples = series.keyframe.samplesperpixel * channel_pages(series)
    planes = math.prod(series.shape) // (_area(series) * samples)
    if planes > 1:
        raise SlideError(f"it is a stack of {planes} images; save one plane of it")


def _is_level(image: Any, base: Any) -> bool:
    if _area(image) >= _area(base) or _storage(image) != _storage(base):
        return False
    if _size_if_known(image, base):
        return True
    size, full = _size(image), _size(base)
    is_alike = abs(size[0] * full[1] - size[1] * full[0]) <= sum(full)
    return image.keyframe.is_tiled and is_alike and not _is_whole_tiles(image)


def _size(image: Any) -> tuple[int, int]:
    return image.keyframe.imagewidth, image.keyframe.imagelength


def _is_whole_tiles(image: Any) -> bool:
    page = image.keyframe
    return page.is_tiled and not (
        page.imagewidth % page.tilewidth or page.imagelength % page.tilelength
    )


def _size_if_known(image: Any, base: Any) -> tuple[int, int] | None:
    """Without its padding, if just one power of two gives a level that is padded to this size."""
    size, full, page = _size(image), _size(base), image.keyframe
    if not _is_whole_tiles(image) or size == full:
        return size if whole_factor(full, size) else None
    halved = {(-(-full[0] >> shift), -(-full[1] >> shift)) for shift in range(1, 12)}
    fitting = [
        (width, height)
        for width, height in halved
        if 0 <= size[0] - width < page.tilewidth and 0 <= size[1] - height < page.tilelength
    ]
    if len(fitting) == 1 and not whole_factor(full, size):
        return fitting[0]
    return size if whole_factor(full, size) else None


def true_size(image: Any, base: Any) -> dict[str, int]:
    width, height = _size_if_known(image, base) or _size(image)
    return {"width": width, "height": height}


def leica_pixel_sizes(file: tifffile.TiffFile) -> dict[int, tuple[float, float]]:
    """The (x, y) µm/px of each image of an SCN file, by the pages that hold it."""
    sizes: dict[int, tuple[float, float]] = {}
    for image in ElementTree.fromstring(file.pages.first.description).iterfind(".//{*}image"):
        view, pages = next(image.iterfind("{*}view")), image.findall(".//{*}dimension")
        x, y = (
            float(view.attrib[side]) / max(int(page.attrib[side]) for page in pages) / 1000
            for side in ("sizeX", "sizeY")
        )
        sizes |= {int(page.attrib["ifd"]): (x, y) for page in pages}
    return sizes


def _storage(image: Any) -> tuple[object, ...]:
    page = image.keyframe
    return page.is_tiled, page.dtype, page.samplesperpixel, len(image)


def _is_scan(image: Any, base: Any, declared: bool) -> bool:
    """Too large to be an unnamed label or macro, so that leaving it out would lose tissue."""
    page = image.keyframe
    if page.is_reduced or page.is_mask or page.is_tiled != base.keyframe.is_tiled:
        return False
    is_large = max(page.imagewidth, page.imagelength) > LARGEST_PHOTO_PX
    return (
        image.kind == "scn"
        or is_large
        or 2 * _area(image) >= _area(base)
        or (declared and len(image.levels) > 1)
    )
