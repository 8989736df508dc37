"""The tissue detector: a U-Net that does most of its work on few pixels."""

from itertools import pairwise

from torch import Tensor, nn
from torch.nn import functional as F

from wsiseg.methods.tissue.detector import CHANNELS, FINDINGS

# At a half of the overview's resolution, a quarter, and so on to a thirty-second.
WIDTHS = (16, 24, 40, 56, 64)


def _convolution(before: int, after: int, size: int = 3, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(before, after, size, stride, (size - 1) // 2, bias=False),
        nn.BatchNorm2d(after),
        nn.ReLU(inplace=True),
    )


class DetectorNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.down = nn.ModuleList([_convolution(CHANNELS, WIDTHS[0], 4, 2)])
        for before, after in pairwise(WIDTHS):
            self.down.append(
                nn.Sequential(_convolution(before, after, stride=2), _convolution(after, after))
            )
        self.narrow = nn.ModuleList(nn.Conv2d(wide, thin, 1) for thin, wide in pairwise(WIDTHS))
        self.up = nn.ModuleList(_convolution(width, width) for width in WIDTHS[:-1])
        self.head = nn.Conv2d(WIDTHS[0], len(FINDINGS), 1)

    def logits(self, features: Tensor) -> Tensor:
        skips = []
        for stage in self.down:
            skips.append(features := stage(features))
        for level in reversed(range(len(self.up))):
            coarse = F.interpolate(self.narrow[level](features), scale_factor=2.0)
            features = self.up[level](skips[level] + coarse)
        logits: Tensor = self.head(features)
        return logits

    def forward(self, features: Tensor) -> Tensor:
        return self.logits(features).sigmoid()
