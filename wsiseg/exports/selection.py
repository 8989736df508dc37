"""Which layers of a result an export takes, and which it may not."""

from collections.abc import Sequence

from wsiseg.errors import UsageError
from wsiseg.results.result import TISSUE_LAYER, Result

OBJECT_FORMATS = ("geojson", "ome-zarr", "xml")
CAVEATS = ("unfamiliar", "artefacts", "unreadable")


def caveat_layers(result: Result) -> list[str]:
    """The layers that mark some area as not assessed."""
    layers = result.summary.layers
    names = [name for role in CAVEATS for name in layers if layers[name].role == role]
    return [name for name in names if _holds_anything(result, name)]


def _holds_anything(result: Result, name: str) -> bool:
    pyramid = result.pyramid(name)
    return any(pyramid.read(tile).any() for tile in pyramid.tiles(2048))


def choose_layers(result: Result, format: str, asked: Sequence[str] | None) -> list[str]:
    names = list(dict.fromkeys(asked or _default_layers(result, format)))
    if format in ("ome-tiff", "h5") and len(names) > 1:
        raise UsageError(f"{format} holds one layer, not {len(names)}; choose it with --layer")
    for name in names:
        result.pyramid(name)  # Says so if there is no such layer.
        kind = result.summary.layers[name].kind
        if format == "h5" and name not in _embeddings(result):
            raise UsageError(f"'{name}' is no embedding, and h5 holds only those")
        if format == "tumour" and name not in _tumour_models(result):
            raise UsageError(f"'{name}' is no model of tumour")
        if kind == "probabilities":
            raise UsageError(f"'{name}' holds {kind}; only labels and objects can be exported")
        if kind == "labels" and format == "xml":
            raise UsageError(f"'{name}' holds {kind}, and XML only objects; export it as geojson")
        if kind == "objects" and format not in OBJECT_FORMATS:
            raise UsageError(f"'{name}' holds {kind}; export it as {' or '.join(OBJECT_FORMATS)}")
    return names


def _embeddings(result: Result) -> list[str]:
    return [name for name in result.tile_layers if "features" in result.object_columns(name)]


def _tumour_models(result: Result) -> list[str]:
    return [name for name, card in result.summary.cards.items() if card.tumour_classes]


def _default_layers(result: Result, format: str) -> list[str]:
    if format == "tumour":
        return _tumour_models(result)
    if format == "h5":
        return _embeddings(result)
    if format == "xml":
        return result.object_layers
    others = [
        name
        for name in result.summary.findings
        if format in OBJECT_FORMATS or name not in result.object_layers
    ]
    answers = [*result.summary.models, *others] or [TISSUE_LAYER]
    if format == "ome-tiff":
        return answers[:1]
    if format == "ome-zarr" and TISSUE_LAYER in result.summary.layers:
        answers.insert(0, TISSUE_LAYER)
    return [*answers, *caveat_layers(result)]
