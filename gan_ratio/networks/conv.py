"""Convolutional pairs for images of any height and width: a plain one, and a residual one."""

import math
from collections.abc import Callable
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gan_ratio.networks.heads import Discriminator, Generator, code_width

Stage = Callable[[int, int], nn.Module]


def _activation() -> nn.Module:
    return nn.LeakyReLU(0.2, inplace=True)


class _ToMap(nn.Module):
    """Vectors to channels-last feature maps, with no copy."""

    def __init__(self, height: int, width: int) -> None:
        super().__init__()
        self.size = (height, width)

    def forward(self, h: Tensor) -> Tensor:
        return h.unflatten(1, (*self.size, -1)).permute(0, 3, 1, 2)


class _ToVector(nn.Module):
    def forward(self, h: Tensor) -> Tensor:
        return h.permute(0, 2, 3, 1).flatten(1)


class _ToImage(nn.Module):
    """The last doubling, cut to size. Slightly past [-1, 1], so that black and white are reached."""

    def __init__(self, channels: int, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.up, self.size = nn.ConvTranspose2d(channels, shape[0], 4, 2, 1), shape[1:]

    def forward(self, h: Tensor) -> Tensor:
        return self.up(h)[:, :, : self.size[0], : self.size[1]].tanh()


class _FromImage(nn.Module):
    """The first halving, after padding to a size that halves evenly."""

    def __init__(self, channels: int, shape: tuple[int, ...], padded: list[int]) -> None:
        super().__init__()
        self.down = nn.Conv2d(shape[0], channels, 4, 2, 1)
        self.padding = (0, padded[1] - shape[2], 0, padded[0] - shape[1])

    def forward(self, x: Tensor) -> Tensor:
        x = F.pad(x, self.padding) if any(self.padding) else x
        return self.down(x.contiguous(memory_format=torch.channels_last))


class _Residual(nn.Module):
    """Starts as the identity, so depth costs nothing in early training."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        last = nn.Conv2d(channels // 2, channels, 3, padding=1, bias=False)
        nn.init.zeros_(last.weight)
        self.branch = nn.Sequential(
            nn.Conv2d(channels, channels // 2, 3, padding=1), _activation(), last
        )

    def forward(self, h: Tensor) -> Tensor:
        return h + self.branch(h)


def conv_pair(
    shape: tuple[int, ...], latent_dim: int, width: int, classes: int, residual: bool = False
) -> tuple[Generator, Discriminator]:
    """For images of `shape` (C, H, W). Channels double with each halving, up to 8 times `width`."""
    halvings = max(1, math.ceil(math.log2(max(shape[1:]) / 7)))
    base = [math.ceil(side / 2**halvings) for side in shape[1:]]
    widths = [width << min(i, 3) for i in range(halvings)]
    features = widths[-1] * base[0] * base[1]

    def settle(channels: int) -> list[nn.Module]:
        return [_activation(), _Residual(channels)] if residual else [_activation()]

    up = [nn.Linear(latent_dim + code_width(classes), features), _ToMap(*base)]
    up += [nn.BatchNorm2d(widths[-1]), *settle(widths[-1])]
    for wide, narrow in pairwise(reversed(widths)):
        up += [nn.ConvTranspose2d(wide, narrow, 4, 2, 1, bias=False), nn.BatchNorm2d(narrow)]
        up += settle(narrow)
    down = [_FromImage(widths[0], shape, [side << halvings for side in base]), *settle(widths[0])]
    for narrow, wide in pairwise(widths):
        down += [nn.Conv2d(narrow, wide, 4, 2, 1), *settle(wide)]

    generator = Generator(nn.Sequential(*up), _ToImage(widths[0], shape), classes)
    discriminator = Discriminator(nn.Sequential(*down, _ToVector()), features, classes)
    for network in (generator, discriminator):
        network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    return generator, discriminator
