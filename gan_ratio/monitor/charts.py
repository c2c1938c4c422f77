"""What a monitor writes to the Trainer's loggers, and under which tags."""

from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase

import numpy as np
import pytorch_lightning as pl

from gan_ratio.gan.board import Board
from gan_ratio.gan.implied import implied_history
from gan_ratio.measure import plots
from gan_ratio.measure.readings import Reading, scalars
from gan_ratio.monitor import tags
from gan_ratio.monitor.trend import score
from gan_ratio.ratio.estimate import DIVERGENCES


class Charts:
    """One monitor's tags, each of which begins with its `name` if it has one."""

    def __init__(self, name: str = "") -> None:
        self.prefix = name and f"{name}/"
        self._laid_out = bool(name)  # TensorBoard keeps one layout, which is the unnamed monitor's

    def has_tag(self, tag: str) -> bool:
        """Whether a quick reading may be logged under it."""
        own = tag.removeprefix(self.prefix)
        return tag.startswith(self.prefix) and any(fnmatchcase(own, each) for each in tags.QUICK)

    def quick(self, trainer: pl.Trainer, reading: Reading) -> None:
        """Log a quick reading, and its score once more where TensorBoard opens."""
        board = Board(trainer, tags.ALL, self.prefix)
        board.scalars(scalars(reading))
        headline = "2_kl_in_features" if reading.get("in_features") else "2_js"
        Board(trainer, tags.ALL).chart(self._first(headline), max(score(reading).value, 0.0))
        if not self._laid_out:
            self._laid_out = True
            objective = getattr(trainer.lightning_module, "objective", None)
            implied = ["implied"] if getattr(objective, "knows_ratio", False) else []
            board.overlay(implied + (["exact"] if "js/exact" in reading else []))

    def thorough(
        self, trainer: pl.Trainer, reading: Reading, by_class: Sequence[Reading] = ()
    ) -> None:
        """Log a thorough reading, under tags of its own: it sees more than a quick one."""
        values = {f"{name}/thorough": reading[name]["value"] for name in DIVERGENCES}
        for name, estimate in (reading.get("in_features") or {}).items():
            if name in DIVERGENCES:
                values[f"{name}/thorough_features"] = estimate["value"]
        values |= {f"thorough_yardsticks/{k}": v for k, v in reading["yardsticks"].items()}
        values |= {f"js_by_class/{each['label']}": each["js"]["value"] for each in by_class}
        Board(trainer, tags.ALL, self.prefix).scalars(values)

    def samples(self, trainer: pl.Trainer, picture: Callable[[], np.ndarray]) -> None:
        """Draw the picture only if a logger can show it."""
        if (board := Board(trainer, tags.ALL, self.prefix)).writers:
            board.picture("samples", picture(), copy=self._first("1_samples"))

    def curves(self, trainer: pl.Trainer, readings: Sequence[Reading]) -> None:
        """The overlays as pictures too, which can mark the lower bounds."""
        if readings and (board := Board(trainer, tags.ALL, self.prefix)).writers:
            for name in DIVERGENCES:  # one each, since TensorBoard's cards are narrow
                figure, (ax,) = plots.panels(1, 3.6)
                plots.curve(ax, name, readings, implied_history(trainer))
                board.picture(f"overlay/{name}", plots.pixels(figure))

    def _first(self, tag: str) -> str:
        return f"{tags.FIRST}/{self.prefix}{tag}"
