"""The default pair for numbers given numbers or images: a regression that learns all of p(x|c).

An adversarial loss alone finds the centre of x at each c, but misjudges its spread by a third or
more. So both are first fitted by likelihood, and the two networks play over what is left: skew,
tails, separate modes, and how the numbers of x go together.
"""

import math
from copy import deepcopy
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gan_ratio.core.adam import Adam
from gan_ratio.core.randomness import seeded
from gan_ratio.gan.networks.heads import full_precision
from gan_ratio.gan.networks.mlp import dense_layers, vector_defaults
from gan_ratio.gan.networks.task import Network, Pair, Task

_LEAST_SPREAD = 1e-3  # of the data's own
_STEPS, _BATCH = 2500, 256
_TIE = 0.005  # nats; within it the later weights win, since they have settled further
_MOST_READ = 10**8  # numbers of the condition, which bounds the time that large images take


def _reader(task: Task, width: int) -> tuple[nn.Module, int]:
    """A module from the condition to a row of numbers, and their count."""
    assert task.given_shape
    if not task.given_images:
        return nn.Identity(), task.given_shape[0]
    (channels, *size), layers = task.given_shape, nn.Sequential()
    widths = [channels]
    while max(size) > 4:
        widths.append(min(max(width // 8, 1) << len(widths) - 1, width))
        size = [(side + 1) // 2 for side in size]
    for a, b in pairwise(widths):
        layers.extend([nn.Conv2d(a, b, 3, 2, 1), nn.LeakyReLU(0.2, inplace=True)])
    return layers.extend([nn.Flatten(), nn.Linear(widths[-1] * size[0] * size[1], width)]), width


class Trend(nn.Module):
    """The centre and spread of x at each c. It is fitted once, and adversarial steps leave it."""

    def __init__(self, task: Task, width: int) -> None:
        super().__init__()
        read, given = _reader(task, width)
        self.layers = nn.Sequential(read)
        for a, b in pairwise([given, width, width, width]):
            self.layers.extend([nn.Linear(a, b), nn.SiLU()])
        self.layers.append(_silent(width, 2 * task.shape[0]))
        self.requires_grad_(False)

    def forward(self, c: Tensor) -> tuple[Tensor, Tensor]:
        with full_precision(c):
            centre, log_spread = self.layers(c).chunk(2, 1)
        return centre, log_spread.clamp(max=3).exp() + _LEAST_SPREAD

    def misfit(self, x: Tensor, c: Tensor) -> tuple[Tensor, Tensor]:
        """Each number's negative log likelihood under a normal, and that normal's spread."""
        centre, spread = self(c)
        return ((x - centre) / spread).square() / 2 + spread.log(), spread.detach()

    def fit(self, x: Tensor, c: Tensor) -> None:
        """Keeps the weights that do best on some rows set aside, so as not to learn the noise."""
        order = torch.randperm(len(x))
        aside, rows = order.tensor_split([min(len(x) // 8 + 1, 2000, len(x) - 1)])
        steps = min(_STEPS, 2 * len(x), _MOST_READ // (_BATCH * c[0].numel()) + 1)
        optimizer = Adam(self.requires_grad_().parameters(), 1e-2, (0.9, 0.99))
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)

        @torch.no_grad()
        def unseen() -> float:
            return self.misfit(x[aside], c[aside])[0].mean().item()

        least, best = unseen(), deepcopy(self.state_dict())
        for step in range(steps, 0, -1):
            batch = rows[torch.randint(len(rows), (_BATCH,))]
            misfit, spread = self.misfit(x[batch], c[batch])
            # Unweighted, a badly fitted stretch is explained away as noise (Seitzer et al. 2022).
            (misfit * spread).mean().backward()
            optimizer.step()
            optimizer.zero_grad()
            schedule.step()
            if step % 10 == 1 and (loss := unseen()) < least + _TIE:
                least, best = min(loss, least), deepcopy(self.state_dict())
        self.requires_grad_(False).load_state_dict(best)


def _silent(inputs: int, outputs: int) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    for weight in layer.parameters():
        nn.init.zeros_(weight)
    return layer


class RegressionGenerator(nn.Module):
    """x = centre(c) + spread(c) * (z + bend(z, c)), where the bend starts at 0."""

    def __init__(self, task: Task, trend: Trend, latent_dim: int, width: int) -> None:
        super().__init__()
        (d,), self.trend, (self.read, given) = task.shape, trend, _reader(task, width)
        self.bend = nn.Sequential(*dense_layers(latent_dim + given, width), _silent(width, d))

    def start_from(self, x: Tensor, c: Tensor) -> None:
        with seeded(0):
            self.trend.fit(x, c)

    def forward(self, z: Tensor, c: Tensor) -> Tensor:
        centre, spread = self.trend(c)
        noise = F.pad(z, (0, centre.shape[1] - z.shape[1]))
        return centre + spread * (noise + self.bend(torch.cat([z, self.read(c)], 1)))


class RegressionDiscriminator(nn.Module):
    """It sees x in units of the trend, so a narrow stretch is judged as finely as a wide one."""

    per_sample = True

    def __init__(self, task: Task, trend: Trend, width: int) -> None:
        super().__init__()
        (d,), self.trend, (self.read, given) = task.shape, trend, _reader(task, width)
        self.body, self.logit = nn.Sequential(*dense_layers(d + given, width)), nn.Linear(width, 1)

    def forward(self, x: Tensor, c: Tensor) -> Tensor:
        centre, spread = self.trend(c)
        h = self.body(torch.cat([(x - centre) / spread, self.read(c)], 1))
        with full_precision(h):
            return self.logit(h.float()).view(-1)


def _build(task: Task, latent_dim: int, width: int) -> Pair:
    trend = Trend(task, width)
    generator = RegressionGenerator(task, trend, latent_dim, width)
    return generator, RegressionDiscriminator(task, trend, width)


def _defaults(task: Task) -> dict[str, Any]:
    assert task.given_shape
    numbers = task.shape[0] + math.prod(task.given_shape)
    smaller = {"batch_size": 128 if task.gpu else 32} if task.given_images else {}
    return vector_defaults(task, narrow=numbers <= 16) | smaller


REGRESSION = Network(
    takes="numbers given numbers or images",
    suits=lambda task: not task.images and bool(task.given_shape),
    defaults=_defaults,
    build=_build,
)
