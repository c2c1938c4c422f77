"""A table's columns: their types, and the way from each type to float64 and back."""

import re
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api import types

ColumnKind = Literal["continuous", "whole number", "category", "boolean", "date", "duration"]
Name = str | int

# The level that pools a column's personal values, and what samples hold in their place.
STAND_IN, NUMBER_STAND_IN = "stand-in", -(10**8)
STAND_INS = r"stand-in(?: \d+)?|-1\d{8}"

_EPOCH = np.datetime64(0, "s")
_SECOND = np.timedelta64(1, "s")


def kind_of(series: pd.Series) -> ColumnKind:
    if isinstance(series.dtype, pd.CategoricalDtype):
        return "category"
    if types.is_bool_dtype(series.dtype):
        return "boolean"
    if types.is_integer_dtype(series.dtype):
        # Past 2^53 a float64 would change the digits, and such numbers are codes anyway.
        return "category" if (series.astype("float64").abs() >= 2**53).any() else "whole number"
    if types.is_float_dtype(series.dtype):
        return "continuous"
    if series.dtype.kind == "m":
        return "duration"
    if series.dtype.kind == "M" or (series.dtype == object and types.infer_dtype(series) == "date"):
        return "date"
    return "category"


def key(value: object) -> str:
    """A label as text, so that 1, 1.0 and "1" are one category in any source."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return str(value)


def factorize(series: pd.Series) -> tuple[np.ndarray, pd.Index]:
    """Each row's position (-1 if missing) among the distinct keys, and those keys."""
    codes, distinct = pd.factorize(series)
    merged, keys = pd.factorize(np.array([key(v) for v in distinct.tolist()], dtype=object))
    return np.append(merged, -1)[codes], pd.Index(keys, dtype=object)


def is_stand_in(series: pd.Series) -> np.ndarray:
    codes, keys = factorize(series)
    return np.append(np.array(keys.astype(str).str.fullmatch(STAND_INS), bool), False)[codes]


def as_numbers(series: pd.Series, wall_clock: bool = False) -> np.ndarray:
    """float64 with NaN for missing. Dates and durations count seconds."""
    if series.dtype.kind == "m":
        return series.to_numpy() / _SECOND
    if kind_of(series) == "date":
        dates = series.astype("datetime64[us]") if series.dtype == object else series
        if dates.dt.tz is not None:
            dates = dates.dt.tz_localize(None) if wall_clock else dates.dt.tz_convert(None)
        return (dates.dt.as_unit("us").to_numpy() - _EPOCH) / _SECOND
    return series.to_numpy(dtype="float64", na_value=np.nan)


@dataclass(frozen=True, eq=False)
class Column:
    name: Name
    kind: ColumnKind
    levels: pd.Series  # the labels of a category; empty otherwise, but of the column's dtype
    wall_clock: bool = False  # local midnights are whole days only on the local clock
    stand_ins: int = 0  # how many to make up, for each combination of the columns in `follows`
    follows: tuple[Name, ...] = ()
    shared: np.ndarray | None = None  # if numbers are blurred, those that need not be

    @classmethod
    def of(cls, name: Name, series: pd.Series, kind: ColumnKind) -> Self:
        if kind in ("category", "boolean"):
            return cls(name, kind, series.dropna().drop_duplicates().reset_index(drop=True))
        zoned = isinstance(series.dtype, pd.DatetimeTZDtype)
        midnights = zoned and not (as_numbers(series.dropna(), True) % 86400).any()
        return cls(name, kind, series.iloc[:0].copy().reset_index(drop=True), midnights)

    @property
    def dtype(self) -> Any:
        return self.levels.dtype

    @property
    def discrete(self) -> bool:
        return self.kind in ("category", "boolean")

    @property
    def pooled(self) -> int:
        """The place in `levels` of the one that stands in for all personal values, or -1."""
        keys = map(key, self.levels.tolist() if self.stand_ins else [])
        return next((i for i, text in enumerate(keys) if re.fullmatch(STAND_INS, text)), -1)

    def to_numbers(self, series: pd.Series) -> np.ndarray:
        """float64 with NaN for missing. A label gives its place in `levels`, or `pooled`."""
        if not self.discrete:
            return as_numbers(series, self.wall_clock)
        codes, keys = factorize(series)
        places = pd.Index([key(v) for v in self.levels.tolist()], dtype=object).get_indexer(keys)
        return np.append(np.where(places < 0, self.pooled, places), np.nan)[codes]

    def from_numbers(self, x: np.ndarray) -> pd.Series:
        if self.discrete:
            places = np.nan_to_num(x, nan=-1).astype(np.int64)
            return pd.Series(self.levels.array.take(places, allow_fill=True), dtype=self.dtype)
        if self.kind == "whole number":
            return pd.Series(np.rint(x)).astype(self.dtype)
        if self.kind == "continuous":
            return pd.Series(x).astype(self.dtype)
        spans = np.rint(x * 1e6).astype("timedelta64[us]")
        if self.kind == "duration":
            return pd.Series(spans).astype(self.dtype)
        dates = pd.Series(_EPOCH + spans)
        if self.dtype == object:
            return dates.dt.date.astype(object).where(dates.notna(), None)
        if isinstance(self.dtype, pd.DatetimeTZDtype):
            zone = self.dtype.tz if self.wall_clock else "UTC"
            summer = np.ones(len(x), dtype=bool)
            dates = dates.dt.tz_localize(zone, ambiguous=summer, nonexistent="shift_forward")
        return dates.astype(self.dtype)

    def state(self) -> dict[str, Any]:
        return {**vars(self), "levels": _pack(self.levels)}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        return cls(**{**state, "levels": _unpack(state["levels"])})


@dataclass(frozen=True, eq=False)
class Schema:
    columns: tuple[Column, ...]  # those that are kept, in order, the label among them
    label: Name | None
    source_names: tuple[Name, ...]  # every column of the source, for files without a header
    identifiers: tuple[Name, ...]  # left out, but fit to name rows
    group: Name | None = None  # the column, kept or not, that says which rows belong together
    entities: tuple[Name, ...] = ()  # those that were found to mark people or other entities
    fillers: tuple[str, ...] = ()  # values of `group` that name no one, such as "unknown"

    @property
    def modelled(self) -> list[Column]:
        return [column for column in self.columns if column.name != self.label]

    def state(self) -> dict[str, Any]:
        return {**vars(self), "columns": [column.state() for column in self.columns]}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        columns = tuple(Column.from_state(column) for column in state["columns"])
        fields: dict[str, Any] = {
            name: tuple(value) if isinstance(value, list) else value
            for name, value in state.items()
        }
        return cls(**{**fields, "columns": columns})


def _pack(series: pd.Series) -> dict[str, Any]:
    """Arrow's stream format keeps time zones and nullable types, with no pickle."""
    dtype = series.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        categories = _pack(pd.Series(dtype.categories, dtype=dtype.categories.dtype))
        codes = series.cat.codes.to_numpy()
        return {"categories": categories, "codes": codes, "ordered": bool(dtype.ordered)}
    table = pa.Table.from_pandas(series.to_frame("values"), preserve_index=False)
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as stream:
        stream.write_table(table)
    return {
        "arrow": np.frombuffer(sink.getvalue(), dtype=np.uint8),
        "object": types.is_object_dtype(dtype),
        "string": dtype.storage if str(dtype) == "string" else None,
    }


def _unpack(state: dict[str, Any]) -> pd.Series:
    if "categories" in state:
        categories = _unpack(state["categories"])
        dtype = pd.CategoricalDtype(pd.Index(categories, dtype=categories.dtype), state["ordered"])
        return pd.Series(pd.Categorical.from_codes(state["codes"], dtype=dtype))
    series = pa.ipc.open_stream(state["arrow"].tobytes()).read_pandas()["values"].rename(None)
    if state["string"]:
        return series.astype(pd.StringDtype(state["string"]))
    return series.astype(object) if state["object"] else series
