"""Change the cells of samples that break an order or a nesting, in place."""

from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from gan_ratio.data.tables.columns import Name
from gan_ratio.data.tables.marginals import Marginal
from gan_ratio.data.tables.scales import amounts_of

Numbers = dict[Name, np.ndarray]


def on_scale(marginal: Marginal, levels: np.ndarray) -> Marginal:
    """The values that a column can hold, as amounts."""
    return Marginal.fit(levels, discrete=True) if len(levels) else marginal


def move_past(
    bound: np.ndarray, sign: int, mirror: int, x: np.ndarray, marginal: Marginal, levels: np.ndarray
) -> None:
    """Bring x up (sign 1) or down (-1) to its bound, in the rows where it falls short."""
    amounts, marginal = amounts_of(x, levels), on_scale(marginal, levels)
    broken = sign * (bound - amounts) > 1e-6 * marginal.step
    bound = bound[broken]
    moved = (bound + mirror * (bound - amounts[broken])).clip(*marginal.knots[[0, -1]])
    moved = marginal.nearest(sign * np.maximum(sign * moved, sign * bound), sign)
    if len(levels):
        order = np.argsort(levels)[: np.isfinite(levels).sum()]
        moved = order[_closest(levels[order], moved)]
    x[broken] = moved


def choose_codes(x: np.ndarray, nestings: list[Any], numbers: Numbers) -> None:
    """Move each number to the closest real code within its coarse label.

    Codes that were learned as a quantity fall between the real ones, so they cannot set the label.
    """
    left = ~np.isnan(x)
    # Gaps can hide one of a code's labels in every row, and samples would then give it several.
    placed = reduce(np.intersect1d, (keys for _, _, keys, _ in nestings))
    for _, coarse, keys, owners in nestings:
        rows, labels = left & ~np.isnan(numbers[coarse]), np.unique(owners)
        for place, own in pd.Series(np.flatnonzero(rows)).groupby(
            _closest(labels, numbers[coarse][rows])
        ):
            allowed = keys[owners == labels[place]]
            allowed = allowed[known] if (known := np.isin(allowed, placed)).any() else allowed
            x[own] = allowed[_closest(allowed, x[own])]
        left &= ~rows
    x[left] = keys[_closest(keys, x[left])]


def _closest(rising: np.ndarray, x: np.ndarray) -> np.ndarray:
    return np.searchsorted((rising[1:] + rising[:-1]) / 2, x)


def nest(numbers: Numbers, nestings: list[Any], fixed: Name | None) -> None:
    """Set each coarse label by the fine one. Where that is not enough, move the fine one."""
    for again in (False, True):
        for fine, coarse, keys, owners in reversed(nestings) if again else nestings:
            x, y = numbers[fine], numbers[coarse]
            place = np.searchsorted(keys, x).clip(max=len(keys) - 1)
            broken = np.flatnonzero((keys[place] == x) & (owners[place] != y) & ~np.isnan(y))
            if not again and coarse != fixed:
                y[broken] = owners[place[broken]]
            elif fine != fixed:
                for owner in np.intersect1d(y[broken], owners):
                    rows, allowed = broken[y[broken] == owner], keys[owners == owner]
                    x[rows] = allowed[place[rows] % len(allowed)]
