"""Step one of the encoding: each column on its own to a standard normal, z = ndtri(F(x)).

F is piecewise linear through a few knots. A value that repeats owns a whole interval of F, and
its rows are spread over that interval at random, so normal noise decodes to the same spikes.

A column with no spikes is only scaled, or taken in logarithms. An exact F would copy every bump of
its histogram into its relations with other columns, which are smooth in the values.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtr, ndtri

EVEN_KNOTS = 800
TAIL_KNOTS = 200  # evenly spaced in z: a heavy tail would otherwise be one long straight line
FEW_VALUES = 20
SPIKE = 0.02  # of the rows, on one value
SMOOTH_KNOTS = 200
BLUR = 4  # values, at least, behind each knot of a blurred column


@dataclass(frozen=True, eq=False)
class Marginal:
    knots: np.ndarray  # (K,) increasing values
    spans: np.ndarray  # (K, 2) F just below and at each knot; equal where there is no spike
    step: float  # values lie on the grid knots[0] + step * i; 0 if on none
    decimals: int
    missing_rate: float
    blurred: bool = False  # a value between two knots is spread over all that lies between them

    @classmethod
    def fit(cls, x: np.ndarray, discrete: bool, shared: np.ndarray | None = None) -> Self:
        """With `shared`, no other value of x is stored."""
        present = x[~np.isnan(x)]
        if shared is not None and len(present):
            values, counts = np.unique(blur(present, shared), return_counts=True)
            spans, made_up = _spans(counts), ~np.isin(values, shared)
            spans[made_up] = spans[made_up].mean(axis=1, keepdims=True)
            return cls(values, spans, *_grid(np.unique(present)), 1 - len(present) / len(x), True)
        values, counts = np.unique(present if len(present) else [0.0], return_counts=True)
        spans, upper = _spans(counts), np.cumsum(counts) / counts.sum()
        step, decimals = _grid(values)
        once = counts == 1
        if not (discrete or (len(values) <= FEW_VALUES and once.mean() <= 0.5)):
            spans[once] = spans[once].mean(axis=1, keepdims=True)
        spiky = counts.max() > SPIKE * counts.sum() + 1
        # Values that keep recurring, on no grid, could not be found again by rounding.
        spiky |= not step and once.mean() < 0.5
        if not (discrete or spiky) and len(values) > 3 * FEW_VALUES:
            values, levels = _smooth_curve(present)
            spans = np.stack([levels, levels], axis=1)
        elif not discrete and len(values) > EVEN_KNOTS + TAIL_KNOTS:
            edge = ndtri(1 / counts.sum())
            tails = ndtr(np.linspace(edge, -edge, TAIL_KNOTS))
            kept = np.unique(np.searchsorted(upper, [*np.linspace(0, 1, EVEN_KNOTS), *tails]))
            values, spans = values[kept], spans[kept]
        return cls(values, spans, step, decimals, 1 - len(present) / len(x))

    @property
    def width(self) -> int:
        """Coordinates: the value, and whether it is missing if it ever was."""
        return 1 + (self.missing_rate > 0)

    @property
    def median(self) -> float:
        return float(self.knots[np.argmax(self.spans[:, 1] >= 0.5)])

    @property
    def normal(self) -> list[bool]:
        """For each coordinate, whether it is standard normal by construction."""
        return [len(self.knots) != SMOOTH_KNOTS or bool(np.diff(self.spans).any()), True][
            : self.width
        ]

    def level_edges(self) -> list[np.ndarray | None]:
        """For each coordinate, where F passes from one value to the next, if it is all spikes."""
        if self.missing_rate == 1:
            return [None, None]
        if self.missing_rate:  # the value's coordinate is then noise in some rows
            return [None, np.array([0, 1 - self.missing_rate, 1])]
        return [np.append(0, self.spans[:, 1]) if self.all_spikes else None]

    def encode(self, x: np.ndarray, rng: np.random.Generator | None) -> np.ndarray:
        """(N,) values as (N, width) normal scores. With no `rng`, ties go to their middle."""
        missing = np.isnan(x)
        jitter = _uniform(rng, len(x))
        place = np.searchsorted(self.knots, x).clip(max=len(self.knots) - 1)
        low, high = self.spans[place].T
        between = np.interp(x + (jitter - 0.5) * 0.98 * self.step, *self._curve())
        u = np.where(self.knots[place] == x, low + jitter * (high - low), between)
        if self.blurred:
            after = np.searchsorted(self.knots, x)
            start, end = (
                np.append(0, self.spans[:, 1])[after],
                np.append(self.spans[:, 0], 1)[after],
            )
            u = np.where((self.knots[place] == x) & (high > low), u, start + jitter * (end - start))
        scores = [np.where(missing, jitter, u)]
        if rate := self.missing_rate:
            jitter = _uniform(rng, len(x))
            scores.append(np.where(missing, 1 - rate * jitter, (1 - rate) * jitter))
        return ndtri(np.stack(scores, axis=1).clip(1e-8, 1 - 1e-8))

    def decode(self, z: np.ndarray) -> np.ndarray:
        """(N, width) normal scores as (N,) values, on the grid and in the range."""
        values, levels = self._curve()
        x = np.interp(ndtr(z[:, 0]), levels, values)
        if self.step:
            x = self.knots[0] + np.rint((x - self.knots[0]) / self.step) * self.step
            x = x.round(self.decimals) + 0.0  # never -0.0
        x = x.clip(self.knots[0], self.knots[-1])
        if self.missing_rate:
            x[ndtr(z[:, 1]) >= 1 - self.missing_rate] = np.nan
        return x

    @property
    def all_spikes(self) -> bool:
        return bool(np.isclose(np.diff(self.spans).sum(), 1, rtol=0, atol=1e-9))

    def nearest(self, x: np.ndarray, sign: int) -> np.ndarray:
        """The first value that the column can hold, going up (sign 1) or down (-1) from x."""
        if self.all_spikes:
            knots = np.sort(sign * self.knots)
            place = np.searchsorted(knots, sign * x - 1e-6 * self.step)
            inside = place < len(knots)
            x = np.where(inside, sign * knots[np.where(inside, place, 0)], x)
        if self.step:
            ticks = sign * np.ceil(sign * (x - self.knots[0]) / self.step - 1e-6)
            x = (self.knots[0] + ticks * self.step).round(self.decimals) + 0.0
        return x

    def _curve(self) -> tuple[np.ndarray, np.ndarray]:
        """The corners of F. A spike is as wide as the values that round to it."""
        half = 0.49 * self.step * (self.spans[:, 1] > self.spans[:, 0])
        return np.stack([self.knots - half, self.knots + half], axis=1).ravel(), self.spans.ravel()


def blur(x: np.ndarray, shared: np.ndarray) -> np.ndarray:
    """Each value that is not in `shared` becomes the mean of a run of such values, on the grid."""
    own = ~np.isnan(x) & ~np.isin(x, shared)
    values, places = np.unique(x[own], return_inverse=True)
    x = x.copy()
    if len(values) < BLUR and len(shared):
        x[own] = shared[np.abs(values[:, None] - shared).argmin(axis=1)][places]
    elif len(values):
        runs = np.arange(len(values)) * np.clip(len(values) // BLUR, 1, EVEN_KNOTS) // len(values)
        means = np.bincount(runs, values) / np.bincount(runs)
        step, decimals = _grid(np.unique(x[~np.isnan(x)]))
        if step:
            means = (values[0] + np.rint((means - values[0]) / step) * step).round(decimals)
        x[own] = means[runs][places]
    return x


def _spans(counts: np.ndarray) -> np.ndarray:
    upper = np.cumsum(counts) / counts.sum()
    return np.stack([np.append(0, upper[:-1]), upper], axis=1)


def _smooth_curve(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Knots and F for z linear in x or in log x, whichever is less skewed, with tails drawn in."""
    low, middle, high = np.quantile(x, [0.02, 0.5, 0.98])
    logarithmic = low > 0 and middle < (np.sqrt(low * high) + (low + high) / 2) / 2
    # asinh is the logarithm where the data lies, and survives a stray zero.
    scale = (lambda v: np.arcsinh(v / (low / 4))) if logarithmic else (lambda v: v)
    u = (scale(np.array([x.min(), x.max()])) - scale(middle)) / ((scale(high) - scale(low)) / 4)
    inside = u.clip(-2.5, 2.5)
    first, last = inside + np.arcsinh(u - inside)
    steps = np.linspace(first, last, SMOOTH_KNOTS)
    inside = steps.clip(-2.5, 2.5)
    knots = scale(middle) + (inside + np.sinh(steps - inside)) * (scale(high) - scale(low)) / 4
    knots = np.sinh(knots) * low / 4 if logarithmic else knots
    knots[[0, -1]] = x.min(), x.max()
    return knots, ndtr(inside + 2.5 * np.tanh((steps - inside) / 2.5))


def _uniform(rng: np.random.Generator | None, n: int) -> np.ndarray:
    """Clear of 0 and 1, so that float32 error cannot carry a row into the next interval."""
    return rng.uniform(1e-4, 1 - 1e-4, n) if rng else np.full(n, 0.5)


def _grid(values: np.ndarray) -> tuple[float, int]:
    """The widest step between the values, such as 0.05 or a day, and its decimals."""
    largest = np.abs(values).max()
    single = largest < 1e38 and (values.astype(np.float32) == values).all()
    for decimals in range(13):
        if largest * 10**decimals >= 2**53:
            break
        rounded = values.round(decimals)
        if ((rounded.astype(np.float32) if single else rounded) == values).all():
            ticks = np.rint(values * 10**decimals).astype(np.int64)
            return float(np.gcd.reduce(ticks - ticks[0]) / 10**decimals), decimals
    return 0.0, 0
