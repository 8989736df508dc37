"""Wraps a network from elsewhere in a model folder."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from wsiseg.errors import UsageError, needing_extra
from wsiseg.geometry import Array
from wsiseg.models.card import TUMOUR_NAME, Card, tumour_names
from wsiseg.models.cpu import CpuRuntime
from wsiseg.models.folder import GRAPH_FILES, Model, load_model, write_card
from wsiseg.records import suggestion

SUM_TOLERANCE = 1e-3
H_AND_E = [(242, 242, 242), (230, 150, 195), (90, 50, 140), (200, 90, 150)]


def import_model(
    graph: str | Path,
    out: str | Path,
    *,
    mpp: float,
    window: int,
    stride: int,
    classes: Sequence[str],
    background: str | None = None,
    tumour_classes: Sequence[str] | None = None,
    tumour_bed_classes: Sequence[str] = (),
    mean: Sequence[float] = (0, 0, 0),
    std: Sequence[float] = (1, 1, 1),
    normalise_stains: bool = False,
    activation: str | None = None,
    crop: int = 0,
) -> Model:
    """`graph` is an ONNX file or a segmentation-models-pytorch folder.

    By default it takes float32 NCHW RGB in 0..1 and gives logits, its first class is the
    background, and a class named tumour or viable tumour is the tumour.
    """
    graph, out = Path(graph), Path(out)
    if not graph.exists():
        raise UsageError(f"{graph}: no such file")
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise UsageError(f"{out} is not empty; choose another folder")
    values = _background_first(classes, background)
    values |= {
        "tumour_classes": (
            tumour_names(values["classes"]) if tumour_classes is None else tumour_classes
        ),
        "tumour_bed_classes": tumour_bed_classes,
        **{"mpp": mpp, "window_px": window, "stride_px": stride, "crop_px": crop},
        **{"mean": mean, "std": std, "normalise_stains": normalise_stains},
    }
    card = Card.checked(values | {"activation": activation or "softmax"}, graph)
    with TemporaryDirectory() as scratch:
        # Checked apart from its neighbours, so that weights kept in another file are missed now.
        copy = Path(scratch, graph.name)
        if graph.is_dir():
            with needing_extra("train"):
                from wsiseg.models.smp_folder import read_smp_folder
            traced, saved_with = read_smp_folder(graph, window)
            copy.write_bytes(traced.SerializeToString())
            card = card.model_copy(update={"activation": activation or saved_with})
        else:
            shutil.copyfile(graph, copy)
        _check_activation(copy, card, gives_logits=graph.is_dir())
        out.mkdir(parents=True, exist_ok=True)
        shutil.move(copy, out / GRAPH_FILES["fp32"])
    write_card(out, card)
    return load_model(out)


def _background_first(classes: Sequence[str], background: str | None) -> dict[str, Any]:
    if len(classes) < 2:
        raise UsageError("name at least two classes, the background among them")
    if background is None:
        background = next((n for n in classes if n.lower() == "background"), classes[0])
        if TUMOUR_NAME.fullmatch(background):
            raise UsageError(f"'{background}' comes first; say which class is the --background")
    if background not in classes:
        raise UsageError(f"there is no class '{background}'; {suggestion(background, [*classes])}")
    order = sorted(range(len(classes)), key=lambda channel: classes[channel] != background)
    return {"classes": [classes[n] for n in order], "channels": order if order[0] else None}


def _check_activation(graph: Path, card: Card, gives_logits: bool) -> None:
    """A second softmax flattens the probabilities, and a second sigmoid labels everything."""
    CpuRuntime(graph, card)
    if gives_logits and card.activation != "none":
        return
    raw = CpuRuntime(graph, card.model_copy(update={"activation": "none"}))
    answer = raw.run(_test_pictures(card.window_px))["probabilities"]
    if not np.isfinite(answer).all():
        raise UsageError("the graph gives values that are no numbers; check --mean and --std")
    for axis, name in ((2, "height"), (3, "width")):
        for each in (answer[:, 1:], np.exp(answer[:, 1:].clip(max=1))):
            if each.min() >= 0 and _sums_to_one(each, axis):
                raise UsageError(f"the graph's softmax runs along the {name}, not over the classes")
    in_range = answer.min() >= -SUM_TOLERANCE and answer.max() <= 1 + SUM_TOLERANCE
    if card.activation == "none" and not in_range:
        raise UsageError("the graph gives values outside 0..1; use --activation softmax or sigmoid")
    if card.activation != "none" and in_range:
        kind = "probabilities" if _sums_to_one(answer, 1) else "a sigmoid's probabilities"
        raise UsageError(f"the graph gives {kind} already; use --activation none")


def _test_pictures(side: int) -> Array:
    """Noise, black, white and bands of H&E's colours: logits leave 0..1 on at least one."""
    noise = np.random.default_rng(0).integers(256, size=(side, side, 3), dtype=np.uint8)
    bands = np.array(H_AND_E, np.uint8)[np.indices((side, side)).sum(axis=0) // 16 % len(H_AND_E)]
    return np.stack([noise, noise * 0, noise | 255, bands])


def _sums_to_one(answer: Array, axis: int) -> bool:
    return bool(np.abs(answer.sum(axis=axis) - 1).max() < SUM_TOLERANCE)
