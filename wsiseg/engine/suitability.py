"""Whether an image is of the kind that the methods need, as far as its header can tell."""

import numpy as np

from wsiseg.engine.job import SlideJob
from wsiseg.errors import SlideError
from wsiseg.results.result import overview_grid
from wsiseg.stains import channel_extremes

NOT_BRIGHTFIELD = "it is {}, and wsiseg's tissue detection and models need colour brightfield"
FOR_MAMMOGRAMS = "; a mammogram takes --method calcifications"
KINDS = {
    "colour": "a colour image",
    "greyscale": "a greyscale image",
    "fluorescence": "a fluorescence image",
    "X-ray": "a greyscale X-ray image",
}
# A grey picture that was saved as RGB may have a coloured mark on it, or JPEG's tints.
COLOURED_SHARE = 0.002
COLOURED_LEVELS = 12


def check_suitable(job: SlideJob) -> None:
    """The wrong kind of image is named before a missing pixel size, which would not mend it."""
    slide = job.slide
    imaging = slide.header.imaging
    if job.reads_grey:
        if imaging == "fluorescence" or (imaging == "colour" and _shows_colour(job)):
            needing = job.methods[0].name
            raise SlideError(f"it is {KINDS[imaging]}, and {needing} needs a greyscale mammogram")
    elif imaging != "colour" and not (imaging == "greyscale" and job.takes_whole_field):
        advice = FOR_MAMMOGRAMS + ("" if slide.frame.has_scale else " and --mpp")
        raise SlideError(
            NOT_BRIGHTFIELD.format(KINDS[imaging]) + advice * (imaging != "fluorescence")
        )
    if not job.takes_whole_field:
        slide.check_scale()


def _shows_colour(job: SlideJob) -> bool:
    grid = overview_grid(job.slide.frame)
    darkest, brightest = channel_extremes(job.read(grid.region, grid.mpp)[0])
    return bool(np.mean(brightest - darkest > COLOURED_LEVELS) > COLOURED_SHARE)
