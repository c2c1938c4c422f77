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
        frame, columns = (
            self.values.copy(),
            [c for c in self.schema.columns if c.name in self.values],
        )
        # Labels that came with a second table are judged by that table's records.
        new = [c for c in columns if c.discrete and (c.to_numbers(frame[c.name]) < 0).any()]
        if new:
            every = dict(frame.items()) | (
                {} if self.groups is None else {"": pd.Series(self.groups)}
            )
            entities = find_entities(every, "", ())
            own = [Column.of(c.name, frame[c.name], c.kind) for c in new]
            for known, judged in zip(new, protect(own, frame, entities, ()), strict=True):
                series = frame[known.name].astype(object)
                hidden = (known.to_numbers(series) < 0) & (
                    judged.to_numbers(series) == judged.pooled
                )
                frame[known.name] = series.mask(hidden, STAND_IN)
        for column in columns:
            if column not in new and (column.stand_ins or column.shared is not None):
                x = column.to_numbers(frame[column.name])
                x = x if column.shared is None else blur(x, column.shared)
                frame[column.name] = column.from_numbers(x).set_axis(frame.index)
        return replace(self, values=frame, names=None)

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
