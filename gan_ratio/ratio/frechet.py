"""The Frechet distance between normals fitted to two sets of features."""

import numpy as np


def frechet_distance(p: np.ndarray, q: np.ndarray) -> float:
    """|m_p - m_q|^2 + tr(S_p + S_q - 2 (S_p S_q)^(1/2)), for rows p and q."""
    p, q = (np.asarray(side, dtype=float).reshape(len(side), -1) for side in (p, q))
    a, b = _root(p), _root(q)
    shared = np.linalg.svd(a @ b.T, compute_uv=False).sum()
    spreads = np.square(a).sum() + np.square(b).sum() - 2 * shared
    return float(max(np.square(p.mean(0) - q.mean(0)).sum() + spreads, 0))


def _root(x: np.ndarray) -> np.ndarray:
    """R with R'R the covariance, and as few rows as x has rows or columns."""
    centred = (x - x.mean(0)) / np.sqrt(len(x) - 1)
    return np.asarray(np.linalg.qr(centred, mode="r")) if len(x) > x.shape[1] else centred
