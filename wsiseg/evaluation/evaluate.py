"""`evaluate`: scores a model, a method or ready predictions under a benchmark's rules."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, TypedDict, Unpack, cast, get_args

from PIL import Image

from wsiseg.batch.entry import segment
from wsiseg.batch.selection import choose_methods
from wsiseg.batch.settings import load_settings
from wsiseg.datasets.catalogue import DataConfig, Kind, load_dataset
from wsiseg.datasets.labelled import Dataset, Example
from wsiseg.errors import SlideError, UsageError
from wsiseg.evaluation.ebhi import score_ebhi
from wsiseg.evaluation.kather import score_kather
from wsiseg.evaluation.mask_scores import score_masks
from wsiseg.evaluation.mias_scores import score_mias
from wsiseg.evaluation.outputs import (
    RESULTS_FOLDER,
    evaluating_into,
    require_evaluation_folder,
    write_outputs,
)
from wsiseg.evaluation.predictions import Answer, Stored, label_table, ready_answers
from wsiseg.evaluation.rules import Rules
from wsiseg.evaluation.slides import as_dataset, read_labelled_slides, score_slides
from wsiseg.methods.calcifications.method import Calcifications
from wsiseg.methods.network import NetworkMethod
from wsiseg.models.card import Card
from wsiseg.models.folder import load_model
from wsiseg.progress import OnProgress
from wsiseg.records import read_yaml, suggestion
from wsiseg.results.result import open_result

log = logging.getLogger(__name__)

SLIDES = "slides"
BENCHMARKS = [*get_args(Kind), SLIDES, "mias"]
FIELD_SCORERS = {"ebhi": score_ebhi, "kather": score_kather}
OFFICIAL_TEST_IMAGES = {"glas": 80, "crag": 40}
FIELDS_FOLDER = ".fields"
GLAND_KINDS = ("glas", "crag")


class Running(TypedDict, total=False):
    precision: str | None
    device: str | None
    tta: bool
    fast: bool
    workers: int | None


def evaluate(
    benchmark: str,
    data: str | Path,
    out: str | Path,
    *,
    model: str | Path | None = None,
    method: str | None = None,
    predictions: str | Path | None = None,
    mpp: float | None = None,
    classes: Sequence[str] = (),
    config: str | Path | None = None,
    include_trained: bool = False,
    split: Literal["train", "test"] = "test",
    patients: Sequence[str] = (),
    on_progress: OnProgress = lambda phase, share: None,
    **running: Unpack[Running],
) -> dict[str, Any]:
    """Score a model, a method or ready predictions under a benchmark's rules.

    Parameters
    ----------
    benchmark
        Such as `glas`, `paip`, `mias`, `folder` or `slides`.
    data
        The data set as it is distributed, or a list of labelled slides.
    out
        Gets `metrics.json`, `images.csv` and `index.html`.
    model, method, predictions
        What is scored. Give one.
    mpp
        For files that state no pixel size.
    classes, config
        What a folder's labels mean: their names, or a training file. For mias, a settings file.
    include_trained
        Also score the images that the model has seen.
    split, patients
        `train` with some patients scores those held out of training, and leaves the test unseen.
    on_progress
        Is given the phase, and its share that is done.
    **running
        As for `segment`, such as `precision="fp32"`.

    Returns
    -------
    dict
        The content of `metrics.json`.

    Examples
    --------
    >>> evaluate("glas", "GlaS", "scores", model="colon")["pixel_dice"]  # doctest: +SKIP
    """
    if benchmark not in BENCHMARKS:
        hint = suggestion(benchmark, BENCHMARKS)
        raise UsageError(f"there is no benchmark '{benchmark}'; {hint}")
    if sum(each is not None for each in (model, method, predictions)) != 1:
        raise UsageError("give exactly one of --model, --method and --predictions")
    require_evaluation_folder(out := Path(out))
    options: dict[str, Any] = {key: it for key, it in running.items() if it is not None}
    scored = f"predictions in {Path(predictions).name}" if predictions else None
    if benchmark == "mias":
        unused = {"classes": classes, "include_trained": include_trained, "patients": patients}
        _refuse_unused(options | unused | {"workers": None, "split": split != "test"}, "mias")
        if method != (None if predictions else Calcifications.name):
            raise UsageError(f"mias scores either --method {Calcifications.name} or --predictions")
        settings = load_settings(Path(config) if config else None, options | {"mpp": mpp})
        with evaluating_into(out):
            masks = Path(predictions) if predictions else None
            about, scores = score_mias(Path(data), masks, settings, on_progress)
            about = {"benchmark": benchmark, "scored": scored or method} | about
            return write_outputs(out, about, scores)
    if predictions:
        _refuse_unused(options | {"workers": None}, "ready predictions")
    kind, loaded = cast(Kind, benchmark), load_model(model) if model else None
    card, name = (loaded.card, loaded.name) if loaded else (None, str(method))
    if card and card.kind == "embedding":
        raise UsageError(f"{name} is an embedding, which has no labels to score")
    if card and card.kind == "classifier":
        raise UsageError(f"{name} classes tiles, and these benchmarks score pixels")
    if benchmark in (*FIELD_SCORERS, SLIDES) and not (card and card.tumour_classes):
        raise UsageError(f"{benchmark} needs a --model that has a tumour class")
    if benchmark == SLIDES:
        slides = read_labelled_slides(Path(data), mpp)
        dataset = as_dataset(slides, Path(data))
    else:
        legend = _legend(kind, classes, config, card)
        dataset = load_dataset(kind, Path(data), split, mpp or legend.mpp, legend)
    dataset = _of_patients(dataset, patients)
    seen = _seen_in_training(dataset, card)
    left_out = set() if include_trained else {each.path for each in seen}
    if not (examples := [each for each in dataset.examples if each.path not in left_out]):
        raise UsageError(
            f"{name} was trained on, or chosen on, every one of these images; "
            "give others, or --include-trained for a score that says nothing of new images"
        )
    options |= {"model": model, "method": method}
    with evaluating_into(out):
        if benchmark == SLIDES:
            scores = score_slides(slides, examples, out, options | {"on_progress": on_progress})
        elif kind in FIELD_SCORERS:
            settings = load_settings(None, options)
            network = cast(NetworkMethod, choose_methods(settings)[0])
            scores = FIELD_SCORERS[kind](dataset, examples, network, settings.workers, on_progress)
        else:
            if predictions is not None:
                answers = ready_answers(Path(predictions), kind, dataset, examples)
            else:
                table = label_table(card, dataset, kind, name)
                if kind in GLAND_KINDS:
                    options["regions"] = _whole_fields(examples, out / FIELDS_FOLDER)
                options["on_progress"] = on_progress
                results = _segmented(examples, out / RESULTS_FOLDER, options)
                answers = [_stored(results[it.path.resolve()], name, table) for it in examples]
            rules = Rules(kind, dataset, kind != "glas" or bool(card and card.tumour_classes))
            scores = score_masks(rules, examples, answers, on_progress)
        about = {
            "benchmark": benchmark,
            "data_set": dataset.description,
            "split": _split_name(kind, split, len(examples), bool(seen) and include_trained),
            "scored": scored or name,
            "images": len(examples),
            "images_seen_in_training": [each.name for each in seen],
        }
        return write_outputs(out, about, scores)


def _refuse_unused(options: dict[str, Any], by: str) -> None:
    if given := [name for name, value in options.items() if value]:
        raise UsageError(f"--{given[0].replace('_', '-')} has no meaning for {by}")


def _of_patients(dataset: Dataset, patients: Sequence[str]) -> Dataset:
    if unknown := set(patients) - {each.patient for each in dataset.examples}:
        raise UsageError(f"this split of {dataset.description} has no patient {min(unknown)}")
    chosen = [each for each in dataset.examples if not patients or each.patient in patients]
    return replace(dataset, examples=chosen)


def _legend(
    kind: Kind, classes: Sequence[str], config: str | Path | None, card: Card | None
) -> DataConfig:
    data = read_yaml(Path(config)).get("data") if config else {}
    if not isinstance(data, dict):
        raise UsageError(f"{config} has no `data` section")
    values = {"kind": kind} | data
    if classes:
        values["classes"] = classes
    elif card and "classes" not in values:
        values |= {"classes": card.classes, "tumour_classes": card.tumour_classes}
    return DataConfig.checked(values, config or "--classes")


def _seen_in_training(dataset: Dataset, card: Card | None) -> list[Example]:
    if not (known := card and card.trained_on | card.held_out):
        return []
    seen = [each for each in dataset.examples if each.fingerprint() in known]
    if seen:
        log.info("%d of the images served to train this model or to choose it", len(seen))
    return seen


def _split_name(kind: Kind, split: str, count: int, holds_trained: bool) -> str:
    if holds_trained:
        return "not a test: it holds images that the model was trained on"
    if split == "train":
        return "not a test: images of the training split"
    official = OFFICIAL_TEST_IMAGES.get(kind)
    return f"{count} of the {official} official test images" if official else "local split"


def _whole_fields(examples: list[Example], folder: Path) -> Path:
    """Masks that make all of each image tissue. A lumen cut by its edge would pass for glass."""
    folder.mkdir(exist_ok=True)
    for example in examples:
        with example.open_slide() as slide:
            size = slide.frame.width_px, slide.frame.height_px
        Image.new("1", size, 1).save(folder / f"{example.path.name}.png")
    return folder


def _segmented(examples: list[Example], out: Path, options: dict[str, Any]) -> dict[Path, Path]:
    """Each image's result folder. A benchmark scores every pixel, familiar to the model or not."""
    with examples[0].open_slide() as first:
        # With one input, `mpp` would override the file's own.
        mpp = examples[0].mpp if len(examples) > 1 or first.mpp == examples[0].mpp else None
    paths = [each.path for each in examples]
    outcome = segment(paths, out, mpp=mpp, trust_model=True, overwrite=True, **options)
    # A doubtful lesion also makes an image `partial`, though all its pixels have labels.
    bad = [
        row
        for row in outcome.rows
        if row["status"] not in ("done", "partial") or row["unreadable_mm2"]
    ]
    if bad:
        raise SlideError(
            f"no score, since {len(bad)} of the images could not be segmented whole; "
            f"{bad[0]['slide']}: {bad[0]['reason']}"
        )
    return {Path(row["path"]).resolve(): out / row["slide"] for row in outcome.rows}


def _stored(folder: Path, name: str, table: Any) -> Answer:
    result = open_result(folder)
    answer = Answer(Stored(result, name, table))
    if not (figures := result.summary.models.get(name)):
        return answer
    share = figures.unfamiliar_mm2 and figures.unfamiliar_mm2 / (figures.tissue_mm2 or 1)
    return replace(answer, burden=figures.tumour_burden or 0, unfamiliar_share=share)
