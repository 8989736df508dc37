"""Which layers of a result an export takes, and which it may not."""

from collections.abc import Sequence

from wsiseg.errors import UsageError
from wsiseg.results.result import TISSUE_LAYER, UNREADABLE_LAYER, Result
from wsiseg.results.summary import Summary


def untrusted_model(summary: Summary, layer: str) -> str | None:
    """The model whose answer this layer holds, if that model does not know the slide's tissue."""
    for model, figures in summary.models.items():
        is_answer = summary.layers[layer].method == model and layer != f"{model}.unfamiliar"
        if is_answer and figures.domain_check == "failed":
            return model
    return None


def caveat_layers(result: Result) -> list[str]:
    """The layers that mark some area as not assessed."""
    summary = result.summary
    names = [*(f"{model}.unfamiliar" for model in summary.models), UNREADABLE_LAYER]
    return [name for name in names if name in summary.layers and _holds_anything(result, name)]


def _holds_anything(result: Result, name: str) -> bool:
    pyramid = result.pyramid(name)
    return any(pyramid.read(tile).any() for tile in pyramid.tiles(2048))


def choose_layers(result: Result, format: str, asked: Sequence[str] | None) -> list[str]:
    names = list(dict.fromkeys(asked or _default_layers(result, format)))
    if format == "ome-tiff" and len(names) > 1:
        raise UsageError(f"an OME-TIFF holds one layer, not {len(names)}; export them one by one")
    for name in names:
        result.pyramid(name)  # Says so if there is no such layer.
        if (kind := result.summary.layers[name].kind) != "labels":
            raise UsageError(f"'{name}' holds {kind}; only layers of labels can be exported")
    return names


def _default_layers(result: Result, format: str) -> list[str]:
    answers = list(result.summary.models) or [TISSUE_LAYER]
    if format == "ome-tiff":
        return answers[:1]
    has_tissue = format == "ome-zarr" and TISSUE_LAYER in result.summary.layers
    return [*[TISSUE_LAYER] * has_tissue, *answers, *caveat_layers(result)]
