"""The check for memorising, in each space in which a copy may lie beside its original."""

import math
from collections.abc import Callable
from itertools import product

import numpy as np
import torch
from torch import Tensor

from gan_ratio.data.base import Encoding, Values
from gan_ratio.measure import pixels
from gan_ratio.measure.encoders import in_batches
from gan_ratio.measure.items import Items
from gan_ratio.measure.ratios import as_critic_sees
from gan_ratio.measure.space import Space
from gan_ratio.ratio.critics.ridge import principal_axes
from gan_ratio.ratio.memorising import Memorising

_SIDE, _REACH, _STEP = 32, 6, 2  # images are brought to this side, and shifted this far in steps
_WINDOW = _SIDE - 2 * _REACH


def in_numbers(encoding: Encoding, fake: Values, training: Items, held_out: Items) -> Memorising:
    """In the networks' space. A random projection keeps distances, and bounds the cost."""
    d, rng = math.prod(encoding.shape), torch.Generator().manual_seed(0)
    projection = torch.randn(d, 64, generator=rng) if d > 64 else torch.eye(d)

    def points(values: Values) -> Tensor:
        return as_critic_sees(encoding, values).flatten(1) @ projection

    return _check(points(fake), points, training, held_out)


def in_pixels(space: Space, fake: Values, training: Items, held_out: Items) -> Memorising:
    """The middle of each real image, against windows all over each sample and its mirror image."""

    def windows(values: Values, corners: list[int], mirror: bool) -> Tensor:
        def describe(x: Tensor) -> dict[str, Tensor]:
            x = pixels.resized(x, _SIDE, _SIDE)
            cuts = [
                each[..., top : top + _WINDOW, left : left + _WINDOW]
                for each in ([x, x.flip(3)] if mirror else [x])
                for top, left in product(corners, repeat=2)
            ]
            cells = pixels.thumbnail(torch.stack(cuts, 1).flatten(0, 1))
            return {"cells": cells.unflatten(0, (len(x), -1))}

        return torch.from_numpy(in_batches(describe, [space.plain(values)], space.device)["cells"])

    seen, unseen = (
        _each(lambda values: windows(values, [_REACH], False)[:, 0], items)
        for items in (training, held_out)
    )
    pool = torch.cat([seen, unseen])
    axes = principal_axes(pool - pool.mean(0), 32)[0]
    moved = windows(fake, list(range(0, 2 * _REACH + 1, _STEP)), True)
    return Memorising.of(moved @ axes, seen @ axes, unseen @ axes, _groups(training, held_out))


def in_features(space: Space, fake: Values, training: Items, held_out: Items) -> Memorising:
    """An encoder's pooled features also stay much the same when a copy is scaled or recoloured."""

    def features(values: Values) -> Tensor:
        return torch.from_numpy(space.blocks(values, keep=True)["encoder"])

    made = torch.stack([features(fake), features(np.flip(fake, 2))], 1)
    return _check(made, features, training, held_out)


def _check(made: Tensor, points: Callable[[Values], Tensor], *sides: Items) -> Memorising:
    seen, unseen = (_each(points, items) for items in sides)
    return Memorising.of(made, seen, unseen, _groups(*sides))


def _groups(*sides: Items) -> np.ndarray | None:
    ids = [each.data.groups[each.numbers] for each in sides if each.data.groups is not None]
    return np.concatenate(ids) if len(ids) == len(sides) else None


def _each(points: Callable[[Values], Tensor], items: Items) -> Tensor:
    """Few enough at a time to convert in memory."""
    size = math.prod(items.data.values.shape[1:])
    parts = np.array_split(items.numbers, min(1 + len(items) * size // 2**24, len(items)))
    return torch.cat([points(items.data.take(part)) for part in parts])
