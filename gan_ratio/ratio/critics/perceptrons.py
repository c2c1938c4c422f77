"""The `mlp` critic: one small network for each training set, all trained as one batch."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gan_ratio.ratio.critics.base import Critic, Sample, View
from gan_ratio.ratio.critics.neural import balanced_rows, descend

_GATES, _WIDTH = 40, 48


class Perceptrons(nn.Module):
    """(sets, n, d) to (sets, n, 1). The first layer is gated, so products come easily to it."""

    def __init__(self, sets: int, d: int, seed: int) -> None:
        super().__init__()
        rng = torch.Generator().manual_seed(seed)
        shapes = [(d, 2 * _GATES), (_GATES, _WIDTH), (_WIDTH, 1)]
        # All start alike, so that they differ by their data alone.
        starts = [torch.randn(a, b, generator=rng) / math.sqrt(a) for a, b in shapes]
        starts[-1].zero_()
        self.weights = nn.ParameterList(w.repeat(sets, 1, 1) for w in starts)
        self.biases = nn.ParameterList(
            (0.5 * torch.randn(1, b, generator=rng) * (b > 1)).repeat(sets, 1, 1) for _, b in shapes
        )

    def forward(self, x: Tensor, sets: slice = slice(None)) -> Tensor:
        for layer, (w, b) in enumerate(zip(self.weights, self.biases, strict=True)):
            x = torch.baddbmm(b[sets], x, w[sets])
            if layer == 0:
                gate, value = x.chunk(2, dim=-1)
                x = F.silu(gate) * value
            elif layer == 1:
                x = F.silu(x)
        return x

    @torch.no_grad()
    def prune(self, by: float) -> None:
        """Shorten each input's weights by this much, so that idle inputs drop out."""
        first = self.weights[0]
        first.mul_((1 - by / (first.norm(dim=-1, keepdim=True) + 1e-9)).clamp_(min=0))


def fit_perceptrons(samples: list[Sample], device: torch.device, brief: bool) -> list[Critic]:
    """Candidates: snapshots along the training."""
    views = [_three_views(sample) for sample in samples]
    seen = [view(sample.x) for view, sample in zip(views, samples, strict=True)]
    inputs = torch.from_numpy(np.concatenate(seen)).to(device)
    (n, d), starts = samples[0].x.shape, np.cumsum([0, *map(len, seen)])
    steps = int(np.clip((6 if brief or n <= 2000 else 9) * math.sqrt(n), 100, 3000))
    half = 128 if n > 2000 else 48
    rows = [balanced_rows(s.y, steps, half, s.seed) + starts[i] for i, s in enumerate(samples)]
    batches: Iterator[tuple[Tensor]] = ((inputs[each],) for each in torch.stack(rows, 1).to(device))
    network = Perceptrons(len(samples), inputs.shape[1], samples[0].seed).to(device)
    # Adam moves an idle input's weights by about the root below, in steps of its rate.
    idle = 0.3 * math.log(np.clip(d / 2.2, 1, 30)) * math.sqrt(2 * _GATES * min(2 * half / n, 0.05))
    snapshots = list(
        descend(network, batches.__next__, steps, 0.015, 2, lambda lr: network.prune(lr * idle))
    )

    def critic_of(i: int) -> Critic:
        @torch.no_grad()
        def critic(x: np.ndarray) -> np.ndarray:
            z = torch.from_numpy(views[i](x))[None].to(device)
            logits = torch.cat([net(z, slice(i, i + 1))[0] for net in snapshots], 1)
            return logits.cpu().double().numpy()

        return critic

    return [critic_of(i) for i in range(len(samples))]


def _three_views(sample: Sample) -> View:
    """Ranks tame the tails, the plain scale keeps straight relations straight, and sizes show
    columns that spread together.

    Whitening the first two lets the network see thin directions as soon as wide ones.
    """
    ranks, scale = sample.ranks, sample.standard

    def both(x: np.ndarray) -> np.ndarray:
        return np.hstack([ranks(x), 3 * np.arcsinh(scale(x) / 3)])

    def sizes(x: np.ndarray) -> np.ndarray:
        return np.log1p(np.square(scale(x)))

    if sample.x.shape[1] > 256:  # whitening would cost more than the training
        return lambda x: both(x).astype(np.float32)
    some = sample.x[:: 1 + len(sample.x) // 5000]
    seen, size = both(some), sizes(some)
    values, vectors = np.linalg.eigh(np.cov(seen.T))
    centre, white = seen.mean(0), vectors / np.sqrt(np.maximum(values, 0) + 0.1) @ vectors.T
    usual, spread = size.mean(0), size.std(0).clip(0.3)
    return lambda x: np.hstack(
        [(both(x) - centre) @ white, (sizes(x) - usual) / spread], dtype=np.float32
    )
