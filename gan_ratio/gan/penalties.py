"""Regularisers of the discriminator."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils import parametrizations, parametrize


def squared_gradients(d: list[Tensor], x: list[Tensor]) -> list[Tensor]:
    """|grad_x d|^2 for each sample of each x. R1 and R2 are half its mean."""
    gradients = torch.autograd.grad([each.sum() for each in d], x, create_graph=True)
    return [each.float().square().reshape(len(each), -1).sum(1) for each in gradients]


def wgan_penalty(discriminate: Callable[[Tensor], Tensor], real: Tensor, fake: Tensor) -> Tensor:
    """(|grad d| - 1)^2 between real and generated samples (Gulrajani et al. 2017)."""
    t = torch.rand(len(real), *[1] * (real.ndim - 1), device=real.device)
    between = (t * real + (1 - t) * fake).detach().requires_grad_()
    (squares,) = squared_gradients([discriminate(between)], [between])
    return ((squares + 1e-12).sqrt() - 1).square().mean()


def spacing(x: Tensor) -> float:
    """The distance, per coordinate, between neighbours in a batch: the finest detail it shows."""
    rows = x[:256].detach().reshape(len(x[:256]), -1).cpu().double().numpy()
    # Not torch's `unique`, which takes a quarter of a second on a batch of images.
    flat = torch.from_numpy(np.stack(list({row.tobytes(): row for row in rows}.values())))
    if len(flat) < 2:
        return 1.0
    distances = torch.cdist(flat, flat).fill_diagonal_(torch.inf)
    return distances.min(1).values.median().item() / flat.shape[1] ** 0.5


def natural_gamma(x: Tensor, rows: int = 10_000) -> float:
    """A default weight for R1 and R2, from a batch x of a data set with this many rows.

    The penalty smooths d over a length of about sqrt(gamma), so gamma is a product of two lengths:
    the data's finest detail and its spread. Large images get more, since there are more ways to
    tell them apart, and so do small data sets, which the discriminator could learn by heart.
    """
    spread = x.reshape(len(x), -1).cpu().double().var(0, correction=0).mean().sqrt().item()
    size = x[0].numel() / (20 if x.ndim == 4 else 80)
    size = min(max(size, 1), 30)  # any more, and fine texture goes unjudged
    return 0.1 * spacing(x) * spread * size * max(1, (10_000 / rows) ** 0.5)


def add_spectral_norm(network: nn.Module) -> None:
    for layer in list(network.modules()):
        linear = isinstance(layer, nn.Linear | nn.Conv1d | nn.Conv2d | nn.Conv3d)
        if linear and not parametrize.is_parametrized(layer):
            if not layer.weight.any():  # type: ignore[operator]
                layer.reset_parameters()  # type: ignore[operator]  # zero has no norm to divide by
            parametrizations.spectral_norm(layer)
