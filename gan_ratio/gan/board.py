"""Writes to the Trainer's loggers, always against `global_step`.

`self.log` is not used: it counts batches, which would put the curves on two axes.
"""

from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pytorch_lightning as pl
import torch
from tensorboard.compat.proto import summary_pb2
from tensorboard.plugins.custom_scalar import layout_pb2
from torch.utils.tensorboard.summary import custom_scalars, histogram, image, scalar

from gan_ratio.ratio.estimate import DIVERGENCES

# What TensorBoard shows beside a tag. The first pattern that matches is used.
TRAINING_TAGS = {
    "*/implied": "The training discriminator's own view, in nats, from the last 16 batches. It is "
    "often far off, and can rise as the discriminator learns while the samples improve. Trust the "
    "probe instead.",
    "loss/discriminator": "The discriminator's loss. It does not say how good the samples are.",
    "loss/generator": "The generator's loss. It does not say how good the samples are.",
    "loss/*": "One term of a loss, as it was added: with its weight.",
    "log_ratio/real": "The discriminator's log p/q on real items. It nears 0 as q nears p.",
    "log_ratio/fake": "The discriminator's log p/q on samples. It nears 0 as q nears p.",
    "training/augment_strength": "The share of images that each augmentation is applied to. It "
    "rises while the discriminator prefers training images to held-out ones.",
}
_DATA_CLASSES = {
    "scalars": summary_pb2.DATA_CLASS_SCALAR,
    "histograms": summary_pb2.DATA_CLASS_TENSOR,
    "images": summary_pb2.DATA_CLASS_BLOB_SEQUENCE,
}
_described: WeakKeyDictionary[Any, set[str]] = WeakKeyDictionary()  # the tags of each writer


class Board:
    """The loggers at the current step. `about` describes tags, and `prefix` goes before each."""

    def __init__(
        self, trainer: pl.Trainer, about: Mapping[str, str] = TRAINING_TAGS, prefix: str = ""
    ) -> None:
        self.trainer, self.step = trainer, trainer.global_step
        self.about, self.prefix = about, prefix
        self.loggers = trainer.loggers if trainer.is_global_zero else []
        self.writers: list[Any] = [
            logger.experiment  # type: ignore[attr-defined]
            for logger in filter(_is_tensorboard, self.loggers)
        ]

    def scalars(self, values: Mapping[str, float]) -> None:
        """To `callback_metrics` and every logger."""
        tagged = {self.prefix + tag: value for tag, value in values.items()}
        self.trainer.callback_metrics.update({k: torch.tensor(v) for k, v in tagged.items()})
        for logger in self.loggers:
            rest = dict(tagged)
            # A logger cannot describe a tag, so each one's first point goes around it.
            if _is_tensorboard(logger) and not logger._prefix:  # type: ignore[attr-defined]
                writer = logger.experiment  # type: ignore[attr-defined]
                for tag in tagged.keys() - _described.get(writer, set()):
                    self._write(writer, "scalars", scalar(tag, rest.pop(tag)))
            logger.log_metrics(rest, step=self.step)
            logger.save()  # as Lightning does, or CSVLogger would hold its rows until the end

    def chart(self, tag: str, value: float) -> None:
        """A scalar for TensorBoard alone."""
        for writer in self.writers:
            self._write(writer, "scalars", scalar(self.prefix + tag, value))

    def histograms(self, values: Mapping[str, np.ndarray]) -> None:
        """For TensorBoard alone."""
        for writer in self.writers:
            for tag, sample in values.items():
                self._write(writer, "histograms", histogram(self.prefix + tag, sample, 30))

    def picture(self, tag: str, pixels: np.ndarray, copy: str | None = None) -> None:
        """For TensorBoard alone. `pixels` is uint8, (H, W, C), and `copy` a second, whole tag."""
        for writer in self.writers:
            summary = image(self.prefix + tag, np.atleast_3d(pixels), dataformats="HWC")
            self._write(writer, "images", summary)
            if copy:
                summary.value[0].tag = copy
                self._write(writer, "images", summary)

    def _write(self, writer: Any, plugin: str, summary: Any) -> None:
        value, described = summary.value[0], _described.setdefault(writer, set())
        if value.tag not in described:
            described.add(value.tag)
            tag = value.tag.removeprefix(self.prefix)
            texts = (text for pattern, text in self.about.items() if fnmatchcase(tag, pattern))
            value.metadata.summary_description = next(texts, "")
            # Without these two, TensorBoard's default reader drops the description.
            value.metadata.plugin_data.plugin_name = plugin
            value.metadata.data_class = _DATA_CLASSES[plugin]
        writer._get_file_writer().add_summary(summary, self.step)

    def overlay(self, lines: list[str]) -> None:
        """One Custom Scalars chart for each divergence: the probe with its band, and `lines`."""
        Series = layout_pb2.MarginChartContent.Series
        charts = []
        for name in DIVERGENCES:
            low, high = f"probe_interval/{name}_low", f"probe_interval/{name}_high"
            series = [Series(value=f"{name}/probe", lower=low, upper=high)]
            series += [Series(value=t, lower=t, upper=t) for t in (f"{name}/{k}" for k in lines)]
            margin = layout_pb2.MarginChartContent(series=series)
            charts.append(layout_pb2.Chart(title=f"{name} (nats)", margin=margin))
        layout = layout_pb2.Layout(
            category=[layout_pb2.Category(title="Divergences", chart=charts)]
        )
        # The writer's own `add_custom_scalars` allows only one series in a chart with a band.
        summary = custom_scalars({})
        summary.value[0].tensor.string_val[0] = layout.SerializeToString()
        for writer in self.writers:
            writer._get_file_writer().add_summary(summary, self.step)


def _is_tensorboard(logger: Any) -> bool:
    """By name, since either of Lightning's two packages may have made the logger."""
    return any(cls.__name__ == "TensorBoardLogger" for cls in type(logger).__mro__)
