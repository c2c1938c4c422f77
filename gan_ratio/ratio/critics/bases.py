"""The bases on which logistic critics are fitted."""

from collections.abc import Callable

import numpy as np
from scipy.special import softmax

from gan_ratio.core.errors import InputError
from gan_ratio.ratio.critics.base import Sample, cluster, products, squared_distances
from gan_ratio.ratio.critics.logistic import Basis

_WIDEST = 240  # features; a Newton step costs their square


def linear(sample: Sample) -> Basis:
    scale = sample.standard
    return lambda x: [scale(x)]


def quadratic(sample: Sample, widest: int = _WIDEST) -> Basis:
    """x, its squares and, where they are few enough, its products."""
    scale = sample.standard

    def basis(x: np.ndarray) -> list[np.ndarray]:
        z = scale(x)
        return [z, z * z, *products(z, widest - 2 * z.shape[1])]

    return basis


def spline(sample: Sample) -> Basis:
    """A smooth curve for each column, on its ranks; products; and a curve of the radius."""
    ranks, scale = sample.ranks, sample.standard
    d = sample.x.shape[1]
    bumps = min(_WIDEST // 2 // d - 2, 12)
    knots = np.linspace(-2.2, 2.2, bumps) if bumps >= 3 else np.empty(0)

    def basis(x: np.ndarray) -> list[np.ndarray]:
        z, u = ranks(x), scale(x)
        blocks = [z, z * z, *products(z, _WIDEST // 2)]
        radius = np.square(u).mean(1, keepdims=True)
        blocks.append(np.hstack([np.log(0.3 + radius), np.sqrt(radius)]))
        if len(knots):
            distance = (z[:, :, None] - knots) / (knots[1] - knots[0])
            blocks += [np.exp(-np.square(distance)).reshape(len(z), -1), np.arcsinh(u)]
        return blocks

    return basis


def local(sample: Sample) -> Basis:
    """A small model around each of many centres, for data that comes in clusters."""
    scale = sample.standard
    z = scale(sample.x[:: 1 + len(sample.x) // 6000]).clip(-6, 6)
    d = z.shape[1]
    sloped = d <= 4
    k = int(np.clip(np.sqrt(len(z)) / 2, 2, _WIDEST // (d + 2 if sloped else 6)))
    centres = cluster(z, k, sample.seed)[0]
    variance = squared_distances(z, centres).min(1).mean() + 1e-9

    def basis(x: np.ndarray) -> list[np.ndarray]:
        z = scale(x).clip(-6, 6)
        distance = squared_distances(z, centres) / variance
        near = softmax(-distance * min(d, 4) / 4, axis=1)
        radial = near * np.log1p(distance)
        blocks = [near, radial, radial.sum(1, keepdims=True), z]
        if sloped:
            slopes = near[:, :, None] * (z[:, None] - centres) / np.sqrt(variance)
            blocks.append(slopes.reshape(len(z), -1))
        return blocks

    return basis


def given(function: Callable[[np.ndarray], np.ndarray]) -> Callable[[Sample], Basis]:
    """The user's features, whitened so that the ridge cannot depend on their units."""

    def features(x: np.ndarray) -> np.ndarray:
        out = np.asarray(function(x), dtype=float)
        if out.ndim not in (1, 2) or len(out) != len(x) or not np.isfinite(out).all():
            raise InputError(
                f"the basis function must map rows of shape {x.shape} to finite features of shape "
                f"({len(x)}, F); it gave shape {out.shape}"
            )
        return out.reshape(len(x), -1)

    def make_basis(sample: Sample) -> Basis:
        seen = features(sample.x)
        centre, scale = seen.mean(0), np.where(seen.std(0) > 0, seen.std(0), np.inf)
        _, spread, axes = np.linalg.svd((seen - centre) / scale, full_matrices=False)
        white = axes.T * np.sqrt(len(seen)) / np.maximum(spread, 1e-7 * spread[0] + 1e-30)
        return lambda x: [(features(x) - centre) / scale @ white]

    return make_basis
