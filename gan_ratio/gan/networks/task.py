"""What a pair of networks is asked to learn, and what a built-in pair says of itself."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from torch import nn

Pair = tuple[nn.Module, nn.Module]  # the generator, then the discriminator


@dataclass(frozen=True, kw_only=True)
class Task:
    """The data and its condition, in network space: flat rows, or (C, H, W) in [-1, 1].

    The condition is one of `classes`, or an item of `given_shape`, or nothing.
    """

    shape: tuple[int, ...]
    images: bool = False
    from_noise: bool = False  # the data is close to standard normal, as a table's residuals are
    classes: int = 0
    given_shape: tuple[int, ...] | None = None
    given_images: bool = False
    rows: int = 10_000  # trained on
    spacing: float = 1.0  # the data's finest detail: see `penalties.spacing`
    gpu: bool = False  # changes the default settings, and never what `build` makes of them
    pulled: bool = False  # likewise: training may use a pretrained encoder (see gan/pull.py)


@dataclass(frozen=True, kw_only=True)
class Network:
    """A row of the registry."""

    takes: str  # the tasks that it suits, in words
    suits: Callable[[Task], bool]
    defaults: Callable[[Task], dict[str, Any]]  # settings of `train`, by name
    build: Callable[[Task, int, int], Pair]  # from the task, latent_dim and width


def default_augment(task: Task) -> float | None:
    """The `augment` setting: adaptive (None) for few images, and otherwise off."""
    return None if task.images and task.rows < 20_000 else 0.0
