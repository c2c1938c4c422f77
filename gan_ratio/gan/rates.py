"""Learning rates: the recipe's schedule, or the user's own schedulers."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import pytorch_lightning as pl
from torch.optim import Optimizer
from torch.optim.lr_scheduler import ReduceLROnPlateau

from gan_ratio.core.errors import InputError
from gan_ratio.gan.recipe import rate_factors

if TYPE_CHECKING:
    from gan_ratio.gan.base import BaseGAN


def for_lightning(made: Any) -> tuple[list, list[dict[str, Any]]]:
    """What `optimizers=` returned, in any of Lightning's forms, as (optimisers, schedulers)."""
    parts = [made] if isinstance(made, Mapping | Optimizer) else list(made)
    if parts and isinstance(parts[0], list | tuple):
        optimizers, schedulers = list(parts[0]), parts[1] if parts[1:] else []
    else:
        entries = [each if isinstance(each, Mapping) else {"optimizer": each} for each in parts]
        optimizers = [each["optimizer"] for each in entries]
        schedulers = [each.get("lr_scheduler") for each in entries]
    configs = []
    for each in filter(None, schedulers if isinstance(schedulers, list | tuple) else [schedulers]):
        config: dict[str, Any] = dict(each) if isinstance(each, Mapping) else {"scheduler": each}
        plateau = isinstance(config["scheduler"], ReduceLROnPlateau)
        if plateau and "monitor" in config:  # Lightning drops it under manual optimisation
            config["scheduler"].monitor = config.pop("monitor")
        configs.append({"interval": "epoch" if plateau else "step"} | config)
    return optimizers, configs


def ends_epoch(trainer: pl.Trainer, batch_idx: int) -> bool:
    return trainer.is_last_batch or batch_idx + 1 == trainer.num_training_batches


class Rates:
    """An optimiser follows its schedulers if it has any, and otherwise the recipe's `schedule`."""

    def __init__(self, gan: BaseGAN) -> None:
        self.gan, self.trainer, recipe = gan, gan.trainer, gan.recipe
        self.configs = self.trainer.lr_scheduler_configs
        scheduled = [config.scheduler.optimizer for config in self.configs]
        self.by_recipe = [
            (player, optimizer)
            for player, optimizer in enumerate(self.trainer.optimizers)
            if optimizer not in scheduled and recipe.schedule != "constant"
        ]
        if scheduled and not self.by_recipe:
            name = "schedule" if recipe.schedule in ("linear", "cosine") else "settle_after"
            if name == "schedule" or recipe.settle_after:
                raise InputError(f"{name} would be ignored beside your schedulers; leave it out")
        for config in self.configs:
            scheduler = config.scheduler
            if isinstance(scheduler, ReduceLROnPlateau) and not hasattr(scheduler, "monitor"):
                raise InputError(
                    "ReduceLROnPlateau needs a tag to watch; return it from optimizers= as "
                    '{"scheduler": scheduler, "monitor": "val/generator"}'
                )

    def before_update(self) -> None:
        if not self.by_recipe:
            return
        factors = rate_factors(self.gan.recipe, self.trainer.global_step, self._spent)
        for player, optimizer in self.by_recipe:
            for group in optimizer.param_groups:
                group["lr"] = group.setdefault("initial_lr", group["lr"]) * factors[player]

    def after_step(self) -> None:
        """After a generator update. Where the data has no end, it stands in for an epoch."""
        for config in self.configs:
            if config.interval == "step" or self._endless():
                self._advance(config, self.trainer.global_step)

    def after_batch(self, batch_idx: int) -> None:
        # As in Lightning: before validation, so that a checkpoint saved there has the new rates.
        if self.configs and ends_epoch(self.trainer, batch_idx):
            self.after_epoch(plateaus=False)

    def after_epoch(self, plateaus: bool) -> None:
        for config in self.configs:
            due = config.interval == "epoch" and not self._endless()
            if due and isinstance(config.scheduler, ReduceLROnPlateau) == plateaus:
                self._advance(config, self.trainer.current_epoch + 1)

    def _endless(self) -> bool:
        return math.isinf(self.trainer.num_training_batches) and self.trainer.max_epochs == -1

    def _advance(self, config: Any, count: int) -> None:
        if count % config.frequency:
            return
        metric = None
        if isinstance(config.scheduler, ReduceLROnPlateau):
            tag, metrics = config.scheduler.monitor, self.trainer.callback_metrics  # type: ignore[attr-defined]
            if tag not in metrics:
                raise InputError(f"ReduceLROnPlateau watches {tag!r}; choose from {list(metrics)}")
            metric = self.trainer.strategy.broadcast(float(metrics[tag]))
        self.gan.lr_scheduler_step(config.scheduler, metric)

    def _spent(self) -> float:
        trainer, recipe = self.trainer, self.gan.recipe
        if self.gan.progress:
            return self.gan.progress()
        if trainer.max_steps > 0:
            return trainer.global_step / trainer.max_steps
        updates = trainer.estimated_stepping_batches
        if not 0 < updates < math.inf:
            raise InputError(f"the {recipe.schedule} schedule needs an end; set max_steps")
        return self.gan.d_updates / updates
