"""Start a new run from an old one's weights, taking those that fit."""

from typing import Any

import torch
from torch import nn

from gan_ratio.core.errors import InputError
from gan_ratio.runs.record import weights_of

INHERITED = ("network", "width", "latent_dim", "spectral_norm")
_OF_THE_DATA = ("anchors",)  # they say where the old data lay


def take_weights(gan: nn.Module, old: dict[str, Any], same_data: bool) -> list[str]:
    """Fill the networks from the checkpoint `old`, and return what to tell the user."""
    told = []
    for name in ("generator", "discriminator", "averaged"):
        weights = weights_of(old, name)
        if not same_data:
            weights = {key: w for key, w in weights.items() if key not in _OF_THE_DATA}
        whole, partly, fresh = _fill(getattr(gan, name), weights)
        if len(whole) < len(partly) + len(fresh):
            raise InputError(
                f"the saved weights do not fit this {name}: only {len(whole)} of its "
                f"{len(whole + partly + fresh)} tensors match; keep the old network and width"
            )
        rest = (("in part", partly), ("left new", fresh))
        notes = "".join(f"; {how}: {', '.join(keys)}" for how, keys in rest if keys)
        told.append(f"Took {len(whole)} of the {name}'s tensors whole{notes}.")
    return told[:2]


@torch.no_grad()
def _fill(network: nn.Module, weights: dict[str, Any]) -> tuple[list[str], list[str], list[str]]:
    state, whole, partly, fresh = network.state_dict(), [], [], []
    for key, new in state.items():
        old = weights.get(key)
        if old is not None and getattr(old, "shape", None) == getattr(new, "shape", None):
            state[key] = old
            whole.append(key)
        # A matrix has a row or a column for each class, colour or part of the class's code.
        elif old is not None and old.ndim == new.ndim == 2 and _one_side_differs(old, new):
            rows, columns = map(min, old.shape, new.shape, strict=True)
            new[:rows, :columns] = old[:rows, :columns]
            partly.append(key)
        else:
            fresh.append(key)
    network.load_state_dict(state)
    return whole, partly, fresh


def _one_side_differs(a: torch.Tensor, b: torch.Tensor) -> bool:
    return (a.shape[0] == b.shape[0]) != (a.shape[1] == b.shape[1])
