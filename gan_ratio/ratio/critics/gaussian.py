"""g = log N(x; m_p, S_p) - log N(x; m_q, S_q), from each side's moments.

Where both sides are normal this is the most precise critic, and the only one that is right where
the samples do not overlap.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.stats import norm, normaltest

from gan_ratio.ratio.critics.base import Critic, Sample, View

_SPARSE_UP_TO = 200  # columns; beyond, only the dense fit is worth its cost


def fit_gaussian(sample: Sample) -> Critic:
    """Candidates: a fit to the columns as they are, and one to their ranks."""
    fits = [(view, _fit(view(sample.x), sample.y)) for view in (sample.standard, sample.ranks)]
    return lambda x: np.stack([g(view(x)) for view, g in fits], axis=1)


@dataclass(frozen=True)
class _Shape:
    """A covariance S, as W with W W' = S^-1."""

    w: np.ndarray
    log_det: float
    cost: float  # Akaike's: the negative log-likelihood plus the number of parameters

    @classmethod
    def of(cls, s: np.ndarray, n: int) -> Self:
        """All the correlations, or only the clear ones, whichever costs less."""
        d = len(s)
        sd = np.sqrt(np.diag(s) + 1e-12)
        r = s / np.outer(sd, sd)
        np.fill_diagonal(r, 1.0)
        options = [(r, 1e-10 if n > 2 * d else 0.05)]
        if 1 < d <= _SPARSE_UP_TO:
            options.append((r * (np.abs(r) > _threshold(d * (d - 1) // 2) / np.sqrt(n)), 0.01))
        shapes = []
        for kept, floor in options:
            values, vectors = np.linalg.eigh(kept)
            w = vectors / np.sqrt(np.maximum(values, floor))
            log_det = -np.log(np.maximum(values, floor)).sum() / 2 - np.log(sd).sum()
            count = (np.count_nonzero(kept) + d) / 2
            penalty = count * n / max(n - 2 * count / d - 2, 1)  # its small-sample form
            cost = n * (np.sum(w * (r @ w)) / 2 - log_det) + penalty
            shapes.append(cls(w / sd[:, None], log_det, cost))
        return min(shapes, key=lambda shape: shape.cost)

    def log_density(self, z: np.ndarray) -> np.ndarray:
        u = z @ self.w
        return self.log_det - np.einsum("ij,ij->i", u, u) / 2


def _fit(z: np.ndarray, y: np.ndarray) -> View:
    p, q = z[y], z[~y]
    s_p, s_q = (np.atleast_2d(np.cov(side.T)) for side in (p, q))
    shape_p, shape_q = _Shape.of(s_p, len(p)), _Shape.of(s_q, len(q))
    pooled = _Shape.of((len(p) * s_p + len(q) * s_q) / len(z), len(z))
    # Dropping a real difference biases the KL, so sharing must win clearly.
    if pooled.cost + np.sqrt(z.shape[1]) / 2 < shape_p.cost + shape_q.cost:
        shape_p = shape_q = pooled

    shift = p.mean(0) - q.mean(0)
    noise = np.sqrt(np.diag(s_p) / len(p) + np.diag(s_q) / len(q))
    faint = np.abs(shift) < _threshold(len(shift)) * noise
    lost, *on_each_side = (
        np.square((shift * faint) @ shape.w).sum() * len(p) * len(q) / len(z)
        for shape in (pooled, shape_p, shape_q)
    )
    # The second test keeps a side's mean on the plane of an exact relation.
    if lost < 1.5 * faint.sum() and max(on_each_side) < 30 * faint.sum():
        shift = shift * ~faint
    m_p, m_q = z.mean(0) + shift * len(q) / len(z), z.mean(0) - shift * len(p) / len(z)
    return lambda z: shape_p.log_density(z - m_p) - shape_q.log_density(z - m_q)


def _threshold(count: int) -> float:
    """The z-score that the largest of `count` pure-noise entries seldom passes."""
    return float(norm.isf(0.15 / max(count, 3)))


def _whitening(x: np.ndarray) -> View:
    """To mean 0 and covariance I, leaving out directions in which x does not vary."""
    centre, scale = x.mean(0), np.where(np.ptp(x, axis=0) > 0, x.std(0), np.inf)
    z = (x - centre) / scale
    values, vectors = np.linalg.eigh(z.T @ z / len(z))
    w = vectors[:, values > 1e-9] / np.sqrt(values[values > 1e-9])
    return lambda x: (x - centre) / scale @ w


def both_normal(p: np.ndarray, q: np.ndarray) -> bool:
    """Apart from columns that are one and the same constant on both sides."""
    varies = (np.ptp(p, axis=0) > 0) | (np.ptp(q, axis=0) > 0) | (p[0] != q[0])
    return all(np.ptp(x, axis=0).all() and looks_normal(x) for x in (p[:, varies], q[:, varies]))


def looks_normal(x: np.ndarray) -> bool:
    """No sign of skew or of odd tails, along the columns, the principal axes or the radius."""
    n, d = x.shape
    if d == 0 or n < max(100, 5 * d):
        return False
    white = _whitening(x)(x)
    if white.shape[1] < d:
        return False
    along_axes = normaltest(np.hstack([(x - x.mean(0)) / x.std(0), white])).pvalue.min() * 2 * d
    # Mardia's kurtosis.
    radial = np.square(np.square(white).sum(1)).mean() - d * (d + 2) * (n - 1) / (n + 1)
    return bool(along_axes > 3e-4 and abs(radial) < 4 * np.sqrt(8 * d * (d + 2) / n))


def moment_error(p: np.ndarray, q: np.ndarray) -> float:
    """The standard error that fitting q's moments adds to the Gaussian KL(p||q)."""
    u = _whitening(q)(p)
    excess = u.T @ u / len(u) - np.eye(u.shape[1])
    return float(np.sqrt((np.square(u.mean(0)).sum() + np.square(excess).sum() / 2) / len(q)))
