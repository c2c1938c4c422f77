"""Networks trained by logistic loss on balanced batches, so that their logit is g itself."""

import copy
import math
from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gan_ratio.core.adam import Adam
from gan_ratio.core.errors import InputError
from gan_ratio.core.randomness import seeded
from gan_ratio.ratio.critics.base import Critic, Family, Sample, one_by_one

_SNAPSHOTS = (0.05, 0.12, 0.25, 0.5, 0.75, 1.0)  # candidates, as shares of the training


def descend(
    network: nn.Module, batch: Callable[[], tuple[Tensor, ...]], steps: int, lr: float
) -> Iterator[nn.Module]:
    """Train on batches whose logits are half p's, then half q's, and yield snapshots."""
    trained = [w for w in network.parameters() if w.requires_grad]
    optimizer = Adam(trained, lr, (0.9, 0.99), decay=0.02)
    stops = {math.ceil(share * steps) for share in _SNAPSHOTS}
    for step in range(1, steps + 1):
        optimizer.param_groups[0]["lr"] = lr * min(step / 10, 1, 2 * (steps + 1 - step) / steps)
        inputs = batch()
        logits = network(*inputs).float()
        rows = inputs[0].shape[: 2 if isinstance(network, _Perceptrons) else 1]
        if logits.numel() != rows.numel():
            raise InputError(
                f"the critic must give one logit a sample, not shape {tuple(logits.shape)}"
            )
        g_p, g_q = logits.reshape(rows).chunk(2, dim=-1)
        (F.softplus(-g_p).mean() + F.softplus(g_q).mean()).backward()
        optimizer.step()
        optimizer.zero_grad()
        if step in stops:
            yield copy.deepcopy(network).eval()


def balanced_rows(y: np.ndarray, steps: int, half: int, seed: int) -> Tensor:
    """(steps, 2 * half) row numbers: each side shuffled and gone through again and again."""
    rng = np.random.default_rng(seed)
    sides = [np.resize(rng.permutation(np.flatnonzero(s)), (steps, half)) for s in (y, ~y)]
    return torch.from_numpy(np.hstack(sides))


class _Perceptrons(nn.Module):
    """One MLP for each training set, run as a batch: (sets, n, d) to (sets, n, 1)."""

    def __init__(self, sets: int, widths: list[int], seed: int) -> None:
        super().__init__()
        rng = torch.Generator().manual_seed(seed)
        # All start alike, so that they differ by their data alone.
        starts = [torch.randn(a, b, generator=rng) / math.sqrt(a) for a, b in pairwise(widths)]
        starts[-1].zero_()
        self.weights = nn.ParameterList(w.repeat(sets, 1, 1) for w in starts)
        self.biases = nn.ParameterList(
            (0.5 * torch.randn(1, b, generator=rng) * (b > 1)).repeat(sets, 1, 1)
            for b in widths[1:]
        )

    def forward(self, x: Tensor, sets: slice = slice(None)) -> Tensor:
        for layer, (w, b) in enumerate(zip(self.weights, self.biases, strict=True)):
            x = torch.baddbmm(b[sets], F.silu(x) if layer else x, w[sets])
        return x


def mlp(samples: list[Sample]) -> list[Critic]:
    views = [_two_views(sample) for sample in samples]
    inputs = [view(sample.x) for view, sample in zip(views, samples, strict=True)]
    n, d = inputs[0].shape
    steps, half = int(np.clip(6 * math.sqrt(n), 100, 3000)), 128 if n > 2000 else 48
    rows = [balanced_rows(s.y, steps, half, s.seed) for s in samples]
    batches = (
        (torch.stack([x[r[step]] for x, r in zip(inputs, rows, strict=True)]),)
        for step in range(steps)
    )
    network = _Perceptrons(len(samples), [d, 64, 64, 1], samples[0].seed)
    snapshots = list(descend(network, batches.__next__, steps, lr=0.015))

    def critic_of(i: int) -> Critic:
        @torch.no_grad()
        def critic(x: np.ndarray) -> np.ndarray:
            z = views[i](x)[None]
            return torch.cat([net(z, slice(i, i + 1))[0] for net in snapshots], 1).double().numpy()

        return critic

    return [critic_of(i) for i in range(len(samples))]


def _two_views(sample: Sample) -> Callable[[np.ndarray], Tensor]:
    """Ranks tame the tails, and the plain scale keeps straight relations straight.

    Whitening the pair lets the network see thin directions as soon as wide ones.
    """
    ranks, scale = sample.ranks, sample.standard

    def both(x: np.ndarray) -> np.ndarray:
        return np.hstack([ranks(x), 3 * np.arcsinh(scale(x) / 3)])

    if sample.x.shape[1] > 256:  # whitening would cost more than the training
        return lambda x: torch.from_numpy(both(x)).float()
    seen = both(sample.x[:: 1 + len(sample.x) // 5000])
    values, vectors = np.linalg.eigh(np.cov(seen.T))
    centre, white = seen.mean(0), vectors / np.sqrt(np.maximum(values, 0) + 0.1) @ vectors.T
    return lambda x: torch.from_numpy((both(x) - centre) @ white).float()


def network(
    make: Callable[[], nn.Module],
    view: Callable[[Sample], Callable[[np.ndarray], Tensor]],
    steps: int,
    lr: float,
) -> Family:
    """A family of any one network, which is given `view(sample)(rows)` on its own device."""

    def fit(sample: Sample) -> Critic:
        prepare = view(sample)
        with seeded(sample.seed):
            module = make().train()
        device = next(module.parameters()).device
        rows = balanced_rows(sample.y, steps, 32, sample.seed).numpy()
        batches = ((prepare(sample.x[each]).to(device),) for each in rows)
        with seeded(sample.seed, device):
            snapshots = list(descend(module, batches.__next__, steps, lr))[1::2]

        @torch.no_grad()
        def critic(x: np.ndarray) -> np.ndarray:
            chunks = (prepare(x[i : i + 256]).to(device) for i in range(0, len(x), 256))
            logits = [torch.stack([net(z).reshape(-1) for net in snapshots], 1) for z in chunks]
            return torch.cat(logits).cpu().double().numpy()

        return critic

    return one_by_one(fit)
