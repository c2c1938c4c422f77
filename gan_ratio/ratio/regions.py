"""Images sorted into kinds by their thumbnails, so that refining can keep the data's mix."""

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
    def fit(cls, images: Tensor) -> "Regions":
        """k-means, from (N, C, H, W) real images."""
        points = _thumbnails(images)
        start = points[:: max(50, len(points) // 64)].numpy()
        centres = torch.from_numpy(kmeans(points.numpy(), start, thresh=0.01)[0])
        counts = torch.cdist(points, centres).argmin(1).bincount(minlength=len(centres))
        return cls(centres[counts > 0], counts[counts > 0] / len(points))

    def __call__(self, images: Tensor) -> np.ndarray:
        return torch.cdist(_thumbnails(images), self.centres).argmin(1).numpy()


def _thumbnails(images: Tensor) -> Tensor:
    height, width = images.shape[2:]
    return F.adaptive_avg_pool2d(images, (min(height, 14), min(width, 14))).flatten(1)
