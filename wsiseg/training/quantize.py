"""`model quantize`: a model folder's int8 graph, calibrated and checked on unlabelled slides."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from wsiseg.batch.inputs import gather_slides, given_inputs, is_one_slide
from wsiseg.batch.slide_list import SlideInput
from wsiseg.errors import SlideError, UsageError
from wsiseg.geometry import Array, Region
from wsiseg.methods.inference import window_probabilities
from wsiseg.methods.network import most_probable
from wsiseg.methods.tissue.detection import LIKELY
from wsiseg.methods.tissue.detector import load_detector
from wsiseg.models.card import Card, PrecisionCheck
from wsiseg.models.cpu import CpuRuntime, has_bf16
from wsiseg.models.familiarity import Familiarity, save_familiarity
from wsiseg.models.folder import BUNDLED, Model, load_model, write_card
from wsiseg.results.result import overview_grid
from wsiseg.slides.location import Location
from wsiseg.slides.opening import open_at
from wsiseg.stains import USUAL_GLASS, estimate_stains, glass_colour, normalise_stains
from wsiseg.training.guard import carried_over
from wsiseg.training.int8 import CALIBRATION_WINDOWS, compare_objects, judge_int8, write_int8

# Below this share of the pixels, a class's Dice is mostly chance.
LEAST_JUDGED_SHARE = 0.01
OVERVIEW_MPP = 8.0
CHECKED_TILES = 240
LEAST_COSINE = 0.999


def add_int8(
    model: str | Path, calibrate: str | Path | Sequence[str | Path], mpp: float | None = None
) -> Model:
    """Some of the windows calibrate, and the others check. If int8 fails, bf16 is tried."""
    loaded = load_model(model)
    if BUNDLED in loaded.folder.parents:
        raise UsageError(f"{loaded.name} is bundled, and is quantised already")
    card, windows = loaded.card, _windows(given_inputs(calibrate, None, Path()), loaded.card, mpp)
    step = max(2, len(windows) // CALIBRATION_WINDOWS)
    unseen = [window for number, window in enumerate(windows) if number % step]
    with TemporaryDirectory(dir=loaded.folder, prefix=".") as scratch:
        graph = Path(scratch, "int8.onnx")
        write_int8(loaded.graph("fp32"), card, windows[::step], graph)
        fp32, int8 = CpuRuntime(loaded.graph("fp32"), card), CpuRuntime(graph, card)
        compare = {"semantic": _check, "instances": compare_objects}.get(card.kind, _check_tiles)
        check = compare(fp32, int8, card, unseen)
        if not check.passed and loaded.has_checked_int8:
            raise UsageError(f"the new int8 graph failed ({check}), so the earlier one is kept")
        write_card(loaded.folder, card.model_copy(update={"int8_check": None}))
        graph.replace(loaded.graph("int8"))
    if file := loaded.familiarity_file:
        own = Familiarity.load(file, "fp32")
        save_familiarity(file, {"fp32": own, "int8": carried_over(own, fp32, int8, windows)})
    checks = {"int8_check": check}
    if not check.passed and has_bf16():
        bf16 = CpuRuntime(loaded.graph("fp32"), card, in_bf16=True)
        checks["bf16_check"] = compare(fp32, bf16, card, unseen)
    write_card(loaded.folder, card.model_copy(update=checks))
    return load_model(loaded.folder)


def _check(fp32: CpuRuntime, int8: CpuRuntime, card: Card, windows: list[Array]) -> PrecisionCheck:
    """fp32's probabilities stand in for the truth, so a flipped toss-up costs next to nothing."""
    labels: list[list[Array]] = [[], []]
    # For each graph and class: what its labels share with that truth, their area, and the truth's.
    sums = []
    for window in windows:
        answers = [window_probabilities(each, card, window) for each in (fp32, int8)]
        truth = answers[0]
        for own, answer in zip(labels, answers, strict=True):
            own.append(most_probable(answer))
            found = own[-1] == np.arange(len(truth))[:, None, None]
            sums.append([each.sum((1, 2), float) for each in (truth * found, found, truth)])
    shared, found, true = np.reshape(sums, (len(windows), 2, 3, -1)).sum(axis=0).swapaxes(0, 1)
    exact, quick = map(np.stack, labels)
    judged = np.flatnonzero(found.max(axis=0)[1:] >= LEAST_JUDGED_SHARE * exact.size) + 1
    if not len(judged):
        raise UsageError(
            "the model finds almost only background on these slides, so int8 cannot be checked; "
            "calibrate on slides that hold what it segments"
        )
    dices = 2 * shared[:, judged] / (found + true)[:, judged]
    return judge_int8(exact, quick, float(np.abs(dices[0] - dices[1]).max()))


def _check_tiles(
    fp32: CpuRuntime, int8: CpuRuntime, card: Card, tiles: list[Array]
) -> PrecisionCheck:
    [name] = card.output_names
    exact, quick = (each.run(np.stack(tiles))[name][..., 0, 0] for each in (fp32, int8))
    if card.kind == "classifier":
        agreement = float(np.mean(exact.argmax(axis=1) == quick.argmax(axis=1)))
        return PrecisionCheck(tile_agreement=round(agreement, 5), passed=agreement == 1)
    lengths = np.linalg.norm(exact, axis=1) * np.linalg.norm(quick, axis=1)
    least = float(np.min((exact * quick).sum(axis=1) / lengths.clip(1e-12)))
    return PrecisionCheck(least_cosine=round(least, 5), passed=least >= LEAST_COSINE)


def _windows(paths: list[SlideInput], card: Card, mpp: float | None) -> list[Array]:
    slides, rng = gather_slides(paths, Path()), np.random.default_rng(0)
    wanted = CALIBRATION_WINDOWS + (
        CALIBRATION_WINDOWS if card.kind in ("semantic", "instances") else CHECKED_TILES
    )
    chosen = [slides[index] for index in rng.permutation(len(slides))[:wanted]]
    windows = []
    for each in chosen:
        stated = each.mpp or (mpp if is_one_slide(paths, slides) else None)
        try:
            windows += _on_tissue(each.path, stated, mpp, card, -(-wanted // len(chosen)))
        except SlideError as error:
            raise UsageError(f"{each.path}: {error}") from error
    if len(windows) < 2:
        raise UsageError("the calibration slides hold less than two windows of tissue")
    return windows


def _on_tissue(
    path: Location, stated: float | None, fallback: float | None, card: Card, count: int
) -> list[Array]:
    with open_at(path, stated, fallback) as slide:
        grid, side = slide.grid(max(overview_grid(slide.frame).mpp, OVERVIEW_MPP)), card.window_px
        overview = slide.read(grid.region, grid.mpp)
        glass = glass_colour(overview) or USUAL_GLASS
        tissue = load_detector().chances(overview, grid.mpp, glass)[0] > LIKELY
        spots = np.argwhere(tissue) * grid.mpp / card.mpp
        corners, amounts = np.unique(spots // side * side, axis=0, return_counts=True)
        # A sliver of tissue would calibrate on glass.
        corners = np.random.default_rng(0).permutation(
            corners[2 * amounts >= amounts.max(initial=0)]
        )
        places = [Region(int(x), int(y), side, side) for y, x in corners[:count]]
        windows = [slide.read(place, card.mpp) for place in places]
    if card.normalise_stains and windows:
        stains = estimate_stains(np.stack(windows), glass)
        return [normalise_stains(window, stains) for window in windows]
    return windows
