"""Frames to a file, one batch at a time."""

import csv
import datetime
from collections.abc import Iterable
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import xlsxwriter

from gan_ratio.core.errors import InputError
from gan_ratio.data.tables.cells import NO_VALUE
from gan_ratio.data.tables.columns import Schema
from gan_ratio.data.tables.formulas import guard

MAX_SHEET_ROWS = 1_048_575  # below the header


def write_table(frames: Iterable[pd.DataFrame], n: int, out: Path, schema: Schema) -> None:
    match out.suffix.lower():
        case ".csv" | ".tsv":
            write_csv(frames, out)
        case ".parquet" | ".pq":
            _write_parquet(frames, out, schema)
        case ".xlsx":
            _write_xlsx(frames, n, out)
        case ".npy":
            _write_npy(frames, n, out, schema)
        case suffix:
            raise InputError(
                f"a table cannot be saved as {suffix or 'a folder'}; "
                "end the name in .csv, .tsv, .parquet, .xlsx or .npy"
            )


def write_csv(frames: Iterable[pd.DataFrame], out: Path) -> None:
    """UTF-8, with tabs if `out` ends in .tsv. No text in it can run as a formula."""
    delimiter = "\t" if out.suffix.lower() == ".tsv" else ","
    with out.open("w", encoding="utf-8", newline="") as file:
        for i, frame in enumerate(frames):
            # Quotes keep the semicolons in a lone column of text from passing for delimiters.
            lone_text = frame.shape[1] == 1 and frame.dtypes.iloc[0].kind == "O"
            _guarded(frame).to_csv(
                file,
                sep=delimiter,
                index=False,
                header=[guard(str(name)) for name in frame] if i == 0 else False,
                quoting=csv.QUOTE_ALL if lone_text else csv.QUOTE_MINIMAL,
                lineterminator="\n",
            )


def _guarded(frame: pd.DataFrame) -> pd.DataFrame:
    columns = {}
    for i, (_, series) in enumerate(frame.items()):
        if series.dtype.kind in "OUm":
            codes, distinct = pd.factorize(series)
            texts = [
                guard(str(value)).replace("\r\n", "\n").replace("\r", "\n") for value in distinct
            ]
            series = pd.Series(np.array([*texts, None], dtype=object)[codes], dtype=object)
        columns[i] = series.reset_index(drop=True)
    return _mark_empty_rows(pd.DataFrame(columns))


def _mark_empty_rows(frame: pd.DataFrame) -> pd.DataFrame:
    """Readers pass over a blank row, so a row with no values says so in its first cell."""
    empty = frame.isna().all(axis=1)
    if empty.any():
        frame = frame.copy()
        frame.isetitem(0, frame.iloc[:, 0].astype(object).mask(empty, NO_VALUE))
    return frame


def _write_parquet(frames: Iterable[pd.DataFrame], out: Path, schema: Schema) -> None:
    tables = (_arrow_table(frame, schema) for frame in frames)
    first = next(tables)
    with pq.ParquetWriter(out, first.schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table)


def _arrow_table(frame: pd.DataFrame, schema: Schema) -> pa.Table:
    frame = frame.rename(columns=str)
    for name, series in frame.items():
        # Parquet cannot restore categories that are intervals, as pandas.cut makes them.
        if isinstance(getattr(series.dtype, "categories", None), pd.IntervalIndex):
            frame[name] = series.cat.rename_categories(str)
    table = pa.Table.from_pandas(frame, preserve_index=False)
    for column in schema.columns:
        # A batch in which a column of objects is all missing does not show the column's type.
        i = table.schema.get_field_index(str(column.name))
        if i >= 0 and pa.types.is_null(table[i].type):
            held = pa.date32() if column.kind == "date" else pa.array(column.levels).type
            table = table.set_column(i, str(column.name), table[i].cast(held))
    return table


def _write_xlsx(frames: Iterable[pd.DataFrame], n: int, out: Path) -> None:
    if n > MAX_SHEET_ROWS:
        raise InputError(f"a sheet holds at most {MAX_SHEET_ROWS:,} rows; save as .csv or .parquet")
    settings = {"constant_memory": True, "strings_to_formulas": False, "strings_to_urls": False}
    with out.open("wb") as file, xlsxwriter.Workbook(file, settings) as book:
        sheet = book.add_worksheet()
        day = book.add_format({"num_format": "yyyy-mm-dd"})
        moment = book.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"})

        def put(row: int, column: int, value: object) -> None:
            if isinstance(value, bool | int | float) and (
                isinstance(value, float) or abs(value) < 1e15
            ):
                sheet.write(row, column, value)
            elif isinstance(value, datetime.date) and _fits_sheet(stamp := pd.Timestamp(value)):
                sheet.write_datetime(
                    row, column, stamp, day if stamp == stamp.normalize() else moment
                )
            else:
                sheet.write_string(row, column, str(value))

        row = 0
        for frame in frames:
            cells = _mark_empty_rows(frame).astype(object).to_numpy().tolist()
            for values in cells if row else [[str(name) for name in frame], *cells]:
                for column, value in enumerate(values):
                    if not pd.isna(value):
                        put(row, column, value)
                row += 1


def _fits_sheet(stamp: pd.Timestamp) -> bool:
    """A sheet's dates have no time zone and start in 1900. Others are written as text."""
    return stamp.tz is None and stamp.year > 1900


def _write_npy(frames: Iterable[pd.DataFrame], n: int, out: Path, schema: Schema) -> None:
    for column in schema.columns:
        if column.dtype.kind not in "iufb":
            raise InputError(
                f"column {column.name!r} is not numeric, so .npy cannot hold it; "
                "save as .csv or .parquet"
            )
    with out.open("wb") as file:
        for i, frame in enumerate(frames):
            if i == 0:
                header = {"descr": "<f8", "fortran_order": False, "shape": (n, frame.shape[1])}
                np.lib.format.write_array_header_1_0(file, header)
            file.write(frame.to_numpy(dtype="<f8", na_value=np.nan).tobytes())
