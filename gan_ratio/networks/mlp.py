"""The default pair for vectors and tables."""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn

from gan_ratio.networks.heads import Discriminator, Generator, code_width, full_precision


class Anchors(nn.Module):
    """Lets the first latent pick one of many learned codes, which the others only perturb.

    A continuous map must leave a trail of samples between separate modes. This one can jump.
    """

    def __init__(self, count: int, width: int, spread: float) -> None:
        super().__init__()
        self.codes = nn.Parameter(torch.randn(count, width) / GAIN)
        self.spread = spread

    def forward(self, z: Tensor) -> Tensor:
        count, width = self.codes.shape
        pick = (torch.special.ndtr(z[:, 0].float()) * count).long().clamp(max=count - 1)
        code = nn.functional.embedding(pick, self.codes) * GAIN
        return torch.cat([code, self.spread * z[:, 1:]], 1)

GAIN = 10.0

class Waves(nn.Module):
    """x with its sines at several scales, so that fine detail is as easy to learn as coarse."""

    frequencies: Tensor

    def __init__(self, d: int, count: int, highest: float) -> None:
        super().__init__()
        directions = nn.functional.normalize(torch.randn(d, count), dim=0)
        self.register_buffer("frequencies", directions * torch.logspace(0, math.log10(highest), count))

    def forward(self, x: Tensor) -> Tensor:
        with full_precision(x):
            phase = x @ self.frequencies
        return torch.cat([x, phase.sin(), phase.cos()], 1)


def _layers(*widths: int) -> list[nn.Module]:
    return [m for a, b in pairwise(widths) for m in (nn.Linear(a, b), nn.LeakyReLU(0.2, inplace=True))]


def mlp_pair(d, latent_dim, width, classes, anchors=0, code=4, spread=1., waves=0, highest=16, depth=3, wg=None):
    front = [Anchors(anchors, code, spread)] if anchors else []
    inputs = latent_dim + code_width(classes) + (code - 1 if anchors else 0)
    wg = wg or width
    generator = Generator(nn.Sequential(*front, *_layers(inputs, *[wg] * depth)), nn.Linear(wg, d), classes)
    front = [Waves(d, waves, highest)] if waves else []
    return generator, Discriminator(nn.Sequential(*front, *_layers(d + 2 * waves, *[width] * depth)), width, classes)
