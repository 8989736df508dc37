"""The hybrid network of Wang et al. (2021): one encoder, three branches, and an ensemble of two.

The paper's attention modules pool over the whole window, which makes a pixel's label depend on
where the window happens to lie. Here they pool over a fixed neighbourhood instead.
"""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from segmentation_models_pytorch.encoders import get_encoder
from torch import Tensor, nn
from torch.nn import functional as F

from wsiseg.geometry import Array
from wsiseg.models.card import FEATURE_CELL_PX, MEMBER_STRIDE_PX, Architecture, Attention
from wsiseg.models.checker import Checker, normalise

POOL_CELL_PX = 32
POOL_CELLS = 5


def conv_unit(inputs: int, outputs: int, dilation: int = 1) -> nn.Sequential:
    conv = nn.Conv2d(inputs, outputs, 3, padding=dilation, dilation=dilation, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def enlarge(maps: Tensor, factor: int) -> Tensor:
    return F.interpolate(maps, scale_factor=float(factor), mode="bilinear", align_corners=False)


class ChannelGate(nn.Module):
    """A weight in 0..1 for each channel, squeezed from the mean of each pixel's neighbourhood."""

    def __init__(self, channels: int, stride_px: int) -> None:
        super().__init__()
        self.cell = POOL_CELL_PX // stride_px
        squeezed = max(channels // 16, 32)
        self.squeeze = nn.Conv2d(channels, squeezed, 1)
        self.excite = nn.Conv2d(squeezed, channels, 1)

    def forward(self, maps: Tensor) -> Tensor:
        cells = F.avg_pool2d(maps, self.cell)
        around = F.avg_pool2d(cells, POOL_CELLS, 1, POOL_CELLS // 2, count_include_pad=False)
        return enlarge(self.excite(self.squeeze(around).relu()).sigmoid(), self.cell)


class SelectiveKernel(nn.Module):
    """Two 3x3 paths, dilations 1 and 2, weighed against each other per channel (Li et al. 2019)."""

    def __init__(self, channels: int, stride_px: int) -> None:
        super().__init__()
        self.near = conv_unit(channels, channels)
        self.far = conv_unit(channels, channels, dilation=2)
        self.gate = ChannelGate(channels, stride_px)

    def forward(self, maps: Tensor) -> Tensor:
        near, far = self.near(maps), self.far(maps)
        # A softmax across two paths is a sigmoid.
        mixed: Tensor = far + self.gate(near + far) * (near - far)
        return mixed


class SqueezeExcitation(nn.Module):
    """A 3x3 convolution with concurrent spatial and channel excitation (Roy et al. 2018)."""

    def __init__(self, channels: int, stride_px: int) -> None:
        super().__init__()
        self.conv = conv_unit(channels, channels)
        self.channel_gate = ChannelGate(channels, stride_px)
        self.spatial_gate = nn.Conv2d(channels, 1, 1)

    def forward(self, maps: Tensor) -> Tensor:
        maps = self.conv(maps)
        excited: Tensor = maps * (self.channel_gate(maps) + self.spatial_gate(maps).sigmoid())
        return excited


ATTENTION_MODULES: dict[Attention, Callable[[int, int], nn.Module]] = {
    "skm": SelectiveKernel,
    "scse": SqueezeExcitation,
    "plain": lambda channels, stride_px: conv_unit(channels, channels),
}


class Decoder(nn.Module):
    """A U-Net decoder down to stride 4, with the attention module at the end of each block."""

    def __init__(
        self, stages: Sequence[int], widths: Sequence[int], attention: Attention, classes: int
    ) -> None:
        super().__init__()
        self.blocks = nn.ModuleList()
        below = 0
        for index, (skip, width) in enumerate(zip(reversed(stages), widths, strict=True)):
            stride_px = MEMBER_STRIDE_PX << (len(stages) - 1 - index)
            module = ATTENTION_MODULES[attention](width, stride_px)
            self.blocks.append(nn.Sequential(conv_unit(below + skip, width), module))
            below = width
        self.head = nn.Conv2d(below, classes, 1)

    def forward(self, stages: Sequence[Tensor]) -> Tensor:
        maps = self.blocks[0](stages[-1])
        for block, skip in zip(self.blocks[1:], reversed(stages[:-1]), strict=True):
            maps = block(torch.cat([F.interpolate(maps, scale_factor=2.0), skip], dim=1))
        logits: Tensor = self.head(maps)
        return logits


class HybridNetwork(nn.Module):
    """One member: an encoder shared by two segmenting branches and an auxiliary classifier.

    It gives a logit for each compartment or class. `part_of` holds the class of each.
    """

    def __init__(
        self,
        design: Architecture,
        attention: Attention,
        part_of: Sequence[int],
        pretrained: bool = False,
    ) -> None:
        super().__init__()
        self.encoder = get_encoder(
            f"tu-{design.encoder}",
            depth=len(design.decoder_channels) + 1,
            weights=pretrained or None,
        )
        stages = self.encoder.out_channels[2:]
        self.part_of, outputs = list(part_of), len(part_of) + design.boundaries
        self.tumour_branch = Decoder(stages, design.decoder_channels, attention, outputs)
        self.main_branch = Decoder(stages, design.decoder_channels, attention, outputs)
        self.classifier = nn.Linear(stages[-1], 1)

    def encode(self, normalised: Tensor) -> list[Tensor]:
        """The encoder's maps at strides 2, 4, 8 and so on. Some encoders leave the first empty."""
        return list(self.encoder(normalised)[1:])

    def segment(self, rgb: Tensor) -> Tensor:
        logits: Tensor = self.main_branch(self.encode(normalise(rgb))[1:])
        return logits

    def forward(self, rgb: Tensor, has_tumour: Tensor) -> tuple[Tensor, Tensor | None, Tensor]:
        """Logits for training: all patches and tumour patches at stride 4, and tumour or not."""
        stages = self.encode(normalise(rgb))[1:]
        tumour = None
        if has_tumour.any():
            tumour = self.tumour_branch([maps[has_tumour] for maps in stages])
        return self.main_branch(stages), tumour, self.classifier(stages[-1].mean((2, 3)))[:, 0]


class ByClass(nn.Module):
    """A class is as likely as its compartments together. A boundary's logit passes through.

    It is all 1x1 convolutions, since slicing and joining channels costs OpenVINO far more.
    """

    def __init__(self, part_of: Sequence[int], outputs: int) -> None:
        super().__init__()
        more = outputs - len(part_of)
        labels = torch.tensor([*part_of, *[max(part_of) + 1] * more])
        sums = F.one_hot(labels).T.float()[..., None, None]
        is_boundary = (torch.arange(outputs) >= len(part_of)).float().view(1, -1, 1, 1)
        self.sums = nn.Buffer(sums * (1 - is_boundary), persistent=False)
        self.passes = nn.Buffer(sums * is_boundary, persistent=False)
        self.left_out = nn.Buffer(is_boundary * -1e4, persistent=False)
        # The boundary's row of sums is empty, and the logarithm of 1 adds nothing to it.
        self.floor = nn.Buffer(self.passes.sum(1)[None].clamp(1e-30), persistent=False)

    def chances(self, logits: Tensor, channels: int | None = None) -> Tensor:
        return F.conv2d((logits + self.left_out).softmax(1), self.sums[:channels])

    def forward(self, logits: Tensor) -> Tensor:
        return (self.chances(logits) + self.floor).log() + F.conv2d(logits, self.passes)


class Ensemble(nn.Module):
    """The members as they are exported. Takes (N, 3, H, W) RGB in 0..1.

    Returns, in the order of `output_names`: the classes' mean logits (N, C, H/4, W/4), with one
    more channel if it learned boundaries; each member's probabilities (N, M * C, H/4, W/4); for
    cells of 64 px the checker's two chances, or without one the encoders' pooled features; and
    the mean logits as the members gave them, if those are of compartments.
    """

    def __init__(
        self,
        members: Sequence[HybridNetwork],
        use_tumour_branch: bool,
        checker: Checker | None = None,
        checker_shrink: float = 1,
    ) -> None:
        super().__init__()
        self.members, self.use_tumour_branch = nn.ModuleList(members), use_tumour_branch
        self.checker, self.checker_shrink = checker, checker_shrink
        part_of, outputs = members[0].part_of, members[0].main_branch.head.out_channels
        self.classes = max(part_of) + 1
        self.by_class = ByClass(part_of, outputs) if len(part_of) > self.classes else None
        self.to(members[0].classifier.weight.device)

    def forward(self, rgb: Tensor) -> tuple[Tensor, ...]:
        normalised = normalise(rgb)
        answers, features = [], []
        for member in self.members:
            assert isinstance(member, HybridNetwork)
            stages = member.encode(normalised)
            answer = member.main_branch(stages[1:])
            if self.use_tumour_branch:
                answer = (answer + member.tumour_branch(stages[1:])) / 2
            answers.append(answer)
            features += [
                F.avg_pool2d(maps, FEATURE_CELL_PX >> n)
                for n, maps in enumerate(stages, 1)
                if maps.shape[1] and not self.checker
            ]
        # Logits are what is enlarged, as in training. Probabilities would give stepped edges.
        mean = sum(answers[1:], answers[0]) / len(answers)
        chances = [self._chances(answer) for answer in answers]
        by_cell = (
            self.checker(normalised, self.checker_shrink)
            if self.checker
            else torch.cat(features, 1)
        )
        if self.by_class:
            return self.by_class(mean), torch.cat(chances, 1), by_cell, mean
        return mean, torch.cat(chances, 1), by_cell

    def _chances(self, logits: Tensor) -> Tensor:
        if self.by_class:
            return self.by_class.chances(logits, self.classes)
        return logits[:, : self.classes].softmax(1)

    def early_features(self) -> Array:
        """Which of the pooled features come from strides 2 and 4."""
        widths = self.get_submodule("members.0.encoder").out_channels
        assert isinstance(widths, list)
        return np.flatnonzero(
            np.tile(np.arange(sum(widths[1:])) < sum(widths[1:3]), len(self.members))
        )
