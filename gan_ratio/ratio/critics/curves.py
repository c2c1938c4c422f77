"""A critic on any coordinates: g is a weighted sum of one curve for each.

Each curve is the log of the ratio of the two sides' smoothed counts along the coordinate's ranks.
It has its own length scale, and is left out unless it predicts rows that it was not counted on.
"""

from collections.abc import Callable

import numpy as np
from scipy.fft import dct, idct

from gan_ratio.ratio.critics.base import Critic, Family, Sample, View, blind, one_by_one
from gan_ratio.ratio.critics.logistic import log_loss, regress

_BINS = 1024
_WIDTHS = np.geomspace(1, 200, 10)  # in bins
_MOST_CURVES = 48


def curves(make_view: Callable[[Sample], View | None]) -> Family:
    """The family of curves on a view's coordinates. A view of None has found nothing to show."""

    def fit(sample: Sample) -> Critic:
        view = make_view(sample)
        return fit_curves(sample, view, view(sample.x)) if view else blind

    return one_by_one(fit)


def fit_curves(sample: Sample, view: View, seen: np.ndarray) -> Critic:
    """`seen` holds the coordinates of the sample's own rows."""
    y = sample.y
    knots = [_knots(column) for column in seen.T]
    at = np.array([np.interp(c, *pair) for c, pair in zip(seen.T, knots, strict=True)]).astype(int)
    counts = np.array([[np.bincount(c[side], minlength=_BINS) for c in at] for side in (y, ~y)])
    g, without_p, without_q, gain = _smoothed(counts, sample.offset)
    kept = np.argsort(-gain)[:_MOST_CURVES]
    kept = kept[gain[kept] > 3 + np.log(len(gain))]
    if not len(kept):
        return blind
    left_out = np.column_stack(
        [np.where(y, without_p[j, at[j]], without_q[j, at[j]]) for j in kept]
    )
    weights, bias = regress(left_out, y)

    def critic(x: np.ndarray) -> np.ndarray:
        z = view(x)
        terms = [g[j, np.interp(z[:, j], *knots[j]).astype(int)] for j in kept]
        return (np.column_stack(terms) @ weights + bias)[:, None]

    return critic


def _knots(column: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Values, and the bins of their ranks."""
    values, count = np.unique(column, return_counts=True)
    rank = (count.cumsum() - count / 2) / len(column)
    first = np.unique((rank * _BINS).astype(int), return_index=True)[1]
    return values[first], (rank[first] * _BINS).astype(int) + 0.5


def _smoothed(counts: np.ndarray, offset: float) -> tuple[np.ndarray, ...]:
    """From counts (side, coordinate, bin): g by bin, g with one row of p or of q left out, and
    the loss that each coordinate saves, all at that coordinate's best width."""
    width, place = _WIDTHS[:, None, None], np.arange(_BINS)
    response = np.exp(-np.square(width * np.pi * place / _BINS) / 2) * width * np.sqrt(2 * np.pi)
    near_p, near_q = (idct(dct(side.astype(float)) * response) for side in counts)
    # A row counts 1 in its own bin, and more near an end, where the kernel is reflected.
    own = 1 + np.exp(-np.square((2 * np.minimum(place, place[::-1]) + 1) / width) / 2)
    prior = 1 / (1 + np.exp(-offset))

    def logit(p: np.ndarray, q: np.ndarray) -> np.ndarray:
        return np.log((np.maximum(p, 0) + prior) / (np.maximum(q, 0) + 1 - prior))

    without_p, without_q = logit(near_p - own, near_q), logit(near_p, near_q - own)
    loss = counts[0] * np.log1p(np.exp(-without_p)) + counts[1] * np.log1p(np.exp(without_q))
    flat = counts.sum(2).T @ log_loss(np.full(2, offset), np.array([True, False]))
    gain = flat - loss.sum(2)
    best = gain.argmax(0), np.arange(gain.shape[1])
    g = logit(near_p[best], near_q[best])
    return g - offset, without_p[best] - offset, without_q[best] - offset, gain[best]
