"""The GPU runtime: the hybrid ensemble rebuilt in torch, in half precision, on batches."""

import threading

import numpy as np
import onnx
import torch
from onnx import numpy_helper

from wsiseg.errors import UsageError
from wsiseg.geometry import Array
from wsiseg.models.checker import Checker
from wsiseg.models.folder import Model
from wsiseg.models.hybrid import Ensemble, HybridNetwork

BATCH_SIZE = 16


def load_ensemble(model: Model) -> Ensemble:
    """The float weights are stored once, in the ONNX file, under their names in torch."""
    card, design = model.card, model.card.architecture
    if design is None:
        raise UsageError(f"{model.name} is an imported graph, which runs on the CPU only")
    members = [HybridNetwork(design, attention, card.answer_labels) for attention in design.members]
    checker = Checker(card.domain_check.encoder) if card.domain_check else None
    ensemble = Ensemble(members, card.uses_tumour_branch, checker, card.checker_shrink)
    stored = {
        tensor.name: torch.tensor(numpy_helper.to_array(tensor))
        for tensor in onnx.load(model.graph("fp32")).graph.initializer
    }
    unused = (
        "classifier",
        "num_batches_tracked",
        *([] if card.uses_tumour_branch else ["tumour_branch"]),
    )
    missing = ensemble.load_state_dict(stored, strict=False).missing_keys
    if needed := [name for name in missing if not any(part in name for part in unused)]:
        raise UsageError(f"{model.graph('fp32')} lacks weights that its card implies: {needed[0]}")
    return ensemble.eval()


class TorchRuntime:
    batch_size = BATCH_SIZE
    # A worker's threads share one GPU, whose memory would otherwise hold a batch for each.
    _turn = threading.Lock()

    def __init__(self, model: Model, device: str = "cuda") -> None:
        self._device, self._names = torch.device(device), model.card.output_names
        self._ensemble = load_ensemble(model).to(self._device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def run(self, windows: Array) -> dict[str, Array]:
        with self._turn:
            return self._run(windows)

    def _run(self, windows: Array) -> dict[str, Array]:
        pixels = torch.from_numpy(np.ascontiguousarray(windows)).to(self._device)
        on_gpu = self._device.type == "cuda"
        with torch.no_grad(), torch.autocast(self._device.type, torch.float16, enabled=on_gpu):
            outputs = self._ensemble(pixels.permute(0, 3, 1, 2) / 255)
        return {
            name: each.float().contiguous().cpu().numpy()
            for name, each in zip(self._names, outputs, strict=True)
        }
