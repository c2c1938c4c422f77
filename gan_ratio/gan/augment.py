"""Differentiable image augmentation, with a strength that follows the discriminator's overfitting.

Each transform is applied to real and generated images alike, and to only a share of them. Below a
share of 1 that is invertible on distributions, so it cannot leak into samples (Karras et al. 2020).
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import pytorch_lightning as pl
import torch
from torch import Tensor

from gan_ratio.core.errors import InputError
from gan_ratio.core.modes import evaluating
from gan_ratio.core.randomness import derive, seeded
from gan_ratio.gan.batches import Batches
from gan_ratio.gan.board import Board

STRONGEST = 0.8
_EVERY, _STRIDE = 16, 0.02
_TARGET = 0.6  # how often a training image may outscore a held-out one; 0.5 is no overfitting


class Augment:
    """Mirror, shift, brightness, contrast and cut-out, each with probability `strength`."""

    def __init__(self, strength: float = 0.0, moves_only: bool = False) -> None:
        self.strength, self.moves_only = strength, moves_only

    def __call__(self, x: Tensor) -> Tensor:
        if not self.strength:
            return x
        n, channels, height, width = x.shape
        on = torch.rand(5, n, 1, 1, device=x.device) < self.strength
        u = torch.rand(7, n, 1, 1, device=x.device) * 2 - 1
        # On lines of interleaved channels, where every operation runs over adjacent numbers.
        lines = x.permute(0, 2, 3, 1).reshape(n * height, -1)
        rows = torch.arange(height, device=x.device).view(1, -1, 1)
        places = torch.arange(width * channels, device=x.device).view(1, 1, -1)
        columns = places // channels

        # Shifts wrap around, so that no pixel is lost or made up.
        from_row = (rows + (on[0] * u[0] * height / 8).round().long()) % height
        from_row = from_row + height * torch.arange(n, device=x.device).view(-1, 1, 1)
        from_column = (columns + (on[0] * u[1] * width / 8).round().long()) % width
        from_column = torch.where(on[1] & (u[2] > 0), width - 1 - from_column, from_column)
        from_place = from_column * channels + places % channels
        lines = lines.index_select(0, from_row.flatten()).view(n, height, -1)
        lines = lines.gather(2, from_place.expand(-1, height, -1))

        if not self.moves_only:
            contrast = 1 + on[3] * u[4] * 0.4
            cut_rows = on[4] & ((rows - (u[5] + 1) * height / 2).abs() < height / 5)
            cut_columns = (columns - (u[6] + 1) * width / 2).abs() < width / 5
            gain = torch.addcmul(contrast, -contrast * cut_rows, cut_columns.to(contrast.dtype))
            lines = (lines + on[2] * u[3] * 0.3) * gain
        return lines.view(n, height, width, channels).permute(0, 3, 1, 2)


def nudged(x: Tensor) -> Tensor:
    """A change that keeps what an item shows: a shift and mirror, or for numbers some noise."""
    if x.ndim == 4:
        return Augment(1.0, moves_only=True)(x)
    return x + 0.05 * x.detach().std(0, correction=0) * torch.randn_like(x)


def alike(
    change: Callable[[Tensor], Tensor], x: Tensor, given: Tensor | None
) -> tuple[Tensor, Tensor | None]:
    """`change` on x and, where both are images, on its condition with the same random draws."""
    if given is None or min(x.ndim, given.ndim) <= 2:
        return change(x), given
    if given.ndim != x.ndim or not given.is_floating_point():
        raise InputError(
            f"a {given.dtype} condition of shape {tuple(given.shape)} cannot be augmented together "
            "with the data; make it a float tensor with the data's axes, or turn augmentation off"
        )
    seed = int(torch.randint(2**31, (), device="cpu"))
    with seeded(seed, x.device):
        x = change(x)
    with seeded(seed, x.device):
        return x, change(given)


def outscores(a: Tensor, b: Tensor) -> Tensor:
    """How often a draw from a exceeds one from b."""
    return (1 + (a[:, None] - b).sign().mean()) / 2


class AdaptStrength(pl.Callback):
    """Raises the strength while the discriminator prefers training images to held-out ones."""

    def __init__(self, augment: Augment, seen: Batches, unseen: Batches) -> None:
        self.augment, self.streams = augment, (seen, unseen)

    def on_train_start(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        start = trainer.global_step // _EVERY
        self._batches = [iter(replace(stream.on(trainer), start=start)) for stream in self.streams]

    def on_train_batch_end(self, trainer: pl.Trainer, gan: Any, outputs: Any, *_: Any) -> None:
        if "loss_g" not in outputs or trainer.global_step % _EVERY:
            return
        with evaluating(gan), seeded(derive(gan.seed, "adapt", trainer.global_step), gan.device):
            seen, unseen = (gan.discriminate(*next(each)) for each in self._batches)
        gap = float(trainer.strategy.reduce(outscores(seen, unseen)))
        step = _STRIDE if gap > _TARGET else -_STRIDE
        self.augment.strength = min(max(self.augment.strength + step, 0.0), STRONGEST)
        if trainer.global_step % (8 * _EVERY) == 0:
            Board(trainer).scalars({"training/augment_strength": self.augment.strength})

    def state_dict(self) -> dict[str, Any]:
        return {"strength": self.augment.strength}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.augment.strength = state["strength"]
