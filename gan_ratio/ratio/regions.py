"""Images sorted into kinds, so that refining can keep the data's mix."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.cluster.vq import kmeans
from torch import Tensor
from torch.nn import functional as F


@dataclass(frozen=True)
class Regions:
    centres: Tensor
    shares: Tensor  # of the data

    @classmethod
    def fit(cls, points: Tensor, size: int) -> Regions:
        """k-means of real images' features, with about `size` or more in each region."""
        start = points[:: max(size, len(points) // 64)].numpy()
        centres = torch.from_numpy(kmeans(points.numpy(), start, thresh=0.01)[0])
        counts = torch.cdist(points, centres).argmin(1).bincount(minlength=len(centres))
        return cls(centres[counts > 0], counts[counts > 0] / len(points))

    def __call__(self, points: Tensor) -> np.ndarray:
        return torch.cdist(points, self.centres).argmin(1).numpy()


def thumbnails(images: Tensor) -> Tensor:
    """The features of (N, C, H, W) images where there is no encoder."""
    height, width = images.shape[2:]
    return F.adaptive_avg_pool2d(images, (min(height, 14), min(width, 14))).flatten(1)
