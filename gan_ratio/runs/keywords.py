"""The settings of `train` as keywords that an editor can offer. A test keeps them complete."""

import os
from collections.abc import Sequence
from typing import Any, Literal

from torch import nn

from gan_ratio.data.options import ReadKeywords
from gan_ratio.gan.module import GAN
from gan_ratio.gan.objectives import Objective
from gan_ratio.gan.recipe import RecipeKeywords


class TrainKeywords(ReadKeywords, RecipeKeywords, total=False):
    steps: int | None
    minutes: float | None
    seed: int
    given: Any
    network: str | None
    width: int | None
    latent_dim: int | None
    batch_size: int | None
    augment: float | None
    pull: float | None
    pull_after: int | None
    pull_encoder: str | os.PathLike | None
    init_from: str | os.PathLike | None
    device: str
    devices: int
    precision: Literal["float32", "bf16"] | None
    checkpoint_seconds: float
    snapshots: bool
    snapshot_every: int | None
    monitor: bool
    probe_every: int | None
    patience: int | None
    held_out: Any
    held_out_label: Any
    held_out_given: Any
    encoder: str | os.PathLike | nn.Module | None
    yardsticks: Sequence[str]
    objective: str | Objective
    objective_args: dict[str, Any] | None
    generator: str | nn.Module | None
    generator_args: dict[str, Any] | None
    discriminator: str | nn.Module | None
    discriminator_args: dict[str, Any] | None
    model: str | type[GAN] | None
    model_args: dict[str, Any] | None
