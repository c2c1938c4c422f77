"""g = the sum over columns of log p_j - log q_j, each density the exponential of a polynomial.

Each side's density is as simple as its own rows allow. So where q is broad and p is narrow, all of
q's rows set its level under p, and not only the few that land there.
"""

import numpy as np

from gan_ratio.ratio.critics.base import Critic, Sample

_DEGREES = 6
_POINTS = 1024  # over which a density is summed


def fit_margins(sample: Sample) -> Critic:
    """One candidate, which is right if the columns are independent and smooth."""
    scale = sample.standard
    z, parts = scale(sample.x), []
    for j, column in enumerate(z.T):
        values = np.unique(column)
        if len(values) > 1:
            discrete = len(values) <= min(len(column) / 10, 100)
            grid = values if discrete else np.linspace(values[0], values[-1], _POINTS)
            log_p, log_q = (_log_density(column[side], grid) for side in (sample.y, ~sample.y))
            parts.append((j, grid, log_p - log_q))

    def critic(x: np.ndarray) -> np.ndarray:
        z = scale(x)
        return sum((np.interp(z[:, j], grid, g) for j, grid, g in parts), np.zeros(len(x)))[:, None]

    return critic


def _log_density(column: np.ndarray, grid: np.ndarray) -> np.ndarray:
    """On the grid, by maximum likelihood, with the degree that Schwarz's criterion prefers."""
    n, step = len(column), np.ptp(grid) / len(grid)
    counts = np.bincount(np.searchsorted((grid[1:] + grid[:-1]) / 2, column), minlength=len(grid))
    u = (grid - column.mean()) / max(column.std(), step)
    # Far out, higher powers grow no faster than the square, which keeps the tails in hand.
    bent = 3 * np.tanh(u / 3)
    terms = np.array([u, u * u, *(bent**k / 2**k for k in range(3, _DEGREES + 1))])
    best = np.full(len(grid), -np.log(len(grid)))
    score, w = counts @ best, np.zeros(0)
    for degree in range(1, min(_DEGREES, len(grid) - 1) + 1):
        w = np.array([0, -0.5]) if degree == 2 else np.append(w, 0)
        w, log_density = _newton(terms[:degree], counts / n, w)
        if (gained := counts @ log_density - degree * np.log(n) / 2) > score:
            best, score = log_density, gained
    return best


def _newton(terms: np.ndarray, share: np.ndarray, w: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    def normalised(w: np.ndarray) -> np.ndarray:
        exponent = w @ terms
        exponent -= exponent.max()
        return exponent - np.log(np.exp(exponent).sum())

    log_density = normalised(w)
    for _ in range(12):
        density = np.exp(log_density)
        centred = terms - (terms @ density)[:, None]
        slope = centred @ share
        step = np.linalg.solve((centred * density) @ centred.T + 1e-9 * np.eye(len(w)), slope)
        if slope @ step < 1e-6:
            break
        for size in 0.25 ** np.arange(6):
            if share @ (trial := normalised(w + size * step)) > share @ log_density:
                w, log_density = w + size * step, trial
                break
    return w, log_density
