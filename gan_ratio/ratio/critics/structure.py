"""Coordinates that lay bare the data's own structure, for `curves` to compare the sides on.

A surface that one side keeps to and the other blurs is a minute part of the variance, so a critic
on the columns overlooks it. Across that surface the difference is plain.
"""

import warnings

import numpy as np
from scipy.linalg import eigh

from gan_ratio.ratio.critics.base import Sample, View, products, squared_distances
from gan_ratio.ratio.critics.gaussian import looks_normal

_MOST_ROWS = 6000  # a side
_WIDEST = 240  # features
_DIRECTIONS = 6  # for each side, from each set of features
_DIGITS = 6  # of a column's spread; a finer residual is rounding


def thin_directions(sample: Sample) -> View | None:
    """The combinations of features that vary least on one side, for what they vary on the other.

    The features are the columns; then their logarithms; then the columns and their products.
    """
    scale, least, d = sample.standard, sample.x.min(0), sample.x.shape[1]
    positive = (least > 0) & (np.ptp(sample.x, axis=0) > 0)
    feature_sets: list[View] = [scale] if d > 1 else []
    if positive.sum() > 1:
        feature_sets.append(lambda x: np.log(np.maximum(x[:, positive], least[positive] / 1000)))
    if d > 1 and d * (d + 3) // 2 <= _WIDEST:
        feature_sets.append(lambda x: np.hstack([z := scale(x), z * z, *products(z, _WIDEST)]))
    found = [_contrast(features, *_sides(sample)) for features in feature_sets]
    return _side_by_side([view for view in found if view])


def _contrast(features: View, p: np.ndarray, q: np.ndarray) -> View | None:
    f_p, f_q = features(p), features(q)
    if min(len(p), len(q)) < 4 * f_p.shape[1]:
        return None
    spread = np.abs(f_p - f_p.mean(0)).mean(0) + np.abs(f_q - f_q.mean(0)).mean(0) + 1e-30
    (m_p, s_p), (m_q, s_q) = _moments(f_p / spread), _moments(f_q / spread)
    share, axes = eigh(s_p, s_p + s_q)  # p's share of the variance along each axis
    # How far from a half chance alone takes it.
    chance = np.sqrt(len(share) * (1 / len(p) + 1 / len(q))) / 2
    order = np.arange(len(share))
    extreme = np.minimum(order, order[::-1]) < _DIRECTIONS
    axes = axes[:, extreme & (np.abs(share - 0.5) > 1.2 * chance)]
    if not axes.size:
        return None
    axes /= np.linalg.norm(axes, axis=0)
    return lambda x: ((features(x) / spread - (m_p + m_q) / 2) @ axes).round(_DIGITS)


def _moments(f: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Mean and covariance with far rows weighed down, so that exceptions do not hide a rule."""
    weight, floor = np.ones(len(f)), 10.0 ** (-2 * _DIGITS) * np.eye(f.shape[1])
    for remaining in reversed(range(5 if f.shape[1] <= 32 else 2)):
        mean = weight @ f / weight.sum()
        centred = f - mean
        rooted = centred * np.sqrt(weight / weight.sum())[:, None]
        covariance = rooted.T @ rooted
        covariance += floor * max(np.trace(covariance), 1)
        if remaining:
            white = centred @ np.linalg.inv(np.linalg.cholesky(covariance)).T
            far = np.einsum("ij,ij->i", white, white) + 1e-30
            weight = np.minimum(1, 2 * np.quantile(far, 0.8) / far) ** 2
    return mean, covariance


def residuals(sample: Sample) -> View | None:
    """What is left of each column once the others have predicted it."""
    scale, ranks, d = sample.standard, sample.ranks, sample.x.shape[1]
    bumps = min(min(_WIDEST, len(sample.x) // 12) // d - 1, 24)
    if d < 2 or bumps < 3:
        return None
    knots = np.linspace(-2.6, 2.6, bumps)
    pairs = np.transpose(np.triu_indices(d, 1))[: _WIDEST if d <= 12 else 0]
    uses = np.vstack(
        [np.zeros((1, d)), np.eye(d), np.repeat(np.eye(d), bumps, 0), np.eye(d)[pairs].sum(1)]
    )

    def additive(x: np.ndarray) -> np.ndarray:
        z, u = scale(x), ranks(x)
        # On the plain scale where it has no long tail, since ranks are too rough for a thin curve.
        u = np.where(long_tailed, u, z * stretch)
        near = np.exp(-np.square((u[:, :, None] - knots) / (knots[1] - knots[0])) / 3)
        crossed = z[:, pairs[:, 0]] * z[:, pairs[:, 1]]
        return np.hstack([np.ones((len(x), 1)), z, near.reshape(len(x), -1), crossed])

    reach = np.quantile(np.abs(scale(sample.x)), 0.998, axis=0)
    long_tailed, stretch = reach > 5, 2.6 / np.maximum(reach, 1e-9)
    sides = _sides(sample)
    targets = [scale(side) for side in sides]
    weights, left = _predict([additive(side) for side in sides], targets, uses)
    kept = np.flatnonzero(left < 0.7)
    views: list[View] = []
    if len(kept):
        views.append(lambda x: (scale(x)[:, kept] - additive(x) @ weights[:, kept]).round(_DIGITS))
    if 3 <= d <= 5:
        views += [view for j in range(d) if (view := _by_kernels(sample, j, left[j]))]
    return _side_by_side(views)


def _by_kernels(sample: Sample, j: int, to_beat: float) -> View | None:
    """Column j less a smooth function of all the others together."""
    scale, sides = sample.standard, _sides(sample, 2000)
    rows = np.random.default_rng(sample.seed).permutation(len(sample.x))
    centres = np.delete(scale(sample.x[rows[: min(120, len(rows) // 12)]]), j, axis=1)

    def kernels(x: np.ndarray) -> np.ndarray:
        z = np.delete(scale(x), j, axis=1)
        near = np.exp(-squared_distances(z, centres) / z.shape[1] ** 2 * 2)
        return np.hstack([np.ones((len(z), 1)), z, near])

    features = [kernels(side) for side in sides]
    targets = [scale(side)[:, [j]] for side in sides]
    weights, left = _predict(features, targets, np.zeros((features[0].shape[1], 1)))
    if left[0] > 0.7 * min(to_beat, 1):
        return None
    return lambda x: (scale(x)[:, [j]] - kernels(x) @ weights).round(_DIGITS)


def _predict(
    features: list[np.ndarray], targets: list[np.ndarray], uses: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Least squares for each target, without the features that use it, and the share of its
    variance that is left. Both sides are fitted together, unless one is far more predictable."""
    sums = [
        (f.T @ f, f.T @ t, np.square(t).sum(0), len(t))
        for f, t in zip(features, targets, strict=True)
    ]
    sums.append(tuple(a + b for a, b in zip(*sums, strict=True)))
    weights, left = np.zeros((3, *uses.shape)), np.zeros((3, uses.shape[1]))
    for i, (gram, pull, total, n) in enumerate(sums):
        for j, free in enumerate(uses.T == 0):
            block = gram[np.ix_(free, free)]
            w = np.linalg.solve(block + np.diag(1e-9 * np.diag(block) + 1e-6), pull[free, j])
            weights[i, free, j] = w
            unexplained = max(total[j] - 2 * w @ pull[free, j] + w @ block @ w, 0) / n
            # Generalised cross-validation.
            left[i, j] = unexplained / (1 - len(w) / n) ** 2 if n > 2 * len(w) else np.inf
    best, each = (left * [[1], [1], [0.4]]).argmin(0), np.arange(uses.shape[1])
    variance = np.vstack(targets).var(0)
    return weights[best, :, each].T, (left[best, each] + 1e-30) / (variance + 1e-30)


def independent_components(sample: Sample) -> View | None:
    """The axes along which a side that is not normal falls into independent parts."""
    from sklearn.decomposition import FastICA
    from sklearn.exceptions import ConvergenceWarning

    scale, unmixings = sample.standard, []
    for side in _sides(sample):
        z = scale(side)
        values, vectors = np.linalg.eigh(np.atleast_2d(np.cov(z.T)))
        varies = values > 1e-9 * values.max()
        if not 2 <= varies.sum() <= min(64, len(z) / 20) or looks_normal(z):
            continue
        white = vectors[:, varies] / np.sqrt(values[varies])
        model = FastICA(whiten=False, max_iter=50, tol=1e-3, random_state=sample.seed)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model.fit(((z - z.mean(0)) @ white).astype(np.float32))
        unmixings.append(white @ model.components_.T)
    return (lambda x: scale(x) @ np.hstack(unmixings)) if unmixings else None


def _sides(sample: Sample, most: int = _MOST_ROWS) -> list[np.ndarray]:
    return [x[:: 1 + len(x) // (most + 1)] for x in (sample.x[sample.y], sample.x[~sample.y])]


def _side_by_side(views: list[View]) -> View | None:
    return (lambda x: np.hstack([view(x) for view in views])) if views else None
