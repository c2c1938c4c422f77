"""How much of q is copied from p, beyond the repeats that chance gives in counts or categories.

Take the values that p holds just k times (k is 1 unless p repeats its records). A copy lands on
one of them as often as a row of p does. A fresh draw does so as often as p's own rows land on a
value held k + 1 times (Good and Turing). The share of q on them lies between the two.
"""

import numpy as np

from gan_ratio.ratio.folds import row_keys

_FEWEST_VALUES = 10


def copied_share(x: np.ndarray, y: np.ndarray, group: np.ndarray | None = None) -> float:
    """0 where chance explains the repeats, or gives so many that copies would not show."""
    value = row_keys(_without_condition(x, y, group))
    in_p, in_q = (np.bincount(value[side], minlength=value.max() + 1) for side in (y, ~y))
    n_p, n_q = y.sum(), (~y).sum()
    held = np.append(np.bincount(in_p), 0)  # how many values p holds 0, 1, 2, ... times
    mass = np.arange(len(held)) * held / n_p
    k = int(np.where(held >= _FEWEST_VALUES, mass, 0).argmax())
    if k == 0 or mass[k] < 3 * mass[k + 1]:
        return 0.0
    # A q that crowds onto p's commonest values meets them more often, by at most this factor.
    ties_p, ties_q = ((c * (c - 1.0)).sum() / c.sum() ** 2 for c in (in_p, in_q))
    chance = mass[k + 1] * max(1, np.sqrt(ties_q / ties_p)) if ties_p else 0.0
    seen = in_q[in_p == k].sum() / n_q
    error = np.sqrt(chance * (1 / n_q + (k + 1) / n_p))
    # Where p has ties of any kind, a match or two is no evidence.
    if chance >= mass[k] or seen - chance <= 4 * error + 3 * bool(ties_p) / min(n_p, n_q):
        return 0.0
    share = (seen - chance) / (mass[k] - chance)
    return float(min(share, in_q[in_p > 0].sum() / n_q))


def _without_condition(x: np.ndarray, y: np.ndarray, group: np.ndarray | None) -> np.ndarray:
    """Leave out the columns that paired rows always share, or they would make each tie unique."""
    if group is None or not np.isin(group[~y], group[y]).all():
        return x
    flat, first = x.reshape(len(x), -1), np.unique(group, return_index=True)[1]
    differs = (flat != flat[first[group]]).any(0)
    return flat[:, differs] if differs.any() else x
