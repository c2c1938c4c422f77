"""Which critics to fit, by the kind of data, the effort and the user's wish."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import nn

from gan_ratio.core.errors import InputError
from gan_ratio.core.options import unknown
from gan_ratio.ratio.critics import bases, neural, pictures, structure
from gan_ratio.ratio.critics.base import Family, Sample, one_by_one
from gan_ratio.ratio.critics.curves import curves
from gan_ratio.ratio.critics.gaussian import fit_gaussian
from gan_ratio.ratio.critics.logistic import logistic
from gan_ratio.ratio.critics.margins import fit_margins
from gan_ratio.ratio.critics.mixture import fit_mixture
from gan_ratio.ratio.critics.neighbours import fit_neighbours
from gan_ratio.ratio.critics.perceptrons import fit_perceptrons
from gan_ratio.ratio.critics.trees import fit_trees
from gan_ratio.ratio.critics.waves import fit_waves

_MOST_QUADRATIC = 64
CriticChoice = str | nn.Module | Callable[[np.ndarray], Any]
_FOR_VECTORS: dict[str, Family] = {
    "gaussian": one_by_one(fit_gaussian),
    "margins": one_by_one(fit_margins),
    "linear": logistic(bases.linear),
    "quadratic": logistic(bases.quadratic),
    "spline": logistic(bases.spline),
    "local": logistic(bases.local),
    "trees": one_by_one(fit_trees),
    "mixture": one_by_one(fit_mixture),
    "neighbours": one_by_one(fit_neighbours),
    "waves": one_by_one(fit_waves),
    "thin": curves(structure.thin_directions),
    "residuals": curves(structure.residuals),
    "independent": curves(structure.independent_components),
}


def choose_families(
    critic: CriticChoice, x: np.ndarray, quick: bool, steps: int | None, device: torch.device
) -> dict[str, Family]:
    """`x` is all the rows: (N, D) floats or (N, H, W, C) pixels. `steps` limits networks."""
    images, brief = x.ndim == 4, quick or steps is not None
    steps = steps or int(np.clip(12 * np.sqrt(len(x)), 200, 4000))
    if isinstance(critic, nn.Module):
        return {"module": _own_network(critic, images, steps, device)}
    if callable(critic):
        return {"basis": logistic(bases.given(critic))}
    if images:
        known = {
            "filters": logistic(pictures.random_filters),
            "conv": neural.network(
                lambda: pictures.conv_critic(x.shape[1:]).to(device),
                lambda _: pictures.as_tensor,
                min(steps, max(len(x) // 8, 130)),  # after a dozen passes it only overfits
                lr=3e-3,
            ),
        }
        default = ["filters"] if quick else list(known)
    else:
        known = _FOR_VECTORS | {"mlp": partial(fit_perceptrons, device=device, brief=brief)}
        default = _default_for_vectors(x.shape[1], quick)
    if critic != "auto" and critic not in known:
        raise unknown("critic", critic, ["auto", *known])
    if critic == "quadratic":  # on its own it must be whole, or it would miss every correlation
        if x.shape[1] > _MOST_QUADRATIC:
            raise InputError(f"the quadratic critic takes {_MOST_QUADRATIC} columns; try gaussian")
        return {"quadratic": logistic(partial(bases.quadratic, widest=_MOST_QUADRATIC**2))}
    return {name: known[name] for name in (default if critic == "auto" else [critic])}


def _default_for_vectors(d: int, quick: bool) -> list[str]:
    if d > 256:  # too wide to solve for a basis and, further on, for a covariance
        return ["gaussian", "mlp"] if d <= 800 else ["mlp"]
    if quick:
        return ["gaussian", "spline", "local" if d <= 6 else "trees"]
    default = ["gaussian", "spline", "mlp", "trees", "waves", "thin", "residuals", "independent"]
    # Beyond these widths they cost much and add nothing.
    return default + ["mixture"] * (d <= 16) + ["margins"] * (d <= 24) + ["neighbours"] * (d <= 32)


def _own_network(module: nn.Module, images: bool, steps: int, device: torch.device) -> Family:
    if next(module.parameters(), None) is None:
        raise InputError("the critic has no parameters to train; pass an encoder as features=")

    def view(sample: Sample) -> Callable[[np.ndarray], torch.Tensor]:
        if images:
            return pictures.as_tensor
        scale = sample.standard
        return lambda x: torch.from_numpy(scale(x)).float()

    return neural.network(
        lambda: copy.deepcopy(module).float().to(device).requires_grad_(), view, steps, lr=3e-3
    )
