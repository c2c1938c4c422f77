"""The callback that takes a probe's readings as a model trains."""

import logging
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from numbers import Real
from typing import Any

import pytorch_lightning as pl

from gan_ratio.core.errors import InputError
from gan_ratio.core.modes import evaluating
from gan_ratio.measure.probe import Probe
from gan_ratio.measure.readings import Reading, as_reading
from gan_ratio.monitor.charts import Charts
from gan_ratio.monitor.judges import asking_first
from gan_ratio.monitor.schedule import Schedule, default_count
from gan_ratio.monitor.trend import plateau
from gan_ratio.ratio.measure import Comparison

log = logging.getLogger("gan_ratio")


@contextmanager
def reported(what: str, failures: list[str] | None = None) -> Iterator[None]:
    """Watching a run must not be what ends it. Each cause is told once, and kept in `failures`."""
    try:
        yield
    except Exception as error:
        kind = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
        cause, known = f"{kind}{error}", [] if failures is None else failures
        if cause not in known:
            known.append(cause)
            log.warning("%s failed, and the run goes on: %s", what, cause)


class RatioMonitor(pl.Callback):
    """Logs KL(p||q), KL(q||p) and JS between held-out data and a model's samples as it trains.

    The model must never have trained on `held_out`. `readings` holds the quick readings, from the
    first step to the last, and `thorough` the slower one that follows training. `result` is the
    latest as a `Comparison`, and `failures` says why any are missing.

    Args:
        held_out: anything that `compare` reads, a DataLoader, or a ready `Probe`.
        sample: `n -> samples`, or with `given`, `conditions -> one sample for each`.
            By default, the module's own `sample` method.
        every: steps between readings, or a `Schedule`. By default a tenth of the run.
        patience: stop once so many readings in a row show no gain.
        name: goes before each of its tags, so that several monitors can run side by side.
        thorough: whether to take the thorough reading.
        listeners: functions that are given each quick reading, on all ranks.
        state_key: its key in checkpoints, in place of one made from its name.
        probe: the arguments of `Probe`, such as `given`, `groups`, `encoder` and `yardsticks`.
    """

    def __init__(
        self,
        held_out: Any,
        sample: Callable[[Any], Any] | None = None,
        *,
        every: int | Schedule | None = None,
        patience: int | None = None,
        name: str = "",
        thorough: bool = True,
        listeners: Sequence[Callable[[Reading], object]] = (),
        state_key: str | None = None,
        **probe: Any,
    ) -> None:
        for setting, value in (("every", every), ("patience", patience)):
            if isinstance(value, Real) and value < 1:
                raise InputError(f"{setting} must be 1 or more, not {value}")
        if isinstance(held_out, Probe) and probe:
            raise InputError(f"a ready Probe has its own settings; give {', '.join(probe)} to it")
        self.probe = held_out if isinstance(held_out, Probe) else Probe(held_out, **probe)
        self.schedule = (
            every if isinstance(every, Schedule) else Schedule(every, default_count(patience))
        )
        self.sample, self.patience, self.name = sample, patience, name
        self.listeners, self.charts = list(listeners), Charts(name)
        self.readings: list[Reading] = []
        self.thorough: Reading | None = None
        self.result: Comparison | None = None
        self.failures: list[str] = []
        self.out_of_patience = False
        self._ends_thoroughly, self._state_key = thorough, state_key
        self._patient_from = 0  # the readings before this one belong to an earlier budget
        self._seconds: list[float] = []  # that each reading took
        self._slot, self._tried_at = 0, -1
        self._judged_in: dict[int, int] = {}  # the slot of each judge's last look
        self._while_fitting = ExitStack()

    @property
    def state_key(self) -> str:
        return self._state_key or type(self).__qualname__ + (self.name and f"[{self.name}]")

    def on_train_start(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        if not (self.sample or hasattr(module, "sample")):
            raise InputError(
                f"{type(module).__name__} has no sample(n) method; "
                "give RatioMonitor a function as sample="
            )
        self._slot, self.out_of_patience = self.schedule.slot(trainer), False
        self._while_fitting.enter_context(
            asking_first(trainer, self.charts.has_tag, partial(self._ready_for, trainer))
        )
        if trainer.global_step == 0 or not self.readings:
            self.readings, self.failures, self._seconds = [], [], []
            self._patient_from, self._tried_at = 0, -1
            self.read(trainer)
        self._judged_in = defaultdict(partial(int, self._slot))

    def on_train_batch_end(self, trainer: pl.Trainer, module: pl.LightningModule, *_: Any) -> None:
        slot, self._slot = self._slot, self.schedule.slot(trainer)
        if slot != self._slot and trainer.strategy.broadcast(self.schedule.affords(self._seconds)):
            self.read(trainer)

    def on_train_end(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        self.read(trainer)
        self._patient_from = len(self.readings)
        if self._ends_thoroughly:
            self.thorough = self._take(trainer, thorough=True)
            if self.thorough:
                self.charts.thorough(trainer, self.thorough)
        with reported("A picture"):
            self.charts.curves(trainer, self.readings)

    def teardown(self, *_: Any, **__: Any) -> None:
        self._while_fitting.close()

    on_exception = teardown

    def read(self, trainer: pl.Trainer) -> Reading | None:
        """This step's quick reading, which is taken and logged once. None if it failed."""
        step = trainer.global_step
        if self._tried_at != step:
            self._tried_at, start = step, time.monotonic()
            if reading := self._take(trainer):
                self.readings.append(reading)
                self.charts.quick(trainer, reading)
                for listener in self.listeners:
                    listener(reading)
                self._lose_patience(trainer)
            self._seconds.append(time.monotonic() - start)
        return self.readings[-1] if self.readings and self.readings[-1]["step"] == step else None

    def _lose_patience(self, trainer: pl.Trainer) -> None:
        waited = len(self.readings) - self._patient_from
        if self.patience and waited >= self.patience and plateau(self.readings, self.patience):
            self.out_of_patience |= not _budget_spent(trainer)
            self._patient_from, trainer.should_stop = len(self.readings), True

    def _ready_for(self, trainer: pl.Trainer, judge: Any) -> bool:
        """Read these very weights for a judge. With `every`, it looks once in that many steps."""
        waits = self.schedule.every and self._judged_in[id(judge)] == self._slot
        if waits and not _budget_spent(trainer):
            return False
        self._judged_in[id(judge)] = self._slot
        return self.read(trainer) is not None

    def _take(self, trainer: pl.Trainer, thorough: bool = False) -> Reading | None:
        """On rank 0, for all ranks. None if it failed."""
        module, reading = trainer.lightning_module, None

        def sample(asked: Any) -> Any:
            with evaluating(module):
                return (self.sample or module.sample)(asked)  # type: ignore[operator]

        if trainer.is_global_zero:
            with reported(f"The probe at step {trainer.global_step}", self.failures):
                measured = self.probe.measure(sample, thorough, module.device)
                self.result = measured.comparison
                exact: Callable[[], dict] = getattr(module, "exact_divergences", dict)
                reading = as_reading(self.result, trainer.global_step) | exact()
                if not thorough:
                    with reported("A picture"):
                        self.charts.samples(trainer, measured.picture)
        return trainer.strategy.broadcast(reading)

    def state_dict(self) -> dict[str, Any]:
        return {
            "readings": self.readings,
            "failures": self.failures,
            "patient_from": self._patient_from,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.readings, self.failures = state["readings"], state.get("failures", [])
        self._patient_from = state.get("patient_from", len(self.readings))
        self._tried_at = self.readings[-1]["step"] if self.readings else -1


def _budget_spent(trainer: pl.Trainer) -> bool:
    last_epoch = trainer.current_epoch + 1 >= (trainer.max_epochs or 0) > 0
    return (
        trainer.should_stop
        or (last_epoch and trainer.is_last_batch)
        or 0 < trainer.max_steps <= trainer.global_step
    )
