"""A critic for patterns that repeat: ripples, grids, and parities among signs or bits.

These cancel in every margin and every neighbourhood of a useful size, so no other critic gets a
first hold on them. One Fourier transform of the sides' difference tries all frequencies at once.
"""

from itertools import combinations

import numpy as np
from scipy.fft import rfftn
from scipy.linalg import hadamard

from gan_ratio.ratio.critics.base import Critic, Sample, blind
from gan_ratio.ratio.critics.logistic import regress

_MOST_WAVES = 40
_MOST_COLUMNS = 20  # on one grid, where each has two cells


def fit_waves(sample: Sample) -> Critic:
    """Logistic regression on the waves that are too strong for chance."""
    x, y, d = sample.x, sample.y, sample.x.shape[1]
    low, middle, high = np.quantile(x, [0.0005, 0.5, 0.9995], axis=0)
    margin = (high - low) / 50  # the true ends keep a period whole, unless they are outliers
    low, high = np.maximum(x.min(0), low - margin), np.minimum(x.max(0), high + margin)
    span = np.where(high > low, high - low, np.inf)
    middle = np.where(middle < high, middle, (low + high) / 2)

    def places(x: np.ndarray) -> np.ndarray:
        """Each column on [0, 1), then each column's side of its median as 0 or 1/2."""
        return np.hstack([((x - low) / span).clip(0, 1 - 1e-9), (x > middle) / 2])

    u, signed = places(x), (y - y.mean()) / np.sqrt(len(y) * y.var())
    grids = _grids(d, len(x))
    threshold = np.log(sum(cells ** len(columns) for columns, cells in grids)) + 3
    found = [wave for grid in grids for wave in _strong_waves(u, signed, *grid, threshold)]
    # Slow waves are smooth differences, which other critics fit better.
    if not any(np.abs(wave).sum() >= 3 for _, wave in found):
        return blind
    strongest = dict.fromkeys(wave for _, wave in sorted(found, reverse=True))
    frequencies = 2 * np.pi * np.array(list(strongest)[: min(_MOST_WAVES, len(x) // 40 + 1)]).T

    def basis(u: np.ndarray) -> np.ndarray:
        phase = (u @ frequencies).astype(np.float32)
        return np.hstack([np.cos(phase), np.sin(phase)]).astype(float)

    weights, bias = regress(basis(u), y)
    return lambda x: (basis(places(x)) @ weights + bias)[:, None]


def _grids(d: int, n: int) -> list[tuple[tuple[int, ...], int]]:
    """Columns of `places`, with the cells along each: the fewer the columns, the finer."""
    cells, grids = min(2**18, 64 * n), []
    for size in sorted({1, 2, 3, d} & set(range(1, d + 1))):
        subsets = list(combinations(range(d), size)) if size == d or d**size <= 2500 else []
        along = min(int((cells / max(len(subsets), 1)) ** (1 / size)), 2048)
        if along >= 6:
            grids += [(columns, along) for columns in subsets]
    if d >= 3:
        blocks = np.array_split(d + np.arange(d), -(-d // _MOST_COLUMNS))[:3]
        grids += [(tuple(block), 2) for block in blocks if 2 ** len(block) <= 512 * n]
    return grids


def _strong_waves(
    u: np.ndarray, signed: np.ndarray, columns: tuple[int, ...], cells: int, threshold: float
) -> list[tuple[float, tuple[int, ...]]]:
    """Each one's power, which is about exponential by chance, and its cycles along each of u."""
    shape = (cells,) * len(columns)
    cell = np.ravel_multi_index(tuple((u[:, columns] * cells).astype(int).T), shape)
    difference = np.bincount(cell, signed, cells ** len(columns)).astype(np.float32)
    if cells == 2:  # the waves are real, so all the noise falls on one axis
        power = np.square(_walsh(difference)).reshape(shape) / 2
    else:
        power = np.square(np.abs(rfftn(difference.reshape(shape))))
    strong = np.flatnonzero(power > threshold)
    strong = strong[np.argsort(-power.flat[strong])[:_MOST_WAVES]]
    cycles = np.zeros((len(strong), u.shape[1]), int)
    index = np.transpose(np.unravel_index(strong, power.shape))
    cycles[:, columns] = np.where(index > cells // 2, index - cells, index)
    return list(zip(power.flat[strong].tolist(), map(tuple, cycles.tolist()), strict=True))


def _walsh(values: np.ndarray) -> np.ndarray:
    """The Fourier transform on a grid of two cells an axis, five axes at a time for speed."""
    left = len(values)
    while left > 1:
        size = min(left, 32)
        values = (values.reshape(size, -1).T @ hadamard(size, np.float32)).ravel()
        left //= size
    return values
