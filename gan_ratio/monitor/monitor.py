"""The callback that logs the probe's readings."""

import logging
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import pytorch_lightning as pl

from gan_ratio.core.errors import InputError
from gan_ratio.core.modes import evaluating
from gan_ratio.gan.board import Board
from gan_ratio.gan.implied import implied_history
from gan_ratio.measure import plots
from gan_ratio.measure.probe import Look, Probe, Sampler
from gan_ratio.measure.readings import Reading, as_reading, scalars
from gan_ratio.monitor.trend import plateau
from gan_ratio.ratio.estimate import DIVERGENCES
from gan_ratio.ratio.measure import Comparison

log = logging.getLogger("gan_ratio")


@contextmanager
def reported(what: str) -> Iterator[None]:
    """Watching a run must not be what ends it."""
    try:
        yield
    except Exception as error:
        log.warning("%s failed, and the run goes on: %s: %s", what, type(error).__name__, error)


class RatioMonitor(pl.Callback):
    """Logs KL(p||q), KL(q||p) and JS between held-out data and a model's samples as it trains.

    The model must never have trained on `held_out`. Readings during the run are quick, and the last
    is thorough. They are kept in `readings`, and the last whole result in `result`.

    Args:
        sample: `n -> samples`. By default, the module's own `sample` method.
        every: steps between readings. By default a tenth of the run.
        patience: stop once so many readings in a row show no gain in JS.
        probe: the arguments of `Probe`, such as `samples`, `batch_size` and `features`.
    """

    def __init__(
        self,
        held_out: Any,
        sample: Sampler | None = None,
        *,
        every: int | None = None,
        patience: int | None = None,
        **probe: Any,
    ) -> None:
        self.probe = Probe(held_out, **probe)
        self.sample, self.every, self.patience = sample, every, patience
        self.count = 40 if patience else 10
        self.readings: list[Reading] = []
        self.result: Comparison | None = None
        self._slot, self._last_read = 0, -1

    def on_train_start(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        if not (self.sample or hasattr(module, "sample")):
            raise InputError(
                f"{type(module).__name__} has no sample(n) method; "
                "give RatioMonitor a function as sample="
            )
        self._slot = self.slot(trainer, module)
        if trainer.global_step == 0 or not self.readings:
            self.readings, self._last_read = [], -1
            self.log_reading(trainer, self.take_reading(trainer, module))

    def on_train_batch_end(self, trainer: pl.Trainer, module: pl.LightningModule, *_: Any) -> None:
        slot, self._slot = self._slot, self.slot(trainer, module)
        if slot != self._slot and not self._is_last(trainer):
            reading = self.take_reading(trainer, module)
            if reading and self.patience and plateau([*self.readings, reading], self.patience):
                trainer.should_stop = True
            if not self._is_last(trainer):  # or the last reading takes its place
                self.log_reading(trainer, reading)
        if self._is_last(trainer):
            self.read_last(trainer, module)  # now, so that a ModelCheckpoint judges these weights

    def on_train_end(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        self.read_last(trainer, module)
        self.log_curves(trainer)

    def read_last(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        if self._last_read != trainer.global_step:
            self._last_read = trainer.global_step
            self.log_reading(trainer, self.take_reading(trainer, module, thorough=True))

    def slot(self, trainer: pl.Trainer, module: pl.LightningModule) -> int:
        """A reading is due whenever this number changes."""
        due = self._share(trainer)
        watched = (str(getattr(each, "monitor", "")) for each in trainer.callbacks)  # type: ignore[attr-defined]
        if not self.every and any("probe" in tag for tag in watched):
            # EarlyStopping and ModelCheckpoint look once an epoch, and must see a fresh reading.
            due += int((trainer.fit_loop.total_batch_idx + 1) // trainer.num_training_batches)
        return due

    def _share(self, trainer: pl.Trainer) -> int:
        step = trainer.global_step
        if self.every:
            return step // self.every
        if trainer.max_steps > 0 and trainer.max_epochs == -1:
            return step * self.count // trainer.max_steps
        if (trainer.max_epochs or -1) > 0 and math.isfinite(trainer.num_training_batches):
            by_batch = (trainer.fit_loop.total_batch_idx + 1) / trainer.num_training_batches
            spent = max(by_batch / (trainer.max_epochs or 1), step / trainer.max_steps)
            return int(spent * self.count)
        return int(3 * math.log2(1 + step / 100))  # no end is known

    def _is_last(self, trainer: pl.Trainer) -> bool:
        last_epoch = trainer.current_epoch + 1 == trainer.max_epochs and trainer.is_last_batch
        stopping = trainer.should_stop and trainer.fit_loop._can_stop_early
        return stopping or last_epoch or 0 < trainer.max_steps <= trainer.global_step

    def take_reading(
        self, trainer: pl.Trainer, module: pl.LightningModule, thorough: bool = False
    ) -> Reading | None:
        """On rank 0, for all ranks. None if it failed."""
        reading = None
        if trainer.is_global_zero:
            with reported(f"The probe at step {trainer.global_step}"):
                look = self.look(module, thorough)
                self.result = look.comparison
                reading = as_reading(look.comparison, trainer.global_step)
                exact: Callable[[], dict] = getattr(module, "exact_divergences", dict)
                reading |= exact()
                if (board := Board(trainer)).writers:
                    with reported("A picture"):
                        board.picture("samples", look.picture())
        return trainer.strategy.broadcast(reading)

    def look(self, module: pl.LightningModule, thorough: bool) -> Look:
        def sample(n: int) -> Any:
            with evaluating(module):
                return (self.sample or module.sample)(n)  # type: ignore[operator]

        return self.probe.look(sample, thorough, module.device)

    def log_reading(self, trainer: pl.Trainer, reading: Reading | None) -> None:
        if reading is None:
            return
        board = Board(trainer)
        board.scalars(scalars(reading))
        if not self.readings:
            objective = getattr(trainer.lightning_module, "objective", None)
            implied = ["implied"] if getattr(objective, "knows_ratio", False) else []
            board.overlay(implied + (["exact"] if "js/exact" in reading else []))
        self.readings.append(reading)

    def log_curves(self, trainer: pl.Trainer) -> None:
        """The overlays as pictures too, which can mark the lower bounds."""
        if self.readings and (board := Board(trainer)).writers:
            with reported("A picture"):
                for name in DIVERGENCES:  # one each, since TensorBoard's cards are narrow
                    figure, (ax,) = plots.panels(1, 3.6)
                    plots.curve(ax, name, self.readings, implied_history(trainer))
                    board.picture(f"overlay/{name}", plots.pixels(figure))

    def state_dict(self) -> dict[str, Any]:
        return {"readings": self.readings}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.readings = state["readings"]
