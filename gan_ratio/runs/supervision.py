"""The callbacks that keep a run's time and show its progress."""

import sys
import time
from typing import Any

import pytorch_lightning as pl
import torch
from tqdm import tqdm

from gan_ratio.core import interrupts
from gan_ratio.monitor.monitor import RatioMonitor
from gan_ratio.monitor.progress import progress_text

_AGREE_EVERY = 8  # steps; ranks that talked at every step would wait on each other's devices


class Clock(pl.Callback):
    """The time spent and any signal, the same on all ranks. It must be the first callback."""

    def __init__(self, steps: int | None, minutes: float | None) -> None:
        self.steps, self.minutes = steps, minutes
        self.step, self.seconds, self.signal = 0, 0.0, 0

    def spent(self) -> float:
        """The share of the budget."""
        return self.seconds / 60 / self.minutes if self.minutes else self.step / (self.steps or 1)

    def on_train_start(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        self.step, self._zero = trainer.global_step, time.monotonic() - self.seconds

    def on_train_batch_end(self, trainer: pl.Trainer, module: pl.LightningModule, *_: Any) -> None:
        if trainer.global_step == self.step:
            return
        self.step = trainer.global_step
        if trainer.world_size == 1 or self.step % _AGREE_EVERY == 0:
            now = [time.monotonic() - self._zero, max(interrupts.pending, default=0)]
            if trainer.world_size > 1:
                shared = torch.tensor(now, device=module.device)
                now = trainer.strategy.reduce(shared, reduce_op="max").tolist()
            self.seconds, self.signal = now[0], int(now[1])
            trainer.should_stop |= self.spent() >= 1

    def state_dict(self) -> dict[str, Any]:
        return {"seconds": self.seconds}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.seconds = state["seconds"]


class Progress(pl.Callback):
    def __init__(self, clock: Clock, monitor: RatioMonitor | None) -> None:
        self.clock, self.monitor = clock, monitor

    def on_train_start(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        self.bar = tqdm(
            total=1.0,
            initial=min(self.clock.spent(), 1.0),
            bar_format="{percentage:3.0f}%|{bar}| {remaining} left{postfix}",
            smoothing=0,
            mininterval=0,
            miniters=0,
            dynamic_ncols=True,
        )
        self._due = self.clock.seconds + 2  # by when the time left can be told

    def on_train_batch_end(self, trainer: pl.Trainer, module: pl.LightningModule, *_: Any) -> None:
        if self.clock.seconds >= self._due:
            self._due = self.clock.seconds + (0.25 if sys.stderr.isatty() else 15)
            self._show(trainer)

    def _show(self, trainer: pl.Trainer) -> None:
        readings = self.monitor.readings if self.monitor else []
        parts = [f"step {trainer.global_step:,}", progress_text(readings, trainer.callback_metrics)]
        self.bar.set_postfix_str(", ".join(filter(None, parts)), refresh=False)
        self.bar.update(min(self.clock.spent(), 1.0) - self.bar.n)

    def on_train_end(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        self._show(trainer)
        self.bar.close()

    def on_exception(self, *_: Any) -> None:
        if hasattr(self, "bar"):
            self.bar.close()
