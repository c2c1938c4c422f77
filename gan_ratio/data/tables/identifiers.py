"""Columns that name a row or describe it in prose. A generator could only replay them."""

import re

import numpy as np
import pandas as pd

from gan_ratio.data.tables.columns import Column, Name, as_numbers

IDENTIFIER = "an identifier"
FREE_TEXT = "free text"

_ID_NAME = re.compile(
    r"(^| )(id|uuid|guid|key|ssn|iban|phone|telephone|mobile|e ?mail|serial|passport)( number)?$"
    r"|^(id|unnamed)( |$)|^(index|idx|row|no|nr|rownames)$"
    r"|(row|record|account|customer|order|invoice|card|patient|case) (no|nr|num|number)$"
)
_PERSON_NAME = re.compile(r"(^| )(first|last|full|sur|user|nick)?name$")
_POSTCODE_NAME = re.compile(r"zip|post ?code|postal|plz")
_ID_VALUE = (
    r"[^@\s]+@[^@\s]+\.\w+|[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}|[0-9a-f]{24,}"
)


def _words(name: Name) -> str:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(name))
    return re.sub(r"[\W_]+", " ", spaced).strip().lower()


def named_as_identifier(name: Name) -> bool:
    return bool(_ID_NAME.search(_words(name)) or _PERSON_NAME.search(_words(name)))


def why_left_out(column: Column, series: pd.Series) -> str | None:
    if column.kind not in ("category", "whole number", "continuous"):
        return None
    name = _words(column.name)
    if column.kind == "continuous" and not _ID_NAME.search(name):
        return None
    present = series.dropna()
    if len(present) < 2:
        return None
    counts = present.value_counts()
    counts = counts[counts > 0]
    n, distinct = len(present), len(counts)
    once = (counts == 1).sum() / n  # Good-Turing: the chance that a new row brings a new value
    # store_id with a few stores is a category; customer_id with a few rows each is not.
    personal = once > 0.5 or distinct > max(20, n / 10)

    if column.kind != "category":
        x = as_numbers(present)
        if (x % 1).any():
            return None
        numbered = distinct == n and "year" not in name and _numbers_rows(x)
        return IDENTIFIER if numbered or (personal and _ID_NAME.search(name)) else None

    texts = present.iloc[:: max(1, n // 1000)].astype(str)
    if texts.str.fullmatch(_ID_VALUE).mean() > 0.5:
        return IDENTIFIER
    varied = distinct >= 0.4 * n or distinct > max(50, n / 20)
    if varied and texts.str.count(r"\S+").mean() >= 4:
        return FREE_TEXT
    if personal and named_as_identifier(column.name):
        return IDENTIFIER
    # In a few rows, or among postcodes, most labels of a true category are seen only once.
    limit = 0.95 if n < 20 or _POSTCODE_NAME.search(name) else 0.5
    return IDENTIFIER if once > limit else None


def _numbers_rows(x: np.ndarray) -> bool:
    """Whether distinct whole numbers count up, or lie too close to be distinct by chance."""
    expected_ties = len(x) ** 2 / (2 * (np.ptp(x) + 1))
    return bool(expected_ties > 10 or (len(x) >= 5 and (np.diff(x) == 1).all()))
