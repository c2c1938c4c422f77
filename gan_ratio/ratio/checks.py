"""Evidence on whether the critics have used up the difference, from the rows themselves."""

import numpy as np
from scipy.sparse import coo_array
from scipy.special import expit

from gan_ratio.ratio.critics.base import Sample, nearest, tamed
from gan_ratio.ratio.crossfit import HeldOut
from gan_ratio.ratio.folds import row_keys

_CELLS = 5  # along each column
_LEAST_UNIT = 0.1  # a gap must be wider by a clear factor, however even q's own gaps are


def filled(x: np.ndarray) -> float:
    """The share of rows that have company in their cell of a coarse grid.

    Near 1, no region escapes the critics. Near 0, a difference has room to hide.
    """
    edges = np.quantile(x[:: 1 + len(x) // 2000], np.arange(1, _CELLS) / _CELLS, axis=0)
    cells = (x[:, None] > edges).sum(1, dtype=np.uint8)
    count = np.bincount(row_keys(cells))
    return float(1 - (count == 1).sum() / len(x))


def left_over(x: np.ndarray, held: HeldOut, most: int) -> float:
    """A z-score for the critic's errors being alike among neighbours, as they are if q weighted
    by exp g still differs from p. x holds the rows behind `held`."""
    rows = np.random.default_rng(0).permutation(len(x))[:most]
    y, record = held.y[rows], held.record[rows]
    error = y - expit(held.g[rows] + np.log(held.y.sum() / (~held.y).sum()))
    near = nearest(_placed(x[rows]))(None, 8)[1]
    i, j = np.indices(near.shape)[0].ravel(), near.ravel()
    # Summed for each two records, since all that links the same two is one piece of evidence.
    pair = np.sort([record[i], record[j]], axis=0)
    alike = coo_array((error[i] * error[j] * (pair[0] != pair[1]), pair)).tocsr().data
    # The 1 keeps errors that are all but zero from counting, however alike they are.
    return float(alike.sum() / np.hypot(np.linalg.norm(alike), 1))


def far_outside(p: np.ndarray, q: np.ndarray, most: int) -> float:
    """How far rows of p lie from q, beyond what the tail of q's own gaps would lead one to expect.

    A row's gap is its distance to the third nearest of q. The logarithms of q's ten widest gaps
    set a unit. Each row of p adds the units by which its gap exceeds them all, less 2, up to 5.
    """
    rng = np.random.default_rng(0)
    p, q = (side[rng.permutation(len(side))[:most]] for side in (p, q))
    z = _placed(np.vstack([p, q]))
    distinct = z[len(p) :][np.unique(row_keys(q), return_index=True)[1]]
    if len(distinct) < 20:  # on so few values, the critics see any that q lacks
        return 0.0
    find = nearest(distinct)
    own = np.sort(np.log(find(None, 3)[0][:, -1] + 1e-9))[-11:]
    unit = max(own[1:].mean() - own[0], _LEAST_UNIT)
    beyond = (np.log(find(z[: len(p)], 3)[0][:, -1] + 1e-9) - own[-1]) / unit
    return float(np.clip(beyond - 2 - max(np.log(len(p) / len(q)), 0), 0, 5).sum())


def _placed(x: np.ndarray) -> np.ndarray:
    return tamed(Sample(x, np.empty(0), 0).standard(x))
