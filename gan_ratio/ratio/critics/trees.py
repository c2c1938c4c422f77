"""Boosted trees, which see the steps, atoms and categories that smooth critics miss."""

from itertools import islice

import numpy as np

from gan_ratio.ratio.critics.base import Critic, Sample


def fit_trees(sample: Sample) -> Critic:
    """Candidates: the ensemble after each fifth of its rounds."""
    from sklearn.ensemble import HistGradientBoostingClassifier  # slow, and images need none of it

    n = len(sample.x)
    scale, offset = sample.standard, sample.offset
    stride = int(np.clip(n // 500, 4, 30))
    model = HistGradientBoostingClassifier(
        learning_rate=0.2,
        max_iter=5 * stride,
        max_leaf_nodes=int(np.clip(n // 400, 4, 24)),
        l2_regularization=2.0,
        max_bins=127,
        early_stopping=False,
        random_state=sample.seed,
    ).fit(scale(sample.x), sample.y)

    def critic(x: np.ndarray) -> np.ndarray:
        stages = islice(model.staged_decision_function(scale(x)), stride - 1, None, stride)
        return np.column_stack(list(stages)) - offset

    return critic
