"""The first look at a slide: is it what the methods need, and where is its tissue?"""

import hashlib
import io
from functools import lru_cache

import cv2
import numpy as np
import simplejpeg

from wsiseg import stains
from wsiseg.engine.job import SlideJob
from wsiseg.engine.suitability import NOT_BRIGHTFIELD, check_fine_enough, check_glass, not_colour
from wsiseg.errors import SlideError, UnsuitedSlide
from wsiseg.geometry import Array, Colour, Grid
from wsiseg.methods.base import Survey
from wsiseg.methods.tissue.detection import EDGE_CONTRAST, SMALLEST_PIECE_UM2
from wsiseg.methods.tissue.method import halved_towards
from wsiseg.results.files import write_whole
from wsiseg.results.result import OVERVIEW_FILE, overview_grid
from wsiseg.slides.frame import Frame
from wsiseg.slides.samples import stretched

SURVEY_MPP = 8.0
SURVEY_MOST_PX = 16_000_000
# A handful of pixels would blur a small picture to grey, and show neither tissue nor its stain.
SURVEY_LEAST_PX = 1_000
SURVEY_FILE = "survey.npz"
SHOWN_AROUND_BREAST_UM = 2500


def survey_grid(frame: Frame) -> Grid:
    grid = frame.grid(halved_towards(frame.mpp, SURVEY_MPP))
    while grid.region.area > SURVEY_MOST_PX:
        grid = grid.at(2 * grid.mpp)
    while grid.region.area < SURVEY_LEAST_PX and grid.mpp > frame.mpp:
        grid = grid.at(grid.mpp / 2)
    return grid


def survey_slide(job: SlideJob) -> tuple[Survey, Array]:
    """The survey and the pixels that it saw. Raises SlideError for a slide of the wrong kind."""
    frame = job.slide.frame
    grid = survey_grid(frame)
    if job.reads_grey:
        return _survey_film(job, grid)
    rgb, unreadable = job.read(grid.region, grid.mpp)
    if unreadable and grid.mask_of(unreadable, grid.region).all():
        raise SlideError(f"none of its tiles can be read ({next(iter(unreadable.values()))})")
    if job.takes_whole_field:
        field = np.ones(grid.region.shape, bool)
        return Survey(frame, grid, stains.USUAL_GLASS, field, ~field, (*sorted(unreadable),)), rgb
    glass = _brightfield_glass(job, rgb)
    check_fine_enough(job)
    tissue, lumens = job.tissue.rough(rgb, frame, grid, glass)
    needing = [method.name for method in job.methods if method.needs_h_and_e]
    stained = tissue
    if not tissue.any() and grid.width_um * grid.height_um < SMALLEST_PIECE_UM2:
        # Too small to hold a piece of tissue, so it is judged by whatever it shows.
        stained = stains.channel_extremes(rgb)[0] < min(glass) - EDGE_CONTRAST[1]
    if needing and stained.any() and not stains.has_eosin(rgb, glass, stained):
        raise UnsuitedSlide(
            "its tissue shows no eosin, so it is an immunostain or another stain; "
            f"{needing[0]} needs H&E",
            tuple(needing),
        )
    if unreadable:  # What no level shows may be tissue, and must not pass for glass.
        unseen = grid.mask_of(unreadable, grid.region)
        tissue, lumens = tissue | unseen, lumens | unseen
    return Survey(frame, grid, glass, tissue, lumens, tuple(sorted(unreadable))), rgb


def _survey_film(job: SlideJob, grid: Grid) -> tuple[Survey, Array]:
    """A film is judged as a whole, so a hole in it would spoil the rest too."""
    job.tissue.working_mpp(job.slide.frame)
    grey, unreadable = job.read(grid.region, grid.mpp, is_grey=True)
    if unreadable:
        raise SlideError(f"a part of it is unreadable ({next(iter(unreadable.values()))})")
    frame, air = job.slide.frame, (0, 0, 0)
    tissue, lumens = job.tissue.rough(grey, frame, grid, air)
    shown = stretched(grey, grey.min(), grey.max())
    # A film's label may bear the patient's name, and the overview goes into the report.
    side = 2 * round(SHOWN_AROUND_BREAST_UM / grid.mpp) + 1
    is_near = cv2.boxFilter(tissue.view(np.uint8), -1, (side, side), normalize=False)
    return Survey(frame, grid, air, tissue, lumens, ()), cv2.copyTo(shown, is_near)


def _brightfield_glass(job: SlideJob, rgb: Array) -> Colour:
    if stains.is_greyscale(rgb):
        raise not_colour(job, "greyscale")
    glass = stains.glass_colour(rgb)
    if stains.is_dark_field(rgb, has_glass=glass is not None):
        raise SlideError(NOT_BRIGHTFIELD.format("a fluorescence or other dark-field image"))
    check_glass(rgb)
    return glass or stains.USUAL_GLASS


def save_survey(job: SlideJob, survey: Survey, rgb: Array) -> None:
    job.work.mkdir(parents=True, exist_ok=True)
    packed = io.BytesIO()
    masks = np.packbits([survey.tissue, survey.lumens])
    np.savez_compressed(packed, masks=masks, glass=survey.glass, unreadable=survey.unreadable)
    write_whole(job.work / SURVEY_FILE, packed.getvalue())
    grid = overview_grid(survey.frame)
    if grid.mpp < survey.grid.mpp:
        rgb = job.read(grid.region, grid.mpp)[0]
    else:
        rgb = cv2.resize(rgb, grid.region.shape[::-1], interpolation=cv2.INTER_AREA)
    write_whole(job.work / OVERVIEW_FILE, simplejpeg.encode_jpeg(rgb, 90))


@lru_cache(maxsize=2)
def load_survey(job: SlideJob) -> Survey:
    frame = job.slide.frame
    grid = survey_grid(frame)
    with np.load(job.work / SURVEY_FILE) as stored:
        masks = np.unpackbits(stored["masks"], count=2 * grid.region.area).view(bool)
        tissue, lumens = masks.reshape(2, *grid.region.shape)
        unreadable = tuple(tuple(box) for box in stored["unreadable"].tolist())
        return Survey(frame, grid, tuple(stored["glass"].tolist()), tissue, lumens, unreadable)


def survey_digest(survey: Survey) -> str:
    masks = np.packbits([survey.tissue, survey.lumens]).tobytes()
    return hashlib.sha256(masks + repr((survey.glass, survey.unreadable)).encode()).hexdigest()
