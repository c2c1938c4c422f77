"""The callback that keeps the generator of a run's best reading."""

import copy
from collections.abc import Callable
from typing import Any

import pytorch_lightning as pl
from torch import nn

from gan_ratio.measure.readings import Reading
from gan_ratio.monitor.trend import clearly_better, informative, score


class KeepBest(pl.Callback):
    """Holds the weights of `generator` at its best reading. Give `hear` to a monitor."""

    def __init__(self, generator: nn.Module) -> None:
        self.generator = generator
        self.best: dict[str, Any] | None = None  # a "reading", and the "weights" behind it

    def hear(self, reading: Reading) -> None:
        """Keep the generator as it is now, if no earlier reading of this kind was as good."""
        now, best = score(reading), self.best and score(self.best["reading"])
        beaten = best and best.name == now.name and best.value <= now.value
        if informative(reading) and not beaten:
            weights = {name: w.cpu().clone() for name, w in self.generator.state_dict().items()}
            self.best = {"reading": reading, "weights": weights}

    def earlier_if_better(
        self, last: Reading, read: Callable[[nn.Module], Reading]
    ) -> nn.Module | None:
        """A copy of the generator at its best, if that was clearly better than at `last`.

        The best of many readings may be a lucky one, so `read`, a thorough one, must agree.
        """
        if not (self.best and clearly_better(self.best["reading"], last)):
            return None
        earlier = copy.deepcopy(self.generator)
        earlier.load_state_dict(self.best["weights"])
        return earlier if clearly_better(read(earlier), read(self.generator)) else None

    def state_dict(self) -> dict[str, Any]:
        return {"best": self.best}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.best = state["best"]
