"""Divergences as they would be if g were exactly log p/q."""

import numpy as np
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
    """The c for which g + c has the least logistic loss, by bisection."""
    low, high = -max(g_p.max(), g_q.max()) - 1, -min(g_p.min(), g_q.min()) + 1
    for _ in range(30):
        c = (low + high) / 2
        low, high = (c, high) if expit(-g_p - c).mean() > expit(g_q + c).mean() else (low, c)
    return float(c)
