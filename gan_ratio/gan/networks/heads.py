"""The parts that all default networks share: class labels in, float32 out."""

from contextlib import AbstractContextManager, nullcontext

import torch
from torch import Tensor, nn


def full_precision(x: Tensor) -> AbstractContextManager:
    """Around last layers: in bf16, logits near 20 are 0.125 apart."""
    device = x.device.type
    return (
        torch.autocast(device, enabled=False)
        if torch.is_autocast_enabled(device)
        else nullcontext()
    )


class BatchNorm2d(nn.BatchNorm2d):
    """Safe for channels-last maps on a Mac, where their gradients may fail or come out wrong."""

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input.contiguous() if input.is_mps else input)


class Generator(nn.Module):
    """`body` on z, joined by a code for the class if there are any; then `last`."""

    def __init__(self, body: nn.Module, last: nn.Module, classes: int) -> None:
        super().__init__()
        self.body, self.last = body, last
        self.code = nn.Embedding(classes, code_width(classes)) if classes else None

    def forward(self, z: Tensor, y: Tensor | None = None) -> Tensor:
        h = self.body(z if self.code is None else torch.cat([z, self.code(y)], 1))
        with full_precision(h):
            return self.last(h.float())


def code_width(classes: int) -> int:
    return 32 if classes else 0


class Discriminator(nn.Module):
    """A linear logit on `body`'s features, plus a projection on the class (Miyato et al. 2018)."""

    per_sample = True  # no logit depends on the rest of the batch

    def __init__(self, body: nn.Module, features: int, classes: int) -> None:
        super().__init__()
        self.body, self.logit = body, nn.Linear(features, 1)
        self.projection = nn.Embedding(classes, features) if classes else None
        if self.projection is not None:
            nn.init.zeros_(self.projection.weight)

    def forward(self, x: Tensor, y: Tensor | None = None) -> Tensor:
        h = self.body(x)
        with full_precision(h):
            h = h.float()
            d = self.logit(h).view(-1)
            return d if self.projection is None else d + (self.projection(y) * h).sum(1)
