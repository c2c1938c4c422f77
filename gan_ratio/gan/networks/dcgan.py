"""DCGAN (Radford, Metz and Chintala 2016): strided 5x5 convolutions with batch normalisation.

The paper's network is width 128 at 64 pixels. Other sizes add or drop the coarsest layers. It has
no classes, so they enter as they do in the default networks.
"""

import math
from itertools import pairwise
from typing import Any

from torch import Tensor, nn

from gan_ratio.gan.networks.canvas import Canvas, on_canvas
from gan_ratio.gan.networks.heads import BatchNorm2d, Discriminator, Generator, code_width
from gan_ratio.gan.networks.task import Task


def _widths(canvas: Canvas, width: int) -> list[int]:
    """Finest first."""
    return [width << min(i, 3) for i in range(canvas.doublings)]


def _up(a: int, b: int) -> nn.Module:
    return nn.ConvTranspose2d(a, b, 5, 2, padding=2, output_padding=1, bias=False)


def _down(a: int, b: int) -> nn.Module:
    return nn.Conv2d(a, b, 5, 2, padding=2, bias=False)


def _start_small(layer: nn.Module) -> None:
    if isinstance(layer, nn.Linear | nn.Conv2d | nn.ConvTranspose2d):
        nn.init.normal_(layer.weight, std=0.02)


class DCGANGenerator(Generator):
    def __init__(self, canvas: Canvas, latent_dim: int, width: int, classes: int) -> None:
        widths = _widths(canvas, width)[::-1]
        first = (widths[0], *canvas.base)
        body = nn.Sequential(
            nn.Linear(latent_dim + code_width(classes), math.prod(first), bias=False),
            *(nn.BatchNorm1d(math.prod(first)), nn.ReLU(), nn.Unflatten(1, first)),
        )
        for a, b in pairwise(widths):
            body.extend([_up(a, b), BatchNorm2d(b), nn.ReLU()])
        super().__init__(body, nn.Sequential(_up(width, canvas.shape[0]), nn.Tanh()), classes)
        self.canvas = canvas
        self.apply(_start_small)

    def forward(self, z: Tensor, y: Tensor | None = None) -> Tensor:
        return self.canvas.crop(super().forward(z, y))


class DCGANDiscriminator(Discriminator):
    per_sample = False  # batch normalisation

    def __init__(self, canvas: Canvas, width: int, classes: int) -> None:
        widths = _widths(canvas, width)
        body = nn.Sequential(_down(canvas.shape[0], width), nn.LeakyReLU(0.2))
        for a, b in pairwise(widths):
            body.extend([_down(a, b), BatchNorm2d(b), nn.LeakyReLU(0.2)])
        super().__init__(body.append(nn.Flatten()), widths[-1] * math.prod(canvas.base), classes)
        self.canvas = canvas
        self.apply(_start_small)

    def forward(self, x: Tensor, y: Tensor | None = None) -> Tensor:
        return super().forward(self.canvas.pad(x), y)


def _defaults(task: Task) -> dict[str, Any]:
    return {
        "width": 128 if task.gpu else 32,
        "latent_dim": 100,
        "batch_size": 128 if task.gpu else 32,
        "objective": "logistic",
        "r1": 0.0,
        "r2": 0.0,
        "lr_g": 2e-4,
        "lr_d": 2e-4,
        "beta1": 0.5,
        "beta2": 0.999,
        "schedule": "constant",
        "average": 0.0,
        "augment": 0.0,
    }


DCGAN = on_canvas(DCGANGenerator, DCGANDiscriminator, _defaults)
