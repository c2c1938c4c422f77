"""What a report shows of one comparison, in primitives and tensors so that a run can keep it.

Of a table's real rows it keeps row numbers and histograms, and no row itself.
"""

from dataclasses import asdict, replace
from typing import Any

import numpy as np
import torch

from gan_ratio.data.base import Data
from gan_ratio.measure import plots
from gan_ratio.measure.space import Space
from gan_ratio.ratio.columns import column_importance
from gan_ratio.ratio.measure import Comparison

_SHOWN = {"image": 16, "array": 8, "table": 8}
_COLUMNS, _BINS = 60, 12


def with_columns(result: Comparison, real: Data, fake: Data, space: Space) -> Comparison:
    """For tables, add which columns carry the difference."""
    if real.kind != "table" or space.encoder is not None:
        return result
    p, q = space.of(real.values), space.of(fake.values)
    return replace(result, columns=column_importance(p, q, result.fit, space.feature_names))


def gather_evidence(
    result: Comparison,
    real: Data,
    fake: Data,
    space: Space,
    row_numbers: np.ndarray,
    rows_of_q: bool = True,
) -> dict[str, Any]:
    """`row_numbers` places `real` in the user's data. `rows_of_q`: a table's q may be shown."""
    rows, g, shown = result.fit.rows, result.fit.held_out.g, _SHOWN[real.kind]
    order = np.argsort(g, kind="stable")
    missed = order[rows[order] < len(real)][::-1][:shown]
    odd = order[rows[order] >= len(real)][:shown]
    missed_rows, odd_rows = rows[missed], rows[odd] - len(real)
    table = real.kind == "table"
    evidence: dict[str, Any] = {
        "kind": real.kind,
        "calibration": {k: getattr(result.diagnostics, k) for k in ("predicted", "observed")},
        "precision_recall": asdict(result.precision_recall),
        "missed": _items(real, missed_rows, not table, row_numbers) | {"g": g[missed].tolist()},
        "implausible": _items(fake, odd_rows, rows_of_q or not table) | {"g": g[odd].tolist()},
        "samples": _items(
            fake,
            np.arange(min(4 * shown if not table else shown, len(fake))),
            rows_of_q or not table,
        ),
    }
    if table:
        # To know the rows again, if the user brings the table and asks to see them.
        evidence["missed"]["hash"] = int(real.subset(missed_rows).row_hashes().sum())
        evidence["columns"] = [
            _side_by_side(
                column.name, column.kind, real.values[column.name], fake.values[column.name]
            )
            for column in real.schema.modelled[:_COLUMNS]  # type: ignore[attr-defined]
        ]
    elif real.kind == "array":
        p, q = (space.of(side.values[:5000]) for side in (real, fake))
        picture = plots.pixels(plots.two_samples(p, q, result.fit.log_ratio))
        evidence["picture"] = plots.data_url(picture)
    return evidence


def _items(
    data: Data, rows: np.ndarray, values: bool, numbers: np.ndarray | None = None
) -> dict[str, Any]:
    items: dict[str, Any] = {"rows": (rows if numbers is None else numbers[rows]).tolist()}
    if values and data.names:
        items["names"] = [str(data.names[row]) for row in rows]
    return items | (shown_values(data, rows) if values else {})


def shown_values(data: Data, rows: np.ndarray) -> dict[str, Any]:
    values = data.take(rows)
    if data.kind == "image":
        return {
            "pixels": torch.tensor(
                values[:, :: 1 + values.shape[1] // 257, :: 1 + values.shape[1] // 257]
            )
        }
    if data.kind == "table":
        cells = [[_text(cell) for cell in row] for row in values.astype(object).to_numpy()]
        return {"header": [str(name) for name in values], "cells": cells}
    flat = values.reshape(len(values), -1)[:, :10].tolist()
    return {
        "header": [f"x{j}" for j in range(len(flat[0]))],
        "cells": [list(map(_text, r)) for r in flat],
    }


def _text(cell: Any) -> str:
    return f"{cell:.6g}" if isinstance(cell, float) else str(cell)


def _side_by_side(name: Any, kind: str, real: Any, fake: Any) -> dict[str, Any]:
    """The share of each side in each of a few bins."""
    import pandas as pd

    both = pd.concat([real, fake], ignore_index=True)
    numeric = both.dtype.kind in "iufM" and kind != "category" and both.nunique() > _BINS
    if numeric:
        edges = both.quantile(np.linspace(0, 1, _BINS + 1)[1:-1], interpolation="lower").unique()
        bins = pd.Series(pd.Index(edges).searchsorted(both.fillna(edges[0]), side="right"))
        texts = [_text(edge) for edge in pd.Index(edges).astype(object)]
        titles = dict(enumerate([f"under {texts[0]}", *(f"from {text}" for text in texts)]))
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
