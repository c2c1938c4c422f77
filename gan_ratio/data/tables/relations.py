"""Relations that hold in every training row, wherever both cells are present.

An order says that one column never exceeds another, as a start and its end. A nesting says that one
column's label settles another's, as a department does its company. The generator learns them
nearly, and the samples that still break one are repaired.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd

from gan_ratio.data.tables.columns import Column, Name, Schema
from gan_ratio.data.tables.marginals import Marginal
from gan_ratio.data.tables.privacy import distinct_rows
from gan_ratio.data.tables.repairs import Numbers, choose_codes, move_past, nest, on_scale
from gan_ratio.data.tables.scales import amounts_of, scale_of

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
        scales = {c.name: scale_of(c) for c in schema.columns}
        orders: list[Any] = []
        for scale in dict.fromkeys(scale for scale, _ in scales.values() if scale):
            alike = {name: levels for name, (each, levels) in scales.items() if each == scale}
            amounts = {name: amounts_of(numbers[name], alike[name]) for name in alike}
            orders += _orders(amounts, schema.label)
        # A strict order stays strict, but the least gap that was seen is partly chance.
        pairs = list(zip(schema.modelled, marginals, strict=True))
        steps = {c.name: on_scale(m, scales[c.name][1]).step for c, m in pairs}
        orders = [(name, other, sign, min(gap, steps[name])) for name, other, sign, gap in orders]
        rows = np.unique(distinct_rows(frame), return_index=True)[1]
        coded = {c.name for c, m in pairs if m.all_spikes or _are_codes(c, numbers[c.name][rows])}
        labels = {name: x for name, x in numbers.items() if name in coded or name == schema.label}
        return cls(orders, list(_nestings(labels)))

    def repair(
        self,
        numbers: Numbers,
        columns: Iterable[Column],
        marginals: dict[Name, Marginal],
        fixed: Name | None = None,
    ) -> None:
        """In place. The column `fixed` stays as it is, and the others give way."""
        orders = [each for each in self.orders if each[0] in numbers and each[1] in numbers]
        ordered = {name for order in orders for name in order[:2]}
        levels = {c.name: scale_of(c)[1] for c in columns if c.name in ordered}
        nestings = [each for each in self.nestings if each[0] in numbers and each[1] in numbers]
        nestings.sort(key=lambda each: each[1] != fixed)
        # Mirroring at the bound spreads the repaired rows. A second pass only moves them up to it.
        for mirror in (1, 0) if orders else (0,):
            for fine in reversed(dict.fromkeys(each[0] for each in nestings)):
                if fine != fixed and not marginals[fine].all_spikes:
                    choose_codes(numbers[fine], [n for n in nestings if n[0] == fine], numbers)
            nest(numbers, nestings, fixed)
            for name, other, sign, gap in orders:
                bound = amounts_of(numbers[other], levels[other]) + sign * gap
                move_past(bound, sign, mirror, numbers[name], marginals[name], levels[name])

    def given_label(
        self, schema: Schema, marginals: list[Marginal], frame: pd.DataFrame, label: np.ndarray
    ) -> dict[Column, np.ndarray]:
        """The related columns of samples, as numbers that agree with their labels."""
        related = {name for each in (*self.orders, *self.nestings) for name in each[:2]}
        if schema.label not in related:
            return {}
        columns = [column for column in schema.modelled if column.name in related]
        numbers: dict[Any, np.ndarray] = {
            c.name: c.to_numbers(frame[c.name]).copy() for c in columns
        }
        numbers[schema.label] = label
        fitted = {c.name: m for c, m in zip(schema.modelled, marginals, strict=True)}
        self.repair(numbers, schema.columns, fitted, fixed=schema.label)
        return {column: numbers[column.name] for column in columns}


def _are_codes(column: Column, x: np.ndarray) -> bool:
    """Whether these are whole numbers that recur. A nesting stores them, so not if blurred."""
    x = x[~np.isnan(x)]
    plain = column.kind in ("whole number", "continuous") and column.shared is None
    return plain and not (x % 1).any() and len(pd.unique(x)) <= 2 / 3 * len(x)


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


def _orders(numbers: Numbers, label: Name | None) -> Iterator[tuple[Name, Name, int, float]]:
    numbers = {name: x for name, x in numbers.items() if not np.isnan(x).all()}
    if len(numbers) < 2:
        return
    means = {name: np.nanmean(x) for name, x in numbers.items()}
    # The label cannot move, so repairs work outwards from it.
    start = means[label] if label in means else min(means.values())
    names = sorted(numbers, key=lambda name: (name != label, abs(means[name] - start)))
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
