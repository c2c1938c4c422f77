"""Give each column of a generator's samples its true marginal, missing rate included.

The quantiles of each of the generator's scores are moved onto the data's, so the generator only
has to learn how the columns depend on each other.
"""

from collections.abc import Callable

from torch import Tensor, nn

from gan_ratio.data.tables.quantiles import from_normal, normal_quantiles, to_normal
from gan_ratio.data.tables.residuals import Residuals

_DRAWS = 20_000


class Renormalise(nn.Module):
    """From network space to scores."""

    knots: Tensor
    normal: Tensor  # scores whose quantiles are known, with no need to estimate them

    def __init__(self, residuals: Residuals, normal: Tensor, draw: Callable[[int], Tensor]) -> None:
        super().__init__()
        self.residuals = residuals
        count = max(residuals.marginals.shape[1], 61)
        self.register_buffer("normal", normal)
        self.register_buffer("knots", normal_quantiles(residuals(draw(_DRAWS)), count))

    def forward(self, x: Tensor) -> Tensor:
        u = to_normal(self.residuals(x), self.knots)
        return u.where(self.normal, from_normal(u, self.residuals.marginals)).clamp(-6, 6)
