"""Rebuilds a segmentation-models-pytorch model from its folder, running nothing that lies in it."""

import inspect
import json
from pathlib import Path

import onnx
import segmentation_models_pytorch as smp
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file

from wsiseg.errors import UsageError, one_line
from wsiseg.models.card import Activation
from wsiseg.models.tracing import trace


def read_smp_folder(folder: Path, window_px: int) -> tuple[onnx.ModelProto, Activation]:
    """The graph, which ends in logits, and the activation that the model was saved with."""
    for name in ("config.json", "model.safetensors"):
        if not (folder / name).is_file():
            raise UsageError(
                f"{folder} has no {name}; write the folder with the model's `save_pretrained`. "
                "Pickled weights are not loaded, since they can run code"
            )
    try:
        config = json.loads((folder / "config.json").read_bytes())
        build = smp.MODEL_ARCHITECTURES_MAPPING[config["_model_class"].lower()]
        # Other keys would reach timm, which takes paths of files to load.
        named = inspect.signature(build.__init__).parameters.keys() - {"kwargs"}
        settings = {key: value for key, value in config.items() if key in named}
        if ":" in config["encoder_name"]:
            raise ValueError("its encoder would have to be fetched from elsewhere")
        network = build(**settings | {"encoder_weights": None, "activation": None})
        network.load_state_dict(load_file(folder / "model.safetensors"))
        network.classification_head = None
        network.check_input_shape(torch.empty(0, 3, window_px, window_px))
    except (ValueError, KeyError, TypeError, RuntimeError, SafetensorError) as error:
        raise UsageError(f"{folder} cannot be rebuilt ({one_line(error)[:300]})") from error
    is_sigmoid = config.get("activation") == "sigmoid" or config.get("classes") == 1
    return trace(network, window_px, ["logits"]), "sigmoid" if is_sigmoid else "softmax"
