"""Wraps an ONNX graph from elsewhere in a model folder."""

import re
import shutil
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from wsiseg.errors import UsageError
from wsiseg.models.card import Card
from wsiseg.models.cpu import CpuRuntime
from wsiseg.models.folder import GRAPH_FILES, Model, load_model, write_card

TUMOUR_NAME = re.compile(r"(viable[ _-])?tumou?r", re.IGNORECASE)


def import_model(
    graph: str | Path,
    out: str | Path,
    *,
    mpp: float,
    window: int,
    stride: int,
    classes: Sequence[str],
    tumour_classes: Sequence[str] | None = None,
    tumour_bed_classes: Sequence[str] = (),
) -> Model:
    """The graph takes float32 NCHW RGB in 0..1 and gives logits. The first class is background.

    Unless `tumour_classes` says otherwise, a class named tumour or viable tumour is the tumour.
    """
    graph, out = Path(graph), Path(out)
    if not graph.is_file():
        raise UsageError(f"{graph}: no such file")
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise UsageError(f"{out} is not empty; choose another folder")
    if tumour_classes is None:
        tumour_classes = [name for name in classes[1:] if TUMOUR_NAME.fullmatch(name)]
    values = {"classes": classes, "mpp": mpp, "window_px": window, "stride_px": stride}
    values |= {"tumour_classes": tumour_classes, "tumour_bed_classes": tumour_bed_classes}
    card = Card.checked(values, graph)
    with TemporaryDirectory() as scratch:
        # Checked apart from its neighbours, so that weights kept in another file are missed now.
        copy = Path(shutil.copyfile(graph, Path(scratch, graph.name)))
        CpuRuntime(copy, card)
        out.mkdir(parents=True, exist_ok=True)
        shutil.move(copy, out / GRAPH_FILES["fp32"])
    write_card(out, card)
    return load_model(out)
