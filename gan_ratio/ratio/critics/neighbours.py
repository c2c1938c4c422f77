"""What a row's nearest neighbours say of it, which needs no guess at the form of the difference.

They vote on its side. And where the rows lie on a curve or a sheet, they mark that surface out, so
that a blurred row stands off from it.
"""

import numpy as np

from gan_ratio.ratio.critics.base import Critic, Sample, blind, nearest, tamed
from gan_ratio.ratio.critics.curves import fit_curves

_NEIGHBOURS = 16
_MOST_AXES = 4  # of a surface


def fit_neighbours(sample: Sample) -> Critic:
    """Curves on the votes at three ranges, and on the distances from the neighbours' planes."""
    scale, d = sample.standard, sample.x.shape[1]
    # Shuffled, so that ties favour neither side.
    rows = np.random.default_rng(sample.seed).permutation(len(sample.x))
    rows = rows[: 20_000 if d <= 4 else 6000]
    known = Sample(sample.x[rows], sample.y[rows], sample.seed)
    if known.y.all() or not known.y.any():
        return blind

    z, k = tamed(scale(known.x)), min(_NEIGHBOURS, len(rows) - 1)
    find = nearest(z)

    def coordinates(at: np.ndarray, near: np.ndarray) -> np.ndarray:
        votes = known.y[near] @ np.exp(-np.arange(k)[:, None] / [1.5, 4, 16])
        return np.hstack([votes, _off_the_plane(at, z[near])]) if 1 < d <= 12 else votes

    def view(x: np.ndarray) -> np.ndarray:
        return coordinates(at := tamed(scale(x)), find(at, k)[1])

    return fit_curves(known, view, coordinates(z, find(None, k)[1]))


def _off_the_plane(at: np.ndarray, around: np.ndarray) -> np.ndarray:
    """Squared distances from the neighbours' centre, their best line, their best plane, ..."""
    centre = around.mean(1)
    around = around - centre[:, None]
    axes = np.linalg.eigh(around.transpose(0, 2, 1) @ around)[1]  # the thinnest first
    along = np.square((at - centre)[:, None] @ axes)[:, 0]
    return along.cumsum(1)[:, -1 - _MOST_AXES :].round(12)
