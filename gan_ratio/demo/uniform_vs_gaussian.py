"""The worked check: a generator that starts as U[-20, 20] learns p = N(5, sd).

Its density is known at every step, so the exact divergences are logged beside the estimates.
"""

import math
from collections.abc import Iterator
from itertools import count
from typing import Any

import numpy as np
import pytorch_lightning as pl
import torch
from scipy.special import ndtr, ndtri
from scipy.stats import norm, truncnorm
from torch import Tensor, nn
from torch.optim import Optimizer

from gan_ratio.core.adam import Adam
from gan_ratio.core.errors import InputError
from gan_ratio.core.randomness import derive, seeded
from gan_ratio.gan.module import GAN
from gan_ratio.monitor.monitor import RatioMonitor
from gan_ratio.ratio.plugin import js_terms

EDGE = 20.0


class ProbitMap(nn.Module):
    """x = 40 Phi(a z + b) - 20. With z standard normal, a = 1 and b = 0, x is uniform."""

    def __init__(self) -> None:
        super().__init__()
        self.log_a, self.b = nn.Parameter(torch.zeros(())), nn.Parameter(torch.zeros(()))

    def forward(self, z: Tensor) -> Tensor:
        return EDGE * (2 * torch.special.ndtr(self.log_a.exp() * z + self.b) - 1)

    def in_probit_space(self) -> Any:
        return norm(self.b.item(), math.exp(self.log_a.item()))


class _Discriminator(nn.Module):
    """Sees x on the scale of a sample of the data, with the far tails drawn in."""

    per_sample = True

    def __init__(self, data: Tensor) -> None:
        super().__init__()
        self.centre, self.scale = data.mean().item(), 2 * data.std().item()
        self.body = nn.Sequential(
            nn.Linear(2, 32), nn.SiLU(), nn.Linear(32, 32), nn.SiLU(), nn.Linear(32, 1)
        )

    def forward(self, x: Tensor) -> Tensor:
        u = 2 * torch.asinh((x - self.centre) / self.scale)
        return self.body(torch.cat([u, u * u / 4], 1))


class UniformVsGaussian(GAN):
    """Fits under a stock Trainer with no loader, and logs implied, probe and exact readings."""

    def __init__(self, sd: float = 2.0, mean: float = 5.0, seed: int | None = None) -> None:
        if not (sd > 0 and abs(mean) < EDGE):
            raise InputError(f"sd must be above 0, and the mean between -{EDGE:g} and {EDGE:g}")
        seed = int(torch.randint(2**31, ())) if seed is None else seed
        p = truncnorm((-EDGE - mean) / sd, (EDGE - mean) / sd, mean, sd)
        with seeded(seed):
            discriminator = _Discriminator(_draw(p, 1000, seed, "scale"))
        gamma = 0.05 * discriminator.scale**2
        recipe = {"lr_g": 0.012, "lr_d": 0.01, "r1": gamma, "r2": gamma, "lazy": 4, "average": 0.05}
        super().__init__(ProbitMap(), discriminator, 1, seed=seed, schedule="cosine", **recipe)  # type: ignore[arg-type]
        self.p = p
        self.hparams.update(sd=float(sd), mean=float(mean), seed=int(seed))
        self.monitor = RatioMonitor(
            _draw(p, 10_000, seed, "held out"), batch_size=10_000, seed=seed
        )

    def train_dataloader(self) -> Iterator[Tensor]:
        for chunk in count(self.d_updates):
            yield from _draw(self.p, 100 * 512, self.seed, chunk, self.global_rank).split(512)

    def configure_optimizers(self) -> list[Optimizer]:
        groups = [{"params": [weight]} for weight in self.generator.parameters()]
        optimizer_g = Adam(groups, self.recipe.lr_g or 0, (0.0, 0.99))
        return [optimizer_g, super().configure_optimizers()[1]]

    def on_before_optimizer_step(self, optimizer: Optimizer) -> None:
        # b moves in units of q's own width, or a narrow q would jump clean over p.
        if optimizer is self.trainer.optimizers[0]:
            optimizer.param_groups[1]["lr"] *= math.exp(self.generator.log_a.item())  # type: ignore[operator]

    def configure_callbacks(self) -> list[pl.Callback]:
        callbacks = self.trainer.callbacks  # type: ignore[attr-defined]
        self.monitor = next((c for c in callbacks if isinstance(c, RatioMonitor)), self.monitor)
        own = [] if self.monitor in callbacks else [self.monitor]
        return [*super().configure_callbacks(), *own]

    def exact_divergences(self) -> dict[str, float]:
        """Of the averaged generator, which the probe reads, and of the live one, as is implied."""
        return {
            f"{name}/{tag}": value
            for tag, generator in (("exact", self.averaged), ("exact_live", self.generator))
            for name, value in self._exact(generator).items()  # type: ignore[arg-type]
        }

    def _exact(self, generator: ProbitMap) -> dict[str, float]:
        """By quadrature in probit space, u = Phi^-1((x + 20) / 40), where q is a normal."""
        q = generator.in_probit_space()

        def log_ratio(u: np.ndarray) -> np.ndarray:
            log_p = self.p.logpdf(EDGE * (2 * ndtr(u) - 1)) + norm.logpdf(u) + math.log(2 * EDGE)
            return log_p - q.logpdf(u)

        z = np.linspace(-6.5, 6.5, 8001)
        weight = norm.pdf(z) / norm.pdf(z).sum()
        g_p = log_ratio(ndtri(((self.p.ppf(ndtr(z)) / EDGE + 1) / 2).clip(1e-15, 1 - 1e-15)))
        g_q = log_ratio(q.mean() + q.std() * z)
        return {
            "kl_forward": float(weight @ g_p),
            "kl_reverse": float(-weight @ g_q),
            "js": float(weight @ (js_terms(g_p) + js_terms(-g_q))),
        }


def _draw(p: Any, n: int, *keys: int | str) -> Tensor:
    """By inverting the cut normal's distribution function, many times faster than `p.rvs`."""
    low, high, mean, sd = p.args
    u = np.random.default_rng(derive(*keys)).uniform(ndtr(low), ndtr(high), (n, 1))
    return torch.from_numpy(mean + sd * ndtri(u)).float()
