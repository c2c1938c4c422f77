"""Step two of the encoding: each score as a residual, given the scores before it.

    x_j = N_j((z_j - m_j) / exp(s_j))

m_j and s_j are sums of a curve of each z_i with i < j, and N_j maps to a standard normal.

With straight lines for m and constants for s this is whitening. The curves also take out the thin,
bent relations between columns, which a GAN is slow to learn and a critic is quick to see.
"""

from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gan_ratio.data.tables.quantiles import from_normal, normal_quantiles, to_normal

_ROWS, _FEATURES, _MOST_KNOTS = 30_000, 800, 80
_THINNEST = 0.02  # a residual thinner than this is mostly rounding, and not worth magnifying
_BLOCK, _GROUP = 4096, 16  # rows, and columns


class Residuals(nn.Module):
    """Calling it takes residuals back to scores."""

    knots: Tensor  # (K,), shared by all curves
    base: Tensor  # (2, D): the constants of m and s
    curves: Tensor  # (D, K, 2, D): what column i at knot k adds to m and s of each later column
    shapes: Tensor  # the quantiles behind N
    marginals: Tensor  # the quantiles of the scores themselves

    def __init__(self, **buffers: Tensor) -> None:
        super().__init__()
        for name, tensor in buffers.items():
            self.register_buffer(name, tensor.float())

    @classmethod
    def fit(cls, scores: np.ndarray) -> Self:
        z = torch.from_numpy(scores[:: 1 + len(scores) // _ROWS]).double()
        n, d = z.shape
        k = int(np.clip(min(_FEATURES, n / 12) // d, 2, _MOST_KNOTS))
        knots = torch.special.ndtri(torch.linspace(0, 1, k).double()).clamp(-6, 6)
        hats = _hats(knots, z)
        centre = hats.mean(0)
        hats -= centre
        # A penalty on each curve's bends, and a far smaller one on its size.
        slopes = torch.eye(k).double().diff(dim=0) / knots.diff()[:, None]
        bends = slopes.diff(dim=0)
        penalty = torch.kron(
            torch.eye(d).double(), bends.T @ bends * (2 / k) ** 2 + torch.eye(k) / 50
        )
        # The leading block of this factor serves each column's regression on those before it.
        factor = torch.linalg.cholesky(hats.T @ hats + penalty)
        earlier = torch.arange(d).repeat_interleave(k)[:, None] < torch.arange(d)

        def regress(target: Tensor) -> tuple[Tensor, Tensor, Tensor]:
            half = torch.linalg.solve_triangular(factor, hats.T @ target, upper=False) * earlier
            w = torch.linalg.solve_triangular(factor.T, half, upper=True)
            return w, target.mean(0) - centre @ w, target.mean(0) + hats @ w

        w_m, base_m, m = regress(z)
        for _ in range(3):  # again without the pull of outliers
            limit = 3 * (z - m).abs().quantile(0.9, dim=0)
            w_m, base_m, m = regress(m + (z - m).clamp(-limit, limit))
        size = (z - m).abs()
        w_s, base_s, s = regress((size + 0.3 * size.mean(0) + _THINNEST / 2).log())
        if k == 2:  # too few rows for more than whitening
            w_s, base_s, s = w_s * 0, base_s * 0, s * 0
        curves = torch.stack([w_m, w_s], 1).view(d, k, 2, d)
        shapes = normal_quantiles((z - m) / s.exp(), 2 + int(n**0.5 / 3))
        # A residual that is all but zero keeps a little width, or it would be magnified endlessly.
        shapes[:-1] += (_THINNEST / 4 / s.exp().mean(0))[:, None] * shapes[-1]
        base, marginals = torch.stack([base_m, base_s]), normal_quantiles(z, min(257, 2 + n // 10))
        return cls(knots=knots, base=base, curves=curves, shapes=shapes, marginals=marginals)

    def of(self, scores: np.ndarray) -> Tensor:
        """The residuals of (N, D) scores."""
        return torch.cat([self._of(z) for z in torch.from_numpy(scores).split(_BLOCK)])

    def _of(self, z: Tensor) -> Tensor:
        m, s = (self.base + self._effects(z, slice(None), slice(None))).unbind(1)
        return to_normal((z - m) / s.exp(), self.shapes)

    def forward(self, x: Tensor) -> Tensor:
        x = from_normal(x.nan_to_num(), self.shapes)
        scores: list[Tensor] = []
        # Column by column, but all that came before a group acts on it in one product.
        for start in range(0, x.shape[1], _GROUP):
            group = slice(start, start + _GROUP)
            effects = self.base[None, :, group]
            if scores:
                effects = effects + self._effects(torch.stack(scores, 1), slice(start), group)
            for j, residual in enumerate(x[:, group].unbind(1)):
                z = (effects[:, 0, j] + effects[:, 1, j].exp() * residual).clamp(-6, 6)
                effects = effects + self._effects(
                    z[:, None], slice(start + j, start + j + 1), group
                )
                scores.append(z)
        return torch.stack(scores, 1)

    def _effects(self, z: Tensor, of: slice, on: slice) -> Tensor:
        """(N, 2, columns): what the scores z of some columns add to m and s of others."""
        curves = self.curves[of, :, :, on].flatten(0, 1)
        if z.shape[1] > _GROUP:
            sums = _hats(self.knots, z) @ curves.flatten(1)
        else:  # only two knots of each column have any weight
            below, share = _places(self.knots, z)
            below = below + torch.arange(z.shape[1], device=z.device) * len(self.knots)
            rows, weights = torch.cat([below, below + 1], 1), torch.cat([1 - share, share], 1)
            sums = F.embedding_bag(rows, curves.flatten(1), mode="sum", per_sample_weights=weights)
        return sums.unflatten(1, curves.shape[1:])


def _places(knots: Tensor, z: Tensor) -> tuple[Tensor, Tensor]:
    """The knot below each score, and the share of the way to the next."""
    below = (torch.searchsorted(knots, z.contiguous()) - 1).clamp(0, len(knots) - 2)
    return below, (z - knots[below]) / knots.diff()[below]


def _hats(knots: Tensor, z: Tensor) -> Tensor:
    """(N, D) to (N, D K): the weights that interpolate each column between the knots."""
    below, share = (each[..., None] for each in _places(knots, z))
    hats = z.new_zeros(*z.shape, len(knots)).scatter_(2, below, 1 - share)
    return hats.scatter_(2, below + 1, share).flatten(1)
