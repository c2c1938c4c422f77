"""Items and a table's columns, in the form in which a report holds them."""

from typing import Any

import numpy as np

from gan_ratio.data.base import Data
from gan_ratio.measure.profiles import profile_of, text

_COLUMNS, _BINS = 60, 12


def shown_values(data: Data, rows: np.ndarray) -> dict[str, Any]:
    """These rows as "pixels", or as a "header" and "cells"."""
    return profile_of(data.kind).show(data.take(rows))


def column_histograms(real: Data, fake: Data) -> list[dict[str, Any]]:
    """Two tables' columns side by side, with no personal value among the bins' names."""
    p, q = real.masked().values, fake.masked().values
    columns = real.schema.modelled[:_COLUMNS]  # type: ignore[attr-defined]
    return [_side_by_side(each.name, each.kind, p[each.name], q[each.name]) for each in columns]


def _side_by_side(name: Any, kind: str, real: Any, fake: Any) -> dict[str, Any]:
    """The share of each side in each of a few bins."""
    import pandas as pd

    both = pd.concat([real, fake], ignore_index=True)
    numeric = both.dtype.kind in "iufM" and kind != "category" and both.nunique() > _BINS
    if numeric:
        edges = both.quantile(np.linspace(0, 1, _BINS + 1)[1:-1], interpolation="lower").unique()
        bins = pd.Series(pd.Index(edges).searchsorted(both.fillna(edges[0]), side="right"))
        texts = [text(edge) for edge in pd.Index(edges).astype(object)]
        titles = dict(enumerate([f"under {texts[0]}", *(f"from {each}" for each in texts)]))
    else:
        bins = both.astype(str)
        titles = {level: level for level in sorted(bins[both.notna()].value_counts().index[:_BINS])}
    labels = bins.map(titles).fillna("(others)").where(both.notna(), "(missing)")
    p, q = (
        side.value_counts(normalize=True) for side in (labels[: len(real)], labels[len(real) :])
    )
    order = [
        t for t in dict.fromkeys([*titles.values(), "(others)", "(missing)"]) if t in p or t in q
    ]
    return {"name": str(name), "bins": [[t, float(p.get(t, 0)), float(q.get(t, 0))] for t in order]}
