"""Whether an image is of the kind that the methods need, before any work is done on it."""

import numpy as np

from wsiseg.engine.job import SlideJob
from wsiseg.errors import SlideError, UnsuitedSlide
from wsiseg.geometry import Array
from wsiseg.methods.registry import installed_methods
from wsiseg.results.result import overview_grid
from wsiseg.slides.source import Imaging
from wsiseg.stains import channel_extremes, flat_pixels, is_greyscale

NOT_BRIGHTFIELD = "it is {}, and wsiseg's tissue detection and models need colour brightfield"
KINDS = {
    "colour": "a colour image",
    "greyscale": "a greyscale image",
    "fluorescence": "a fluorescence image",
    "X-ray": "a greyscale X-ray image",
}
# A grey picture that was saved as RGB may have a coloured mark on it, or JPEG's tints.
COLOURED_SHARE = 0.002
COLOURED_LEVELS = 12
# No glass has a tint so strong, and no tissue is flat over so much of a slide.
IMPOSSIBLE_TINT, FLAT_SHARE = 90, 0.25


def check_suitable(job: SlideJob) -> None:
    """The wrong kind of image is named before a missing pixel size, which would not mend it."""
    slide = job.slide
    imaging = slide.header.imaging
    if job.reads_grey:
        if imaging == "fluorescence" or (imaging == "colour" and _shows_colour(job)):
            needing = job.methods[0].name
            raise SlideError(f"it is {KINDS[imaging]}, and {needing} needs a greyscale mammogram")
    elif imaging != "colour" and not (imaging == "greyscale" and job.takes_whole_field):
        raise not_colour(job, imaging)
    if not (slide.frame.has_scale or job.takes_whole_field):
        if not job.reads_grey and is_greyscale(_overview(job)):
            raise not_colour(job, "greyscale")
        slide.check_scale()


def check_fine_enough(job: SlideJob) -> None:
    for method in job.methods:
        try:
            method.working_mpp(job.slide.frame)
        except SlideError as error:
            raise UnsuitedSlide(str(error), (method.name,)) from error


def check_glass(overview: Array) -> None:
    flat, seen = flat_pixels(overview, most_gradient=3)
    darkest, brightest = channel_extremes(flat)
    tinted = flat[brightest - darkest > IMPOSSIBLE_TINT]
    if len(tinted) > max(FLAT_SHARE * seen, 0.5 * np.count_nonzero(darkest < 252)):
        colour = tuple(np.median(tinted, axis=0).astype(int).tolist())
        raise SlideError(
            f"its glass has the impossible colour {colour}, so the file misstates its colour "
            "space; convert it again from the original"
        )


def not_colour(job: SlideJob, imaging: Imaging) -> SlideError:
    message = NOT_BRIGHTFIELD.format(KINDS[imaging])
    if imaging != "fluorescence":
        for_films = [method.name for method in installed_methods() if method.accepts == "X-ray"]
        message += f"; a mammogram takes --method {' or '.join(for_films)}"
        message += "" if job.slide.frame.has_scale else " and --mpp"
    return SlideError(message)


def _overview(job: SlideJob) -> Array:
    grid = overview_grid(job.slide.frame)
    return job.read(grid.region, grid.mpp)[0]


def _shows_colour(job: SlideJob) -> bool:
    darkest, brightest = channel_extremes(_overview(job))
    return bool(np.mean(brightest - darkest > COLOURED_LEVELS) > COLOURED_SHARE)
