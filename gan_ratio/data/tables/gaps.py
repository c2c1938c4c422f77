"""A score for each missing cell, drawn given the rest of its row.

Plain noise in its place would hide every close relation that the column has. The scores are taken
to be jointly normal, with precision P. The missing ones m, given the others o, then have precision
P_mm and mean -P_mm^-1 P_mo z_o.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtri

from gan_ratio.data.tables.marginals import Marginal

_ROUNDS, _BLOCK_VALUES = 25, 1 << 22


@dataclass(frozen=True, eq=False)
class Gaps:
    gappy: np.ndarray  # (G,) the coordinates of values that may be missing; their flags come next
    rates: np.ndarray  # (G,)
    mean: np.ndarray  # (D,)
    precision: np.ndarray  # (G, D), and zero for the flags

    @classmethod
    def fit(cls, marginals: list[Marginal], z: np.ndarray) -> Self | None:
        """By stochastic EM, from scores that hold noise where a cell is missing."""
        starts = np.cumsum([0, *(marginal.width for marginal in marginals)])[:-1]
        rates = np.array([marginal.missing_rate for marginal in marginals])
        partly = (rates > 0) & (rates < 1)
        if not partly.any():
            return None
        z = z.astype(float)
        rng, eye = np.random.default_rng(0), np.eye(len(starts))
        # A ridge, or a wide table with few rows would invent relations.
        prior = len(starts) ** 2 / len(z) ** 2 + 1e-6
        for _ in range(_ROUNDS):
            covariance = np.atleast_2d(np.cov(z[:, starts].T, bias=True)) + prior * eye
            precision = np.zeros((partly.sum(), z.shape[1]))
            precision[:, starts] = np.linalg.inv(covariance)[partly]
            gaps = cls(starts[partly], rates[partly], z.mean(axis=0), precision)
            z = gaps._draw(z, rng.standard_normal((len(z), partly.sum())))
        return gaps

    def filled(self, z: np.ndarray, jitter: bool) -> np.ndarray:
        """A missing cell's score comes in as standard noise. Without `jitter` it gets its mean."""
        return self._draw(z, z[:, self.gappy] * jitter)

    def _draw(self, z: np.ndarray, noise: np.ndarray) -> np.ndarray:
        missing, z = z[:, self.gappy + 1] > ndtri(1 - self.rates), z.copy()
        z[:, self.gappy] = np.where(missing, self.mean[self.gappy], z[:, self.gappy])
        pull, counts = (self.mean - z) @ self.precision.T, missing.sum(axis=1)
        for m in np.unique(counts[counts > 0]):
            alike = np.flatnonzero(counts == m)
            for rows in np.array_split(alike, 1 + len(alike) * m * m // _BLOCK_VALUES):
                at = rows[:, None], missing[rows].nonzero()[1].reshape(-1, m)
                block = self.precision[at[1][:, :, None], self.gappy[at[1]][:, None, :]]
                push = pull[at][..., None] + np.linalg.cholesky(block) @ noise[at][..., None]
                z[at[0], self.gappy[at[1]]] += np.linalg.solve(block, push)[..., 0]
        return z.clip(-6, 6)
