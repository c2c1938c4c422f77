"""The default pair for numbers in few dimensions, in tight clusters or on thin sheets.

A continuous map must leave a trail of samples between separate modes, and gradients cannot carry
mass across the gaps. So the first latent picks one of many anchors, and the rest move the sample
around it. The anchors start as the centres of cells that each hold an equal share of the data.
"""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gan_ratio.gan.networks.heads import Discriminator, Generator, code_width, full_precision
from gan_ratio.gan.networks.mlp import dense_layers, vector_defaults
from gan_ratio.gan.networks.task import Network, Task

_ROWS = 16  # in a cell, at least, so that no anchor is a training row
_MOST_HALVINGS = 10
_GAIN = 3.0  # each anchor is seldom drawn, so it must move faster than a weight
_BLUR = 6.0  # spacings; wide at first, so that neighbouring cells overlap


class AnchoredGenerator(Generator):
    def __init__(
        self, d: int, latent_dim: int, width: int, classes: int, rows: int, spacing: float
    ) -> None:
        body = nn.Sequential(*dense_layers(d + latent_dim - 1 + code_width(classes), width))
        super().__init__(body, nn.Linear(width, d), classes)
        for weight in self.last.parameters():
            nn.init.zeros_(weight)
        self.count = 2 ** _halvings(rows // max(classes, 1))
        self.anchors = nn.Parameter(torch.zeros(max(classes, 1) * self.count, d))
        self.log_blur = nn.Parameter(torch.tensor(math.log(min(_BLUR * spacing, 0.7)) / _GAIN))

    @torch.no_grad()
    def start_from(self, x: Tensor, y: Tensor | None = None) -> None:
        for label, anchors in enumerate(self.anchors.split(self.count)):
            own = x if y is None or (y == label).sum() < _ROWS else x[y == label]
            centres = _cell_centres(own, min(_halvings(len(own)), int(math.log2(self.count))))
            anchors.copy_(centres.repeat(self.count // len(centres), 1) / _GAIN)

    def forward(self, z: Tensor, y: Tensor | None = None) -> Tensor:
        pick = (torch.special.ndtr(z[:, 0]) * self.count).long().clamp(max=self.count - 1)
        anchor = F.embedding(pick if y is None else pick + y * self.count, self.anchors) * _GAIN
        noise = F.pad(z[:, 1:], (0, anchor.shape[1] + 1 - z.shape[1]))
        move = super().forward(torch.cat([anchor.detach(), z[:, 1:]], 1), y)
        return anchor + (self.log_blur * _GAIN).exp() * (noise + move)


def _halvings(rows: int) -> int:
    return min(max(rows // _ROWS, 1).bit_length() - 1, _MOST_HALVINGS)


def _cell_centres(x: Tensor, halvings: int) -> Tensor:
    """Halve the rows again and again, each time across their widest coordinate."""
    cells = [x]
    for _ in range(halvings):
        cells = [
            half
            for cell in cells
            for half in cell[cell[:, cell.var(0).argmax()].argsort(stable=True)].chunk(2)
        ]
    return torch.stack([cell.mean(0) for cell in cells])


class _Waves(nn.Module):
    """x with its sines at several scales, so that fine detail is as easy to learn as coarse."""

    frequencies: Tensor

    def __init__(self, d: int, count: int, highest: float) -> None:
        super().__init__()
        directions = F.normalize(torch.randn(d, count), dim=0)
        sizes = torch.logspace(0, math.log10(highest), count)
        self.register_buffer("frequencies", directions * sizes)

    def forward(self, x: Tensor) -> Tensor:
        with full_precision(x):
            phase = x.float() @ self.frequencies
        return torch.cat([x, phase.sin(), phase.cos()], 1)


def anchored_pair(
    d: int, latent_dim: int, width: int, classes: int, rows: int, spacing: float
) -> tuple[Generator, Discriminator]:
    """For this many rows of d numbers, whose finest detail is about `spacing` across."""
    waves, highest = min(8 * d, 48), min(max(0.45 / spacing, 1.0), 500.0)
    body = nn.Sequential(_Waves(d, waves, highest), *dense_layers(d + 2 * waves, width))
    generator = AnchoredGenerator(d, latent_dim, width, classes, rows, spacing)
    return generator, Discriminator(body, width, classes)


def _defaults(task: Task) -> dict[str, Any]:
    return vector_defaults(task, narrow=task.shape[0] <= 3) | {"lr_g": 3e-4, "settle_after": 500}


ANCHORED = Network(
    takes="numbers, with classes or no condition",
    suits=lambda task: not (task.images or task.given_shape),
    defaults=_defaults,
    build=lambda task, latent_dim, width: anchored_pair(
        task.shape[0], latent_dim, width, task.classes, task.rows, task.spacing
    ),
)
