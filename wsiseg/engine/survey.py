"""The first look at a slide: is it what the methods need, and where is its tissue?"""

import hashlib
import io
from collections.abc import Callable
from functools import cache, lru_cache, partial

import cv2
import numpy as np
import simplejpeg

from wsiseg import stains
from wsiseg.engine.job import SlideJob
from wsiseg.engine.suitability import NOT_BRIGHTFIELD, check_fine_enough, check_glass, not_colour
from wsiseg.errors import SlideError, UnsuitedSlide
from wsiseg.geometry import Array, BoxUm, Colour, Grid, Region
from wsiseg.methods.survey import Overview, Survey
from wsiseg.methods.tissue.detection import SMALLEST_PIECE_UM2
from wsiseg.methods.tissue.edge import EDGE_CONTRAST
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
# Decoded tiles: enough for one row of a network's windows, or of closer looks.
REMEMBERED_BYTES = 16 << 20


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
    read = _reader(job)
    rgb, unreadable = read(grid.region, grid.mpp)
    if unreadable and grid.mask_of(unreadable, grid.region).all():
        raise SlideError(f"none of its tiles can be read ({next(iter(unreadable.values()))})")
    if job.takes_whole_field:
        field = np.ones(grid.region.shape, bool)
        return Survey(frame, grid, stains.USUAL_GLASS, field, ~field, (*sorted(unreadable),)), rgb
    glass = _brightfield_glass(job, rgb)
    check_fine_enough(job)
    # The blocks will come upon any damage at higher power, and record it.
    overview = Overview(frame, grid, rgb, glass, lambda *part: read(*part)[0])
    tissue, lumens, artefacts = job.tissue.rough(overview)
    needing = [method.name for method in job.methods if method.accepts == "H&E"]
    stained = tissue if artefacts is None else tissue & (artefacts == 0)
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
    return Survey(frame, grid, glass, tissue, lumens, tuple(sorted(unreadable)), artefacts), rgb


def _reader(job: SlideJob) -> Callable[[Region, float], tuple[Array, dict[BoxUm, str]]]:
    """Closer looks at neighbouring parts need the same tiles, and the same strips most of all."""
    tiles = cache(partial(job.slide.remembering_tiles, most_bytes=REMEMBERED_BYTES))
    return lambda region, mpp: job.read(region, mpp, tiles(job.slide.best_level(mpp)))


def _survey_film(job: SlideJob, grid: Grid) -> tuple[Survey, Array]:
    """A film is judged as a whole, so a hole in it would spoil the rest too."""
    job.tissue.working_mpp(job.slide.frame)
    grey, unreadable = job.read(grid.region, grid.mpp, is_grey=True)
    if unreadable:
        raise SlideError(f"a part of it is unreadable ({next(iter(unreadable.values()))})")
    frame, air = job.slide.frame, (0, 0, 0)
    tissue, lumens, _ = job.tissue.rough(
        Overview(frame, grid, grey, air, lambda *part: job.read(*part)[0])
    )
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
    np.savez_compressed(
        packed, masks=_masks(survey), glass=survey.glass, unreadable=survey.unreadable
    )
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
        masks = np.unpackbits(stored["masks"], axis=1, count=grid.region.area)
        tissue, lumens, *bits = masks.reshape(-1, *grid.region.shape)
        artefacts = bits[0] | bits[1] << 1 if bits else None
        unreadable = tuple(tuple(box) for box in stored["unreadable"].tolist())
        glass = tuple(stored["glass"].tolist())
    return Survey(frame, grid, glass, tissue.view(bool), lumens.view(bool), unreadable, artefacts)


def _masks(survey: Survey) -> Array:
    """A row of bits for each mask, and two for the labels of artefacts if there are any."""
    planes = [survey.tissue, survey.lumens]
    if survey.artefacts is not None and survey.artefacts.any():
        planes += [survey.artefacts & 1, survey.artefacts & 2]
    return np.stack([np.packbits(plane) for plane in planes])


def survey_digest(survey: Survey) -> str:
    masks = _masks(survey).tobytes()
    return hashlib.sha256(masks + repr((survey.glass, survey.unreadable)).encode()).hexdigest()
