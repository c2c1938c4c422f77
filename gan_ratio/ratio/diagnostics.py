"""Checks on the critic itself, and what its ratio says about precision and recall."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logsumexp

from gan_ratio.ratio.crossfit import HeldOut


@dataclass(frozen=True)
class Diagnostics:
    mean_ratio: float  # E_q[exp g]: 1 if g is right and q covers p, lower if q misses some of p
    effective_sample_size: float  # of q's samples, weighted by exp g
    calibration_error: float  # the mean gap between the two lists below
    predicted: list[float]  # the critic's probability of "from p", in bins of equal weight
    observed: list[float]  # the share of each bin that is from p

    @classmethod
    def of(cls, held: HeldOut) -> Diagnostics:
        g_q = held.g[~held.y]
        order = np.argsort(held.g, kind="stable")
        g, y = held.g[order], held.y[order]
        weight = np.where(y, 0.5 / y.sum(), 0.5 / (~y).sum())  # as if the sizes were equal
        bins = int(np.clip(len(g) // 40, 2, 10))
        # Ties share a bin, or the order of the rows would sort them by side.
        below = (np.cumsum(weight) - weight)[np.searchsorted(g, g)]
        _, bin_ = np.unique((below * bins).astype(int), return_inverse=True)
        mass = np.bincount(bin_, weight)
        predicted, observed = (np.bincount(bin_, weight * each) / mass for each in (expit(g), y))
        return cls(
            float(np.exp(min(logsumexp(g_q) - np.log(len(g_q)), 700))),
            effective_sample_size(g_q),
            float(mass @ np.abs(predicted - observed)),
            predicted.tolist(),
            observed.tolist(),
        )


def effective_sample_size(log_weights: np.ndarray) -> float:
    return float(np.exp(2 * logsumexp(log_weights) - logsumexp(2 * log_weights)))


@dataclass(frozen=True)
class PrecisionRecall:
    """The trade-off curve of Simon et al. 2019, from thresholds on g.

    At slope s, precision is the mass of min(s p, q), and recall is that over s.
    """

    precision: list[float]
    recall: list[float]

    @classmethod
    def of(cls, g_p: np.ndarray, g_q: np.ndarray, points: int = 101) -> PrecisionRecall:
        slopes = np.tan(np.linspace(0, np.pi / 2, points + 2)[1:-1])
        cuts = np.r_[-np.inf, np.quantile(np.r_[g_p, g_q], np.linspace(0, 1, 201))]
        p_below = np.searchsorted(np.sort(g_p), cuts, "right") / len(g_p)
        q_above = 1 - np.searchsorted(np.sort(g_q), cuts, "right") / len(g_q)
        precision = (slopes[:, None] * p_below + q_above).min(1)
        return cls(precision.tolist(), (precision / slopes).tolist())

    @property
    def covered(self) -> float:
        """The share of the data that the samples reach: the mass of min(p, 8 q)."""
        return float(np.interp(1 / 8, self._slopes, self.recall))

    @property
    def plausible(self) -> float:
        """The share of the samples that the data supports: the mass of min(8 p, q)."""
        return float(np.interp(8, self._slopes, self.precision))

    @property
    def _slopes(self) -> np.ndarray:
        return np.tan(np.linspace(0, np.pi / 2, len(self.recall) + 2)[1:-1])
