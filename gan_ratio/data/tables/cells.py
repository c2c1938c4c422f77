"""One column of text, read as the type that it holds."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pandas as pd

from gan_ratio.core.errors import InputError
from gan_ratio.data.tables import dates, numbers
from gan_ratio.data.tables.columns import ColumnKind
from gan_ratio.data.tables.formulas import GUARDED
from gan_ratio.data.tables.options import TableOptions

TEXT = "string[pyarrow]"
NO_VALUE = "#N/A"  # missing in any column
# Missing among numbers and dates only: among labels, NA is Namibia and None is an answer.
MISSING_WORDS = r"(?i:n/?a|n\.a\.|#n/a|<na>|-?nan|nat|null|none|\\N|[?.]|-+|\#[a-z/0]+[!?])"


def tidy(texts: pd.Series) -> pd.Series:
    """Without the differences that cannot be seen."""
    texts = texts.astype(TEXT)
    if texts.str.contains(r"[^ -~]").any():
        texts = texts.str.normalize("NFC").str.replace("\u00a0", " ")
    return texts.str.strip()


@dataclass(frozen=True, eq=False)
class Cells:
    """Each distinct text is held, and later parsed, once."""

    texts: pd.Series  # indexed by code; those that mean missing are absent
    codes: np.ndarray  # one per row
    rows: pd.Index  # the row numbers that the user sees

    @classmethod
    def of(cls, series: pd.Series, missing: tuple[str, ...], guarded: bool = False) -> Self:
        codes, distinct = pd.factorize(series)
        texts = tidy(pd.Series(distinct))
        if guarded:
            texts = texts.mask(texts.str.match(GUARDED), texts.str.slice(1))
        return cls(texts[~texts.isin(["", NO_VALUE, *missing])], codes, series.index)

    def count(self, some: pd.Series) -> int:
        return int(np.isin(self.codes, some.index).sum())

    def first_row(self, code: int) -> int:
        return int(self.rows[np.argmax(self.codes == code)])

    def spread(self, parsed: pd.Series) -> pd.Series:
        """One value per row, from one per distinct text."""
        column = parsed.reindex(self.codes).reset_index(drop=True)
        if str(column.dtype) in ("Int64", "boolean") and not column.hasnans:
            return column.astype(column.dtype.numpy_dtype)
        return column

    def labels(self) -> pd.Series:
        return self.spread(pd.Series(self.texts.tolist(), index=self.texts.index, dtype=str))


@dataclass
class CellReader:
    options: TableOptions
    usual_mark: str | None = None  # the decimal mark of the table's other columns
    trust_point: bool = True  # whether the text 1.234 is just over one, with no other evidence
    remarks: list[str] = field(default_factory=list)  # about the column last read

    def read(self, cells: Cells, kind: ColumnKind | None = None) -> pd.Series:
        """The column as `kind`, or as what most of its cells are."""
        self.remarks = []
        texts = cells.texts[~cells.texts.str.fullmatch(MISSING_WORDS)]
        if kind == "category":
            return cells.labels()
        expected = kind or self._majority(cells, texts)
        if expected == "category":
            return cells.labels()
        parsed = self._parse(texts, expected)
        strays = texts.drop(parsed.index)
        if len(strays):
            many = len(strays) > 2 and cells.count(strays) > 0.1 * cells.count(texts)
            if many and kind is None:
                self.remarks = [
                    f"read as categories, as row {cells.first_row(strays.index[0])} has text"
                ]
                return cells.labels()
            raise _stray_error(cells, strays, expected, settled=kind is not None)
        if len(words := cells.texts.drop(texts.index)):
            self.remarks.append(f"read {', '.join(map(repr, words.head(5)))} as missing")
        return cells.spread(parsed)

    def _majority(self, cells: Cells, texts: pd.Series) -> ColumnKind:
        if texts.empty:
            return "continuous"
        half = cells.count(texts) / 2
        if cells.count(texts[texts.str.lower().isin(["true", "false"])]) > half:
            return "boolean"
        bare, unit = numbers.split_unit(numbers.plain(texts))
        numeric = bare[numbers.is_number(bare)]
        if cells.count(numeric) >= half:
            if not numeric.str.fullmatch(r"\d+").all():
                return "continuous"
            if numeric.str.fullmatch(r"0\d+|\d{19,}").any():
                self.remarks.append("read as categories, to keep leading zeros and long codes")
                return "category"
            # A few values such as "36 months" and "60 months" are better kept as they are.
            return "category" if unit and len(texts) <= 20 else "whole number"
        if cells.count(texts[dates.is_date(texts)]) >= half:
            return "date"
        return "duration" if texts.str.fullmatch(dates.DURATION).all() else "category"

    def _parse(self, texts: pd.Series, kind: ColumnKind) -> pd.Series:
        if kind == "boolean":
            truth = {"true": True, "false": False, "1": True, "0": False}
            return texts.str.lower().map(truth).dropna().astype("boolean")
        if kind == "duration":
            return pd.to_timedelta(texts[texts.str.fullmatch(dates.DURATION)])
        if kind == "date":
            parsed, order = dates.parse(texts, self.options.date_order)
            if order:
                self.remarks.append(f"read dates in the order {order} (--date-order)")
            if parsed.dt.tz is not None:
                self.remarks.append("converted times to UTC")
            return parsed
        bare, unit = numbers.split_unit(numbers.plain(texts))
        if unit:
            self.remarks.append(f"read as numbers, without the unit {unit!r}")
        mark = self.options.decimal or numbers.choose_mark(bare, self.usual_mark, self.trust_point)
        if mark == "comma" and not self.options.decimal:
            self.remarks.append("read with a decimal comma (--decimal)")
        return numbers.parse(bare, mark)


def _stray_error(cells: Cells, strays: pd.Series, kind: ColumnKind, settled: bool) -> InputError:
    strays = strays.sort_index()
    text, row = strays.iloc[0], cells.first_row(strays.index[0])
    holds = {"boolean": "true and false", "date": "dates", "duration": "durations"}
    fixes = ["correct it", f"pass --missing {text[:40]!r}"]
    if not settled:
        fixes.append("name the column in --categorical")
    if kind not in holds and numbers.is_number(strays.head(1)).all():
        fixes.append("check --decimal")
    if kind == "date":
        fixes.append("check --date-order")
    if row in cells.rows[:2]:
        fixes.append("pass --header-row if it is a heading")
    return InputError(
        f"row {row} has {text[:40]!r} among {holds.get(kind, 'numbers')}; "
        f"{', '.join(fixes[:-1])}, or {fixes[-1]}"
    )
