"""A critic that can be saved: one network, tuned on training data, calibrated on held-out data."""

import copy
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from gan_ratio.core.modes import evaluating
from gan_ratio.ratio.critics.neural import descend
from gan_ratio.ratio.stack import fit_stack

Inputs = tuple[Tensor, ...]  # x, then its condition if it has one


@dataclass(frozen=True)
class TunedCritic:
    """g = scale * network(x) + bias."""

    network: nn.Module
    scale: float
    bias: float

    def __call__(self, x: Tensor, y: Tensor | None = None) -> np.ndarray:
        inputs = (x,) if y is None else (x, y)
        device = next(self.network.parameters()).device
        size = int(np.clip(2**17 // max(x[:1].numel(), 1), 16, 4096))
        with evaluating(self.network):
            logits = [
                self.network(*(each.to(device) for each in part)).reshape(-1).float()
                for part in zip(*(each.split(size) for each in inputs), strict=True)
            ]
        return self.scale * torch.cat(logits).cpu().double().numpy() + self.bias


def tune(
    start: nn.Module, batch: Callable[[], Inputs], steps: int, lr: float, p: Inputs, q: Inputs
) -> TunedCritic:
    """Train a copy of `start` on batches that are half real, then half generated.

    Held-out p and q choose when to stop, and calibrate.
    """
    network = copy.deepcopy(start).requires_grad_()
    # In evaluation mode, so that no logit depends on its batch.
    snapshots = list(descend(network.eval(), batch, steps, lr))[1::2]
    logits = [
        np.concatenate([TunedCritic(each, 1, 0)(*side) for side in (p, q)]) for each in snapshots
    ]
    y = np.arange(len(logits[0])) < len(p[0])
    stack = fit_stack({"network": np.column_stack(logits)}, y, normal=False)
    return TunedCritic(snapshots[stack.choice["network"]], float(stack.weights[0]), stack.bias)
