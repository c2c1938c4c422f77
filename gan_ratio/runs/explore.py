"""Walks through a generator's latents, and the search for the latent behind an item."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from gan_ratio.core.errors import InputError
from gan_ratio.core.randomness import derive, seeded
from gan_ratio.data.base import Data
from gan_ratio.gan.passes import twice_differentiable
from gan_ratio.runs.sampler import Batch, Given, Sampler, rows_of

_STARTS = 64  # random latents tried for each item, the best of which is then improved
_PRIOR = 1e-3  # the pull toward typical latents, beside the mean squared error


def walks(
    sampler: Sampler,
    frames: int,
    paths: int,
    seed: int,
    given: Given,
    stops: Tensor | None,
    truncation: float,
) -> Iterator[Batch]:
    """Each walk joins two neighbours among `stops`, which by default are random."""
    stops = sampler.draw_latents(paths + 1, seed) if stops is None else stops
    if len(stops) != paths + 1:
        raise InputError(f"{paths} walks need {paths + 1} latents, not {len(stops)}")
    if given is None and (classes := sampler.record.classes):
        with seeded(seed):
            given = classes.draw(paths)
    t = torch.linspace(0, 1, frames).view(1, -1, *[1] * (stops.ndim - 1))
    z = between(stops[:-1, None], stops[1:, None], t, normal=sampler.latents is None)
    each = rows_of(given, np.arange(paths).repeat(frames) % (1 if given is None else len(given)))
    return sampler.batches(paths * frames, seed, each, z.flatten(0, 1), truncation)


def between(a: Tensor, b: Tensor, t: Tensor, normal: bool = True) -> Tensor:
    """A straight line between normal latents would pass through untypically short ones."""
    z = torch.lerp(a, b, t)
    if not normal:
        return z
    length = torch.lerp(a.norm(dim=-1, keepdim=True), b.norm(dim=-1, keepdim=True), t)
    return F.normalize(z, dim=-1) * length


def project(sampler: Sampler, data: Data, given: Given, steps: int) -> Tensor:
    """One latent for each item, on the CPU."""
    if not sampler.draw_latents(2).numel():
        raise InputError("the generator has no latents to search; train with a latent_dim above 0")
    parts = np.array_split(np.arange(len(data)), -(-len(data) // max(sampler.batch_size, 64)))
    return torch.cat([_project(sampler, data.subset(r), rows_of(given, r), steps) for r in parts])


def _project(sampler: Sampler, data: Data, given: Given, steps: int) -> Tensor:
    encoding, device, condition = sampler.record.encoding, sampler.device, sampler.condition(given)
    target = encoding.to_network(encoding.encode(data.values, jitter=False).to(device))

    def error(z: Tensor) -> Tensor:
        with seeded(0, device):  # a generator's own noise stays as it is
            return _distance(sampler.generator(z, *condition).float(), target)

    with torch.no_grad():
        tried = [sampler.draw_latents(len(data), derive("start", i)) for i in range(_STARTS)]
        starts = torch.stack(tried).to(device)
        nearest = torch.stack([error(z) for z in starts]).argmin(0)
    z = starts[nearest, torch.arange(len(data), device=device)].clone().requires_grad_()
    optimizer = torch.optim.Adam([z], 0.2)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    # cuDNN's recurrent layers have no backward pass in evaluation mode.
    with torch.enable_grad(), twice_differentiable(sampler.generator):
        for _ in range(steps):
            loss = error(z) + _PRIOR * z.square().flatten(1).mean(1)
            (z.grad,) = torch.autograd.grad(loss.sum(), z)
            optimizer.step()
            schedule.step()
    return z.detach().cpu()


def _distance(x: Tensor, target: Tensor) -> Tensor:
    """The mean squared error. An image counts at several scales, so that far shapes attract."""
    gap, errors = x - target, []
    while True:
        errors.append(gap.square().flatten(1).mean(1))
        if gap.ndim != 4 or min(gap.shape[2:]) < 8:
            return torch.stack(errors).mean(0)
        gap = F.avg_pool2d(gap, 2)
