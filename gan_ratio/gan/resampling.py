"""Linear interpolation of images as two matrix products.

That is quicker than `interpolate` and `grid_sample` for maps with few channels, and on a GPU its
gradient is the same on every run.
"""

from collections.abc import Sequence

import torch
from torch import Tensor


def interpolation(places: Tensor, old: int, reach: float = 1.0) -> Tensor:
    """The matrix (..., new, old) that reads a line of `old` pixels at `places` (..., new, 1).

    Pixel i lies from i to i + 1. A `reach` above 1 smooths over that many pixels.
    """
    gaps = (places - 0.5).clamp(0, old - 1) - torch.arange(old, device=places.device)
    weights = (1 - gaps.abs() / reach).clamp(min=0)
    return weights / weights.sum(-1, keepdim=True)


def enlarged(x: Tensor, factor: int, size: Sequence[int] | None = None) -> Tensor:
    """x (N, C, H, W) enlarged bilinearly, and cut to `size` if that is given."""
    rows, columns = (
        interpolation((torch.arange(new, device=x.device)[:, None] + 0.5) / factor, old)
        for old, new in zip(x.shape[2:], size or [factor * n for n in x.shape[2:]], strict=True)
    )
    return rows.to(x.dtype) @ (x.contiguous() @ columns.T.to(x.dtype))
