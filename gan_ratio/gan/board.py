"""Writes to the Trainer's loggers, always against `global_step`.

`self.log` is not used: it counts batches, which would put the curves on two axes.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pytorch_lightning as pl
import torch
from tensorboard.plugins.custom_scalar import layout_pb2
from torch.utils.tensorboard.summary import custom_scalars

from gan_ratio.ratio.estimate import DIVERGENCES


class Board:
    def __init__(self, trainer: pl.Trainer) -> None:
        self.trainer, self.step = trainer, trainer.global_step
        self.loggers = trainer.loggers if trainer.is_global_zero else []
        # By name, since either of Lightning's two packages may have made the logger.
        self.writers: list[Any] = [
            logger.experiment  # type: ignore[attr-defined]
            for logger in self.loggers
            if any(cls.__name__ == "TensorBoardLogger" for cls in type(logger).__mro__)
        ]

    def scalars(self, values: Mapping[str, float]) -> None:
        self.trainer.callback_metrics.update({k: torch.tensor(v) for k, v in values.items()})
        for logger in self.loggers:
            logger.log_metrics(dict(values), step=self.step)

    def histograms(self, values: Mapping[str, np.ndarray]) -> None:
        for writer in self.writers:
            for tag, sample in values.items():
                writer.add_histogram(tag, sample, self.step, bins=30)

    def picture(self, tag: str, pixels: np.ndarray) -> None:
        """`pixels` is uint8, (H, W, C)."""
        for writer in self.writers:
            writer.add_image(tag, np.atleast_3d(pixels), self.step, dataformats="HWC")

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
