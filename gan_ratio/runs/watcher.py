"""A run's monitor: it also keeps the best generator so far, and finishes the run."""

import copy
import time
from typing import Any

import pytorch_lightning as pl
from torch import nn

from gan_ratio.core.randomness import derive
from gan_ratio.data.base import Data
from gan_ratio.gan.board import Board
from gan_ratio.measure.evidence import gather_evidence, with_columns
from gan_ratio.measure.probe import Look, Probe
from gan_ratio.measure.readings import Reading, as_reading
from gan_ratio.monitor.monitor import RatioMonitor, reported
from gan_ratio.monitor.trend import clearly_better, informative
from gan_ratio.ratio.measure import FEWEST
from gan_ratio.runs.finish import Finisher
from gan_ratio.runs.record import Record
from gan_ratio.runs.sampler import Sampler
from gan_ratio.runs.split import Split
from gan_ratio.runs.supervision import Clock


def _seconds_for_readings(budget: float) -> float:
    """Of a timed run's seconds. A short one may give a larger share, or it would have no curve."""
    return max(0.04 * budget, min(0.25 * budget, 5.0))


class Watcher(RatioMonitor):
    def __init__(self, data: Data, split: Split, record: Record, clock: Clock) -> None:
        settings = record.settings
        super().__init__(
            split.source.subset(split.steering),
            every=settings.probe_every,
            patience=settings.patience if split.steers else None,
            batch_size=10**9,  # the sampler makes its own batches
        )
        self.data, self.split, self.record, self.clock = data, split, record, clock
        self.active = settings.monitor and len(split.steering) >= FEWEST
        self.best: dict[str, Any] | None = None  # a reading, and the weights behind it
        self._seconds: list[float] = []  # that each reading took

    def slot(self, trainer: pl.Trainer, module: pl.LightningModule) -> int:
        if self.clock.minutes and not self.every:
            return int(self.clock.spent() * self.count)
        return super().slot(trainer, module)

    def take_reading(self, trainer: pl.Trainer, gan: Any, thorough: bool = False) -> Reading | None:
        minutes, start = self.clock.minutes, time.monotonic()
        if not self.active:
            return None
        if minutes and not (self.every or self.patience or trainer.should_stop):
            allowed = _seconds_for_readings(60 * minutes) * (self.clock.spent() + 0.1)
            with_this_one = sum(self._seconds) + min(self._seconds, default=0)
            if trainer.strategy.broadcast(with_this_one > allowed):
                return None
        reading = super().take_reading(trainer, gan)
        self._seconds.append(time.monotonic() - start)
        best = self.best["reading"]["js_seen"] if self.best else 1.0
        if reading and self.split.steers and informative(reading) and reading["js_seen"] < best:
            weights = {name: w.cpu().clone() for name, w in gan.averaged.state_dict().items()}
            self.best = {"reading": reading, "weights": weights}
        return reading

    def look(self, gan: Any, thorough: bool) -> Look:
        return self._look(self.probe, self._sampler(gan, gan.averaged), thorough)

    def _sampler(self, gan: Any, generator: nn.Module) -> Sampler:
        record = self.record
        return Sampler(generator, gan.latent_dim, record.encoding, record.classes, gan.latents)

    def _look(self, probe: Probe, sampler: Sampler, thorough: bool) -> Look:
        if self.data.kind == "table":
            probe.fitted = self.record.encoding
        seed = derive(self.record.settings.seed, "reading", thorough)

        def sample(n: int) -> Data:
            return probe.held_out.holding(sampler.values(n, seed)[0])

        steps = min(max(self._samples_trained // 1000, 60), 4000) if thorough else None
        return probe.look(sample, thorough, sampler.device, steps)

    @property
    def _samples_trained(self) -> int:
        return self.clock.step * (self.record.settings.batch_size or 1)

    def read_last(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        """Left to `on_train_end`, which first chooses the generator."""

    def on_train_end(self, trainer: pl.Trainer, gan: Any) -> None:
        # Quick, like those it is judged against.
        last = self.take_reading(trainer, gan)
        if not trainer.is_global_zero:
            return
        step, generator = trainer.global_step, gan.averaged
        final: dict[str, Any] = {"step": step, "last": last, "weights": None}
        with reported("Choosing the generator"):
            if last and self.best and (earlier := self._earlier_if_better(gan, self.best, last)):
                generator = earlier
                final |= {"step": self.best["reading"]["step"], "weights": self.best["weights"]}
        sampler = self._sampler(gan, generator)
        finisher = Finisher(self.data, self.split, sampler, gan.discriminator, gan.seed)
        with reported("Fitting the ratio for refine and score"):
            final["scorer"] = finisher.scorer(step, self.record.settings)
        if self.record.settings.monitor:
            with reported("The check for overfitting and memorising"):
                final["overfitting"] = finisher.overfitting()
                final["memorising"] = finisher.memorising()
        if self.active:
            with reported("The final reading"):
                look = self._look(
                    Probe(self.split.source.subset(self.split.final), batch_size=10**9),
                    sampler,
                    True,
                )
                result = with_columns(look.comparison, look.real, look.fake, look.space)
                final["reading"] = as_reading(result, final["step"])
                final["evidence"] = gather_evidence(
                    look.comparison, look.real, look.fake, look.space, self.split.final[look.rows]
                )
                final["by_class"] = finisher.by_class()
        self.record.final = final
        self.log_reading(trainer, final.get("reading", last) if final["step"] == step else last)
        Board(trainer).scalars(
            {
                f"js_by_class/{each['label']}": each["js"]["value"]
                for each in final.get("by_class", [])
            }
        )
        self.log_curves(trainer)

    def _earlier_if_better(self, gan: Any, best: dict[str, Any], last: Reading) -> nn.Module | None:
        """The best quick reading may be a lucky one, so thorough readings must agree."""
        if not clearly_better(best["reading"], last):
            return None
        earlier = copy.deepcopy(gan.averaged)
        earlier.load_state_dict(best["weights"])
        looks = (
            self._look(self.probe, self._sampler(gan, g), True) for g in (earlier, gan.averaged)
        )
        then, now = (as_reading(look.comparison, 0) for look in looks)
        return earlier if clearly_better(then, now) else None

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"best": self.best}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.best = state["best"]
