"""Columns that mark a person or another entity that has several rows.

Three things give such a column away: its name, the look of its values, or attributes, which are
other columns that stay the same within each of its values and together tell those values apart.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd

from gan_ratio.data.tables import identifiers
from gan_ratio.data.tables.columns import Name, as_numbers, is_stand_in, key, kind_of

FEW, MANY = 5, 20  # distinct values: fewer are always a category, and more may well be entities
_PAIRS = 2000
_FILLER = r"(?i:unknown|guest|anonymous|other|none|no|null|n/?a|[-?]+|0|-1)"


@dataclass(frozen=True, eq=False)
class Entity:
    name: Name
    ids: np.ndarray  # for each row; -1 where it names no one
    settles: list[Name]  # the columns that stay the same within an entity
    sways: list[Name]  # those that often do
    sure: bool  # otherwise it only has many values with few rows each


def find_entities(
    table: dict[Name, pd.Series], group: Name | None, plain: Collection[Name]
) -> list[Entity]:
    """The best evidence first. `group` is known to be one, and the columns `plain` are not."""
    codes = {name: pd.factorize(series)[0].astype(np.int32) for name, series in table.items()}
    names = [name for name, each in codes.items() if each.max() + 1 < (each >= 0).sum()]
    if not names:
        return []
    matrix, found = np.stack([codes[name] for name in names], axis=1), []
    for name in names:
        if name != group and (name in plain or identifiers.named_as_category(name)):
            continue
        ids, text = codes[name], kind_of(table[name]) == "category"
        if text:
            ids = np.where(is_stand_in(table[name]), -1, ids)
        counts = np.bincount(ids + 1)[1:]
        heavy = np.flatnonzero(counts > max(len(ids) / 5, 10 * np.median([1, *counts])))
        heavy = heavy[:0] if name == group else heavy
        # A few repeats may be chance, unless the column is known to be about people.
        least = 3 if text and identifiers.named_as_entity(name, len(counts)) else None
        agreement = _agreement(np.where(np.isin(ids, heavy), -1, ids), matrix, least)
        if agreement is None:
            continue
        settles, sways = (
            [other for other, share in zip(names, agreement, strict=True) if share > bar]
            for bar in (0.9, 0.25)
        )
        settles = [other for other in settles if other != name]
        fillers = [code for code in heavy if _is_filler(name, ids == code, table, settles)]
        ids = np.where(np.isin(ids, fillers), -1, ids)
        sure = name == group or _evident(name, ids, table, settles, plain)
        if sure or (text and _crowded(ids, bool(settles))):
            found.append(Entity(name, ids, settles, sways, sure or bool(settles)))
    return sorted(found, key=lambda each: _rank(each, group, table[each.name]), reverse=True)


def _is_filler(
    name: Name, rows: np.ndarray, table: dict[Name, pd.Series], settles: list[Name]
) -> bool:
    """Whether a very common value names no one, as 'unknown' does, or a very busy entity."""
    if re.fullmatch(_FILLER, key(table[name][rows].iloc[0])):
        return True
    if settles:
        return any(table[other][rows].nunique() > 1 for other in settles)
    return not identifiers.named_as_entity(name, MANY + 1)


def is_code(name: Name, series: pd.Series) -> bool:
    """Whether a column that marks entities is a label for them, and no quantity of theirs."""
    if kind_of(series) == "category":
        return True
    x = np.unique(as_numbers(series.dropna())) if series.dtype.kind in "iuf" else np.array([0.5])
    counted = np.median(np.diff(x)) == 1 and np.ptp(x) < 1.5 * len(x) if len(x) > 1 else False
    return not (x % 1).any() and bool(counted or identifiers.named_as_entity(name, len(x)))


def _rank(entity: Entity, group: Name | None, series: pd.Series) -> tuple[int, ...]:
    code = is_code(entity.name, series)
    return entity.name == group, entity.sure, code, len(entity.settles), entity.ids.max()


def _agreement(ids: np.ndarray, matrix: np.ndarray, least: int | None) -> np.ndarray | None:
    """For each column, Cohen's kappa between two rows of one id. None if ids hardly repeat."""
    rows = np.flatnonzero(ids >= 0)
    first = np.zeros(ids.max() + 1, int)
    first[ids[rows[::-1]]] = rows[::-1]
    later = rows[first[ids[rows]] != rows]
    if len(later) < (least or max(3, len(rows) / 10)):
        return None
    rng = np.random.default_rng(0)
    later = rng.choice(later, min(len(later), _PAIRS), replace=False)
    ours, theirs = matrix[later], matrix[first[ids[later]]]
    both = (ours >= 0) & (theirs >= 0)
    differ = ((ours != theirs) & both).sum(axis=0)
    strangers = rng.permutation(theirs)
    others = (ours >= 0) & (strangers >= 0)
    chance = ((ours != strangers) & others).sum(axis=0) / others.sum(axis=0).clip(1)
    expected = chance * both.sum(axis=0)
    return np.where(expected >= 6, 1 - differ / expected.clip(1), 0)


def _evident(
    name: Name,
    ids: np.ndarray,
    table: dict[Name, pd.Series],
    settles: list[Name],
    plain: Collection[Name],
) -> bool:
    distinct, rows = np.unique(ids, return_index=True)
    rows = rows[distinct >= 0]  # one for each entity
    values, text = table[name].iloc[rows], kind_of(table[name]) == "category"
    if text and identifiers.look_like_entities(values.astype(str)):
        return True
    code = is_code(name, values)
    if len(rows) < FEW or (code and identifiers.named_as_entity(name, len(rows))):
        return len(rows) >= FEW
    personal = sum(identifiers.describes_people(each, table[each].iloc[rows]) for each in settles)
    if code and personal >= (1 if len(rows) >= MANY else 2):
        return True
    categories = [each for each in settles if each in plain or identifiers.named_as_category(each)]
    attributes = pd.DataFrame({each: table[each].iloc[rows].array for each in settles})
    # A country's code or population tells countries apart, but the entity is still a country.
    renamed = any(attributes[each].nunique() == len(rows) for each in categories)
    if (renamed and not code) or (categories == settles and (renamed or not text)):
        return False
    if not code and (ids >= 0).sum() < 1.8 * len(rows):  # quantities tie now and then by chance
        return False
    if not text:
        attributes = attributes.iloc[np.argsort(as_numbers(values))]
        attributes = attributes[[each for each in settles if _unrelated(attributes[each])]]
    if attributes.empty:
        return False
    if len(rows) < MANY:
        return any(_is_measured(series, len(settles) > 1) for _, series in attributes.items())
    kinds, own = (
        len(attributes.drop_duplicates()),
        attributes.drop(columns=categories, errors="ignore"),
    )
    if kinds > 1.5 * attributes.nunique().max():  # they cross, and those of a hierarchy would nest
        return True
    # A category lies within a coarser one, but seldom has a number to itself, such as an age.
    numbers = any(kind_of(x) != "category" and x.nunique() > MANY / 2 for _, x in own.items())
    return (text and numbers) or (not own.empty and kinds > 2 / 3 * len(rows))


def _unrelated(series: pd.Series) -> bool:
    """Whether neighbours differ as strangers do, unlike a formula of the number that sorts them."""
    x = series.dropna()
    if kind_of(x) == "category":
        codes = pd.factorize(x)[0]
        return (np.diff(codes) != 0).mean() > (codes != np.roll(codes, len(codes) // 2)).mean() / 2
    ranks = pd.Series(as_numbers(x)).rank().to_numpy()
    return np.square(np.diff(ranks)).mean() > ranks.var()


def _is_measured(series: pd.Series, with_others: bool) -> bool:
    """Whether it is a quantity that each entity has to itself. Alone, it must be a long one."""
    if kind_of(series) in ("category", "boolean") or series.nunique() < 0.7 * len(series):
        return False
    x = as_numbers(series.dropna())
    return bool(np.ptp(x) > 1000 or (with_others and (np.ptp(x) > 2 * len(x) or (x % 1).any())))


def _crowded(ids: np.ndarray, settles: bool) -> bool:
    counts = np.bincount(ids[ids >= 0])
    few_rows = 20 if settles else 10
    return bool((counts > 1).sum() >= MANY and np.quantile(counts.repeat(counts), 0.75) <= few_rows)
