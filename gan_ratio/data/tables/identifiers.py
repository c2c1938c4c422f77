"""What a column's name and the look of its values say about it.

A column that names each row, or describes it in prose, is left out: it could only be replayed.
"""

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
_PERSON = re.compile(
    r"((full|first|last|given|family) ?|sur|nick)?name|(patient|customer|client|user|person"
    r"|employee|participant|respondent|member|student|doctor|author|driver|account)"
    r"( ?(name|id|no|nr|number|code|ref))?"
)
_ROLE = re.compile(
    r"subject|owner|guest|buyer|seller|resident|tenant|donor|player|passenger|applicant|household"
)
_CATEGORY = re.compile(
    r"(^| )(country|nation(ality)?|state|province|region|county|district|city|town|area|language"
    r"|currency|department|dept|division|team|sector|industry|occupation|job( title)?|role"
    r"|education|category|class|type|kind|label|status|species|breed|genre|colou?r|brand|product"
    r"|model|diagnosis|year|quarter|month|week|day|date|hour|age)( (name|id|code))?$"
)
_OF_A_PERSON = re.compile(r"\b(sex|gender|age|birth\w*|born|dob|diagnosis|salary|address)\b")
_ID_VALUE = (
    r"[^@\s]+@[^@\s]+\.\w+|[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}|[0-9a-f]{24,}"
)
# With telephone and social security numbers. Such a value is one person's, however often it recurs.
PERSONAL = _ID_VALUE + r"|\+\d[\d ()-]{8,}|\(?\d{3}\)?[ -]\d{2,3}-\d{4}"
# Full names, logins, street addresses, IP addresses and numbers dialled with a leading zero.
_ADDRESSES = (
    r"[A-ZÀ-Þ]\S+,?(?: [A-Z]\.?)? [A-ZÀ-Þ]\S+|[a-z]+\.[a-z]+\d*|\d+[a-z]?,? \w+ [A-Z]\D+"
    r"|(?:\d{1,3}\.){3}\d{1,3}|0\d{1,4}[ -]?\d{3,4}[ -]?\d{3,4}"
)
_SERIAL = r"[A-Za-z]+[-_]?(?:\d{4,}|0\d\d)"
_SEXES = ({"f", "m"}, {"female", "male"})


def _words(name: Name) -> str:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(name))
    return re.sub(r"[\W_]+", " ", spaced).strip().lower()


def named_as_identifier(name: Name) -> bool:
    return bool(_ID_NAME.search(_words(name)) or _PERSON_NAME.search(_words(name)))


def named_as_entity(name: Name, distinct: int) -> bool:
    """A few patients are people, but a few values of store_id are a category."""
    loosely = named_as_identifier(name) or bool(_ROLE.fullmatch(_words(name)))
    return bool(_PERSON.fullmatch(_words(name))) or (distinct > 20 and loosely)


def named_as_category(name: Name) -> bool:
    return bool(_CATEGORY.search(_words(name)))


def describes_people(name: Name, values: pd.Series) -> bool:
    labels = {str(value).lower() for value in values.dropna().unique()}
    return bool(_OF_A_PERSON.search(_words(name))) or any(both <= labels for both in _SEXES)


def look_like_entities(texts: pd.Series) -> bool:
    """Of a column's distinct texts."""
    patterns = [PERSONAL, _ADDRESSES, _SERIAL] if len(texts) > 20 else [PERSONAL]
    return any(texts.head(1000).str.fullmatch(pattern).mean() > 0.7 for pattern in patterns)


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
