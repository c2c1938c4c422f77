"""The way in for tables."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar, Self

import numpy as np
import pandas as pd

from gan_ratio.data.base import Data, Kind
from gan_ratio.data.tables.columns import STAND_IN, Column, Schema, factorize
from gan_ratio.data.tables.encoding import TableEncoding
from gan_ratio.data.tables.entities import find_entities
from gan_ratio.data.tables.loading import load_table
from gan_ratio.data.tables.marginals import blur
from gan_ratio.data.tables.options import TableOptions
from gan_ratio.data.tables.privacy import protect


@dataclass(frozen=True, eq=False, kw_only=True)
class TableData(Data):
    kind: ClassVar[Kind] = "table"
    schema: Schema

    def describe(self) -> str:
        rows, width = self.values.shape
        lines = [
            f"A table of {rows:,} row{'s' * (rows != 1)} and {width} column{'s' * (width != 1)}"
        ]
        pad = max(len(str(name)) for name in self.values)
        for column in self.schema.columns:
            series = self.values[column.name]
            facts: list[str] = ["label" if column.name == self.schema.label else column.kind]
            if column.kind == "category":
                facts.append(f"{series.nunique():,} distinct")
            if gaps := series.isna().sum():
                facts.append(f"{gaps:,} missing")
            lines.append(f"  {column.name!s:{pad}}  {', '.join(facts)}")
        return "\n".join(lines)

    def take(self, rows: np.ndarray) -> pd.DataFrame:
        return self.values.iloc[rows].reset_index(drop=True)

    def masked(self) -> Self:
        frame = self.values.copy()
        columns = [column for column in self.schema.columns if column.name in frame]
        judged = {column.name: column for column in self._judged_afresh(columns)}
        for column in columns:
            series, own = frame[column.name], judged.get(column.name, column)
            if own.shared is not None:
                series = own.from_numbers(blur(own.to_numbers(series), own.shared))
            elif column.stand_ins:
                series = column.from_numbers(column.to_numbers(series))
            elif column.discrete and own.stand_ins:
                hidden = (column.to_numbers(series) < 0) & (own.to_numbers(series) == own.pooled)
                series = series.astype(object).mask(hidden, STAND_IN)
            frame[column.name] = series.set_axis(frame.index)
        return replace(self, values=frame, names=None)

    def _judged_afresh(self, columns: list[Column]) -> list[Column]:
        """A second table has the first one's schema, but may have personal values of its own."""
        frame, grouped = self.values, self.groups is not None
        unsure = [
            Column.of(c.name, frame[c.name], c.kind)
            for c in columns
            if (
                (c.to_numbers(frame[c.name]) < 0).any()
                if c.discrete
                else grouped and c.shared is None
            )
        ]
        if not unsure:
            return []
        every = dict(frame.items()) | ({"": pd.Series(self.groups)} if grouped else {})
        return protect(unsure, frame, find_entities(every, "", ()), ())

    def row_hashes(self) -> np.ndarray:
        # Of values and not of dtypes, so that a row has one hash in a CSV and in a DataFrame.
        hashes = np.zeros(len(self), dtype=np.uint64)
        for column in sorted(self.schema.columns, key=lambda column: str(column.name)):
            series = self.values[column.name]
            if column.discrete:
                codes, keys = factorize(series)
                part = np.append(pd.util.hash_array(keys.to_numpy()), np.uint64(0))[codes]
            else:
                x = column.to_numbers(series)
                part = pd.util.hash_array(np.where(np.isnan(x), np.inf, x + 0.0))  # -0.0 is 0.0
            hashes = pd.util.hash_array(hashes + np.uint64(1)) ^ part
        return hashes

    def fit_encoding(self, rows: np.ndarray) -> TableEncoding:
        return TableEncoding.fit(self.schema, self.take(rows))

    def shared_encoding(self, other: Self) -> TableEncoding:
        return TableEncoding.pooled(self.schema, self.values, other.values)


def read_table(
    source: Path | pd.DataFrame,
    options: TableOptions,
    label: str | None = None,
    like: TableEncoding | TableData | None = None,
) -> TableData:
    """Read and check a table. With `like`, it gets the columns and types of that one."""
    table = load_table(source, options, label, None if like is None else like.schema)
    labels = None
    if label is not None:
        column = next(c for c in table.schema.columns if c.name == table.schema.label)
        series = table.frame[column.name]
        if column.stand_ins:
            series = column.from_numbers(column.to_numbers(series))
        labels = np.asarray(series.infer_objects())
        if labels.dtype.kind not in "iufb":
            codes, keys = factorize(series)
            labels = keys.to_numpy(dtype=str)[codes]
    return TableData(
        values=table.frame,
        schema=table.schema,
        names=table.names,
        labels=labels,
        groups=table.groups,
        notes=table.notes,
    )
