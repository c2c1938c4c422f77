"""What a GAN holds only while it is fitted, and what it asks of the Trainer."""

import warnings
from typing import TYPE_CHECKING, Any

import pytorch_lightning as pl

from gan_ratio.core.errors import InputError
from gan_ratio.core.randomness import derive
from gan_ratio.gan.average import Average
from gan_ratio.gan.players import Players
from gan_ratio.gan.rates import Rates, ends_epoch
from gan_ratio.gan.turns import Turns

if TYPE_CHECKING:
    from gan_ratio.gan.base import BaseGAN
    from gan_ratio.gan.module import GAN


class Fitting:
    def __init__(self, gan: GAN) -> None:
        recipe, self.trainer = gan.recipe, gan.trainer
        self.players, self.rates = Players(gan), Rates(gan)
        self.average = Average(gan.averaged, gan.generator, recipe.average, recipe.average_steps)
        self.turns = Turns(gan)
        self.seed = derive(gan.seed, gan.global_rank)
        self._waiting: list[Any] = []

    def gather(self, batch: Any, batch_idx: int) -> list[Any]:
        """The batches of one update once they have all come, and none until then.

        Batches wait, not gradients, so that all of the generator's meet the updated discriminator.
        """
        self._waiting.append(batch)
        full = len(self._waiting) >= self.trainer.accumulate_grad_batches
        if not (full or ends_epoch(self.trainer, batch_idx)):
            return []
        batches, self._waiting = self._waiting, []
        return batches


class TrainerSupport(pl.Callback):
    """A callback, so that a subclass may override the module's hooks without calling `super`."""

    def __init__(self, gan: BaseGAN) -> None:
        # The Trainer is about to refuse clipping and accumulation under manual optimisation. `GAN`
        # does both itself, so it passes for automatic until `setup`.
        gan.automatic_optimization = gan.trainer.state.fn == "fit"
        # The average is in evaluation mode on purpose. Any other count is still worth the warning.
        warnings.filterwarnings("ignore", f"Found {len(list(gan.averaged.modules()))} module")
        warnings.filterwarnings("ignore", "You defined a `validation_step` but have no")
        warnings.filterwarnings("ignore", "Using ModelCheckpoint with manual optimization")

    def setup(self, trainer: pl.Trainer, gan: Any, stage: str) -> None:
        gan.automatic_optimization, gan.fitting = False, None
        if stage != "fit":
            return
        if trainer.precision in ("16-mixed", "16-true"):
            raise InputError(
                "float16 is not supported, since its loss scaling breaks gradient penalties; "
                'use precision="bf16-mixed" or "32-true"'
            )
        if any(getattr(c, "_train_time_interval", None) is not None for c in trainer.callbacks):  # type: ignore[attr-defined]
            raise InputError(
                "ModelCheckpoint(train_time_interval=...) never saves a model with two optimisers; "
                "use every_n_train_steps, or gan_ratio.train, which saves by time"
            )

    def on_fit_start(self, trainer: pl.Trainer, gan: Any) -> None:
        gan.fitting = Fitting(gan)

    def on_train_epoch_end(self, trainer: pl.Trainer, gan: Any) -> None:
        # Lightning also calls this when `max_steps` cuts an epoch short.
        if ends_epoch(trainer, trainer.fit_loop.epoch_loop.batch_progress.current.ready - 1):
            gan.fitting.rates.after_epoch(plateaus=True)

    def on_train_end(self, trainer: pl.Trainer, gan: Any) -> None:
        gan.fitting.players.warn_of_unreached()

    def teardown(self, trainer: pl.Trainer, gan: Any, stage: str) -> None:
        gan.fitting = None  # so that the model can be copied and pickled
