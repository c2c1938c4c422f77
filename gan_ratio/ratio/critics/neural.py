"""Networks trained by logistic loss on balanced batches, so that their logit is g itself."""

import copy
import math
from collections.abc import Callable, Iterator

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
    network: nn.Module,
    batch: Callable[[], tuple[Tensor, ...]],
    steps: int,
    lr: float,
    row_axes: int = 1,
    after_step: Callable[[float], None] = lambda rate: None,
) -> Iterator[nn.Module]:
    """Train on batches whose logits are half p's, then half q's, and yield snapshots.

    The first `row_axes` axes of a batch count its rows. `after_step` is told each step's rate.
    """
    trained = [w for w in network.parameters() if w.requires_grad]
    optimizer = Adam(trained, lr, (0.9, 0.99), decay=0.02)
    stops = {math.ceil(share * steps) for share in _SNAPSHOTS}
    for step in range(1, steps + 1):
        rate = lr * min(step / 10, 1, 2 * (steps + 1 - step) / steps)
        optimizer.param_groups[0]["lr"] = rate
        inputs = batch()
        logits = network(*inputs).float()
        rows = inputs[0].shape[:row_axes]
        if logits.numel() != rows.numel():
            raise InputError(
                f"the critic must give one logit a sample, not shape {tuple(logits.shape)}"
            )
        g_p, g_q = logits.reshape(rows).chunk(2, dim=-1)
        (F.softplus(-g_p).mean() + F.softplus(g_q).mean()).backward()
        optimizer.step()
        optimizer.zero_grad()
        after_step(rate)
        if step in stops:
            yield copy.deepcopy(network).eval()


def balanced_rows(y: np.ndarray, steps: int, half: int, seed: int) -> Tensor:
    """(steps, 2 * half) row numbers: each side shuffled and gone through again and again."""
    rng = np.random.default_rng(seed)
    sides = [np.resize(rng.permutation(np.flatnonzero(s)), (steps, half)) for s in (y, ~y)]
    return torch.from_numpy(np.hstack(sides))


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
