"""`wsiseg model`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

app = typer.Typer(help="List, show and import models.", no_args_is_help=True)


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

    print(load_model(model).card.model_dump_json(indent=2))


@app.command("import")
def import_model(
    graph: Annotated[Path, Argument(help="ONNX: float32 NCHW RGB in 0..1 to logits.")],
    out: Annotated[Path, Option(help="The new model folder, which names the model.")],
    mpp: Annotated[float, Option(help="The µm/px that the model works at.")],
    window: Annotated[int, Option(help="The side of its input in pixels.")],
    stride: Annotated[int, Option(help="The step between windows in pixels.")],
    classes: Annotated[str, Option(help="Names by output channel, background first: a,b,...")],
    tumour_classes: Annotated[str | None, Option(help="By default a class named tumour.")] = None,
    tumour_bed_classes: Annotated[
        str, Option(help="Classes that are whole tumour but not viable.")
    ] = "",
) -> None:
    """Make a model folder from an ONNX file."""
    from wsiseg.models import importing

    model = importing.import_model(
        graph,
        out,
        mpp=mpp,
        window=window,
        stride=stride,
        classes=_names(classes),
        tumour_classes=None if tumour_classes is None else _names(tumour_classes),
        tumour_bed_classes=_names(tumour_bed_classes),
    )
    tumour = (
        ", ".join(model.card.tumour_classes)
        or "none, so it gives no tumour figures (see --tumour-classes)"
    )
    print(f"Imported {model.name} to {out}. Tumour classes: {tumour}")


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")] if text else []
