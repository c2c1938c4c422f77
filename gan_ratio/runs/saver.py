"""Saving a run between its steps, so that no fault costs the last good checkpoint."""

import dataclasses
import json
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
import torch
from pytorch_lightning.callbacks import Checkpoint
from pytorch_lightning.plugins import TorchCheckpointIO

from gan_ratio.core import files
from gan_ratio.core.errors import TrainingError
from gan_ratio.gan.implied import NOT_FINITE, implied_history
from gan_ratio.runs import folder
from gan_ratio.runs.events import Events
from gan_ratio.runs.record import Record
from gan_ratio.runs.supervision import Clock


class Stopped(BaseException):
    """A signal came, and the run has been saved. Not an Exception, so that nothing catches it."""

    def __init__(self, signal: int, step: int) -> None:
        self.signal, self.step = signal, step


class WholeOrNothing(TorchCheckpointIO):
    """Lightning's own save can copy over the last checkpoint, and hides a PermissionError."""

    def save_checkpoint(
        self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None
    ) -> None:
        folder.save_checkpoint(checkpoint, Path(path))

    def load_checkpoint(self, path: Any, *_: Any, **__: Any) -> dict[str, Any]:
        return folder.load_checkpoint(Path(path))


class Saver(Checkpoint):
    """Saves when it is time, on a signal, and after the last step. Lightning runs it last.

    A run that replaces another is written to `home`, inside `out`, until it has a checkpoint.
    """

    def __init__(self, out: Path, home: Path, record: Record, clock: Clock, events: Events) -> None:
        self.out, self.home, self.record, self.clock, self.events = out, home, record, clock, events

    def on_train_start(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        self._saved_at, self._saved_step = self.clock.seconds, trainer.global_step

    def on_train_batch_end(self, trainer: pl.Trainer, module: Any, terms: Any, *_: Any) -> None:
        if "loss_g" not in terms:
            return
        settings, clock = self.record.settings, self.clock
        due = clock.seconds - self._saved_at >= settings.checkpoint_seconds
        last = trainer.should_stop or clock.spent() >= 1
        if due or last or clock.signal or self._is_snapshot(trainer.global_step):
            self.save(trainer)
        if clock.signal:
            raise Stopped(clock.signal, trainer.global_step)

    def on_train_end(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        if trainer.global_step != self._saved_step:  # a callback stopped it between two updates
            self.save(trainer)

    def on_save_checkpoint(
        self, trainer: pl.Trainer, module: Any, checkpoint: dict[str, Any]
    ) -> None:
        checkpoint["gan_ratio"] = self.record.to_dict()

    def _is_snapshot(self, step: int) -> bool:
        return step % (self.record.settings.snapshot_every or step + 1) == 0

    def describe_run(self) -> None:
        """Write the files that say what the run is."""
        settings, split = dataclasses.asdict(self.record.settings), self.record.split
        files.write(self.home / folder.SPLIT, json.dumps(split and split.to_dict()).encode())
        files.write(self.home / folder.SETTINGS, json.dumps(settings, indent=2).encode())

    def save(self, trainer: pl.Trainer) -> None:
        step = trainer.global_step
        _refuse_nan(trainer)
        # A resumed run logs only what comes after the checkpoint, so nothing may be on its way.
        implied_history(trainer)
        self.events.experiment.flush()
        trainer.save_checkpoint(self.home / folder.CHECKPOINT, weights_only=False)
        if trainer.is_global_zero:
            if self.home != self.out:
                self.events.continue_in(self.out)
                folder.take_over(self.out)
                self.home = self.out
            self.describe_run()
            if self.record.settings.snapshots or self._is_snapshot(step):
                path = folder.snapshot(self.out, step)
                path.parent.mkdir(exist_ok=True)
                files.write(path, (self.out / folder.CHECKPOINT).read_bytes())
        self._saved_at, self._saved_step = self.clock.seconds, step


def _refuse_nan(trainer: pl.Trainer) -> None:
    module = trainer.lightning_module
    moments = [v for o in trainer.optimizers for s in o.state.values() for v in s.values()]
    others = [*module.buffers(), *filter(torch.is_tensor, moments)]  # which may hold infinity
    faults = [~w.isfinite().all() for w in module.parameters()] + [t.isnan().any() for t in others]
    for device in {fault.device for fault in faults}:  # one wait for each
        if torch.stack([fault for fault in faults if fault.device == device]).any():
            raise TrainingError(NOT_FINITE.format(what="gradient", step=trainer.global_step))
