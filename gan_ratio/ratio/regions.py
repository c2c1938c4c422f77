"""Images sorted into kinds by their thumbnails, so that refining can keep the data's mix."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F


@dataclass(frozen=True)
class Regions:
    centres: Tensor
    shares: Tensor  # of the data

    @classmethod
    def fit(cls, images: Tensor) -> "Regions":
        """k-means, from (N, C, H, W) real images in random order."""
        points = _thumbnails(images)
        centres = points[: int(np.clip(len(points) // 50, 1, 64))]
        for _ in range(8):
            member = F.one_hot(torch.cdist(points, centres).argmin(1), len(centres)).float()
            member = member[:, member.sum(0) > 0]
            centres = member.T @ points / member.sum(0)[:, None]
        return cls(centres, member.mean(0))

    def __call__(self, images: Tensor) -> np.ndarray:
        return torch.cdist(_thumbnails(images), self.centres).argmin(1).numpy()


def _thumbnails(images: Tensor) -> Tensor:
    height, width = images.shape[2:]
    return F.adaptive_avg_pool2d(images, (min(height, 14), min(width, 14))).flatten(1)
