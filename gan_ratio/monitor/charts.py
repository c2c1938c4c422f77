"""What a monitor writes to the Trainer's loggers, and under which tags."""

from collections.abc import Callable, Sequence

import numpy as np
import pytorch_lightning as pl

from gan_ratio.gan.board import Board
from gan_ratio.gan.implied import implied_history
from gan_ratio.measure import plots
from gan_ratio.measure.readings import Reading, scalars
from gan_ratio.ratio.estimate import DIVERGENCES


class Charts:
    """One monitor's tags, each of which begins with its `name` if it has one."""

    def __init__(self, name: str = "") -> None:
        self.prefix = name and f"{name}/"
        self.tags: set[str] = set()

    def has_tag(self, tag: str) -> bool:
        """Whether a quick reading may be logged under it."""
        own = tag.removeprefix(self.prefix)
        group, _, series = own.partition("/")
        ours = group.startswith(("probe_", "features_", "yardstick")) or (
            group in DIVERGENCES and series in ("probe", "features", "exact")
        )
        return tag.startswith(self.prefix) and ours

    def _log(self, trainer: pl.Trainer, values: dict[str, float]) -> None:
        Board(trainer).scalars({self.prefix + tag: value for tag, value in values.items()})

    def quick(self, trainer: pl.Trainer, reading: Reading) -> None:
        """Log a quick reading."""
        self._log(trainer, scalars(reading))
        if not self.tags and not self.prefix:
            objective = getattr(trainer.lightning_module, "objective", None)
            implied = ["implied"] if getattr(objective, "knows_ratio", False) else []
            Board(trainer).overlay(implied + (["exact"] if "js/exact" in reading else []))
        self.tags |= set(scalars(reading))

    def thorough(
        self, trainer: pl.Trainer, reading: Reading, by_class: Sequence[Reading] = ()
    ) -> None:
        """Log a thorough reading, under tags of its own: it sees more than a quick one."""
        self._log(trainer, {f"{name}/thorough": reading[name]["value"] for name in DIVERGENCES})
        self._log(trainer, {f"js_by_class/{c['label']}": c["js"]["value"] for c in by_class})

    def samples(self, trainer: pl.Trainer, picture: Callable[[], np.ndarray]) -> None:
        """Draw the picture only if a logger can show it."""
        if (board := Board(trainer)).writers:
            board.picture(f"{self.prefix}samples", picture())

    def curves(self, trainer: pl.Trainer, readings: Sequence[Reading]) -> None:
        """The overlays as pictures too, which can mark the lower bounds."""
        if readings and (board := Board(trainer)).writers:
            for name in DIVERGENCES:  # one each, since TensorBoard's cards are narrow
                figure, (ax,) = plots.panels(1, 3.6)
                plots.curve(ax, name, readings, implied_history(trainer))
                board.picture(f"{self.prefix}overlay/{name}", plots.pixels(figure))
