"""Decides which pixel size to believe. Every area rests on it, so it is never guessed."""

import math
from collections.abc import Sequence

from wsiseg.errors import SlideError
from wsiseg.slides.source import Header

PLAUSIBLE_MPP = (0.08, 40.0)
MAMMOGRAM_MPP = (20.0, 250.0)
# What a user may state: wider, for thumbnails and unusual optics.
STATED_MPP = (0.01, 1000.0)
# Objective power times µm/px is about 10 on most scanners and 2.4 on the finest,
# so a figure off by ten stands out.
PLAUSIBLE_POWER_TIMES_MPP = (2.0, 45.0)
PRINT_DPI = (
    *(700, 720, 800, 900, 960, 1000, 1200, 1440, 1500, 1600, 1800, 2000, 2400, 2880),
    *(3000, 3200, 3600, 4000, 4800, 5000, 6000, 6400, 7200, 9600),
)
# Those that would pass for a mammogram's pixel size.
PAGE_DPI = (
    110,
    120,
    144,
    150,
    160,
    180,
    192,
    200,
    220,
    240,
    250,
    288,
    300,
    350,
    360,
    400,
    500,
    600,
)
UM_PER_UNIT = {
    **dict.fromkeys(["nm", "nanometer"], 1e-3),
    **dict.fromkeys(["µm", "μm", "\\u00B5m", "um", "micron", "microns", "micrometer"], 1.0),
    **dict.fromkeys(["mm", "millimeter"], 1e3),
    **dict.fromkeys(["cm", "centimeter"], 1e4),
    **dict.fromkeys(["m", "meter"], 1e6),
    **dict.fromkeys(["in", "inch"], 25_400.0),
}


def micrometres(sizes: Sequence[float], units: Sequence[str]) -> tuple[float, float] | None:
    """An (x, y) pair of lengths in µm, or None if their unit is no length."""
    if not all(unit in UM_PER_UNIT for unit in units):
        return None
    return sizes[0] * UM_PER_UNIT[units[0]], sizes[1] * UM_PER_UNIT[units[1]]


def doubt_about(header: Header) -> str | None:
    """Why the file's pixel size cannot be used, if it cannot."""
    if header.mpp is None:
        return header.mpp_doubt or "the file states no pixel size"
    x, y = header.mpp
    size = f"{x:.5g}" if x == y else f"{x:.5g} x {y:.5g}"
    found = f"the file's pixel size, {size} µm/px ({header.mpp_source}), is implausible"
    is_film = header.imaging == "X-ray" or (header.imaging == "greyscale" and x > PLAUSIBLE_MPP[1])
    kind, (low, high) = ("mammograms", MAMMOGRAM_MPP) if is_film else ("slides", PLAUSIBLE_MPP)
    if not (low <= x <= high and low <= y <= high):
        return f"{found}: {kind} have {low:g} to {high:g}"
    if not 1 / 3 <= x / y <= 3:
        return f"{found}: pixels are not that far from square"
    if header.mpp_is_placeholder:
        return f"{found}: one pixel per unit is what programs write when they do not know"
    if header.imaging != "X-ray" and _is_print_resolution(UM_PER_UNIT["inch"] / x):
        return f"{found}: it is a print resolution"
    low, high = PLAUSIBLE_POWER_TIMES_MPP
    if header.magnification and not low <= header.magnification * x <= high:
        return f"{found} for its {header.magnification:g}x objective"
    return None


def _is_print_resolution(dpi: float) -> bool:
    # PNG and BMP round to whole pixels per metre.
    return any(math.isclose(dpi, it, rel_tol=2e-5, abs_tol=0.013) for it in PAGE_DPI + PRINT_DPI)


def choose_pixel_size(
    header: Header, stated: float | None, fallback: float | None
) -> tuple[tuple[float, float] | None, str]:
    """The (x, y) µm/px and where it came from, or None and why there is none.

    `fallback` only replaces a doubtful figure.
    """
    doubt = doubt_about(header)
    if stated is None and doubt:
        stated = fallback
    if stated is not None:
        if not STATED_MPP[0] <= stated <= STATED_MPP[1]:
            low, high = STATED_MPP
            raise SlideError(f"--mpp {stated:g} is outside {low:g} to {high:g} µm/px")
        return (stated, stated), "stated by the user"
    return (None, doubt) if doubt else (header.mpp, header.mpp_source)
