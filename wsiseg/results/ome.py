"""OME-Zarr metadata."""

from collections.abc import Sequence
from typing import Any

from wsiseg.geometry import Colour
from wsiseg.layers import Layer, LayerKind


def multiscales(
    name: str, level_mpps: Sequence[float], has_channels: bool, has_scale: bool
) -> list[dict[str, Any]]:
    """OME-Zarr places a pixel by its centre, so half a pixel puts every level's corner at 0."""
    channel = [{"name": "c", "type": "channel"}] if has_channels else []
    unit = {"unit": "micrometer"} if has_scale else {}
    space = [{"name": axis, "type": "space", **unit} for axis in "yx"]
    datasets = [
        {
            "path": str(level),
            "coordinateTransformations": [
                {"type": "scale", "scale": [1.0] * len(channel) + [mpp] * 2},
                {"type": "translation", "translation": [0.0] * len(channel) + [mpp / 2] * 2},
            ],
        }
        for level, mpp in enumerate(level_mpps)
    ]
    return [{"name": name, "axes": channel + space, "datasets": datasets}]


def channel_display(names: Sequence[str], colours: Sequence[Colour]) -> dict[str, Any]:
    window = {"min": 0, "max": 255, "start": 0, "end": 255}
    return {
        "channels": [
            {"label": name, "color": bytes(colour).hex().upper(), "window": window, "active": True}
            for name, colour in zip(names, colours, strict=True)
        ]
    }


def label_display(
    kind: LayerKind, names: Sequence[str], colours: Sequence[Colour]
) -> dict[str, Any]:
    if kind == "objects":  # Viewers give each id a colour of its own.
        names, colours = names[:1], colours[:1]
    return {
        "colors": [
            {"label-value": value, "rgba": [*colour, 255 if value else 0]}
            for value, colour in enumerate(colours)
        ],
        "properties": [{"label-value": value, "name": name} for value, name in enumerate(names)],
    }


def layer_metadata(layer: Layer, level_mpps: Sequence[float], has_scale: bool) -> dict[str, Any]:
    has_channels = layer.kind == "probabilities"
    metadata = {
        "version": "0.5",
        "multiscales": multiscales(layer.name, level_mpps, has_channels, has_scale),
    }
    if has_channels:
        return metadata | {"omero": channel_display(layer.classes, layer.colours)}
    return metadata | {"image-label": label_display(layer.kind, layer.classes, layer.colours)}
