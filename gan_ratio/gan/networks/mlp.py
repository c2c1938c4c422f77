"""The default pair for vectors and tables."""

import math
from itertools import pairwise

from torch import Tensor, nn

from gan_ratio.gan.networks.heads import Discriminator, Generator, code_width


class _FromNoise(Generator):
    """Starts as standard normal noise, which is most of the way to a table's residuals."""

    def __init__(self, body: nn.Module, last: nn.Linear, classes: int) -> None:
        super().__init__(body, last, classes)
        for weight in last.parameters():
            nn.init.zeros_(weight)

    def forward(self, z: Tensor, y: Tensor | None = None) -> Tensor:
        x = super().forward(z, y)
        return x + nn.functional.pad(z, (0, x.shape[1] - z.shape[1]))


def dense_layers(inputs: int, width: int) -> list[nn.Module]:
    widths = pairwise([inputs, width, width, width])
    return [m for a, b in widths for m in (nn.Linear(a, b), nn.LeakyReLU(0.2, inplace=True))]


def mlp_pair(
    shape: tuple[int, ...], latent_dim: int, width: int, classes: int, from_noise: bool = False
) -> tuple[Generator, Discriminator]:
    d = math.prod(shape)
    body = nn.Sequential(*dense_layers(latent_dim + code_width(classes), width))
    if from_noise:
        generator: Generator = _FromNoise(body, nn.Linear(width, d), classes)
    else:
        generator = Generator(
            body, nn.Sequential(nn.Linear(width, d), nn.Unflatten(1, shape)), classes
        )
    return generator, Discriminator(
        nn.Sequential(nn.Flatten(), *dense_layers(d, width)), width, classes
    )
