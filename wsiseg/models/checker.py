"""The checker: a small network of its own that says whether tissue is foreign, or spoilt.

It shares no weights with the members, so fine-tuning them leaves it as it is. It sees each tile
alone, in training and in use, because a wider view would tell whole slides from the small fields
that most labelled data comes in.
"""

import torch
from segmentation_models_pytorch.encoders import get_encoder
from torch import Tensor, nn
from torch.nn import functional as F

from wsiseg.models.card import FEATURE_CELL_PX, IMAGENET_MEAN, IMAGENET_STD

TILE_PX = 64
# Its pixels are so many times as large as those of the model that it was trained with.
SHRINK = 2


def normalise(rgb: Tensor) -> Tensor:
    mean, std = (rgb.new_tensor(v).view(1, 3, 1, 1) for v in (IMAGENET_MEAN, IMAGENET_STD))
    return (rgb - mean) / std


class Checker(nn.Module):
    def __init__(self, encoder: str, pretrained: bool = False) -> None:
        super().__init__()
        self.encoder = get_encoder(f"tu-{encoder}", depth=4, weights=pretrained or None)
        self.head = nn.Conv2d(self.encoder.out_channels[-1], 2, 1)

    def of_tiles(self, rgb: Tensor) -> Tensor:
        """(N, 2): the logits of foreign and of spoilt, for (N, 3, TILE_PX, TILE_PX) in 0..1."""
        return self._judge(normalise(rgb))

    def _judge(self, normalised: Tensor) -> Tensor:
        logits: Tensor = self.head(self.encoder(normalised)[-1].mean((2, 3), keepdim=True))
        return logits.flatten(1)

    def forward(self, normalised: Tensor, shrink: float) -> Tensor:
        """Both chances for each cell of square windows, whose pixels are `shrink` times finer."""
        side = normalised.shape[-1]
        across = max(1, round(side / shrink / TILE_PX))
        step, rest = divmod(side, across * TILE_PX)
        if rest:
            seen = F.interpolate(normalised, across * TILE_PX, mode="bilinear")
        else:
            seen = F.avg_pool2d(normalised, step)
        tiles = seen.reshape(-1, 3, across, TILE_PX, across, TILE_PX).permute(0, 2, 4, 1, 3, 5)
        logits = self._judge(tiles.reshape(-1, 3, TILE_PX, TILE_PX))
        chances = torch.sigmoid(logits).reshape(-1, across, across, 2).permute(0, 3, 1, 2)
        return F.interpolate(chances, side // FEATURE_CELL_PX)
