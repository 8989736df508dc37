"""`wsiseg model`."""

from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from wsiseg.errors import UsageError

app = typer.Typer(help="List, show, import and quantise models.", no_args_is_help=True)


@app.command("list")
def list_models() -> None:
    """List the bundled models."""
    from wsiseg.models.folder import bundled_names, load_model

    for name in bundled_names():
        card = load_model(name).card
        print(f"{name}\n  classes    {', '.join(card.classes)}")
        print(f"  valid for  {card.valid_for}\n  terms      {card.terms}")


@app.command()
def show(model: Annotated[str, Argument(help="A bundled model or a model folder.")]) -> None:
    """Print a model's card."""
    from wsiseg.models.folder import load_model

    # The lists of images run to thousands of lines.
    print(load_model(model).card.model_dump_json(indent=2, exclude={"trained_on", "held_out"}))


@app.command("import")
def import_model(
    graph: Annotated[
        str,
        Argument(
            help="An ONNX file, a segmentation-models-pytorch folder, timm:NAME or hf:OWNER/NAME."
        ),
    ],
    out: Annotated[Path, Option(help="The new model folder, which names the model.")],
    mpp: Annotated[float, Option(help="The µm/px that the model works at.")],
    kind: Annotated[
        Literal["semantic", "classifier", "embedding", "instances"], Option(help="What it gives.")
    ] = "semantic",
    window: Annotated[int | None, Option(help="The side of its input in pixels.")] = None,
    stride: Annotated[int | None, Option(help="The step between windows in pixels.")] = None,
    classes: Annotated[str, Option(help="Names by output channel: a,b,...")] = "",
    tumour_classes: Annotated[str | None, Option(help="By default a class named tumour.")] = None,
    tumour_bed_classes: Annotated[
        str, Option(help="Classes that are whole tumour but not viable.")
    ] = "",
    background: Annotated[
        str | None, Option(help="By default a class named background, or else the first.")
    ] = None,
    mean: Annotated[
        str | None, Option(help="Taken from RGB in 0..1: a number, r,g,b or imagenet.")
    ] = None,
    std: Annotated[
        str | None, Option(help="What it is then divided by: a number, r,g,b or imagenet.")
    ] = None,
    normalise_stains: Annotated[
        bool, Option("--normalise-stains", help="Give each slide Macenko's reference stains.")
    ] = False,
    activation: Annotated[
        Literal["softmax", "sigmoid", "none"] | None, Option(help="What to apply to the output.")
    ] = None,
    crop: Annotated[int, Option(help="Pixels that the answer leaves out on each side.")] = 0,
    decoder: Annotated[
        Literal["stardist", "cellpose", "hover"] | None, Option(help="For a model of instances.")
    ] = None,
    channels: Annotated[str, Option(help="Those that its decoder is given: 0,1,...")] = "",
    accepts: Annotated[
        Literal["H&E", "brightfield"] | None,
        Option(help="By default H&E, and for an embedding any brightfield stain."),
    ] = None,
) -> None:
    """Make a model folder from a network that takes float32 NCHW RGB."""
    from wsiseg.models import importing

    model = importing.import_model(
        graph,
        out,
        mpp=mpp,
        window=window,
        stride=stride,
        classes=names(classes),
        tumour_classes=None if tumour_classes is None else names(tumour_classes),
        tumour_bed_classes=names(tumour_bed_classes),
        background=background,
        mean=_scaling(mean),
        std=_scaling(std),
        normalise_stains=normalise_stains,
        activation=activation,
        crop=crop,
        kind=kind,
        decoder=decoder,
        channels=[round(it) for it in _numbers(channels, "not a list of numbers")] or None,
        accepts=accepts,
    )
    card = model.card
    print(f"Imported {model.name} to {out}, for windows of {card.window_px} px.")
    if card.kind == "semantic":
        none = "none, so it gives no tumour figures (see --tumour-classes)"
        print(f"Tumour classes: {', '.join(card.tumour_classes) or none}")
    print(f"Input: (RGB in 0..1 - {card.mean}) / {card.std}. Activation: {card.activation}")


@app.command(context_settings={"allow_extra_args": True})
def quantize(
    context: typer.Context,
    model: Annotated[Path, Argument(help="A model folder.")],
    calibrate: Annotated[
        list[Path], Option(help="Slides, images, folders or lists of its tissue.")
    ],
    mpp: Annotated[float | None, Option(help="The µm/px of files that state none.")] = None,
) -> None:
    """Try int8, and then bf16. The first that agrees with fp32 becomes the default."""
    from wsiseg.training.commands import quantize_model

    card = quantize_model(model, [*calibrate, *context.args], mpp).card
    for name, check in [("int8", card.int8_check), ("bf16", card.bf16_check)]:
        if check:
            print(check.in_words(name))
        if check and check.passed:
            print(f"{name} is now the default.")
            return
    print("That is too far, so fp32 stays in use.")
    raise typer.Exit(1)


def _scaling(text: str | None) -> float | list[float] | Literal["imagenet"] | None:
    if text is None:
        return None
    if text.lower() == "imagenet":
        return "imagenet"
    numbers = _numbers(text, "neither numbers nor 'imagenet'")
    return numbers[0] if len(numbers) == 1 else numbers


def _numbers(text: str, otherwise: str) -> list[float]:
    try:
        return [float(each) for each in names(text)]
    except ValueError as error:
        raise UsageError(f"'{text}' is {otherwise}") from error


def names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")] if text else []
