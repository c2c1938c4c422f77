"""The default pair for vectors and tables."""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn

from gan_ratio.networks.heads import Discriminator, Generator, code_width, full_precision

_CODE = 4  # numbers in an anchor
_GAIN = 10.0  # each anchor is seldom drawn, so it must move faster than a weight
_SPREAD = 0.3  # of the other latents, against the anchors' 1


class _Anchors(nn.Module):
    """Lets the first latent pick one of many learned codes, which the others only perturb.

    A continuous map must leave a trail of samples between separate modes. This one can jump.
    """

    def __init__(self, count: int, latent_dim: int) -> None:
        super().__init__()
        self.codes, self.latent_dim = nn.Parameter(torch.randn(count, _CODE) / _GAIN), latent_dim

    def forward(self, z: Tensor) -> Tensor:
        count = len(self.codes)
        pick = (torch.special.ndtr(z[:, 0]) * count).long().clamp(max=count - 1)
        code = nn.functional.embedding(pick, self.codes) * _GAIN
        return torch.cat([code, _SPREAD * z[:, 1 : self.latent_dim], z[:, self.latent_dim :]], 1)


class _Waves(nn.Module):
    """x with its sines at several scales, so that fine detail is as easy to learn as coarse."""

    frequencies: Tensor

    def __init__(self, d: int, count: int, highest: float) -> None:
        super().__init__()
        directions = nn.functional.normalize(torch.randn(d, count), dim=0)
        sizes = torch.logspace(0, math.log10(highest), count)
        self.register_buffer("frequencies", directions * sizes)

    def forward(self, x: Tensor) -> Tensor:
        with full_precision(x):
            phase = x.float() @ self.frequencies
        return torch.cat([x, phase.sin(), phase.cos()], 1)


class _FromNoise(Generator):
    """Starts as standard normal noise, which is most of the way to a table's residuals."""

    def __init__(self, body: nn.Module, last: nn.Linear, classes: int) -> None:
        super().__init__(body, last, classes)
        for weight in last.parameters():
            nn.init.zeros_(weight)

    def forward(self, z: Tensor, y: Tensor | None = None) -> Tensor:
        x = super().forward(z, y)
        return x + nn.functional.pad(z, (0, x.shape[1] - z.shape[1]))


def _layers(inputs: int, width: int) -> list[nn.Module]:
    widths = pairwise([inputs, width, width, width])
    return [m for a, b in widths for m in (nn.Linear(a, b), nn.LeakyReLU(0.2, inplace=True))]


def mlp_pair(
    shape: tuple[int, ...], latent_dim: int, width: int, classes: int, from_noise: bool = False
) -> tuple[Generator, Discriminator]:
    d = math.prod(shape)
    body = nn.Sequential(*_layers(latent_dim + code_width(classes), width))
    if from_noise:
        generator: Generator = _FromNoise(body, nn.Linear(width, d), classes)
    else:
        generator = Generator(
            body, nn.Sequential(nn.Linear(width, d), nn.Unflatten(1, shape)), classes
        )
    return generator, Discriminator(nn.Sequential(nn.Flatten(), *_layers(d, width)), width, classes)


def anchored_pair(
    d: int, latent_dim: int, width: int, classes: int, anchors: int, spacing: float
) -> tuple[Generator, Discriminator]:
    """For data in tight clusters or thin sheets, whose finest detail is about `spacing` across."""
    inputs, waves = latent_dim - 1 + _CODE + code_width(classes), min(8 * d, 48)
    body = nn.Sequential(_Anchors(anchors, latent_dim), *_layers(inputs, width))
    highest = min(max(0.45 / spacing, 1.0), 200.0)
    seeing = nn.Sequential(_Waves(d, waves, highest), *_layers(d + 2 * waves, width))
    return Generator(body, nn.Linear(width, d), classes), Discriminator(seeing, width, classes)
