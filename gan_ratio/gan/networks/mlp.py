"""The default pair for vectors and tables."""

import math
from itertools import pairwise
from typing import Any

from torch import Tensor, nn

from gan_ratio.gan.networks.heads import Discriminator, Generator, code_width
from gan_ratio.gan.networks.task import Network, Task, default_augment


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


def vector_defaults(task: Task, narrow: bool = False) -> dict[str, Any]:
    """The settings that networks for rows of numbers start from."""
    (d,) = task.shape
    # A GPU waits on kernel launches at these sizes, but more capacity needs rows to fill it.
    scale = 2 if task.gpu and task.rows >= 10_000 else 1
    # A small table is nearly learned at the start, and a long run would learn it by heart.
    settle_after = min(max(task.rows // 4, 20), 1000) if task.from_noise else 1000
    return {
        "width": (64 if narrow else 128 if d <= 40 else 256) * (1 if task.from_noise else scale),
        "latent_dim": d + 2 if task.from_noise else min(d + 2, 128),
        "batch_size": 256 * scale**2,
        "lr_g": 1e-3,
        "lr_d": 3e-3,
        "settle_after": settle_after,
        "augment": 0.0,
    }


def _defaults(task: Task) -> dict[str, Any]:
    if not task.images:
        return vector_defaults(task)
    return {
        "width": 256,
        "latent_dim": 64,
        "batch_size": 64 if task.gpu else 32,
        "lr_g": 1e-3,
        "lr_d": 1.5e-3,
        "settle_after": 5000,
        "augment": default_augment(task),
    }


MLP = Network(
    takes="any data, with classes or no condition",
    suits=lambda task: not task.given_shape,
    defaults=_defaults,
    build=lambda task, latent_dim, width: mlp_pair(
        task.shape, latent_dim, width, task.classes, task.from_noise
    ),
)
