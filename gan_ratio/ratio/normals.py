"""KL between normals fitted to features: no bound on the true KL, but it never saturates.

    KL(p||q) = (tr(S_q^-1 S_p) + (m_p - m_q)' S_q^-1 (m_p - m_q) - d + log(|S_q| / |S_p|)) / 2

A ridge is added to both covariances, as if a little noise blurred the features. Directions with
less variance than that hardly count, so a few hundred rows are enough. The jackknife takes out the
bias of order 1/n that remains, and gives the interval.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from scipy.stats import t

from gan_ratio.ratio.critics.ridge import principal_axes
from gan_ratio.ratio.estimate import Estimate

RIDGE = 0.005  # as a share of the variance of p's features
_AXES, _PARTS = 64, 20


@dataclass(frozen=True)
class NormalsKL:
    """Tukey's pseudo-values, (parts, 2): KL(p||q) and KL(q||p) from each part of the rows."""

    values: np.ndarray

    @classmethod
    def of(cls, x: np.ndarray, y: np.ndarray, record: np.ndarray, ridge: float = RIDGE) -> Self:
        """y is true for p's rows. Rows that share a `record` are one draw."""
        z = torch.from_numpy(x - x.mean(0)).float()
        # From both sides alike, so that the axes favour neither.
        u = (z @ principal_axes(z, _AXES)[0]).double().numpy() if x.shape[1] > _AXES else x
        part = _deal(record, y)
        parts = part.max() + 1
        p, q = (_normals(u[side], part[side], parts, ridge) for side in (y, ~y))
        kls = np.stack([_kl(*p, *q), _kl(*q, *p)], 1)
        return cls(parts * kls[0] - (parts - 1) * kls[1:])

    def estimates(self) -> tuple[Estimate, Estimate]:
        """KL(p||q) and KL(q||p), with 95% intervals for sampling noise."""
        mean, n = self.values.mean(0), len(self.values)
        reach = t.isf(0.025, n - 1) * self.values.std(0, ddof=1) / np.sqrt(n)
        high = np.maximum(mean, 0) + reach
        forward, reverse = np.maximum([mean, mean - reach, high], 0).T.tolist()
        return Estimate(*forward), Estimate(*reverse)


def scaled(p: np.ndarray, q: np.ndarray, by_column: bool = False) -> np.ndarray:
    """Both sides' rows, in units in which p's variances add up to 1.

    An encoder's columns keep their relative sizes, or its faintest ones would count like the rest.
    """
    x = np.vstack([p, q]) - p.mean(0)
    variance = p.var(0, dtype=float) if np.ptp(p, axis=0).any() else x.var(0, dtype=float)
    variance = variance * len(variance) if by_column else variance.sum()
    return (x / np.sqrt(np.where(variance > 0, variance, np.inf))).astype(np.float32)


def _deal(record: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Each row's part. It depends on the records alone, so that readings can be paired."""
    record = np.unique(record, return_inverse=True)[1]
    in_p, in_q = (np.bincount(record, side) > 0 for side in (y, ~y))
    order = np.lexsort((np.random.default_rng(0).random(len(in_p)), in_p.astype(int) - in_q))
    return (order.argsort() % min(_PARTS, int(in_p.sum()), int(in_q.sum())))[record]


def _normals(
    u: np.ndarray, part: np.ndarray, parts: int, ridge: float
) -> tuple[np.ndarray, np.ndarray]:
    """Means and covariances: of all rows, and then without each part."""
    centre = u.mean(0, dtype=float)
    extended = np.c_[np.ones(len(u)), u - centre]
    each = np.stack([extended[part == j].T @ extended[part == j] for j in range(parts)])
    sums = each.sum(0) - np.concatenate([0 * each[:1], each])
    n = sums[:, :1, :1]
    mean = sums[:, 1:, :1] / n
    covariance = (sums[:, 1:, 1:] - n * mean * mean.swapaxes(1, 2)) / np.maximum(n - 1, 1)
    return mean + centre[:, None], covariance + ridge * np.eye(u.shape[1])


def _kl(m_p: np.ndarray, s_p: np.ndarray, m_q: np.ndarray, s_q: np.ndarray) -> np.ndarray:
    about_q = s_p + (m_p - m_q) * (m_p - m_q).swapaxes(1, 2)
    trace = np.linalg.solve(s_q, about_q).trace(axis1=1, axis2=2)
    return (trace - s_p.shape[1] + np.linalg.slogdet(s_q)[1] - np.linalg.slogdet(s_p)[1]) / 2
