"""Data with one label for a whole file: folders of classed tiles, and whole slides."""

from collections.abc import Mapping
from pathlib import Path

from wsiseg.datasets.files import by_stem
from wsiseg.datasets.labelled import Dataset, Example, TilePlace, Truth, Uniform
from wsiseg.datasets.outlined import Outlined, small_on_top
from wsiseg.errors import UsageError
from wsiseg.models.card import tumour_names
from wsiseg.slides.annotations import ANNOTATION_SUFFIXES, read_annotations, without_holes
from wsiseg.slides.formats import READ_SUFFIXES


def load_tiles(folder: Path) -> Dataset:
    """A folder for each class, named after it."""
    parts = sorted(path for path in folder.glob("*/") if not path.name.startswith((".", "__")))
    if not parts:
        raise UsageError(f"{folder} needs a folder of tiles for each class")
    examples = [
        Example(tile.stem, tile.stem, tile, Uniform(label), None, part.name, TilePlace("", 0, 0))
        for label, part in enumerate(parts)
        for tile in by_stem(part, READ_SUFFIXES).values()
    ]
    classes = tuple(part.name for part in parts)
    return Dataset(
        f"the tiles in {folder.resolve().name}", classes, tumour_names(("", *classes)), examples
    )


def load_slides(
    folder: Path, label: str, files: Mapping[str, float | None], outlines: Path | None
) -> Dataset:
    """Slides that are `label` everywhere but inside their outlines, if they have any.

    `files` picks slides by their paths within the folder, each with the µm/px to take if it states
    none. Outlines lie in `outlines` as the slides do in `folder`.
    """
    if not files:
        found = by_stem(folder, READ_SUFFIXES).values()
        files = dict.fromkeys(path.relative_to(folder).as_posix() for path in found)
    classes, examples, used = [label], [], set()
    for file, mpp in files.items():
        name = Path(file).with_suffix("").as_posix()
        truth: Truth = Uniform(0)
        beside = (outlines / f"{name}{suffix}" for suffix in ANNOTATION_SUFFIXES if outlines)
        if path := next(filter(Path.is_file, beside), None):
            drawn = without_holes(read_annotations(path))
            classes += sorted({each.name for each in drawn} - set(classes))
            areas = [(classes.index(each.name), each.area) for each in drawn]
            truth = Outlined(path, small_on_top(areas))
            used.add(path)
        examples.append(Example(name, name, folder / file, truth, mpp))
    if outlines and not used:
        raise UsageError(f"{outlines} holds no outlines named after one of the slides")
    return Dataset(f"the slides in {folder.resolve().name}", tuple(classes), (), examples)
