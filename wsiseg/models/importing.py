"""Wraps a network from elsewhere in a model folder."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Literal

from wsiseg.errors import UsageError, needing_extra
from wsiseg.models.card import Activation, Card, Decoder, Kind
from wsiseg.models.cpu import CpuRuntime
from wsiseg.models.folder import GRAPH_FILES, Model, load_model, write_card
from wsiseg.models.options import Options, OwnConfig, Scaling, check_answers

HUBS = ("timm:", "hf:")


def import_model(
    graph: str | Path,
    out: str | Path,
    *,
    mpp: float,
    kind: Kind = "semantic",
    window: int | None = None,
    stride: int | None = None,
    classes: Sequence[str] = (),
    background: str | None = None,
    tumour_classes: Sequence[str] | None = None,
    tumour_bed_classes: Sequence[str] = (),
    mean: Scaling | None = None,
    std: Scaling | None = None,
    normalise_stains: bool = False,
    activation: Activation | None = None,
    crop: int = 0,
    decoder: Decoder | None = None,
    channels: Sequence[int] | None = None,
    accepts: Literal["H&E", "brightfield"] | None = None,
) -> Model:
    """Make a model folder from a network that takes float32 (N, 3, y, x) RGB.

    Parameters
    ----------
    graph
        An ONNX file, a segmentation-models-pytorch folder, `timm:NAME` or `hf:OWNER/NAME`.
        Only those two are fetched from Hugging Face, and they bring their own scaling and window.
    out
        The new folder, which names the model.
    mpp
        The µm/px that it works at.
    kind
        `semantic`, `classifier`, `embedding` or `instances`.
    window, stride
        The side of its input, and the step between windows, in pixels.
    classes
        By output channel. An embedding has none.
    background
        By default a class of that name, or else the first.
    tumour_classes, tumour_bed_classes
        By default a class named tumour, and none.
    mean, std
        Applied to RGB from 0 to 1: one number, three, or `imagenet`. There is no default.
    normalise_stains
        Give each slide Macenko's reference stains first.
    activation
        What makes probabilities of its output: `softmax`, `sigmoid` or `none`.
    crop
        Pixels that the answer leaves out on each side.
    decoder, channels
        For instances: `stardist`, `cellpose` or `hover`, and the channels that it is to be given.
    accepts
        `H&E`, or any `brightfield` stain, which is an embedding's default.

    Returns
    -------
    Model

    Examples
    --------
    >>> import_model("timm:resnet50.a1_in1k", "r50", kind="embedding", mpp=0.5)  # doctest: +SKIP
    """
    out = Path(out)
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise UsageError(f"{out} is not empty; choose another folder")
    options = Options(
        mpp=mpp,
        kind=kind,
        window=window,
        stride=stride,
        classes=classes,
        background=background,
        tumour_classes=tumour_classes,
        tumour_bed_classes=tumour_bed_classes,
        mean=mean,
        std=std,
        normalise_stains=normalise_stains,
        activation=activation,
        crop=crop,
        decoder=decoder,
        channels=channels,
        accepts=accepts,
    )
    if str(graph).startswith(HUBS):
        content, card = _from_hub(str(graph), options)
    else:
        content, card = _from_disk(Path(graph), options)
    out.mkdir(parents=True, exist_ok=True)
    (out / GRAPH_FILES["fp32"]).write_bytes(content)
    write_card(out, card)
    return load_model(out)


def _from_disk(graph: Path, options: Options) -> tuple[bytes, Card]:
    if not graph.exists():
        raise UsageError(f"{graph}: no such file")
    card = options.card(OwnConfig(), graph)
    if graph.is_dir():
        with needing_extra("train"):
            from wsiseg.models.smp_folder import read_smp_folder
        traced, saved_with = read_smp_folder(graph, card.window_px)
        content = traced.SerializeToString()
        card = card if card.decoder else options.card(OwnConfig(activation=saved_with), graph)
    else:
        # Checked apart from its neighbours, so that weights kept in another file are missed now.
        content = graph.read_bytes()
    check_answers(partial(CpuRuntime, content), card, gives_logits=graph.is_dir())
    return content, card


def _from_hub(name: str, options: Options) -> tuple[bytes, Card]:
    with needing_extra("hub"):
        from wsiseg.models.hubs import fetched
        from wsiseg.models.torch_module import converted

        module, own = fetched(name, options.kind)
    card = options.card(own, name)
    return converted(module, card), card
