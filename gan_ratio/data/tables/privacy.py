"""Which values may be stored, shown and sampled: those that several records share.

A record is a row, or all the rows of one entity. A column pools its other labels as one level,
which comes out as stand-ins. The numbers and dates that an entity has to itself are blurred.
"""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pandas as pd
from pandas.api import types

from gan_ratio.data.tables import identifiers
from gan_ratio.data.tables.columns import (
    NUMBER_STAND_IN,
    STAND_IN,
    STAND_INS,
    Column,
    Name,
    as_numbers,
    factorize,
)
from gan_ratio.data.tables.entities import FEW, MANY, Entity, is_code

SEVERAL = 3
Records = list[tuple[np.ndarray, float]]  # each row's record, and what a row without one counts for


def protect(
    columns: list[Column], frame: pd.DataFrame, entities: list[Entity], keep: Collection[Name]
) -> list[Column]:
    """The columns, knowing only those of their values that several records share."""
    rows = distinct_rows(frame)
    marks = {entity.name: entity for entity in entities}
    swayed = {name for entity in entities for name in entity.sways}
    done = []
    for column in columns:
        series = frame[column.name]
        records = [(rows, 1.0), *((e.ids, _nameless(e, column.name)) for e in entities)]
        if column.name in keep or column.kind == "boolean":
            pass
        elif (column.name in marks and is_code(column.name, series)) or _is_text(column):
            column = _with_stand_ins(column, series, records)
        elif not column.discrete and (column.name in swayed or _long_codes(series)):
            codes, values = pd.factorize(column.to_numbers(series))
            shared = _shared(codes, records)
            if len(values) >= FEW and not shared.all():
                column = replace(column, shared=np.sort(values[shared]))
        done.append(column)
    return [_following(column, done, frame, marks.get(column.name)) for column in done]


def distinct_rows(frame: pd.DataFrame) -> np.ndarray:
    """Copies of a row are one record, unless rows are so alike that they tie by nature."""
    ids = pd.factorize(pd.util.hash_pandas_object(frame, index=False))[0]
    return ids if ids.max() >= len(ids) / 2 else np.arange(len(ids))


def _nameless(entity: Entity, name: Name) -> float:
    """A row that names no one, but holds an attribute, may be one more row of its owner."""
    named = entity.ids[entity.ids >= 0]
    return len(pd.unique(named)) / len(named) if name in entity.settles else 1.0


def _shared(codes: np.ndarray, records: Records) -> np.ndarray:
    """For each code, whether several records hold it, by every way of telling records apart."""
    shared, n = np.ones(codes.max() + 1, bool), len(codes)
    for ids, nameless in records:
        pairs = pd.unique((codes * n + ids)[(codes >= 0) & (ids >= 0)])
        others = np.bincount(codes[(codes >= 0) & (ids < 0)], minlength=len(shared))
        shared &= np.bincount(pairs // n, minlength=len(shared)) + nameless * others >= SEVERAL
    return shared


def _is_text(column: Column) -> bool:
    """Or a number too long to be a quantity. A short ordered scale is the user's own wording."""
    if not column.discrete or (
        getattr(column.dtype, "ordered", False) and len(column.dtype.categories) <= MANY
    ):
        return False
    labels = column.levels.astype(object)
    held = types.infer_dtype(labels)
    return held == "string" or (held == "integer" and labels.abs().max() >= 10**8)


def _long_codes(series: pd.Series) -> bool:
    """Whether these could be telephone or account numbers."""
    if series.dtype.kind not in "iuf" or not (series >= 10**8).any():
        return False
    x = np.unique(as_numbers(series.dropna()))
    return not (x % 1).any() and (x >= 10**8).mean() > 0.8


def _with_stand_ins(column: Column, series: pd.Series, records: Records) -> Column:
    codes, keys = factorize(series)
    personal = keys.astype(str).str.fullmatch(f"{STAND_INS}|{identifiers.PERSONAL}")
    shared = _shared(codes, records) & ~np.array(personal, bool)
    levels = series[np.append(shared, False)[codes]].drop_duplicates().reset_index(drop=True)
    categorical = isinstance(levels.dtype, pd.CategoricalDtype)
    if shared.all():  # but a dtype also lists the labels of rows that were filtered out
        return replace(
            column, levels=levels.cat.remove_unused_categories() if categorical else levels
        )
    dtype = levels.dtype.categories.dtype if categorical else levels.dtype
    if dtype.kind in "iuf":
        dtype = "float64" if dtype.kind == "f" else "Int64" if series.hasnans else "int64"
    pooled = STAND_IN if types.is_string_dtype(dtype) else NUMBER_STAND_IN
    levels = pd.Series([*levels, pooled], dtype=dtype)
    return Column(column.name, "category", levels, stand_ins=int((~shared).sum()))


def _following(
    column: Column, columns: list[Column], frame: pd.DataFrame, entity: Entity | None
) -> Column:
    """An entity's stand-ins follow the categories that it settles, so that they stay nested."""
    if entity is None or not column.stand_ins:
        return column
    order = sorted(columns, key=lambda each: each.stand_ins)
    above = [each for each in order[: order.index(column)] if each.discrete]
    return nested_in(column, [each.name for each in above if each.name in entity.settles], frame)


def nested_in(column: Column, follows: list[Name], frame: pd.DataFrame) -> Column:
    """With stand-ins of its own for each combination of the columns `follows`."""
    if column.follows or not (follows and column.stand_ins):
        return column
    kinds = len(frame[follows].drop_duplicates())
    return replace(
        column, follows=tuple(follows), stand_ins=max(1, round(column.stand_ins / kinds))
    )


def put_stand_ins(
    frame: pd.DataFrame, columns: list[Column], places: dict[Name, np.ndarray]
) -> None:
    """Replace each pooled level. `places` say how far along that level, 0 to 1, each row lies."""
    for column in sorted((c for c in columns if c.name in places), key=lambda c: len(c.follows)):
        series = frame[column.name]
        slot = (places[column.name] * column.stand_ins).astype(int).clip(0, column.stand_ins - 1)
        seeds = [frame[name] for name in column.follows if name in frame]
        seeds += [pd.Series(slot), pd.Series(str(column.name), frame.index)]
        digits = pd.util.hash_pandas_object(pd.concat(seeds, axis=1), index=False) % 10**8
        if column.dtype.kind in "iuf":
            made, pooled = NUMBER_STAND_IN - digits.astype("int64"), series.isin([NUMBER_STAND_IN])
        else:
            made, pooled = f"{STAND_IN} " + digits.astype(str), series.isin([STAND_IN])
        frame[column.name] = series.mask(pooled, made.astype(column.dtype))
