"""Relations that hold in every training row, wherever both cells are present.

An order says that one column never exceeds another, as a start and its end. A nesting says that one
column's label settles another's, as a department does its company. The generator learns them
nearly, and the samples that still break one are repaired.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd

from gan_ratio.data.tables.columns import Column, Name, Schema
from gan_ratio.data.tables.marginals import Marginal

Numbers = dict[Name, np.ndarray]
_EVIDENCE = 20  # rows that could have broken a relation, and did not
_NEAREST = 32  # orders to keep for a column; in a long chain, the rest follow from these


@dataclass(frozen=True, eq=False)
class Relations:
    # (column, other, sign, gap): sign * (column - other) >= gap. Each `other` is repaired first.
    orders: list[Any] = field(default_factory=list)
    # (fine, coarse, the values of fine in order, the value of coarse for each), the finest first
    nestings: list[Any] = field(default_factory=list)

    @classmethod
    def fit(cls, schema: Schema, marginals: list[Marginal], frame: pd.DataFrame) -> Self:
        numbers = {c.name: _known(c, frame[c.name]) for c in schema.columns}
        spiky = {c.name for c, m in zip(schema.modelled, marginals, strict=True) if m.all_spikes}
        orders: list[Any] = []
        for kinds in (("continuous", "whole number"), ("date",), ("duration",)):
            orders += _orders({c.name: numbers[c.name] for c in schema.columns if c.kind in kinds})
        # A strict order stays strict, but the least gap that was seen is partly chance.
        steps = {c.name: m.step for c, m in zip(schema.modelled, marginals, strict=True)}
        orders = [(name, other, sign, min(gap, steps[name])) for name, other, sign, gap in orders]
        labels = {name: x for name, x in numbers.items() if name in spiky or name == schema.label}
        return cls(orders, list(_nestings(labels)))

    def repair(self, numbers: Numbers, marginals: dict[Name, Marginal]) -> None:
        self._nest(numbers)
        # Mirroring at the bound spreads the repaired rows. A second pass only moves them up to it.
        for mirror in (1, 0):
            for name, other, sign, gap in self.orders:
                x, marginal, bound = numbers[name], marginals[name], numbers[other] + sign * gap
                broken = sign * (bound - x) > 1e-6 * marginal.step
                if broken.any():
                    bound = bound[broken]
                    moved = (bound + mirror * (bound - x[broken])).clip(*marginal.knots[[0, -1]])
                    x[broken] = marginal.nearest(
                        sign * np.maximum(sign * moved, sign * bound), sign
                    )

    def given_label(
        self, schema: Schema, frame: pd.DataFrame, label: np.ndarray
    ) -> dict[Column, np.ndarray]:
        """The nested columns of samples, as numbers that agree with their labels."""
        if not any(schema.label in nesting[:2] for nesting in self.nestings):
            return {}
        nested = {name for nesting in self.nestings for name in nesting[:2]}
        columns = [column for column in schema.modelled if column.name in nested]
        numbers: dict[Any, np.ndarray] = {c.name: c.to_numbers(frame[c.name]) for c in columns}
        numbers[schema.label] = label
        self._nest(numbers, fixed=schema.label)
        return {column: numbers[column.name] for column in columns}

    def _nest(self, numbers: Numbers, fixed: Name | None = None) -> None:
        """Set each coarse label by the fine one. Where that is not enough, move the fine one."""
        nestings = [each for each in self.nestings if each[0] in numbers and each[1] in numbers]
        nestings.sort(key=lambda each: each[1] != fixed)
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


def _known(column: Column, series: pd.Series) -> np.ndarray:
    """Pooled personal values say no more than a gap does."""
    x = column.to_numbers(series)
    return np.where(x == column.pooled, np.nan, x) if column.stand_ins else x


def _survivors(
    x: np.ndarray, table: np.ndarray, among: np.ndarray, holds: Callable[..., np.ndarray]
) -> np.ndarray:
    """The columns `among` those of `table` that pass, on more and more rows: most fail at once."""
    for rows in (100, 2000, len(x)):
        if len(among):
            step = 1 + (len(x) - 1) // rows
            among = among[holds(x[::step], table[::step][:, among])]
    return among


def _orders(numbers: Numbers) -> Iterator[tuple[Name, Name, int, float]]:
    numbers = {name: x for name, x in numbers.items() if not np.isnan(x).all()}
    if len(numbers) < 2:
        return
    names = sorted(numbers, key=lambda name: np.nanmean(numbers[name]))
    table = np.stack([numbers[name] for name in names], axis=1)
    for j, name in enumerate(names):
        for sign in (1, -1):
            x, others = sign * table[:, j], sign * table[:, :j]
            overlap = np.flatnonzero(np.nanmax(others, axis=0) >= np.nanmin(x))
            below = _survivors(x, others, overlap, lambda x, y: ~(y > x[:, None]).any(axis=0))
            for i in below[-_NEAREST:]:
                if (~np.isnan(gaps := x - others[:, i])).sum() >= _EVIDENCE:
                    yield name, names[i], sign, float(np.nanmin(gaps))


def _nestings(numbers: Numbers) -> Iterator[tuple[Name, Name, np.ndarray, np.ndarray]]:
    sizes = {name: pd.Series(x).nunique() for name, x in numbers.items()}
    names = sorted((name for name in sizes if sizes[name] > 1), key=lambda name: -sizes[name])
    if len(names) < 2:
        return
    table = np.stack([numbers[name] for name in names], axis=1)
    for j, fine in enumerate(names):
        for i in _survivors(table[:, j], table, np.arange(j + 1, len(names)), _settled):
            both = table[:, [j, i]][~np.isnan(table[:, [j, i]]).any(axis=1)]
            keys, first = np.unique(both[:, 0], return_index=True)
            if len(both) - len(keys) >= _EVIDENCE:
                yield fine, names[i], keys, both[first, 1]


def _settled(x: np.ndarray, others: np.ndarray) -> np.ndarray:
    """For each of `others`, whether it has one value at most for each value of x."""
    order = np.argsort(x)
    starts = np.flatnonzero(np.append(True, np.diff(x[order]) != 0))
    low, high = (extreme.reduceat(others[order], starts) for extreme in (np.fmin, np.fmax))
    return np.asarray(~(low < high).any(axis=0))
