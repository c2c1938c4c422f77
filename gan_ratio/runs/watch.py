"""How a run is measured: by a monitor as it trains, and once more when it ends."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pytorch_lightning as pl
from torch import nn

from gan_ratio.core.randomness import derive
from gan_ratio.data.base import Data
from gan_ratio.gan.module import GAN
from gan_ratio.measure.encoders import Encoder
from gan_ratio.measure.ending import Ending
from gan_ratio.measure.items import Items
from gan_ratio.measure.probe import Probe
from gan_ratio.measure.readings import Reading, as_reading
from gan_ratio.monitor.best import KeepBest
from gan_ratio.monitor.monitor import RatioMonitor, reported
from gan_ratio.monitor.schedule import ByClock, default_count
from gan_ratio.ratio.measure import FEWEST
from gan_ratio.report.result import Final
from gan_ratio.runs.formats import MONITOR
from gan_ratio.runs.inputs import Inputs, Source
from gan_ratio.runs.record import Record
from gan_ratio.runs.sampler import Sampler
from gan_ratio.runs.supervision import Clock


def _seconds_for_readings(budget: float) -> float:
    """Of a timed run's seconds. A short one may give a larger share, or it would have no curve."""
    return max(0.04 * budget, min(0.25 * budget, 6.0))


@dataclass(frozen=True)
class Watch:
    gan: GAN
    inputs: Inputs
    record: Record
    encoder: Encoder | None
    clock: Clock

    @cached_property
    def best(self) -> KeepBest:
        return KeepBest(self.gan.averaged)

    @cached_property
    def monitor(self) -> RatioMonitor | None:
        """None if it is off, or too few items are held out for a reading."""
        settings, split, held = self.record.settings, self.inputs.split, self.inputs.held
        if not settings.monitor or len(split.steering) < FEWEST:
            return None
        rows, seed = np.array(split.steering), derive(settings.seed, "reading", False)
        steering = held.data.subset(rows)

        def sample(asked: int | Data) -> Data:
            n, given = (len(asked), asked) if isinstance(asked, Data) else (asked, None)
            return steering.holding(self._sampler(self.gan.averaged).values(n, given, seed))

        probe = Probe(
            steering,
            given=held.given and held.given.subset(rows),
            encoder=self.encoder,
            yardsticks=settings.yardsticks,
            fitted=self.record.encoding,
            batch_size=10**9,  # the sampler makes its own batches
        )
        patience = settings.patience if split.steers else None
        every: Any = settings.probe_every
        if settings.minutes and not every:
            seconds = np.inf if patience else _seconds_for_readings(60 * settings.minutes)
            every = ByClock(self.clock.spent, default_count(patience), seconds)
        return RatioMonitor(
            probe,
            sample,
            every=every,
            patience=patience or None,
            thorough=False,
            listeners=[self.best.hear] if split.steers else [],
            state_key=MONITOR,
        )

    @property
    def callbacks(self) -> list[pl.Callback]:
        return [self.monitor, self.best] if self.monitor else []

    def finish(self, trainer: pl.Trainer) -> Final:
        """Choose the generator, then fit and measure what is kept. Each part may fail alone."""
        monitor, step, failures = self.monitor, trainer.global_step, []  # type: ignore[var-annotated]
        last = None
        if monitor:
            known = monitor.readings and monitor.readings[-1]["step"] == step
            last = monitor.readings[-1] if known else monitor.read(trainer)
        stopped = bool(monitor and monitor.out_of_patience)
        final = Final(step=step, last=last, failures=failures, out_of_patience=stopped)
        if not trainer.is_global_zero:
            return final
        generator, split = self.gan.averaged, self.inputs.split
        with reported("Choosing the generator", failures):
            if last and (earlier := self.best.earlier_if_better(last, self._steering_reading)):
                assert self.best.best
                generator, best = earlier, self.best.best
                final = replace(final, step=best["reading"]["step"], weights=best["weights"])
        ending, discriminator = self._ending(generator), self.gan.discriminator
        with reported("Fitting the ratio for refine and score", failures):
            lr = self.record.settings.lr_d or 1e-3
            final = replace(final, scorer=ending.scorer(discriminator, lr))
        if self.record.settings.monitor:
            with reported("The check for overfitting", failures):
                final = replace(final, overfitting=ending.overfitting(discriminator))
            with reported("The check for memorising", failures):
                final = replace(final, memorising=ending.memorising())
        if monitor:
            with reported("The final reading", failures):
                items = self._items(self.inputs.held, split.final)
                measured = ending.measure(items)
                reading = as_reading(measured.comparison, final.step)
                final = replace(final, reading=reading, evidence=measured.evidence())
                if classes := self.record.classes:
                    final = replace(final, by_class=ending.by_class(items, classes.names))
                monitor.charts.thorough(trainer, reading, final.by_class)
        return final

    def _steering_reading(self, generator: nn.Module) -> Reading:
        items = self._items(self.inputs.held, self.inputs.split.steering)
        return as_reading(self._ending(generator).measure(items).comparison, 0)

    def _sampler(self, generator: nn.Module) -> Sampler:
        return Sampler(generator, self.record, self.gan.latents)

    def _items(self, source: Source, rows: Any) -> Items:
        classes = self.record.classes
        given = classes.codes(source.data.labels) if classes else source.given
        return Items(source.data, given, np.asarray(rows, int))

    def _ending(self, generator: nn.Module) -> Ending:
        inputs, record, sampler = self.inputs, self.record, self._sampler(generator)
        return Ending(
            training=self._items(inputs.main, inputs.training),
            held_out=self._items(inputs.held, inputs.split.held_out),
            draw=sampler.values,
            encoding=record.encoding,
            given_encoding=record.given_encoding,
            encoder=self.encoder,
            device=sampler.device,
            seed=record.settings.seed,
            budget=self.gan.trainer.global_step * (record.settings.batch_size or 1),
            yardsticks=record.settings.yardsticks,
        )
