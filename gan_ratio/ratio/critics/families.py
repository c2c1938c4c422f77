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
from gan_ratio.ratio.critics import bases, neural, pictures
from gan_ratio.ratio.critics.base import Family, Sample, one_by_one
from gan_ratio.ratio.critics.gaussian import fit_gaussian
from gan_ratio.ratio.critics.logistic import logistic
from gan_ratio.ratio.critics.trees import fit_trees

_MOST_QUADRATIC = 64
CriticChoice = str | nn.Module | Callable[[np.ndarray], Any]
FOR_VECTORS: dict[str, Family] = {
    "gaussian": one_by_one(fit_gaussian),
    "linear": logistic(bases.linear),
    "quadratic": logistic(bases.quadratic),
    "spline": logistic(bases.spline),
    "local": logistic(bases.local),
    "mlp": neural.mlp,
    "trees": one_by_one(fit_trees),
}


def choose_families(
    critic: CriticChoice, x: np.ndarray, quick: bool, steps: int, device: torch.device
) -> dict[str, Family]:
    """`x` is all the rows: (N, D) floats or (N, H, W, C) pixels. Networks train for `steps`."""
    images = x.ndim == 4
    if isinstance(critic, nn.Module):
        return {"module": _own_network(critic, images, steps)}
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
        known, default = FOR_VECTORS, _default_for_vectors(x.shape[1], quick)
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
    return ["gaussian", "quadratic", "spline", "local", "mlp", "trees"]


def _own_network(module: nn.Module, images: bool, steps: int) -> Family:
    if next(module.parameters(), None) is None:
        raise InputError("the critic has no parameters to train; pass an encoder as features=")

    def view(sample: Sample) -> Callable[[np.ndarray], torch.Tensor]:
        if images:
            return pictures.as_tensor
        scale = sample.standard
        return lambda x: torch.from_numpy(scale(x)).float()

    return neural.network(
        lambda: copy.deepcopy(module).float().requires_grad_(), view, steps, lr=3e-3
    )
