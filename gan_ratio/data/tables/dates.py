"""Dates as people spell them. Each function takes a column's distinct texts."""

import pandas as pd

from gan_ratio.core.errors import InputError

_TIME = (
    r"(?:(?:T|,? +)\d{1,2}:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[AaPp][Mm])?(?: ?(?:Z|UTC|[+-][\d:]+))?)?"
)
_ZONE = r":\d\d.*(?:Z|UTC|[+-]\d\d(?::?\d\d)?)$"
_MONTH = (
    r"(?i:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\.?"
)
_DAY = r"\d{1,2}(?:st|nd|rd|th)?"
_YEAR_FIRST = rf"\d{{4}}[-/.]\d{{1,2}}[-/.]\d{{1,2}}{_TIME}"
_NAMED = (
    rf"(?:[A-Za-z]{{3,9}}, )?(?:{_DAY}[ -]?{_MONTH}[ -]?|{_MONTH} {_DAY},? )\d\d(?:\d\d)?{_TIME}"
)
# With points and a short year both other parts need two digits, or version 1.2.10 would be a date.
_UNORDERED = rf"(?:\d\d?[-/.]\d\d?[-/.]\d{{4}}|\d\d?[-/]\d\d?[-/]\d\d|\d\d\.\d\d\.\d\d){_TIME}"
_PARTS = r"^(\d+)[-/.](\d+)[-/.](\d+)"
_TO_ISO = {"dmy": r"\3-\2-\1", "mdy": r"\3-\1-\2", "ymd": r"\1-\2-\3"}
DURATION = r"-?\d+ days?(?:,? \+?\d\d?:\d\d:\d\d(?:\.\d+)?)?"


def is_date(texts: pd.Series) -> pd.Series:
    return texts.str.fullmatch(f"(?:{_YEAR_FIRST}|{_NAMED}|{_UNORDERED})").astype(bool)


def parse(texts: pd.Series, order: str | None) -> tuple[pd.Series, str | None]:
    """The texts that are dates, and the order that was chosen for them if one had to be."""
    named = texts[texts.str.fullmatch(_NAMED)]
    year_first = _in_order(texts[texts.str.fullmatch(_YEAR_FIRST)], "ymd")
    unordered = texts[texts.str.fullmatch(_UNORDERED)]
    chosen = None
    if order is None and len(unordered):
        order = chosen = _choose_order(unordered)
    spelled = pd.concat([named, year_first, _in_order(unordered, order or "ymd")])
    zoned = bool(spelled.str.contains(_ZONE).any())
    dates = pd.to_datetime(spelled, format="mixed", errors="coerce", utc=zoned)
    return dates.dropna().dt.as_unit("us"), chosen


def _in_order(texts: pd.Series, order: str) -> pd.Series:
    """Year first, and only the days that exist: the lenient parser would swap day and month."""
    iso = texts.str.replace(_PARTS, _TO_ISO[order], regex=True)
    iso = iso.str.replace(r"^(69|[7-9]\d)-", r"19\1-", regex=True)
    iso = iso.str.replace(r"^(\d\d)-", r"20\1-", regex=True)
    days = iso.str.replace(r"[T, ].*", "", regex=True)
    return iso[pd.to_datetime(days, format="%Y-%m-%d", errors="coerce").notna()]


def _choose_order(texts: pd.Series) -> str:
    dmy, mdy = _in_order(texts, "dmy"), _in_order(texts, "mdy")
    if len(dmy) != len(mdy):
        return "dmy" if len(dmy) > len(mdy) else "mdy"
    if dmy.equals(mdy):
        return "dmy"
    both = dmy.index.intersection(mdy.index)
    unclear = texts[both][dmy[both] != mdy[both]]
    raise InputError(
        f"{(unclear if len(unclear) else texts).iloc[0]!r} leaves the order of day and month open; "
        "pass --date-order dmy or --date-order mdy"
    )
