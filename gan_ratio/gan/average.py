"""The averaged generator."""

import copy
import math

import torch
from torch import Tensor, nn


class Average:
    """Keeps `network` at a moving average of `live`, with a memory that grows with the run.

    Floating-point buffers, such as BatchNorm's statistics, are averaged like weights. Other buffers
    are copied.
    """

    def __init__(
        self, network: nn.Module, live: nn.Module, memory: float, longest: int | None = None
    ) -> None:
        self.network, self.live, self.memory = network, live, memory
        self.longest = longest or math.inf
        self.parameters = list(network.parameters()), list(live.parameters())
        self.has_buffers = next(live.buffers(), None) is not None

    @torch.no_grad()
    def update(self, step: int) -> None:
        weight = 1 / max(1.0, min(self.memory * step, self.longest))
        ours: list[Tensor] = list(self.parameters[0])
        theirs: list[Tensor] = list(self.parameters[1])
        # Buffers are looked up afresh, since layers may replace them.
        buffers = zip(self.network.buffers(), self.live.buffers(), strict=True)
        for mine, live in buffers if self.has_buffers else ():
            if mine.is_floating_point():
                ours.append(mine)
                theirs.append(live)
            else:
                mine.copy_(live)
        torch._foreach_lerp_(ours, theirs, weight)


def frozen_copy(network: nn.Module) -> nn.Module:
    return copy.deepcopy(network).requires_grad_(False).eval()
