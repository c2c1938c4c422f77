"""Numbers as people spell them. Each function takes a column's distinct texts."""

from collections.abc import Iterable

import pandas as pd

from gan_ratio.core.errors import InputError

_PATTERNS = {
    mark: (
        rf"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{group} ']\d{{2,3}})*[{group} ']\d{{3}})"
        rf"(?:[{point}]\d*)?|[{point}]\d+)(?:[eE][+-]?\d{{1,3}})?"
    )
    for mark, point, group in [("point", ".", ","), ("comma", ",", ".")]
}
_CURRENCY = "[$€£¥₹]"
_UNIT = rf"^{_CURRENCY} ?| ?(?:{_CURRENCY}|%|°[CF]?)$| [A-Za-zµμ/]{{1,8}}[23]?$"


def plain(texts: pd.Series) -> pd.Series:
    """One spelling for digits, spaces and minus signs."""
    odd = texts.str.contains(r"[^0-9.,-]|\d-$")
    if not odd.any():
        return texts
    fixed = texts[odd].str.normalize("NFKC").str.replace("\u2212", "-").str.replace("\u2019", "'")
    fixed = fixed.str.replace(r"^\((.+)\)$", r"-\1", regex=True)
    fixed = fixed.str.replace(r"^(.*\d)-$", r"-\1", regex=True)
    return texts.mask(odd, fixed.str.replace(rf"^-({_CURRENCY})", r"\1-", regex=True))


def matches(texts: pd.Series, mark: str) -> pd.Series:
    return texts.str.fullmatch(_PATTERNS[mark]).astype(bool)


def is_number(texts: pd.Series) -> pd.Series:
    return matches(texts, "point") | matches(texts, "comma")


def split_unit(texts: pd.Series) -> tuple[pd.Series, str | None]:
    """The texts without the one unit that most of them carry, such as $ or kg, and that unit."""
    units = texts.head(200).str.extract(f"({_UNIT})")[0].str.strip().value_counts()
    if units.empty or units.iloc[0] <= min(len(texts), 200) / 2:
        return texts, None
    unit = str(units.index[0])
    return texts.str.removeprefix(unit).str.removesuffix(unit).str.strip(), unit


def usual_mark(columns: Iterable[pd.Series]) -> str | None:
    """The decimal mark of a table, if its unambiguous columns agree on one."""
    seen = set()
    for texts in columns:
        point, comma = matches(texts, "point").sum(), matches(texts, "comma").sum()
        if point != comma and max(point, comma) > len(texts) / 2:
            seen.add("point" if point > comma else "comma")
    return seen.pop() if len(seen) == 1 else None


def choose_mark(texts: pd.Series, usual: str | None, trust_point: bool) -> str:
    """The decimal mark of one column. 1,234 alone could be a thousand or just over one."""
    point, comma = matches(texts, "point"), matches(texts, "comma")
    if point.sum() != comma.sum():
        return "point" if point.sum() > comma.sum() else "comma"
    unclear = texts[point & comma & texts.str.contains("[.,]")]
    if unclear.empty:
        return "point"
    if usual:
        return usual
    if trust_point and not unclear.str.contains(",").any():
        return "point"
    raise InputError(
        f"{unclear.iloc[0]!r} could hold a decimal mark or a thousands mark; "
        "pass --decimal point or --decimal comma"
    )


def parse(texts: pd.Series, mark: str) -> pd.Series:
    """The texts that are numbers: Int64 if all are written as whole, otherwise float64."""
    digits = texts[matches(texts, mark)]
    digits = digits.str.replace("[, '+]" if mark == "point" else "[. '+]", "", regex=True)
    digits = digits.str.replace(",", ".")
    if len(digits) and digits.str.fullmatch(r"-?\d{1,18}").all():
        return digits.astype("int64[pyarrow]").astype("Int64")
    return digits.astype("float64[pyarrow]").astype("float64")
