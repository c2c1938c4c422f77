"""Optimal scaling: the order of a column's labels along its one coordinate.

Give each label the score that correlates best with a linear mix of the other columns (their first
canonical variate) and sort by it. Neighbouring labels then have similar rows, so the generator has
a smooth function to learn.
"""

import numpy as np


def level_order(codes: np.ndarray, levels: int, others: np.ndarray) -> np.ndarray:
    """The codes 0 .. levels - 1 in their best order, given (N, D) scores of other columns."""
    present = ~np.isnan(codes)
    index = codes[present].astype(np.int64)
    counts = np.bincount(index, minlength=levels)[:, None]
    sums = np.stack([np.bincount(index, z[present], levels) for z in others.T], axis=1)
    sums -= counts * sums.sum(axis=0) / len(index)
    # One more row at the centre keeps a rare label from going to the very end by luck.
    some = others[:: 1 + len(others) // 50_000].astype(float)
    values, vectors = np.linalg.eigh(some.T @ some / len(some))
    means = sums / (counts + 1) @ (vectors / np.sqrt(values.clip(1e-3)) @ vectors.T)
    direction = np.linalg.eigh(means.T @ (counts * means))[1][:, -1]
    direction *= np.sign(direction[np.abs(direction).argmax()])  # the solver's sign is arbitrary
    return np.argsort(means @ direction, kind="stable")
