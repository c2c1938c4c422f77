"""One column of a source as checked values: of its own type, or of another table's."""

import contextlib

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api import types

from gan_ratio.core.errors import InputError
from gan_ratio.data.tables.cells import Cells, tidy
from gan_ratio.data.tables.columns import Column, Name, factorize, key, kind_of
from gan_ratio.data.tables.sources import Source

_NUMERIC = ("continuous", "whole number")


def infer(source: Source, name: Name, categorical: bool) -> pd.Series:
    if not source.typed:
        values = source.reader.read(_cells(source, name), "category" if categorical else None)
        return _finite(values, source.columns[name].index)
    series = _typed(source, name)
    if categorical or not _is_text(series) or series.isna().all():
        return series
    # Text in a typed source is taken at its word, unless it plainly holds measurements or dates.
    parsed = source.reader.read(_cells(source, name))
    if kind_of(parsed) in ("continuous", "date") and parsed.notna().any():
        source.reader.remarks.append(f"read its text as {kind_of(parsed)} values (--categorical)")
        return parsed
    digits = kind_of(parsed) == "whole number"
    source.reader.remarks = ["read as categories, as its numbers are stored as text"] * digits
    return series


def conform(source: Source, name: Name, column: Column) -> pd.Series:
    """The values as `column`'s type, as far as that changes none of them."""
    series = _typed(source, name) if source.typed else None
    if column.stand_ins and column.dtype.kind in "iuf":
        return infer(source, name, categorical=False)
    if column.kind == "category":
        return _as_levels(_cells(source, name).labels() if series is None else series, column)
    wanted = _NUMERIC if column.kind in _NUMERIC else (column.kind,)
    if series is None or kind_of(series) not in wanted:
        series = source.reader.read(_cells(source, name), column.kind)
        series = _finite(series, source.columns[name].index)
    if column.kind == "date":
        return _as_dates(series, column)
    if series.dtype == "float32" and column.dtype == "float64":
        # By way of the shortest decimal, or 0.3 would become 0.30000001 and tell the tables apart.
        return pa.array(series).cast(pa.string()).cast(pa.float64()).to_pandas()
    with contextlib.suppress(ValueError, TypeError, OverflowError), np.errstate(all="ignore"):
        cast = series.astype(column.dtype)
        exact = (cast == series).eq(True).sum() == series.count() == cast.count()
        if exact or (column.kind == "continuous" and not np.isinf(cast).any()):
            return cast
    return series


def as_labels(source: Source, name: Name) -> pd.Series:
    """The column as it is written, with nothing parsed."""
    series = source.columns[name].reset_index(drop=True)
    return series if source.typed else _cells(source, name).labels()


def as_text(source: Source, name: Name) -> list[str]:
    codes, keys = factorize(as_labels(source, name))
    return np.append(keys, "")[codes].tolist()


def _cells(source: Source, name: Name) -> Cells:
    series = source.columns[name]
    if source.typed:
        codes, keys = factorize(series)
        series = pd.Series(np.append(keys, "")[codes], index=series.index, dtype=object)
    return Cells.of(series, source.reader.options.missing, source.guarded)


def _is_text(series: pd.Series) -> bool:
    return types.infer_dtype(series) == "string"


def _typed(source: Source, name: Name) -> pd.Series:
    """A copy of a typed column, in a dtype that the encoding can restore."""
    series = source.columns[name].reset_index(drop=True)
    if isinstance(series.dtype, pd.SparseDtype):
        series = series.sparse.to_dense()
    elif isinstance(series.dtype, pd.ArrowDtype) and series.dtype.kind not in "iufbU":
        series = pa.array(series).to_pandas()
    if series.dtype.kind == "c":
        raise InputError("it holds complex numbers; split it in two, or name it in --drop")
    if series.dtype == "float16":
        series = series.astype("float32")
    if series.dtype == object:
        series = _from_objects(series)
    elif series.dtype == "category" and series.cat.categories.inferred_type.startswith("mixed"):
        series = series.astype(object).map(key, na_action="ignore").astype("category")
    if words := source.reader.options.missing:
        codes, keys = factorize(series)
        absent = np.append(keys.isin(words), False)[codes]
        if absent.any():
            gapless = isinstance(series.dtype, np.dtype) and series.dtype.kind in "iub"
            series = (series.convert_dtypes() if gapless else series).mask(absent)
    return _finite(series, source.columns[name].index)


def _from_objects(series: pd.Series) -> pd.Series:
    held = types.infer_dtype(series.dropna())
    if held in ("string", "boolean", "date", "time", "empty"):
        return series
    if held == "integer":
        with contextlib.suppress(OverflowError, TypeError):
            return series.astype("Int64")
    if held in ("floating", "mixed-integer-float", "decimal"):
        return series.where(series.notna(), np.nan).astype("float64")
    if not series.map(types.is_scalar).all():
        raise InputError("it holds lists or other objects; flatten it, or name it in --drop")
    return series.map(key, na_action="ignore").astype(object)


def _finite(series: pd.Series, rows: pd.Index) -> pd.Series:
    if types.is_float_dtype(series.dtype):
        x = series.to_numpy(dtype="float64", na_value=np.nan)
        if len(bad := np.flatnonzero(np.isinf(x))):
            raise InputError(
                f"row {rows[bad[0]]} is infinite; correct it, or pass --missing={x[bad[0]]}"
            )
    return series


def _as_levels(series: pd.Series, column: Column) -> pd.Series:
    """Labels spelled as the column spells them. New ones stay as they are."""
    codes, keys = factorize(series)
    levels = column.levels.tolist()
    exact = dict(zip(map(key, levels), levels, strict=True))
    spelling = dict(zip(tidy(pd.Series(list(exact), dtype=object)), levels, strict=True))
    if not _is_text(column.levels):
        spelling |= {f"{text}.0": level for text, level in exact.items()}
        spelling |= {text.lower(): level for text, level in exact.items()}
        spelling |= {text.upper(): level for text, level in exact.items()}
    spelling |= exact
    labels = np.array([*(spelling.get(text, text) for text in keys), None], dtype=object)
    values = pd.Series(labels[codes], dtype=object)
    fits = isinstance(column.dtype, pd.StringDtype) or all(text in spelling for text in keys)
    gapless = isinstance(column.dtype, np.dtype) and column.dtype.kind in "iub"
    return values.astype(column.dtype) if fits and not (gapless and values.hasnans) else values


def _as_dates(series: pd.Series, column: Column) -> pd.Series:
    if series.dtype == object:
        series = series.astype("datetime64[us]")
    zone = getattr(column.dtype, "tz", None)
    if series.dt.tz is not None:
        series = series.dt.tz_convert(zone)
    elif zone is not None:
        summer = np.ones(len(series), dtype=bool)
        series = series.dt.tz_localize(zone, ambiguous=summer, nonexistent="shift_forward")
    if column.dtype == object:
        return series
    with contextlib.suppress(pd.errors.OutOfBoundsDatetime):
        cast = series.dt.as_unit(column.levels.dt.unit)
        if (cast == series).sum() == series.count():
            return cast
    return series
