"""A whole table as normal scores: one marginal per column, with its labels put in order."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import ndtr

from gan_ratio.data.tables.columns import Column
from gan_ratio.data.tables.marginals import Marginal
from gan_ratio.data.tables.ordering import level_order
from gan_ratio.data.tables.privacy import put_stand_ins
from gan_ratio.data.tables.relations import Relations

SWEEPS = 3  # each column's best order depends on the others'
NEIGHBOURS = 64  # coordinates that a column is ordered against, to bound the cost
_SEED = 0x7AB1E  # not a seed that users make their data with, or the jitter would echo it


def fit_marginals(
    columns: list[Column], frame: pd.DataFrame
) -> tuple[list[Column], list[Marginal]]:
    """The columns with just the labels that `frame` has, in their best order, and the marginals."""
    columns = [_seen_levels(column, frame[column.name]) for column in columns]
    marginals = [Marginal.fit(c.to_numbers(frame[c.name]), c.discrete, c.shared) for c in columns]
    free = [j for j, c in enumerate(columns) if len(c.levels) > 2 and not _ordered(c)]
    if not free or len(columns) == 1:
        return columns, marginals
    z = to_scores(columns, marginals, frame)
    places = coordinates(marginals)
    for _ in range(SWEEPS):
        for j in free:
            column, own = columns[j], places[j]
            rest = np.delete(np.arange(z.shape[1]), own)
            near = rest[np.argsort(np.abs(rest - own.start), kind="stable")[:NEIGHBOURS]]
            codes = column.to_numbers(frame[column.name])
            order = level_order(codes, len(column.levels), z[:, near])
            columns[j] = replace(column, levels=column.levels.iloc[order].reset_index(drop=True))
            codes = np.append(np.argsort(order), np.nan)[np.nan_to_num(codes, nan=-1).astype(int)]
            marginals[j] = Marginal.fit(codes, discrete=True)
            z[:, own] = marginals[j].encode(codes, _jitter(j))
    return columns, marginals


def coordinates(marginals: list[Marginal]) -> list[slice]:
    """Where each column lies in the vector of scores."""
    ends = np.cumsum([marginal.width for marginal in marginals]).tolist()
    return [slice(end - m.width, end) for m, end in zip(marginals, ends, strict=True)]


def to_scores(
    columns: list[Column], marginals: list[Marginal], frame: pd.DataFrame, jitter: bool = True
) -> np.ndarray:
    places = coordinates(marginals)
    z = np.empty((len(frame), places[-1].stop), dtype=np.float32)
    for j, column in enumerate(columns):
        x = column.to_numbers(frame[column.name])
        z[:, places[j]] = marginals[j].encode(x, _jitter(j) if jitter else None)
    return z


def from_scores(
    columns: list[Column], marginals: list[Marginal], z: np.ndarray, relations: Relations
) -> pd.DataFrame:
    numbers, places = {}, {}
    for column, marginal, own in zip(columns, marginals, coordinates(marginals), strict=True):
        numbers[column.name] = marginal.decode(z[:, own])
        if (pooled := column.pooled) >= 0:
            low, high = marginal.spans[pooled]
            places[column.name] = (ndtr(z[:, own.start]) - low) / (high - low)
    relations.repair(numbers, columns, {c.name: m for c, m in zip(columns, marginals, strict=True)})
    frame = pd.DataFrame({c.name: c.from_numbers(numbers[c.name]) for c in columns})
    put_stand_ins(frame, columns, places)
    return frame


def _jitter(column: int) -> np.random.Generator:
    return np.random.default_rng([_SEED, column])


def _ordered(column: Column) -> bool:
    return bool(getattr(column.dtype, "ordered", False))


def _seen_levels(column: Column, series: pd.Series) -> Column:
    if not column.discrete:
        return column
    levels = column.levels[np.isin(np.arange(len(column.levels)), column.to_numbers(series))]
    return replace(column, levels=levels.sort_values(ignore_index=True))
