"""A torch module in memory as a model: on the fast runtime if that gives the same answer."""

import threading
from collections.abc import Mapping
from copy import deepcopy
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from wsiseg.errors import UsageError, one_line
from wsiseg.geometry import Array
from wsiseg.models.card import Card
from wsiseg.models.cpu import CpuRuntime
from wsiseg.models.options import OwnConfig, trial_pictures

GPU_BATCH = 16
# Of the largest value. Two runtimes round differently, and by far less than this.
MOST_DIFFERENCE = 1e-3
# The main output among several, as torchvision and transformers name it.
MAIN_OUTPUTS = ("out", "logits", "pooler_output")
HOVER_OUTPUTS = ("np", "hv")


def own_config(module: nn.Module) -> OwnConfig:
    """timm keeps it on the module."""
    config = getattr(module, "pretrained_cfg", {})
    return OwnConfig(
        mean=config.get("mean"),
        std=config.get("std"),
        window=config.get("input_size", [None])[-1],
        classes=config.get("label_names") or () if getattr(module, "num_classes", 0) else (),
        terms=config.get("license") or "not stated",
    )


class _Plain(nn.Module):
    """A copy for inference, with one tensor for its output."""

    def __init__(self, module: nn.Module, card: Card) -> None:
        super().__init__()
        self.module, self.joins = deepcopy(module).cpu().float(), card.kind == "instances"
        self.eval()

    def forward(self, pixels: Tensor) -> Any:
        output = self.module(pixels)
        if isinstance(output, Mapping):
            known = HOVER_OUTPUTS if self.joins else MAIN_OUTPUTS
            output = [output[name] for name in known if name in output] or [*output.values()]
        if isinstance(output, Tensor):
            return output
        return torch.cat(output, 1) if self.joins else output[0]


class ModuleRuntime:
    _turn = threading.Lock()

    def __init__(self, module: nn.Module, card: Card, device: str = "cpu") -> None:
        self._card, self._device = card, torch.device(device)
        self._module = _Plain(module, card).to(self._device)
        self._mean, self._std = (
            torch.tensor(each, device=device)[:, None, None] for each in (card.mean, card.std)
        )
        # On a processor a window's answer must not depend on the others in its batch.
        self.batch_size = 1 if device == "cpu" else GPU_BATCH
        self.run(trial_pictures(card.window_px)[:1])

    def run(self, windows: Array) -> dict[str, Array]:
        on_gpu = self._device.type == "cuda"
        with self._turn, torch.no_grad():
            pixels = torch.tensor(np.ascontiguousarray(windows), device=self._device)
            scaled = (pixels.permute(0, 3, 1, 2) / 255 - self._mean) / self._std
            with torch.autocast(self._device.type, torch.float16, enabled=on_gpu):
                output = self._module(scaled.contiguous())
            [name] = self._card.output_names
            return {name: self._finished(output.float()).contiguous().cpu().numpy()}

    def _finished(self, output: Tensor) -> Tensor:
        """As `graph_outputs` does within a graph."""
        card, crop = self._card, self._card.crop_px
        output = output[..., None, None] if output.ndim == 2 else output
        if card.decoder and card.channels:
            output = output[:, card.channels]
        card.check_answer([1, *output.shape[1:]])
        if crop and output.shape[-1] == card.window_px:
            output = output[..., crop:-crop, crop:-crop]
        if card.kind not in ("semantic", "classifier"):
            return output
        if card.activation != "none":
            output = output.sigmoid() if card.activation == "sigmoid" else output.softmax(1)
        if output.shape[1] < len(card.classes):
            return torch.cat([1 - output.amax(1, keepdim=True), output], 1)
        return output[:, card.channels] if card.channels else output


def converted(module: nn.Module, card: Card) -> bytes:
    """An ONNX graph that gives the module's answers. Raises UsageError if there is none."""

    pictures = trial_pictures(card.window_px)
    [expected] = ModuleRuntime(module, card).run(pictures).values()
    try:
        from wsiseg.models.tracing import trace

        graph: bytes = trace(_Plain(module, card), card.window_px, ["answer"]).SerializeToString()
        [found] = CpuRuntime(graph, card).run(pictures).values()
    except Exception as error:  # Each operator that is not supported fails in its own way.
        raise UsageError(f"it does not convert to ONNX ({one_line(error)[:200]})") from error
    if not np.abs(found - expected).max() <= MOST_DIFFERENCE * np.abs(expected).max():
        raise UsageError("it gives other answers once it is converted to ONNX")
    return graph
