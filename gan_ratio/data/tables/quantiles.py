"""Each column of a tensor to a standard normal and back, by a line through its quantiles."""

import torch
from torch import Tensor


def normal_quantiles(x: Tensor, count: int) -> Tensor:
    """(D + 1, count) from (N, D): each column's quantiles at evenly spaced normal scores."""
    scores = torch.linspace(-1, 1, count) * _edge(len(x))
    knots = x.T.sort().values[:, (torch.special.ndtr(scores) * len(x)).long()]
    # Strictly rising, so that the map can be undone. The last row holds the scores themselves.
    return torch.cat([knots + 1e-3 * scores, scores[None]]).float().contiguous()


def _edge(n: int) -> float:
    """The farthest score that n rows can place."""
    return float(torch.special.ndtri(torch.tensor(1 - min(min(8, 1.5 + n / 200) / n, 0.25))))


def to_normal(x: Tensor, knots: Tensor) -> Tensor:
    """(N, D). Beyond the outer knots the tails are drawn in, so one odd row stays near."""
    own, scores = knots[:-1], knots[-1]
    inside = x.clamp(own[:, 0], own[:, -1])
    tail = torch.asinh((x - inside) / _slope(knots))
    return _interpolate(inside, own, scores.expand_as(own)) + tail


def from_normal(u: Tensor, knots: Tensor) -> Tensor:
    own, scores = knots[:-1], knots[-1]
    inside = u.clamp(scores[0], scores[-1])
    tail = torch.sinh((u - inside).clamp(-20, 20)) * _slope(knots)
    return _interpolate(inside, scores.expand_as(own), own) + tail


def _slope(knots: Tensor) -> Tensor:
    return (knots[:-1, -1] - knots[:-1, 0]) / (knots[-1, -1] - knots[-1, 0])


def _interpolate(x: Tensor, source: Tensor, target: Tensor) -> Tensor:
    x, source = x.T.contiguous(), source.contiguous()
    below = (torch.searchsorted(source, x) - 1).clamp(0, source.shape[1] - 2)
    low, high = source.gather(1, below), source.gather(1, below + 1)
    share = (x - low) / (high - low).clamp(min=1e-12)
    return torch.lerp(target.gather(1, below), target.gather(1, below + 1), share).T
