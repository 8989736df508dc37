"""A member's first weights: an ImageNet encoder, or those of an earlier model."""

import torch

from wsiseg.errors import UsageError, one_line
from wsiseg.models.card import Card
from wsiseg.models.cuda import load_ensemble
from wsiseg.models.folder import Model
from wsiseg.models.hybrid import HybridNetwork
from wsiseg.training.config import TrainingConfig


def new_member(
    config: TrainingConfig, index: int, card: Card, start: Model | None, resumed: bool = False
) -> HybridNetwork:
    torch.manual_seed(config.seed * 100 + index)
    design, download = config.architecture, config.pretrained and not (start or resumed)
    try:
        member = HybridNetwork(design, design.members[index], len(card.classes), download)
    except (RuntimeError, OSError) as error:
        raise UsageError(
            f"the encoder '{design.encoder}' is not one of timm's, or its weights could not be "
            f"fetched ({one_line(error)[:200]})"
        ) from error
    if start:
        weights = load_ensemble(start).members[index].state_dict()
        if not start.card.uses_tumour_branch:
            # It was left out of the stored graph, so it starts as a copy of the main branch.
            main = {name: each for name, each in weights.items() if name.startswith("main_")}
            weights |= {name.replace("main_", "tumour_", 1): each for name, each in main.items()}
        if start.card.classes != card.classes:
            weights = {name: each for name, each in weights.items() if "branch.head" not in name}
        member.load_state_dict(weights, strict=False)
    return member
