"""Finds the data and its condition in a loader's batch."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from gan_ratio.core.errors import InputError

_DATA_KEYS = ("x", "real", "image", "images", "pixel_values", "data")
_GIVEN_KEYS = ("given", "c", "condition", "y", "label", "labels")


def unpack(batch: Any, conditional: bool, keys: Sequence[str] | None) -> tuple[Tensor, Any]:
    """(x, c), with c None unless the model is conditional."""
    if not isinstance(batch, list | tuple):
        batch = _from_dict(batch, conditional, keys) if isinstance(batch, Mapping) else (batch,)
    x = batch[0]
    if not isinstance(x, Tensor) or not x.is_floating_point():
        found = x.dtype if isinstance(x, Tensor) else type(x).__name__
        raise InputError(
            f"batches must be x, (x,), (x, c) or a dict, with x a float tensor, not {found}"
        )
    if not conditional:
        return x, None
    if len(batch) < 2 or not isinstance(batch[1], Tensor) or batch[1].shape[:1] != x.shape[:1]:
        raise InputError(
            "with classes or given=True, batches must be (x, c), where the tensor c has one item "
            "for each of x's"
        )
    return x, batch[1]


def as_dtype(x: Tensor, network: nn.Module) -> Tensor:
    """NumPy makes float64, which the networks seldom are."""
    return x.to(next(network.parameters(), x).dtype) if x.dtype == torch.float64 else x


def _from_dict(batch: Mapping, conditional: bool, keys: Sequence[str] | None) -> list[Any]:
    found: list[Any] = list(keys or ())
    if not keys:
        tensors = [key for key, value in batch.items() if isinstance(value, Tensor)]
        floats = [key for key in tensors if batch[key].is_floating_point()]
        given = _pick(_GIVEN_KEYS, tensors) if conditional else None
        found = [_pick(_DATA_KEYS, [key for key in floats if key != given])]
        if conditional:
            found.append(_pick(_GIVEN_KEYS, [key for key in tensors if key != found[0]]))
    if any(key not in batch for key in found):
        example = '("photo", "sketch"), the data first' if conditional else '("photo",)'
        raise InputError(
            f"cannot tell what to train on in a batch with the keys {list(batch)}; name it, as in "
            f"keys={example}"
        )
    return [batch[key] for key in found]


def _pick(usual: Sequence[str], keys: list[str]) -> str | None:
    """The first usual key, or the only one. Order is no guide: "input" often precedes "target"."""
    return next((key for key in usual if key in keys), keys[0] if len(keys) == 1 else None)
