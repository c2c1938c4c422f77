"""When a monitor takes its readings. The first and the last step are always read."""

import math
from collections.abc import Callable

import pytorch_lightning as pl


def default_count(patience: int | None) -> int:
    """Readings in a run. Patience needs more, or it could save little."""
    return 40 if patience else 10


class Schedule:
    """A reading every so many steps, or else `count` of them over the Trainer's budget."""

    def __init__(self, every: int | None = None, count: int = 10) -> None:
        self.every, self.count = every, count

    def slot(self, trainer: pl.Trainer) -> int:
        """A reading is due whenever this number changes. It must be the same on all ranks."""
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

    def affords(self, seconds: list[float]) -> bool:
        """Whether to take a reading that is due, given how long each earlier one took."""
        return True


class ByClock(Schedule):
    """`count` readings as `spent()` goes from 0 to 1, less any that would exceed `seconds`."""

    def __init__(
        self, spent: Callable[[], float], count: int = 10, seconds: float = math.inf
    ) -> None:
        super().__init__(None, count)
        self.spent, self.seconds = spent, seconds

    def slot(self, trainer: pl.Trainer) -> int:
        return int(self.spent() * self.count)

    def affords(self, seconds: list[float]) -> bool:
        # The two ends alone could not show whether a run still gains.
        if len(seconds) == 1 and self.spent() >= 2 / 3:
            return seconds[0] <= self.seconds
        with_this_one = sum(seconds) + min(seconds, default=0)
        return with_this_one <= self.seconds * (self.spent() + 1 / self.count)
