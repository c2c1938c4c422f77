"""Logistic regression on a basis, with its ridge set by the evidence (MacKay's updates)."""

import warnings
from collections.abc import Callable

import numpy as np
from scipy.special import expit

from gan_ratio.ratio.critics.base import Critic, Family, Sample, one_by_one

# Rows to blocks of features. The features of one block share a ridge.
Basis = Callable[[np.ndarray], list[np.ndarray]]
_BY_BLOCK, _BY_FEATURE = 9, 3  # Newton steps with each kind of ridge
_STALE = 0.05


def logistic(make_basis: Callable[[Sample], Basis]) -> Family:
    return one_by_one(lambda sample: _fit(sample, make_basis(sample)))


def log_loss(logit: np.ndarray, y: np.ndarray) -> np.ndarray:
    return np.logaddexp(0, np.where(y, -logit, logit))


def regress(features: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, float]:
    """The weights and bias of g on a few features of about unit size, with a light ridge."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model = LogisticRegression(solver="newton-cholesky", tol=1e-3, max_iter=20).fit(features, y)
    return model.coef_[0], float(model.intercept_[0] - np.log(y.sum() / (~y).sum()))


def _fit(sample: Sample, basis: Basis) -> Critic:
    """Candidates: a ridge for each block, then one for each feature, which prunes the idle ones."""
    blocks = basis(sample.x)
    block = np.repeat(np.arange(len(blocks) + 1), [1, *(b.shape[1] for b in blocks)])
    features = np.hstack([np.ones((len(sample.x), 1)), *blocks])
    centre = features.mean(0) * (block > 0)
    features -= centre
    w, ridge = np.zeros(len(block)), np.where(block > 0, 1.0, 1e-9)
    offset, path, weighed = sample.offset, [], np.zeros(len(features))
    for step in range(_BY_BLOCK + _BY_FEATURE):
        mu = expit(features @ w + offset)
        weight = mu * (1 - mu)
        # The curvature is most of the cost, and a slightly stale one leads to the same optimum.
        if np.abs(weight - weighed).sum() >= _STALE * weight.sum():
            curvature, weighed = _gram(features, weight), weight
        pull = curvature @ w + features.T @ (sample.y - mu)
        if step >= 2:  # the first steps are too far from the optimum to judge a ridge
            group = block if step < _BY_BLOCK else np.arange(len(block))
            for _ in range(2):
                ridge = _evidence_ridge(curvature, pull, ridge, group)
        target = np.linalg.solve(curvature + np.diag(ridge), pull)
        w = _descend(features, sample.y, offset, ridge, w, target)
        if step in (_BY_BLOCK - 1, _BY_BLOCK + _BY_FEATURE - 1):
            path.append(w)
    weights = np.stack(path, axis=1)
    bias = weights[0] - centre @ weights
    return lambda x: np.hstack(basis(x)) @ weights[1:] + bias


def _gram(features: np.ndarray, weight: np.ndarray) -> np.ndarray:
    rooted = features * np.sqrt(weight)[:, None]
    gram = rooted.T @ rooted
    return gram + np.diag(1e-12 * np.diag(gram))


def _evidence_ridge(
    curvature: np.ndarray, pull: np.ndarray, ridge: np.ndarray, group: np.ndarray
) -> np.ndarray:
    """For each group, (parameters that the data determine) / (their squared size)."""
    covariance = np.linalg.inv(curvature + np.diag(ridge))
    determined = np.bincount(group, np.clip(1 - ridge * np.diag(covariance), 1e-9, 1))
    size = np.bincount(group, np.square(covariance @ pull))
    updated = np.clip(determined / (size + 1e-30), 1e-6, 1e8)[group]
    updated[0] = ridge[0]  # the intercept stays free
    return updated


def _descend(
    features: np.ndarray,
    y: np.ndarray,
    offset: float,
    ridge: np.ndarray,
    w: np.ndarray,
    target: np.ndarray,
) -> np.ndarray:
    """The best of a few multiples of Newton's step, which falls short on nearly separable data."""
    logit, change = features @ w + offset, features @ (target - w)

    def loss(t: float) -> float:
        return log_loss(logit + t * change, y).sum() + ridge @ (w + t * (target - w)) ** 2 / 2

    t, best = 1.0, loss(1.0)
    for factor in (2.0, 0.5):
        while 1e-3 < t < 8 and (trial := loss(t * factor)) < best:
            t, best = t * factor, trial
    return w + t * (target - w)
