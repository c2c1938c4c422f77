"""g = log of one mixture of normals over another, with few parts and with many.

Each part has a full covariance, so that many of them can follow a thin curve or surface. Both
sides start from one mixture, fitted to all rows, whose misfit then cancels in the ratio.
"""

import numpy as np

from gan_ratio.ratio.critics.base import Critic, Sample, cluster, tamed

_PARTS = (4, 16, 56)
_ROUNDS = 5  # of expectation-maximisation: on all rows, then on each side
_LIMIT = 12.0  # normal tails are not to be trusted further


def fit_mixture(sample: Sample) -> Critic:
    """Candidates, for each size: the sides differ only in parts that clearly do; or freely."""
    scale, d = sample.standard, sample.x.shape[1]
    every = 1 + len(sample.x) // 20_000
    y = sample.y[::every]

    def powers(x: np.ndarray) -> np.ndarray:
        z = np.column_stack([np.ones(len(x)), tamed(scale(x))])
        i, j = np.triu_indices(d + 1)
        return z[:, i] * z[:, j]

    rows = powers(sample.x[::every])
    sides, models = (rows[y], rows[~y]), []
    for size in _PARTS:
        parts = min(size, max(len(rows) // (12 * (d + 2)), 2))
        member = np.eye(parts)[cluster(rows[:, 1 : d + 1], parts, sample.seed)[1]].T
        for _ in range(_ROUNDS):
            member = _membership(_Normals(member @ rows, d).weights @ rows.T)
        own = [member[:, side] @ each for side, each in zip((y, ~y), sides, strict=True)]
        pooled = own[0] + own[1]
        # A few rows' worth of the shared part steadies each side's.
        prior = pooled / (pooled[:, :1] + 1e-9) * (d + 2) / 2
        models.append([_Normals(m, d).weights for m in _shrunk(own, prior, d)])
        for _ in range(_ROUNDS):
            own = [
                _membership(_Normals(m + prior, d).weights @ each.T) @ each
                for m, each in zip(own, sides, strict=True)
            ]
        models.append([_Normals(m + prior, d).weights for m in own])

    def critic(x: np.ndarray) -> np.ndarray:
        z = powers(x).T
        logits = [_log_density(p @ z) - _log_density(q @ z) for p, q in models]
        return np.column_stack(logits).clip(-_LIMIT, _LIMIT)

    return critic


class _Normals:
    """A mixture, from each part's sums of 1, z and the products of z."""

    def __init__(self, sums: np.ndarray, d: int) -> None:
        i, j = np.triu_indices(d + 1)
        count = sums[:, 0] + 1e-9
        moments = np.zeros((len(sums), d + 1, d + 1))
        moments[:, i, j] = moments[:, j, i] = sums / count[:, None]
        mean = moments[:, 0, 1:, None]
        covariance = moments[:, 1:, 1:] - mean * mean.transpose(0, 2, 1)
        floor = 1e-8 + 1e-5 * np.abs(np.trace(covariance, axis1=1, axis2=2))
        covariance += floor[:, None, None] * np.eye(d)
        centring = np.concatenate([-mean, np.broadcast_to(np.eye(d), covariance.shape)], axis=2)
        form = centring.transpose(0, 2, 1) @ np.linalg.solve(covariance, centring)
        # Times the powers of a row, these give each part's log density there.
        self.weights = -form[:, i, j] * np.where(i == j, 0.5, 1)
        self.weights[:, 0] += np.log(count / count.sum()) - np.linalg.slogdet(covariance)[1] / 2


def _shrunk(own: list[np.ndarray], prior: np.ndarray, d: int) -> list[np.ndarray]:
    """Each side's parts, drawn towards the shared ones as far as chance explains the difference."""
    pooled, total = own[0] + own[1], sum(m[:, 0].sum() for m in own)
    shared = _Normals(pooled, d).weights
    gain = sum(((_Normals(m + prior, d).weights - shared) * m).sum(1, keepdims=True) for m in own)
    # Twice the gain is chi-squared by chance, and a side's share of the part is one parameter.
    free = pooled.shape[1]
    trust = np.clip(1 - (free + np.sqrt(2 * free)) / np.maximum(2 * gain, 1e-9), 0, 1)
    return [trust * (m + prior) + (1 - trust) * pooled * m[:, 0].sum() / total for m in own]


def _relative(log_parts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    top = log_parts.max(0)
    # Single precision is enough after the subtraction, and is several times as fast.
    return np.exp((log_parts - top).clip(-60).astype(np.float32)), top


def _membership(log_parts: np.ndarray) -> np.ndarray:
    relative = _relative(log_parts)[0]
    return (relative / relative.sum(0)).astype(float)


def _log_density(log_parts: np.ndarray) -> np.ndarray:
    relative, top = _relative(log_parts)
    return top + np.log(relative.sum(0))
