"""The default pair for images given images, after pix2pix (Isola et al. 2017).

The condition is resized to the data's size. The generator takes it down a pyramid and up again,
with a short cut across each scale, and the discriminator sees it beside the image.
"""

import math
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gan_ratio.gan.networks.canvas import Canvas
from gan_ratio.gan.networks.heads import BatchNorm2d, full_precision
from gan_ratio.gan.networks.task import Network, Pair, Task, default_augment


def _resized(c: Tensor, canvas: Canvas) -> Tensor:
    """The condition at the data's size, on the canvas."""
    size = canvas.shape[1:]
    if c.shape[2:] != size:
        shrinks = c.shape[2] > size[0] or c.shape[3] > size[1]
        c = F.interpolate(c, size, mode="bilinear", antialias=shrinks)
    return canvas.pad(c)


def _widths(canvas: Canvas, width: int) -> list[int]:
    """At half the image's size and each coarser scale."""
    return [width << min(i, 3) for i in range(canvas.doublings)]


def _look(channels: int, width: int) -> nn.Module:
    """To half size. Folding pixels into channels first is quicker than a stride."""
    return nn.Sequential(nn.PixelUnshuffle(2), nn.Conv2d(4 * channels, width, 3, padding=1))


def _normalised(layer: nn.Conv2d | nn.ConvTranspose2d) -> nn.Sequential:
    return nn.Sequential(layer, BatchNorm2d(layer.out_channels), nn.LeakyReLU(0.2, inplace=True))


class UNetGenerator(nn.Module):
    """Each pixel is a learned blend of new paint and the condition, which it can thus copy."""

    def __init__(self, canvas: Canvas, given: int, latent_dim: int, width: int) -> None:
        super().__init__()
        widths, colours, self.canvas = _widths(canvas, width), canvas.shape[0], canvas
        self.look = nn.Sequential(_look(given, width), nn.LeakyReLU(0.2, inplace=True))
        self.down = nn.ModuleList(
            _normalised(nn.Conv2d(a, b, 3, 2, 1, bias=False)) for a, b in pairwise(widths)
        )
        top = widths[-1]
        self.latent = nn.Linear(latent_dim, top * math.prod(canvas.base))
        self.middle = _normalised(nn.Conv2d(top, top, 3, padding=1, bias=False))
        self.up = nn.ModuleList(
            _normalised(nn.ConvTranspose2d(a, b, 4, 2, 1, bias=False))
            for a, b in pairwise(widths[::-1])
        )
        self.finish = _normalised(nn.Conv2d(width, width, 3, padding=1, bias=False))
        self.paint = nn.Conv2d(width, 4 * (colours + 1), 3, padding=1)
        self.copies = given in (1, colours)

    def forward(self, z: Tensor, c: Tensor) -> Tensor:
        c = _resized(c, self.canvas).contiguous(memory_format=torch.channels_last)
        h, across = self.look(c), []
        for layer in self.down:
            across.append(h)
            h = layer(h)
        h = self.middle(h + self.latent(z).unflatten(1, (*self.canvas.base, -1)).movedim(3, 1))
        for layer in self.up:
            h = layer(h) + across.pop()
        h = F.pixel_shuffle(self.paint(self.finish(h)).float(), 2)
        x = h[:, 1:].tanh()
        return self.canvas.crop(x.lerp(c, h[:, :1].sigmoid()) if self.copies else x)


class PairDiscriminator(nn.Module):
    per_sample = True

    def __init__(self, canvas: Canvas, given: int, width: int) -> None:
        super().__init__()
        widths, self.canvas = _widths(canvas, width), canvas
        self.body = nn.Sequential(_look(canvas.shape[0] + given, width), nn.LeakyReLU(0.2, True))
        for a, b in pairwise(widths):
            self.body.extend([nn.Conv2d(a, b, 3, 2, 1), nn.LeakyReLU(0.2, inplace=True)])
        features = widths[-1] * math.prod(canvas.base)
        self.dense = nn.Sequential(nn.Linear(features, 4 * width), nn.LeakyReLU(0.2, inplace=True))
        self.logit = nn.Linear(4 * width, 1)

    def forward(self, x: Tensor, c: Tensor) -> Tensor:
        both = torch.cat([self.canvas.pad(x), _resized(c, self.canvas)], 1)
        h = self.body(both.contiguous(memory_format=torch.channels_last))
        h = self.dense(h.movedim(1, 3).flatten(1))
        with full_precision(h):
            return self.logit(h.float()).view(-1)


def _build(task: Task, latent_dim: int, width: int) -> Pair:
    assert task.given_shape
    canvas, given, layout = Canvas(task.shape), task.given_shape[0], torch.channels_last
    return (
        UNetGenerator(canvas, given, latent_dim, width).to(memory_format=layout),
        PairDiscriminator(canvas, given, width).to(memory_format=layout),
    )


def _defaults(task: Task) -> dict[str, Any]:
    small, scale = Canvas(task.shape).side <= 32, 2 if task.gpu else 1
    # Less than `natural_gamma`: a sample is far closer to its own real item than to any other.
    gamma = 0.1 * max(1, 10_000 / task.rows) ** 0.5
    aligned = task.given_shape and task.given_shape[1:] == task.shape[1:]
    pulled = task.pulled and task.shape[0] > 1
    return {
        "width": (32 if small else 16) * scale,
        "latent_dim": 32,
        "batch_size": (32 if small else 8) * scale,
        "lr_g": 2e-3,
        "lr_d": 1.5e-3,
        "settle_after": 5000,
        "reconstruction": 3.0,
        "r1": gamma,
        "r2": gamma,
        "augment": default_augment(task) if aligned else 0.0,
    } | ({"pull": 0.5 if small else 0.25, "pull_after": 1000} if pulled else {})


UNET = Network(
    takes="images given images",
    suits=lambda task: task.images and task.given_images,
    defaults=_defaults,
    build=_build,
)
