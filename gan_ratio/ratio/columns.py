"""Which of a table's columns carry a difference."""

import numpy as np

from gan_ratio.ratio.crossfit import CrossFit, HeldOut
from gan_ratio.ratio.divergences import js_as_seen


def column_importance(
    p: np.ndarray, q: np.ndarray, fit: CrossFit, names: list[str]
) -> dict[str, float]:
    """The JS that the critic loses when a column is shuffled, largest first.

    p and q are the rows behind `fit`, and `names` gives the column of each feature.
    """
    x, y = np.concatenate([p, q]), np.arange(len(p) + len(q)) < len(p)
    columns, rng = list(dict.fromkeys(names)), np.random.default_rng(0)
    sides = (rng.permutation(np.flatnonzero((fit.fold == 0) & side)) for side in (y, ~y))
    rows = np.concatenate([side[: max(250, 15_000 // len(columns))] for side in sides])
    x, y = x[rows], y[rows]

    def seen(x: np.ndarray) -> float:
        return js_as_seen(HeldOut(fit.log_ratio(x, fold=0), y, rows, np.zeros(len(x))))[0]

    whole, shuffled = seen(x), x[rng.permutation(len(x))]
    lost = {c: whole - seen(np.where(np.array(names) == c, shuffled, x)) for c in columns}
    return {
        c: float(np.clip(lost[c], 0, max(whole, 0))) for c in sorted(lost, key=lambda c: -lost[c])
    }
