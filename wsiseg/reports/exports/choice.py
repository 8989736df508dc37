"""Which layers of a result an export takes, and which it may not."""

from collections.abc import Sequence

from wsiseg.errors import UsageError
from wsiseg.reports.counts import method_layers
from wsiseg.results.result import ARTEFACTS_LAYER, TISSUE_LAYER, UNREADABLE_LAYER, Result
from wsiseg.results.summary import Summary

OBJECT_FORMATS = ("geojson", "ome-zarr", "xml")


def untrusted_model(summary: Summary, layer: str) -> str | None:
    """The model whose answer this layer holds, if that model does not know the slide's tissue."""
    for model, figures in summary.models.items():
        is_check = layer in (f"{model}.unfamiliar", f"{model}.foreign")
        is_answer = summary.layers[layer].method == model and not is_check
        if is_answer and figures.domain_check == "failed":
            return model
    return None


def caveat_layers(result: Result) -> list[str]:
    """The layers that mark some area as not assessed."""
    summary = result.summary
    names = [
        *(f"{model}.unfamiliar" for model in summary.models),
        ARTEFACTS_LAYER,
        UNREADABLE_LAYER,
    ]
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
        kind = result.summary.layers[name].kind
        if kind == "probabilities":
            raise UsageError(f"'{name}' holds {kind}; only labels and objects can be exported")
        if kind == "labels" and format == "xml":
            raise UsageError(f"'{name}' holds {kind}, and XML only objects; export it as geojson")
        if kind == "objects" and format not in OBJECT_FORMATS:
            raise UsageError(f"'{name}' holds {kind}; export it as {' or '.join(OBJECT_FORMATS)}")
    return names


def _default_layers(result: Result, format: str) -> list[str]:
    if format == "xml":
        return result.object_layers
    others = [
        name
        for name in method_layers(result)
        if format in OBJECT_FORMATS or name not in result.object_layers
    ]
    answers = [*result.summary.models, *others] or [TISSUE_LAYER]
    if format == "ome-tiff":
        return answers[:1]
    has_tissue = format == "ome-zarr" and TISSUE_LAYER in result.summary.layers
    return [*[TISSUE_LAYER] * has_tissue, *answers, *caveat_layers(result)]
