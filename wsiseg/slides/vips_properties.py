"""What libvips notes beside a DeepZoom slide's tiles, and how much of it still holds.

It copies the scan's fields unchanged when an image is resized or taken from a coarser level.
"""

import base64
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

from wsiseg.slides.source import Header, whole_factor

PROPERTIES_FILE = "vips-properties.xml"
Size = tuple[int, int]


def with_properties(header: Header, folder: Path) -> Header:
    """The header with the pixel size, objective and colour profile that the folder states."""
    if not (path := folder / PROPERTIES_FILE).is_file():
        return header
    try:
        entries = ElementTree.parse(path).iterfind(".//{*}property")
        stated = {it.findtext("{*}name", ""): it.findtext("{*}value", "") for it in entries}
        profile = base64.b64decode(stated.get("icc-profile-data", "")) or None
        return _with_pixel_size(replace(header, icc_profile=profile), stated)
    except ElementTree.ParseError, ValueError:
        return replace(header, mpp_doubt=f"its {PROPERTIES_FILE} is damaged")


def _with_pixel_size(header: Header, stated: dict[str, str]) -> Header:
    size = header.levels[0].width, header.levels[0].height
    if (noted := _size(stated, "")) and noted != size:
        return _doubted(header, noted)
    if "openslide.mpp-x" not in stated:
        x, y = (float(stated.get(name, 0)) for name in ("xres", "yres"))
        # They count pixels per millimetre, and are 1 where libvips knows nothing.
        if min(x, y) <= 0 or x == 1:
            return header
        return replace(header, mpp=(1000 / x, 1000 / y), mpp_source=f"xres in {PROPERTIES_FILE}")
    level = f"openslide.level[{stated.get('slide-level', 0)}]."
    scan = _size(stated, level) or size
    full = _size(stated, "openslide.level[0].") or scan
    by = whole_factor(full, scan) or max(full) / max(1, *scan)
    x = float(stated["openslide.mpp-x"]) * by
    y = float(stated.get("openslide.mpp-y", stated["openslide.mpp-x"])) * by
    # Cropping to the scanned area and turning by a right angle keep the pixels as they were.
    kept = [scan, _size(stated, "openslide.bounds-")] if by == 1 else [scan]
    if size not in kept and size[::-1] not in kept:
        return _doubted(header, scan)
    return replace(
        header,
        mpp=(x, y) if size in kept else (y, x),
        mpp_source=f"OpenSlide's field in {PROPERTIES_FILE}",
        magnification=float(stated.get("openslide.objective-power", 0)) / by or None,
    )


def _size(stated: dict[str, str], prefix: str) -> Size | None:
    width, height = (stated.get(prefix + side) for side in ("width", "height"))
    return (int(width), int(height)) if width and height else None


def _doubted(header: Header, other: Size) -> Header:
    own = header.levels[0]
    doubt = (
        f"its {PROPERTIES_FILE} describes an image of {other[0]:,} x {other[1]:,} px, not "
        f"{own.width:,} x {own.height:,}, so it may have been resized"
    )
    return replace(header, mpp_doubt=doubt)
