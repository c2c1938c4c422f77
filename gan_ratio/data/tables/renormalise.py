"""Give each column of a generator's samples its true marginal, missing rate included.

The data's scores are standard normal by construction. So each of the generator's is mapped to a
standard normal by its own quantiles, and the generator only has to learn how columns depend.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from gan_ratio.data.tables.residuals import Residuals

_DRAWS, _KNOTS, _EDGE = 20_000, 41, 3.2


class Renormalise(nn.Module):
    knots: Tensor  # (D, K): the generator's quantiles at K evenly spaced normal scores

    def __init__(self, residuals: Residuals, draw: Callable[[int], Tensor]) -> None:
        super().__init__()
        self.residuals = residuals
        levels = torch.special.ndtr(torch.linspace(-_EDGE, _EDGE, _KNOTS))
        scores = residuals(draw(_DRAWS)).T.sort().values
        self.register_buffer("knots", scores[:, (levels * _DRAWS).long()].contiguous())

    def forward(self, x: Tensor) -> Tensor:
        z = self.residuals(x).T.contiguous()
        below = (torch.searchsorted(self.knots, z) - 1).clamp(0, _KNOTS - 2)
        low, high = self.knots.gather(1, below), self.knots.gather(1, below + 1)
        place = below + (z - low) / (high - low).clamp(min=1e-9)
        return self.residuals.from_scores((_EDGE * (2 * place / (_KNOTS - 1) - 1)).clamp(-6, 6).T)
