"""Each benchmark's rules: from one image and its answer to a tally, and from tallies to figures."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from wsiseg.datasets.catalogue import Kind
from wsiseg.datasets.labelled import IGNORE, Dataset, Example
from wsiseg.errors import UsageError
from wsiseg.evaluation import metrics
from wsiseg.evaluation.intervals import pooled
from wsiseg.evaluation.metrics import Tally
from wsiseg.evaluation.predictions import OBJECT_KINDS, Answer, connected
from wsiseg.geometry import Array
from wsiseg.measure.assessed import has_label

BAND_PX = 8_000_000
PARTED = "parted_"
MOST_OBJECT_PX = 100_000_000
# The figure that ranks the images, where it is not pixel Dice.
HEADLINES = {"glas": "object_dice", "crag": "object_dice", "monuseg": "aji", "paip": "jaccard"}


@dataclass(frozen=True)
class Rules:
    kind: Kind
    dataset: Dataset
    # Whether the answers tell tumour from other objects.
    is_graded: bool
    # Groups that neither truth nor answers hold anywhere, whose perfect score would say nothing.
    absent: tuple[str, ...] = ()

    @property
    def headline(self) -> str:
        return HEADLINES.get(self.kind, "pixel_dice")

    @property
    def groups(self) -> dict[str, list[int]]:
        """The sets of labels that get a Dice and a Jaccard, by the start of the figures' names."""
        classes = self.dataset.classes
        groups = {"pixel": [1] if self.kind == "paip" else list(range(1, len(classes)))}
        if self.is_graded and self.dataset.tumour_classes:
            groups["tumour"] = [classes.index(name) for name in self.dataset.tumour_classes]
        if self.kind == "folder":
            groups |= {f"class_{name}": [label] for label, name in enumerate(classes) if label}
        return groups

    def without_absent(self, total: Tally) -> Rules:
        empty = (n for n in self.groups if not total[f"{n}_true_px"] + total[f"{n}_found_px"])
        absent = [name for name in empty if name != "pixel"]
        return replace(self, absent=(*absent, *[PARTED] * (not total.get("unnumbered"))))

    def tally(self, example: Example, answer: Answer) -> Tally:
        """In bands of whole rows, which is how masks in strips are read without waste."""
        with example.open() as (slide, read_truth), answer.masks.open(slide.frame) as read_answer:
            grid, has_objects = slide.grid(), self.kind in OBJECT_KINDS
            whole = grid.region
            if has_objects and whole.area > MOST_OBJECT_PX:
                raise UsageError(f"{example.path}: objects are scored up to {MOST_OBJECT_PX:,} px")
            rows = whole.height if has_objects else max(1, BAND_PX // whole.width)
            bands = [
                self._band(*read_answer(grid, band), *read_truth(grid, band))
                for band in whole.split(whole.width, rows)
            ]
        tally = pooled(bands) | {"images": 1}
        return tally | _paip(tally, answer.burden) if self.kind == "paip" else tally

    def _band(
        self, found: Array, found_ids: Array | None, truth: Array, true_ids: Array | None
    ) -> Tally:
        tally: Tally = {}
        counts = truth != IGNORE
        for name, labels in self.groups.items():
            masks = has_label(found, labels) & counts, has_label(truth, labels)
            tally |= metrics.pixel_tally(name, *masks)
        if self.kind == "paip":
            tally["whole_px"] = int(np.count_nonzero(truth))
        if self.kind not in OBJECT_KINDS or true_ids is None:
            return tally
        found_ids = connected(found) if found_ids is None else found_ids
        if self.kind == "monuseg":
            dice = metrics.pixel_figures("pixel", tally)["pixel_dice"]
            return tally | {"dice": dice} | metrics.nuclei_scores(found_ids, true_ids)
        glands = parted = metrics.gland_tally(found_ids, true_ids)
        # A few of GlaS's masks give all their glands one id. The official rules take them so.
        is_unnumbered = glands["true_objects"] == 1 and connected(truth).max() > 1
        if is_unnumbered:
            parted = metrics.gland_tally(found_ids, connected(truth))
        tally["unnumbered"] = int(is_unnumbered)
        return tally | glands | {f"{PARTED}{name}": value for name, value in parted.items()}

    def figures(self, tally: Mapping[str, float]) -> dict[str, float]:
        means = ("paip_task1", "paip_task2", "jaccard", "burden_error", "aji", "pq", "dice")
        figures = {name: tally[name] / tally["images"] for name in means if name in tally}
        if "true_objects" in tally:
            figures |= metrics.gland_figures(tally)
        if PARTED not in self.absent:
            parted = {n.removeprefix(PARTED): v for n, v in tally.items() if n.startswith(PARTED)}
            figures |= {f"{PARTED}{n}": v for n, v in metrics.gland_figures(parted).items()}
        for name in (name for name in self.groups if name not in self.absent):
            figures |= metrics.pixel_figures(name, tally)
        return figures


def _paip(tally: Tally, burden: float | None) -> Tally:
    jaccard = metrics.pixel_figures("pixel", tally)["pixel_jaccard"]
    error = abs((burden or 0) - tally["pixel_true_px"] / (tally["whole_px"] or 1))
    task1, task2 = metrics.paip_scores(jaccard, error)
    scores = {"jaccard": jaccard, "paip_task1": task1}
    return scores if burden is None else scores | {"paip_task2": task2, "burden_error": error}
