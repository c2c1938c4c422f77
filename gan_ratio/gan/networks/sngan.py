"""SNGAN (Miyato et al. 2018): residual networks, with spectral normalisation in the discriminator.

Classes enter the generator by conditional batch normalisation and the discriminator by projection
(Miyato and Koyama 2018). Up to 32 pixels this is the papers' CIFAR-10 network, of width 128, and
above that their ImageNet network, of width 64.
"""

import math
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.parametrizations import spectral_norm

from gan_ratio.gan.networks.canvas import Canvas, on_canvas
from gan_ratio.gan.networks.heads import BatchNorm2d, full_precision
from gan_ratio.gan.networks.task import Task


def _glorot[Layer: (nn.Linear, nn.Conv2d, nn.Embedding)](layer: Layer, gain: float = 1.0) -> Layer:
    nn.init.xavier_uniform_(layer.weight, gain)
    if (bias := getattr(layer, "bias", None)) is not None:
        nn.init.zeros_(bias)
    return layer


def _conv(a: int, b: int, size: int) -> nn.Conv2d:
    """A 3x3 layer on a residual branch, or a 1x1 shortcut."""
    return _glorot(nn.Conv2d(a, b, size, padding=size // 2), math.sqrt(2) if size == 3 else 1.0)


def _multiples(count: int) -> list[int]:
    """Of the width, at the finest `count` scales of the ImageNet networks."""
    return [1, 2, 4, *[8] * max(1, count - 4), 16][:count]


class _ClassNorm(nn.Module):
    """Batch normalisation with a gain and a bias for each class."""

    def __init__(self, channels: int, classes: int) -> None:
        super().__init__()
        self.norm = BatchNorm2d(channels, eps=2e-5, affine=False)
        self.gain = nn.Parameter(torch.ones(max(classes, 1), channels))
        self.bias = nn.Parameter(torch.zeros(max(classes, 1), channels))

    def forward(self, h: Tensor, y: Tensor | None) -> Tensor:
        gain, bias = (
            (each if y is None else F.embedding(y, each)).to(h.dtype)[..., None, None]
            for each in (self.gain, self.bias)
        )
        return torch.addcmul(bias, self.norm(h), gain)


class _Up(nn.Module):
    def __init__(self, a: int, b: int, classes: int) -> None:
        super().__init__()
        self.first_norm, self.first = _ClassNorm(a, classes), _conv(a, b, 3)
        self.second_norm, self.second = _ClassNorm(b, classes), _conv(b, b, 3)
        self.shortcut = _conv(a, b, 1)

    def forward(self, h: Tensor, y: Tensor | None) -> Tensor:
        branch = self.first(F.interpolate(self.first_norm(h, y).relu(), scale_factor=2.0))
        branch = self.second(self.second_norm(branch, y).relu())
        return branch + F.interpolate(self.shortcut(h), scale_factor=2.0)


class SNGANGenerator(nn.Module):
    def __init__(self, canvas: Canvas, latent_dim: int, width: int, classes: int) -> None:
        super().__init__()
        if canvas.side <= 32:
            widths = [2 * width] * (canvas.doublings + 1)
        else:
            widths = [width * m for m in [16, *_multiples(canvas.doublings)[::-1]]]
        self.canvas = canvas
        self.start = _glorot(nn.Linear(latent_dim, widths[0] * math.prod(canvas.base)))
        self.blocks = nn.ModuleList(_Up(a, b, classes) for a, b in pairwise(widths))
        self.norm = BatchNorm2d(widths[-1], eps=2e-5)
        self.paint = _glorot(nn.Conv2d(widths[-1], canvas.shape[0], 3, padding=1))

    def forward(self, z: Tensor, y: Tensor | None = None) -> Tensor:
        h = self.start(z).unflatten(1, (-1, *self.canvas.base))
        for block in self.blocks:
            h = block(h, y)
        with full_precision(h):
            return self.canvas.crop(self.paint(self.norm(h).relu().float()).tanh())


class _Down(nn.Module):
    """The block that reads the image has no activation in front."""

    def __init__(self, a: int, b: int, halve: bool, reads_image: bool = False) -> None:
        super().__init__()
        hidden = b if reads_image else a
        self.branch = nn.Sequential(
            nn.Identity() if reads_image else nn.ReLU(),
            spectral_norm(_conv(a, hidden, 3)),
            nn.ReLU(),
            spectral_norm(_conv(hidden, b, 3)),
        )
        self.shortcut = spectral_norm(_conv(a, b, 1)) if halve else nn.Identity()
        # Rounding up lets the narrow side of a long image go through every halving.
        self.pool = nn.AvgPool2d(2, ceil_mode=True) if halve else nn.Identity()

    def forward(self, h: Tensor) -> Tensor:
        return self.pool(self.branch(h)) + self.shortcut(self.pool(h))


class SNGANDiscriminator(nn.Module):
    per_sample = True

    def __init__(self, canvas: Canvas, width: int, classes: int) -> None:
        super().__init__()
        if canvas.side <= 32:
            widths, level = [width, width], 2
        else:
            widths = [width * m for m in _multiples(max(canvas.doublings, 5))]
            level = 1 if canvas.side > 64 else 0
        top, self.canvas = widths[-1], canvas
        self.blocks = nn.Sequential(
            _Down(canvas.shape[0], width, halve=True, reads_image=True),
            *(_Down(a, b, halve=True) for a, b in pairwise(widths)),
            *(_Down(top, top, halve=False) for _ in range(level)),
        )
        self.logit = spectral_norm(_glorot(nn.Linear(top, 1, bias=canvas.side > 32)))
        self.projection = spectral_norm(_glorot(nn.Embedding(classes, top))) if classes else None

    def forward(self, x: Tensor, y: Tensor | None = None) -> Tensor:
        h = self.blocks(self.canvas.pad(x))
        with full_precision(h):
            h = h.float().relu().sum((2, 3))
            d = self.logit(h).view(-1)
            return d if self.projection is None else d + (self.projection(y) * h).sum(1)


def _defaults(task: Task) -> dict[str, Any]:
    published = 128 if Canvas(task.shape).side <= 32 else 64
    return {
        "width": published if task.gpu else published // 4,
        "latent_dim": 128,
        "batch_size": 64 if task.gpu else 32,
        "objective": "hinge",
        "r1": 0.0,
        "r2": 0.0,
        "d_steps": 5,
        "lr_g": 2e-4,
        "lr_d": 2e-4,
        "beta1": 0.0,
        "beta2": 0.9,
        "schedule": "linear",
        "average": 0.0,
        "augment": 0.0,
    }


SNGAN = on_canvas(SNGANGenerator, SNGANDiscriminator, _defaults)
