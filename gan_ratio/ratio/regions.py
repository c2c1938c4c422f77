"""Images sorted into kinds, so that refining keeps their variety."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.cluster.vq import kmeans
from torch import Tensor
from torch.nn import functional as F

_SIZE, _MOST = 8, 64  # images in a region at least, on average; and regions
# The power of p/q by which a region grows. Draws of a kind that q seldom makes are often poor.
_CORRECTION = 1 / 3


@dataclass(frozen=True)
class Regions:
    centres: Tensor
    shares: Tensor  # of the refined samples

    @classmethod
    def fit(cls, real: Tensor, fake: Tensor) -> Regions:
        """k-means of the samples' features. Most clusters of real images would get no draws."""
        start = fake[:: max(_SIZE, len(fake) // _MOST)].numpy()
        centres = torch.from_numpy(kmeans(fake.numpy(), start, thresh=0.01)[0])
        p, q = (
            torch.cdist(each, centres).argmin(1).bincount(minlength=len(centres))
            for each in (real, fake)
        )
        shares = (q * ((p + 1) / q) ** _CORRECTION)[q > 0]
        return cls(centres[q > 0], shares / shares.sum())

    def __call__(self, points: Tensor) -> np.ndarray:
        return torch.cdist(points, self.centres).argmin(1).numpy()


def thumbnails(images: Tensor) -> Tensor:
    """The features of (N, C, H, W) images where there is no encoder."""
    height, width = images.shape[2:]
    return F.adaptive_avg_pool2d(images, (min(height, 14), min(width, 14))).flatten(1)
