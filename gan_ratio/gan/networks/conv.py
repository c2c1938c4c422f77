"""Convolutional pairs for images of any height and width: a plain one, and a residual one.

Pixels enter and leave as overlapping patches, folded into channels. A convolution to or from so
few channels as an image has would otherwise take a third of the step. The folding works on
lines of interleaved channels, which copy several times as fast as `pixel_shuffle`'s single numbers.
"""

import math
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gan_ratio.gan.networks.heads import BatchNorm2d, Discriminator, Generator, code_width
from gan_ratio.gan.networks.task import Network, Task, default_augment

Size = list[int]
SMALL = 32  # pixels a side, up to which there is detail within every patch


def _activation() -> nn.Module:
    return nn.LeakyReLU(0.2, inplace=True)


class ToMap(nn.Module):
    """Vectors to channels-last feature maps, with no copy."""

    def __init__(self, size: Size) -> None:
        super().__init__()
        self.size = size

    def forward(self, h: Tensor) -> Tensor:
        return h.unflatten(1, (*self.size, -1)).permute(0, 3, 1, 2)


class _ToVector(nn.Module):
    def forward(self, h: Tensor) -> Tensor:
        return h.permute(0, 2, 3, 1).flatten(1)


class _SmoothPaint(nn.Module):
    """A bilinear enlargement, plus detail that starts at nothing and learns slowly.

    In a large image a patch is nearly flat, and free weights would draw the grid of the cells.
    """

    ramp: Tensor

    def __init__(self, channels: int, colours: int, cell: int) -> None:
        super().__init__()
        self.colour = nn.Linear(channels, colours)
        self.detail = nn.Parameter(torch.zeros(cell**2 * colours, channels, 2, 2))
        t = (torch.arange(cell) + 0.5) / cell
        self.register_buffer("ramp", torch.stack([1 - t, t], 1), persistent=False)

    def forward(self, h: Tensor) -> Tensor:
        smooth = torch.einsum("ya,xb,ck->yxckab", self.ramp, self.ramp, self.colour.weight)
        weight = smooth.flatten(0, 2) + 0.1 * self.detail
        return F.conv2d(h, weight, self.colour.bias.repeat(len(self.ramp) ** 2), padding=1)


class ToImage(nn.Module):
    """Each cell paints a patch twice its own size. The result is cut to `shape`."""

    def __init__(self, channels: int, shape: tuple[int, ...], cell: int) -> None:
        super().__init__()
        self.paint = (
            _SmoothPaint(channels, shape[0], cell)
            if max(shape[1:]) > SMALL
            else nn.Conv2d(channels, shape[0] * cell**2, 2, padding=1)
        )
        self.shape, self.cell = shape, cell

    def forward(self, h: Tensor) -> Tensor:
        (channels, height, width), edge = self.shape, self.cell // 2
        cells = self.paint(h).permute(0, 2, 3, 1).unflatten(3, (self.cell, -1))
        lines = cells.transpose(2, 3).flatten(3).flatten(1, 2)
        lines = lines[:, edge : edge + height, edge * channels : (edge + width) * channels]
        return lines.tanh().unflatten(2, (width, channels)).permute(0, 3, 1, 2)


class _FromImage(nn.Module):
    """The mirror of `ToImage`."""

    def __init__(self, channels: int, shape: tuple[int, ...], cell: int) -> None:
        super().__init__()
        self.look, self.cell = nn.Conv2d(shape[0] * cell**2, channels, 2), cell
        (channels, height, width), edge = shape, cell // 2
        left, right = edge * channels, (edge + -width % cell) * channels
        self.padding, self.run = (left, right, edge, edge + -height % cell), cell * channels

    def forward(self, x: Tensor) -> Tensor:
        lines = F.pad(x.permute(0, 2, 3, 1).flatten(2), self.padding)
        cells = lines.unflatten(2, (-1, self.run)).unflatten(1, (-1, self.cell)).transpose(2, 3)
        return self.look(cells.flatten(3).permute(0, 3, 1, 2))


class _Residual(nn.Module):
    """Starts as the identity, so depth does not slow early training."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        first = nn.Conv2d(channels, channels // 2, 3, padding=1)
        last = nn.Conv2d(channels // 2, channels, 3, padding=1, bias=False)
        nn.init.zeros_(last.weight)
        self.branch = nn.Sequential(first, _activation(), last)

    def forward(self, h: Tensor) -> Tensor:
        return h + self.branch(h)


def _cell(shape: tuple[int, ...]) -> int:
    return 4 if max(shape[1:]) >= 24 else 2


def _scales(shape: tuple[int, ...], width: int, down_to: int, least: int) -> tuple[list[int], Size]:
    """The channels at each scale, finest first, and the size of the coarsest map."""
    halvings = max(least, math.ceil(math.log2(max(shape[1:]) / _cell(shape) / down_to)))
    size = [math.ceil(side / _cell(shape) / 2**halvings) for side in shape[1:]]
    return [width << min(i, 3) for i in range(halvings + 1)], size


def _settle(channels: int, residual: bool) -> list[nn.Module]:
    return [_activation(), _Residual(channels)] if residual else [_activation()]


def conv_pair(
    shape: tuple[int, ...], latent_dim: int, width: int, classes: int, residual: bool = False
) -> tuple[Generator, Discriminator]:
    """For images of `shape` (C, H, W). Channels double with each halving, up to 8 times `width`."""
    (widths, size), hidden = _scales(shape, width, down_to=8, least=0), 4 * width
    up = [
        nn.Linear(latent_dim + code_width(classes), hidden),
        nn.BatchNorm1d(hidden),
        _activation(),
    ]
    up += [nn.Linear(hidden, widths[-1] * math.prod(size), bias=False), ToMap(size)]
    up += [BatchNorm2d(widths[-1]), *_settle(widths[-1], residual)]
    stages: list[Any] = [
        nn.ConvTranspose2d(a, b, 4, 2, 1, bias=False) for a, b in pairwise(widths[::-1])
    ]
    for stage in stages or [nn.Conv2d(width, width, 3, padding=1, bias=False)]:
        up += [stage, BatchNorm2d(stage.out_channels), *_settle(stage.out_channels, residual)]
    generator = Generator(nn.Sequential(*up), ToImage(width, shape, _cell(shape)), classes)
    generator.to(memory_format=torch.channels_last)
    return generator, conv_discriminator(shape, width, classes, residual)


def conv_discriminator(
    shape: tuple[int, ...], width: int, classes: int, residual: bool = False
) -> Discriminator:
    """The second of `conv_pair`."""
    (widths, size), hidden = _scales(shape, width, down_to=4, least=1), 4 * width
    down = [_FromImage(width, shape, _cell(shape)), *_settle(width, residual)]
    for a, b in pairwise(widths):
        down += [nn.Conv2d(a, b, 3, 2, 1), *_settle(b, residual)]
    down += [_ToVector(), nn.Linear(widths[-1] * math.prod(size), hidden), _activation()]
    discriminator = Discriminator(nn.Sequential(*down), hidden, classes)
    return discriminator.to(memory_format=torch.channels_last)


def _defaults(task: Task) -> dict[str, Any]:
    small, grey, scale = max(task.shape[1:]) <= SMALL, task.shape[0] == 1, 2 if task.gpu else 1
    return {
        "width": (48 if small and not grey else 32) * scale,
        "latent_dim": 32 if grey and small else 64,
        "batch_size": (32 if small else 16) * scale,
        "lr_g": 4e-3 if small else 2e-3,
        "lr_d": 1.5e-3 if small else 8e-4,
        "settle_after": 5000,
        "augment": default_augment(task),
    }


def _row(residual: bool) -> Network:
    return Network(
        takes="images, with classes or no condition",
        suits=lambda task: task.images and not task.given_shape,
        defaults=_defaults,
        build=lambda task, latent_dim, width: conv_pair(
            task.shape, latent_dim, width, task.classes, residual
        ),
    )


CONV, RESIDUAL = _row(residual=False), _row(residual=True)
