"""Regularisers of the discriminator."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils import parametrizations, parametrize

from gan_ratio.gan.logits import pooled
from gan_ratio.gan.step import Step


def squared_gradients(d: list[Tensor], x: list[Tensor]) -> list[Tensor]:
    """|grad_x d|^2 for each sample of each x. R1 and R2 are half its mean."""
    gradients = torch.autograd.grad([each.sum() for each in d], x, create_graph=True)
    return [each.float().square().reshape(len(each), -1).sum(1) for each in gradients]


def wgan_penalty(
    discriminate: Callable[[Tensor], Tensor], real: Tensor, fake: Tensor, one_sided: bool = False
) -> Tensor:
    """(|grad d| - 1)^2 between real and generated samples (Gulrajani et al. 2017).

    One-sided, it spares slopes below 1 (Petzka et al. 2018). Otherwise a slope cannot pass through
    0 to change its sign, and in few dimensions the generator collapses.
    """
    t = torch.rand(len(real), *[1] * (real.ndim - 1), device=real.device)
    between = (t * real + (1 - t) * fake).detach().requires_grad_()
    (squares,) = squared_gradients([discriminate(between)], [between])
    excess = (squares + 1e-12).sqrt() - 1
    return (excess.relu() if one_sided else excess).square().mean()


def r1_and_r2(step: Step) -> tuple[float, float]:
    """Their weights at this update."""
    gan, recipe = step.gan, step.gan.recipe
    if (gan.d_updates - 1) % recipe.lazy or not step.training:
        return 0.0, 0.0
    default = gan.default_r1_r2 or 0.0
    r1, r2 = (default if each is None else each for each in (recipe.r1, recipe.r2))
    return recipe.lazy * r1, recipe.lazy * r2


def gradient_penalties(step: Step) -> dict[str, Tensor]:
    """Those of R1, R2 and the WGAN penalty that are due, on the items as they were shown."""
    gan, (real, given), fake, losses = step.gan, step.shown_real, step.shown_fake.x, {}
    r1, r2 = r1_and_r2(step)
    sides = [("r1", r1, step.d_real, real), ("r2", r2, step.d_fake, fake)]
    if due := [side for side in sides if side[1]]:
        squares = squared_gradients([pooled(d) for _, _, d, _ in due], [x for *_, x in due])
        for (name, weight, *_), each in zip(due, squares, strict=True):
            losses[name] = weight / 2 * each.mean()
    if gan.wgan_weight and step.training:
        one_sided = gan.recipe.gradient_penalty is None
        gap = wgan_penalty(lambda x: pooled(gan.logits(x, given)), real, fake, one_sided)
        losses["gradient_penalty"] = gan.wgan_weight * gap
    return losses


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
    """To the linear and convolutional layers that train. It would wreck a frozen backbone."""
    for layer in list(network.modules()):
        linear = isinstance(layer, nn.Linear | nn.Conv1d | nn.Conv2d | nn.Conv3d)
        if not linear or parametrize.is_parametrized(layer):
            continue
        if not layer.weight.requires_grad:
            layer.register_load_state_dict_pre_hook(_normalise_if_saved_so)
            continue
        if not layer.weight.any():  # type: ignore[operator]
            layer.reset_parameters()  # type: ignore[operator]  # zero has no norm to divide by
        parametrizations.spectral_norm(layer)


def _normalise_if_saved_so(layer: nn.Module, state: dict, prefix: str, *_: object) -> None:
    """Runs of format 1 normalised frozen layers too."""
    saved_so = f"{prefix}parametrizations.weight.original" in state
    if saved_so and not parametrize.is_parametrized(layer):
        parametrizations.spectral_norm(layer)
