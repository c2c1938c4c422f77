"""The settings that settle what a table file leaves ambiguous."""

from dataclasses import dataclass
from typing import Literal

from gan_ratio.core.options import option

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".parquet", ".pq", ".xlsx")


@dataclass(frozen=True, kw_only=True)
class TableOptions:
    delimiter: str | None = option(None, "What separates the cells of a text table, or 'tab'.")
    decimal: Literal["point", "comma"] | None = option(None, "The decimal mark in numbers.")
    date_order: Literal["dmy", "mdy", "ymd"] | None = option(
        None, "The order of day, month and year in dates such as 01/02/03."
    )
    text_encoding: str | None = option(None, "The encoding of a text table, such as cp1252.")
    sheet: str | None = option(None, "The name of the sheet to read from a workbook.")
    header_row: int | None = option(
        None, "The row that names the columns, counted from 1; 0 if there is none.", ge=0
    )
    drop: tuple[str, ...] = option((), "Columns to leave out.")
    keep: tuple[str, ...] = option(
        (), "Columns whose real values may be used, although they look personal."
    )
    group: str | None = option(
        None, "The column, or a .npy file of ids, that says which rows belong together."
    )
    categorical: tuple[str, ...] = option((), "Columns to treat as categories, whatever they hold.")
    missing: tuple[str, ...] = option((), "More cell values that mean missing, such as -999.")
