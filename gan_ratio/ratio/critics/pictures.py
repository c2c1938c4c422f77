"""Critics for images, which come as uint8 (N, H, W, C)."""

from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gan_ratio.core.randomness import seeded
from gan_ratio.ratio.critics.base import Sample
from gan_ratio.ratio.critics.logistic import Basis


def as_tensor(pixels: np.ndarray) -> Tensor:
    """(N, C, H, W) in [-1, 1]."""
    return torch.tensor(pixels).permute(0, 3, 1, 2).float().div_(127.5).sub_(1)


def _halvings(shape: tuple[int, ...], down_to: int) -> int:
    return max(1, int(np.ceil(np.log2(max(shape[:2]) / down_to))))


def conv_critic(shape: tuple[int, ...]) -> nn.Module:
    """A small network for images of shape (H, W, C)."""
    widths = [shape[2], *(min(24 << i, 96) for i in range(_halvings(shape, 4)))]
    layers = [m for a, b in pairwise(widths) for m in (nn.Conv2d(a, b, 3, 2, 1), nn.SiLU())]
    body = nn.Sequential(*layers, nn.Flatten())
    features = body(torch.zeros(1, shape[2], *shape[:2])).shape[1]
    network = nn.Sequential(body, nn.Linear(features, 96), nn.SiLU(), nn.Linear(96, 1))
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d):
            nn.init.kaiming_normal_(layer.weight)
    return network.to(memory_format=torch.channels_last)


def random_filters(sample: Sample) -> Basis:
    """Pooled responses of untrained convolutions: one cheap pass, and no training noise."""
    shape = sample.x.shape[1:]
    widths = [shape[2], *(min(16 << i, 48) for i in range(_halvings(shape, 4)))]
    with seeded(0):
        filters = [torch.randn(b, a, 3, 3) / (4.5 * a) ** 0.5 for a, b in pairwise(widths)]

    def responses(pixels: np.ndarray) -> list[Tensor]:
        h, pooled = as_tensor(pixels), []
        for weight in filters:
            h = F.conv2d(h, weight, stride=2, padding=1).relu_()
            pooled.append(h.mean((2, 3)))
        return [torch.cat(pooled[:-1] or pooled, 1), F.adaptive_avg_pool2d(h, 2).flatten(1)]

    def features(x: np.ndarray) -> list[np.ndarray]:
        chunks = [responses(x[i : i + 256]) for i in range(0, len(x), 256)]
        return [torch.cat(block).double().numpy() for block in zip(*chunks, strict=True)]

    scales = [block.std(0) + 1e-3 for block in features(sample.x[:: 1 + len(sample.x) // 256])]
    return lambda x: [block / scale for block, scale in zip(features(x), scales, strict=True)]
