"""Divergences as they would be if g were exactly log p/q."""

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit


def js_terms(g: np.ndarray) -> np.ndarray:
    """log(2p / (p + q)) / 2. JS is its mean over p, plus that of `js_terms(-g)` over q."""
    return (np.log(2) - np.logaddexp(0, -g)) / 2


def plug_in(g_p: np.ndarray, g_q: np.ndarray) -> dict[str, float]:
    return {
        "kl_forward": float(g_p.mean()),
        "kl_reverse": float(-g_q.mean()),
        "js": float(js_terms(g_p).mean() + js_terms(-g_q).mean()),
    }


def missing_constant(g_p: np.ndarray, g_q: np.ndarray) -> float:
    """The c for which g + c has the least logistic loss."""
    both = np.concatenate([g_p, g_q], axis=None, dtype=float)
    low, high = -both.max() - 1, -both.min() + 1
    if not np.isfinite(high - low):  # a diverged run, which its own checks will report
        return np.nan
    return float(brentq(lambda c: expit(-g_p - c).mean() - expit(g_q + c).mean(), low, high))
