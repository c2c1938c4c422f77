"""The callbacks that keep a run's time, show its progress and save it."""

import sys
import time
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
import torch
from pytorch_lightning.callbacks import Checkpoint
from pytorch_lightning.plugins import TorchCheckpointIO
from tqdm import tqdm

from gan_ratio.core import files, interrupts
from gan_ratio.core.errors import TrainingError
from gan_ratio.gan.board import Board
from gan_ratio.gan.implied import NOT_FINITE, implied_history
from gan_ratio.runs import folder
from gan_ratio.runs.record import Record

_AGREE_EVERY = 8  # steps; ranks that talked at every step would wait on each other's devices


class Stopped(BaseException):
    """A signal came, and the run has been saved. Not an Exception, so that nothing catches it."""

    def __init__(self, signal: int, step: int) -> None:
        self.signal, self.step = signal, step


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
    def __init__(self, clock: Clock) -> None:
        self.clock = clock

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
        metrics, parts = trainer.callback_metrics, [f"step {trainer.global_step:,}"]
        for name, title in (("kl_forward", "KL(p||q)"), ("js", "JS")):
            if f"{name}/probe" in metrics:
                sign = ">=" if metrics[f"probe_is_lower_bound/{name}"] else "="
                parts.append(f"{title} {sign} {metrics[f'{name}/probe']:.3f}")
            elif f"{name}/implied" in metrics:
                parts.append(f"implied {title} {metrics[f'{name}/implied']:.3f}")
        self.bar.set_postfix_str(", ".join(parts), refresh=False)
        self.bar.update(min(self.clock.spent(), 1.0) - self.bar.n)

    def on_train_end(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        self._show(trainer)
        self.bar.close()

    def on_exception(self, *_: Any) -> None:
        if hasattr(self, "bar"):
            self.bar.close()


class WholeOrNothing(TorchCheckpointIO):
    """Lightning's own save can copy over the last checkpoint, and hides a PermissionError."""

    def save_checkpoint(
        self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None
    ) -> None:
        folder.save_checkpoint(checkpoint, Path(path))

    def load_checkpoint(self, path: Any, *_: Any, **__: Any) -> dict[str, Any]:
        return folder.load_checkpoint(Path(path))


class Saver(Checkpoint):
    """Saves between steps: when it is time, on a signal, and at the end. Lightning runs it last."""

    def __init__(self, out: Path, record: Record, clock: Clock) -> None:
        self.out, self.record, self.clock = out, record, clock

    def on_train_start(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        self._saved_at = self.clock.seconds

    def on_train_batch_end(self, trainer: pl.Trainer, module: Any, terms: Any, *_: Any) -> None:
        # The last step is saved with its final reading, so a resumed run always has a step to take.
        if "loss_g" not in terms or trainer.should_stop or self.clock.spent() >= 1:
            return
        due = self.clock.seconds - self._saved_at >= self.record.settings.checkpoint_seconds
        if due or self.clock.signal:
            self._save(trainer, module)
        if self.clock.signal:
            raise Stopped(self.clock.signal, trainer.global_step)

    def on_train_end(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        self._save(trainer, module)

    def on_save_checkpoint(
        self, trainer: pl.Trainer, module: Any, checkpoint: dict[str, Any]
    ) -> None:
        checkpoint["gan_ratio"] = self.record.to_dict()

    def _save(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        moments = [v for o in trainer.optimizers for s in o.state.values() for v in s.values()]
        tensors = [*module.parameters(), *module.buffers(), *filter(torch.is_tensor, moments)]
        if any(t.isnan().any() for t in tensors) or any(
            w.isinf().any() for w in module.parameters()
        ):
            raise TrainingError(NOT_FINITE.format(what="gradient", step=trainer.global_step))
        # A resumed run logs only what comes after the checkpoint, so nothing may be on its way.
        implied_history(trainer)
        for writer in Board(trainer).writers:
            writer.flush()
        trainer.save_checkpoint(self.out / folder.CHECKPOINT, weights_only=False)
        if self.record.settings.snapshots and trainer.is_global_zero:
            (self.out / folder.SNAPSHOTS).mkdir(exist_ok=True)
            name = f"{folder.SNAPSHOTS}/step-{trainer.global_step:08}.pt"
            files.write(self.out / name, (self.out / folder.CHECKPOINT).read_bytes())
        self._saved_at = self.clock.seconds
