"""A small U-Net that gives the `cellpose` decoder's three maps, and a logit for each type."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

# At strides of 2, 4, 8 and 16. Nothing is computed at full resolution.
WIDTHS = (32, 64, 96, 128)
COARSEST_PX = 2 ** len(WIDTHS)
SHAPE_MAPS = 3
MEAN, STD = 0.7, 0.2


def _convolution(given: int, made: int, side: int = 3, stride: int = 1) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(given, made, side, stride, (side - 1) // 2, bias=False),
        nn.BatchNorm2d(made),
        nn.ReLU(inplace=True),
    )


def _stage(given: int, made: int, first_side: int, first_stride: int, more: int) -> nn.Module:
    further = (_convolution(made, made) for _ in range(more))
    return nn.Sequential(_convolution(given, made, first_side, first_stride), *further)


class CellNetwork(nn.Module):
    def __init__(self, type_count: int) -> None:
        super().__init__()
        self.down = nn.ModuleList([_stage(3, WIDTHS[0], 6, 2, 1)])
        self.down.extend(_stage(fine, coarse, 3, 2, 2) for fine, coarse in pairwise(WIDTHS))
        self.narrow = nn.ModuleList(
            _convolution(coarse, fine, 1) for fine, coarse in pairwise(WIDTHS)
        )
        self.up = nn.ModuleList(_stage(it, it, 3, 1, it == WIDTHS[0]) for it in WIDTHS[:-1])
        self.head = nn.Conv2d(WIDTHS[0], 4 * (SHAPE_MAPS + type_count), 1)

    def forward(self, pixels: Tensor) -> Tensor:
        skips = []
        for stage in self.down:
            skips.append(pixels := stage(pixels))
        for level in reversed(range(len(self.up))):
            coarse = F.interpolate(self.narrow[level](pixels), scale_factor=2.0, mode="nearest")
            pixels = self.up[level](skips[level] + coarse)
        return F.pixel_shuffle(self.head(pixels), 2)

    @torch.no_grad()
    def maps(self, rgb: Tensor, with_flips: bool = False) -> Tensor:
        """(channel, y, x) for a (y, x, 3) uint8 picture of any size."""
        device, (height, width) = next(self.eval().parameters()).device, rgb.shape[:2]
        padding = (0, -width % COARSEST_PX, 0, -height % COARSEST_PX)
        pixels = F.pad(scaled(rgb[None].to(device)), padding, "reflect")
        answers = []
        for axes in [[], [2], [3], [2, 3]] if with_flips else [[]]:
            answer = self(pixels.flip(axes)).float().flip(axes)[0]
            answer[[axis - 2 for axis in axes]] *= -1
            answers.append(answer)
        return torch.stack(answers).mean(0)[:, :height, :width].cpu()


def scaled(rgb: Tensor) -> Tensor:
    return (rgb.permute(0, 3, 1, 2) / 255 - MEAN) / STD
