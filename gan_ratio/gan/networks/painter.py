"""The default generator for images that are pulled toward their data in an encoder's features.

The encoder costs more than the networks, so a larger generator than `conv`'s costs little more.
Larger images are painted as a few layers of smooth colour with sharp edges between them. Those
are quick to learn, and leave little room for the fine patterns that could fool an encoder.
"""

import math
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gan_ratio.gan.networks.conv import SMALL, ToImage, ToMap, conv_discriminator
from gan_ratio.gan.networks.heads import Generator, code_width
from gan_ratio.gan.networks.task import Network, Pair, Task, default_augment
from gan_ratio.gan.resampling import enlarged

_HIDDEN = 128
_LAYERS = 4


class _CellNorm(nn.Module):
    """Brings each cell's channels to a mean square of 1 (Karras et al. 2018), and adds a bias.

    With BatchNorm, a picture in so small a batch would depend on its companions, and learn slowly.
    """

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.bias = nn.Parameter(torch.zeros(channels))

    def forward(self, h: Tensor) -> Tensor:
        gain = (h.square().mean(1, keepdim=True) + 1e-6).rsqrt()
        return torch.addcmul(self.bias[:, None, None].to(h.dtype), h, gain)


class _Body(nn.Module):
    """Doubles a map at each stage. z scales and shifts every stage (Chen et al. 2019)."""

    def __init__(self, inputs: int, widths: list[int], size: list[int]) -> None:
        super().__init__()
        self.widths = widths
        self.hidden = nn.Linear(inputs, _HIDDEN)
        nn.init.normal_(self.hidden.weight, std=inputs**-0.5)
        first = nn.Linear(_HIDDEN, widths[0] * math.prod(size), bias=False)
        self.stages = nn.ModuleList([nn.Sequential(first, ToMap(size), _CellNorm(widths[0]))])
        for a, b in pairwise(widths):
            doubling = nn.ConvTranspose2d(a, b, 4, 2, 1, bias=False)
            self.stages.append(nn.Sequential(doubling, _CellNorm(b)))
        self.styles = nn.Linear(_HIDDEN, 2 * sum(widths))
        nn.init.zeros_(self.styles.weight)
        nn.init.zeros_(self.styles.bias)

    def forward(self, z: Tensor) -> Tensor:
        h = F.leaky_relu(self.hidden(z), 0.2)
        styles = (0.3 * self.styles(h))[..., None, None].split([2 * w for w in self.widths], 1)
        for stage, style in zip(self.stages, styles, strict=True):
            shift, scale = style.chunk(2, 1)
            h = F.leaky_relu(torch.addcmul(shift, stage(h), 1 + scale), 0.2)
        return h


class _Layers(nn.Module):
    """From a map with a cell for each 4x4 pixels. Layers compete for each pixel by a softmax."""

    def __init__(self, channels: int, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.shape, self.has_alpha = shape, shape[0] == 4
        self.colours = nn.Conv2d(channels, _LAYERS * (shape[0] - self.has_alpha), 1)
        self.masks = nn.Conv2d(channels, _LAYERS + self.has_alpha, 1)
        self.detail = nn.Conv2d(channels, 4 * self.masks.out_channels, 1, bias=False)
        nn.init.zeros_(self.detail.weight)

    def forward(self, h: Tensor) -> Tensor:
        size = self.shape[1:]
        masks = enlarged(self.masks(h), 2) + 0.3 * F.pixel_shuffle(self.detail(h), 2)
        masks = enlarged(4 * masks, 2, size)
        # Averaged in pairs, since the stage before can leave stripes of one cell's width.
        colours = self.colours(F.avg_pool2d(h, 2)).sigmoid() * 1.1 - 0.05
        colours = enlarged(colours, 8, size).unflatten(1, (_LAYERS, -1))
        x = (masks[:, :_LAYERS, None].softmax(1) * colours).sum(1).clamp(0, 1)
        if self.has_alpha:
            alpha = masks[:, _LAYERS:].sigmoid()
            x = torch.cat([x * alpha, alpha], 1)
        return (2 * x - 1).contiguous(memory_format=torch.channels_last)


def _build(task: Task, latent_dim: int, width: int) -> Pair:
    """`width` channels stand at 16x16, with twice as many at each coarser scale."""
    side = max(task.shape[1:])
    cell = 2 if side <= SMALL else 4
    doublings = max(1, round(math.log2(side / cell / 4)))
    size = [math.ceil(each / cell / 2**doublings) for each in task.shape[1:]]
    widths = [max(4 * width >> i, math.ceil(width / 2)) for i in range(doublings + 1)]
    last = ToImage(widths[-1], task.shape, cell) if cell == 2 else _Layers(widths[-1], task.shape)
    body = _Body(latent_dim + code_width(task.classes), widths, size)
    generator = Generator(body, last, task.classes).to(memory_format=torch.channels_last)
    narrower = math.ceil(width * (3 / 4 if side <= SMALL else 1 / 2))
    return generator, conv_discriminator(task.shape, narrower, task.classes)


def _defaults(task: Task) -> dict[str, Any]:
    side = max(task.shape[1:])
    pull = {"pull": 0.5 if SMALL < side <= 64 else 2.0, "pull_after": 100 if side <= SMALL else 300}
    return {
        "width": 128 if task.gpu else 64,
        "latent_dim": 32 if task.rows < 5000 else 64,
        "batch_size": 64 if task.gpu else 16 if side <= 64 else 8,
        "optimizer_g": "muon",
        "lr_g": 2e-3,
        "lr_d": 1.5e-3 if side <= SMALL else 8e-4,
        "settle_after": 3000,
        "augment": default_augment(task),
    } | (pull if task.pulled else {})


PAINTER = Network(
    takes="images, with classes or no condition",
    suits=lambda task: task.images and not task.given_shape,
    defaults=_defaults,
    build=_build,
)
