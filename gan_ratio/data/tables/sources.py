"""Any source as named columns that are yet to be checked."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from gan_ratio.core.errors import InputError
from gan_ratio.data.tables import files, numbers
from gan_ratio.data.tables.cells import CellReader, tidy
from gan_ratio.data.tables.columns import Name
from gan_ratio.data.tables.formulas import unguard
from gan_ratio.data.tables.layout import find_table
from gan_ratio.data.tables.options import TABLE_SUFFIXES, TableOptions


@dataclass(frozen=True, eq=False)
class Source:
    columns: dict[Name, pd.Series]  # indexed by the row numbers that the user sees
    reader: CellReader
    typed: bool = False  # a DataFrame or Parquet, whose types are the user's own choice
    guarded: bool = False  # text may carry the guard against formulas


def open_source(
    source: Path | pd.DataFrame, options: TableOptions, known: Sequence[Name], notes: list[str]
) -> Source:
    """`known` are the names to expect, and to give to a file that has no header."""
    if isinstance(source, pd.DataFrame):
        return _from_frame(source, options, notes)
    suffix = source.suffix.lower()
    if suffix not in TABLE_SUFFIXES:
        raise InputError(f"a table's name must end in one of {', '.join(TABLE_SUFFIXES)}")
    if not source.is_file():
        raise InputError("there is no such file")
    if suffix in (".parquet", ".pq"):
        return _from_frame(files.parquet_frame(source), options, notes)
    if suffix == ".xlsx":
        header, body = find_table(
            files.sheet_rows(source, options, notes), options.header_row, known, notes
        )
        return Source(_named(header, body, known), CellReader(options, trust_point=False))

    encoding = files.text_encoding(source, options, notes)
    delimiter = files.delimiter(source, encoding, options)
    rows = files.text_rows(source, encoding, delimiter)
    header, body = find_table(rows, options.header_row, known, notes)
    columns = _named(header, body, known, guarded=True)
    previews = (tidy(series.head(1000)) for series in columns.values())
    usual = numbers.usual_mark(texts[texts != ""] for texts in previews)
    return Source(columns, CellReader(options, usual, delimiter != ";"), guarded=True)


def _named(
    header: list[str] | None, body: pd.DataFrame, known: Sequence[Name], guarded: bool = False
) -> dict[Name, pd.Series]:
    names: list[Name]
    if header is None:
        numbered: list[Name] = [f"column_{i + 1}" for i in body]
        names = list(known) if len(known) == body.shape[1] else numbered
    else:
        texts = [unguard(text) if guarded else text for text in tidy(pd.Series(header))]
        body = body[[i for i in body if texts[i] or (body[i].str.strip() != "").any()]]
        names = [texts[i] or ("index" if i == 0 else f"column_{i + 1}") for i in body]
    return _by_name(names, body)


def _from_frame(frame: pd.DataFrame, options: TableOptions, notes: list[str]) -> Source:
    files.check_width(frame.shape[1])
    if levels := [str(name) for name in frame.index.names if name is not None]:
        notes.append(f"Left out the index ({', '.join(levels)}); reset_index() makes it a column.")
    names: list[Name] = [int(n) if isinstance(n, int | np.integer) else str(n) for n in frame]
    body = frame.set_axis(pd.RangeIndex(1, len(frame) + 1))
    return Source(_by_name(names, body), CellReader(options), typed=True)


def _by_name(names: list[Name], body: pd.DataFrame) -> dict[Name, pd.Series]:
    if body.empty:
        raise InputError("the table has no rows of data")
    name, times = Counter(map(str, names)).most_common(1)[0]
    if times > 1:
        raise InputError(
            f"{times} columns are named {name!r}; rename them, or pass --header-row if that is data"
        )
    return {name: body.iloc[:, i] for i, name in enumerate(names)}
