"""R3GAN (Huang, Gokaslan, Kuleshov and Tompkin 2024): a plain residual network with no tricks.

Each scale has two inverted bottlenecks around a grouped convolution. Resampling is bilinear, there
is no normalisation, and the discriminator mirrors the generator. The paper's networks have 768
channels up to 32 pixels, and half as many with each doubling after that.
"""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from gan_ratio.gan.networks.canvas import Canvas, doubled, halved, on_canvas
from gan_ratio.gan.networks.heads import full_precision
from gan_ratio.gan.networks.task import Task, default_augment

_KNEE, _BLOCKS, _GROUP, _SLOPE = 32, 2, 16, 0.2
_GAMMA = {32: 0.05, 64: 2.0, 256: 150.0}  # at the start of the CIFAR-10 and FFHQ runs, by side


def _normal[Layer: (nn.Linear, nn.Conv2d)](layer: Layer, gain: float = 1.0) -> Layer:
    nn.init.normal_(layer.weight, std=gain / math.sqrt(layer.weight[0].numel()))
    if layer.bias is not None:
        nn.init.zeros_(layer.bias)
    return layer


def _mix(a: int, b: int) -> nn.Module:
    return _normal(nn.Conv2d(a, b, 1, bias=False))


def _class_codes(classes: int, size: int, gain: float = 1.0) -> nn.Embedding:
    codes = nn.Embedding(classes, size)
    nn.init.normal_(codes.weight, std=gain / math.sqrt(classes))
    return codes


class _Bottleneck(nn.Module):
    """Starts as the identity, with inner weights that shrink with the network's depth (Fixup)."""

    def __init__(self, channels: int, depth: int) -> None:
        super().__init__()
        wide, gain = 2 * channels, nn.init.calculate_gain("leaky_relu", _SLOPE) * depth**-0.25
        groups = wide // math.gcd(wide, _GROUP)
        self.branch = nn.Sequential(
            _normal(nn.Conv2d(channels, wide, 1), gain),
            nn.LeakyReLU(_SLOPE),
            _normal(nn.Conv2d(wide, wide, 3, padding=1, groups=groups), gain),
            nn.LeakyReLU(_SLOPE),
            _normal(nn.Conv2d(wide, channels, 1, bias=False), gain=0.0),
        )

    def forward(self, h: Tensor) -> Tensor:
        return h + self.branch(h)


class _Transition(nn.Module):
    """To the next scale. Channels are mixed on the coarser side, where that is cheaper."""

    def __init__(self, a: int, b: int, up: bool) -> None:
        super().__init__()
        self.mix, self.up = nn.Identity() if a == b else _mix(a, b), up

    def forward(self, h: Tensor) -> Tensor:
        return doubled(self.mix(h)) if self.up else self.mix(halved(h))


def _stages(widths: list[int], up: bool) -> nn.Sequential:
    layers = nn.Sequential()
    for i, channels in enumerate(widths):
        if i:
            layers.append(_Transition(widths[i - 1], channels, up))
        layers.extend(_Bottleneck(channels, _BLOCKS * len(widths)) for _ in range(_BLOCKS))
    return layers


class R3GANGenerator(nn.Module):
    """z sets the strength of each channel of a learned 4x4 map."""

    def __init__(self, canvas: Canvas, latent_dim: int, width: int, classes: int) -> None:
        super().__init__()
        widths, self.canvas = canvas.tapered(width, _KNEE), canvas
        self.code = _class_codes(classes, latent_dim) if classes else None
        inputs = 2 * latent_dim if classes else latent_dim
        self.strengths = _normal(nn.Linear(inputs, widths[0], bias=False))
        self.basis = nn.Parameter(torch.randn(widths[0], *canvas.base))
        self.stages, self.paint = _stages(widths, up=True), _mix(width, canvas.shape[0])

    def forward(self, z: Tensor, y: Tensor | None = None) -> Tensor:
        strengths = self.strengths(z if self.code is None else torch.cat([z, self.code(y)], 1))
        h = strengths[..., None, None] * self.basis.to(strengths.dtype)
        h = self.stages(h.contiguous(memory_format=torch.channels_last))
        with full_precision(h):
            return self.canvas.crop(self.paint(h.float()))


class R3GANDiscriminator(nn.Module):
    per_sample = True

    def __init__(self, canvas: Canvas, width: int, classes: int) -> None:
        super().__init__()
        widths, self.canvas = canvas.tapered(width, _KNEE)[::-1], canvas
        top = widths[-1]
        self.look, self.stages = _mix(canvas.shape[0], width), _stages(widths, up=False)
        self.basis = nn.Parameter(torch.randn(top, *canvas.base) / math.prod(canvas.base) ** 0.5)
        self.last = _normal(nn.Linear(top, top if classes else 1, bias=False))
        self.projection = _class_codes(classes, top, gain=top**-0.5) if classes else None

    def forward(self, x: Tensor, y: Tensor | None = None) -> Tensor:
        h = self.stages(self.look(self.canvas.pad(x)))
        with full_precision(h):
            h = self.last((h.float() * self.basis).sum((2, 3)))
            return (h if self.projection is None else h * self.projection(y)).sum(1)


def _defaults(task: Task) -> dict[str, Any]:
    side = Canvas(task.shape).side
    published = max(768 * _KNEE // max(side, _KNEE), 8)
    log_gamma = np.interp(np.log(side), np.log(list(_GAMMA)), np.log(list(_GAMMA.values())))
    gamma = round(math.exp(log_gamma), 2)
    return {
        "width": published if task.gpu else max(published // 96 * 8, 8),
        "latent_dim": 64,
        "batch_size": max(min(2048 // side, 64 if task.gpu else 32), 4),
        "objective": "relativistic",
        "r1": gamma,
        "r2": gamma,
        "lazy": 1,
        "lr_g": 2e-4,
        "lr_d": 2e-4,
        "beta1": 0.0,
        "beta2": 0.9,
        "schedule": "constant",
        "augment": default_augment(task),
    }


R3GAN = on_canvas(R3GANGenerator, R3GANDiscriminator, _defaults)
