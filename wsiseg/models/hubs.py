"""Networks by name from timm and Hugging Face. None of a repository's code or pickles is run."""

import json
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from wsiseg.errors import UsageError, one_line
from wsiseg.models.card import Kind
from wsiseg.models.options import OwnConfig
from wsiseg.models.torch_module import own_config
from wsiseg.models.tracing import quiet

CLASSES_FOR: dict[Kind, str] = {
    "embedding": "AutoModel",
    "classifier": "AutoModelForImageClassification",
    "semantic": "AutoModelForSemanticSegmentation",
}


def fetched(name: str, kind: Kind) -> tuple[nn.Module, OwnConfig]:
    hub, _, repository = name.partition(":")
    if kind not in CLASSES_FOR or (hub, kind) == ("timm", "semantic"):
        raise UsageError(f"{name} cannot be of the kind {kind}; try --kind embedding")
    try:
        with quiet():
            return (_from_timm if hub == "timm" else _from_transformers)(repository, kind)
    except (OSError, RuntimeError, ValueError, KeyError) as error:
        raise UsageError(f"{name} cannot be fetched ({one_line(error)[:300]})") from error


def _from_timm(name: str, kind: Kind) -> tuple[nn.Module, OwnConfig]:
    import timm

    headless: dict[str, Any] = {"num_classes": 0} if kind == "embedding" else {}
    module = timm.create_model(f"hf-hub:{name}" if "/" in name else name, True, **headless)
    return module, own_config(module)


def _from_transformers(name: str, kind: Kind) -> tuple[nn.Module, OwnConfig]:
    import transformers

    module, loading = getattr(transformers, CLASSES_FOR[kind]).from_pretrained(
        name, trust_remote_code=False, use_safetensors=True, output_loading_info=True
    )
    has_class_token = any(key.endswith("cls_token") for key, _ in module.named_parameters())
    unused = ("pooler.", "mask_token") if has_class_token else ()
    if missing := [key for key in loading["missing_keys"] if not any(it in key for it in unused)]:
        raise ValueError(f"it has no weights for {min(missing)}, so it is no {kind}")
    file = transformers.utils.hub.cached_file(name, "preprocessor_config.json")
    config = json.loads(Path(str(file)).read_bytes())
    labels = {} if kind == "embedding" else module.config.id2label
    classes = [labels[label] for label in range(len(labels))]
    own = OwnConfig(*_scaling(config), _side(config), classes, terms=f"those of {name}")
    return _OneOutput(module.float(), kind, has_class_token), own


def _scaling(config: dict[str, Any]) -> tuple[list[float] | None, list[float] | None]:
    """Those of RGB from 0 to 1, where the preprocessor may have another range."""
    top = 255 * config.get("rescale_factor", 1 / 255) if config.get("do_rescale", True) else 255
    if not config.get("do_normalize", True):
        return [0] * 3, [1 / top] * 3
    if "image_mean" not in config or "image_std" not in config:
        return None, None
    return [it / top for it in config["image_mean"]], [it / top for it in config["image_std"]]


def _side(config: dict[str, Any]) -> int | None:
    size = config.get("crop_size") or config.get("size")
    side: int | None = min(size.values()) if isinstance(size, dict) else size
    return side


class _OneOutput(nn.Module):
    def __init__(self, module: nn.Module, kind: Kind, has_class_token: bool) -> None:
        super().__init__()
        self.module, self.kind, self.has_class_token = module, kind, has_class_token

    def forward(self, pixels: Tensor) -> Tensor:
        outputs = self.module(pixel_values=pixels)
        if self.kind == "semantic":
            return torch.nn.functional.interpolate(
                outputs.logits, pixels.shape[2:], mode="bilinear"
            )
        if self.kind == "classifier":
            answer: Tensor = outputs.logits
        else:
            answer = (
                outputs.last_hidden_state[:, 0] if self.has_class_token else outputs.pooler_output
            )
        return answer
