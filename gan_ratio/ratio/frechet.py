"""The Frechet distance between normals fitted to two sets of features."""

import numpy as np


def frechet_distance(p: np.ndarray, q: np.ndarray) -> float:
    """|m_p - m_q|^2 + tr(S_p + S_q - 2 (S_p S_q)^(1/2)), for rows p and q."""
    s_p, s_q = (np.atleast_2d(np.cov(side.T)) for side in (p, q))
    values, vectors = np.linalg.eigh(s_p)
    root = vectors * np.sqrt(values.clip(0))
    shared = np.sqrt(np.linalg.eigvalsh(root.T @ s_q @ root).clip(0)).sum()
    return float(max(np.square(p.mean(0) - q.mean(0)).sum() + np.trace(s_p + s_q) - 2 * shared, 0))
