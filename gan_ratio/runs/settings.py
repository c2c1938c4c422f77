"""Every setting of `train`. Each is a keyword, a flag and a key in a config file."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from gan_ratio.core.errors import InputError
from gan_ratio.core.options import option
from gan_ratio.data.options import ReadOptions
from gan_ratio.gan.recipe import Recipe

DEFAULT_STEPS = 10_000
# These say where a run works and when it stops, not what it learns, so they may change on resuming.
FREE = (
    *("device", "precision", "compile", "cuda_graphs", "patience"),
    *("checkpoint_seconds", "snapshots", "snapshot_every"),
)
DATA_PATHS = ("given", "label", "group", "held_out", "held_out_given", "held_out_label", "encoder")
# Data and code are known by what they hold, so the paths to them may change too.
_PATHS = ("given", "held_out_given", "held_out_label")


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    steps: int | None = option(None, f"generator updates (default: {DEFAULT_STEPS})", ge=1)
    minutes: float | None = option(None, "train for this long instead, readings included", gt=0)
    seed: int = option(0, "of the weights, the latents and the order of the data", ge=0, lt=2**63)
    given: str | None = option(
        None, "a condition: an array or images, with one item for each of the data's"
    )
    network: str | None = option(
        None,
        "the pair of networks, such as dcgan, sngan, stylegan2 or r3gan (default: by the data)",
    )
    width: int | None = option(None, "hidden units, or channels at the finest scale", ge=2, le=8192)
    latent_dim: int | None = option(None, "the width of the generator's input", ge=0, le=65536)
    batch_size: int | None = option(None, "samples in a batch, on each device", ge=2, le=2**20)
    augment: float | None = option(
        None, "a fixed strength of image augmentation, 0 for none (default: adaptive)", ge=0, le=0.8
    )
    pull: float | None = option(
        None, "weight of the pull toward the images' pretrained features, 0 for none", ge=0
    )
    pull_after: int | None = option(None, "the step at which the pull begins", ge=0)
    pull_encoder: str | None = option(
        None, "the network that it uses: a timm name, a folder, or none (default: resnet18)"
    )
    init_from: str | None = option(None, "start a new run from the weights of this one")
    device: str = option("auto", "cpu, cuda, cuda:1, mps or auto")
    devices: int = option(1, "processes to train on, with DDP", ge=1)
    precision: Literal["float32", "bf16"] | None = option(
        None, "default: bf16 for images, where the hardware has it natively"
    )
    checkpoint_seconds: float = option(60.0, "time between checkpoints", ge=0)
    snapshots: bool = option(False, "keep every checkpoint, and not only the last")
    snapshot_every: int | None = option(None, "keep a checkpoint at every so many steps", ge=1)


@dataclass(frozen=True, kw_only=True)
class MonitorOptions:
    monitor: bool = option(True, "take readings on held-out data, and write the report")
    probe_every: int | None = option(None, "steps between readings (default: a tenth)", ge=1)
    patience: int | None = option(
        None, "stop after so many readings with no gain; 0 never stops", ge=0
    )
    held_out: float | str | None = option(
        None, "the share of the data to hold out, or a path to separate data"
    )
    held_out_label: str | None = option(None, "the classes of that separate data, as for label")
    held_out_given: str | None = option(None, "the condition of that separate data")
    encoder: str | None = option(
        None, "the pretrained network that images are read in: a timm name, a folder, or none"
    )
    yardsticks: tuple[str, ...] = option((), "distances to log too: fid, kid, dinov2, frechet")


@dataclass(frozen=True, kw_only=True)
class Imports:
    """Your own code, by import path. `objective` may be such a path too."""

    generator: str | None = option(None, "a class or function that makes it, as module:Name")
    generator_args: Mapping[str, Any] | None = option(None, "its keywords, such as '{hidden: 64}'")
    discriminator: str | None = option(None, "a class or function that makes it, as module:Name")
    discriminator_args: Mapping[str, Any] | None = option(None, "its keywords")
    model: str | None = option(None, "a subclass of GAN, as module:Name")
    model_args: Mapping[str, Any] | None = option(None, "further keywords for it")
    objective_args: Mapping[str, Any] | None = option(
        None, "keywords for an objective that is named as module:Name"
    )


@dataclass(frozen=True, kw_only=True)
class Settings(ReadOptions, Imports, Recipe, MonitorOptions, RunOptions):
    """All that `train` was told or chose. A run's `settings.json` holds the same."""

    def __post_init__(self) -> None:
        if self.steps and self.minutes:
            raise InputError("give steps or minutes, not both")
        for name in ("patience", "yardsticks"):
            if getattr(self, name) and not self.monitor:
                raise InputError(f"{name} needs the monitor's readings; drop one of the two")

    def part[T](self, cls: type[T]) -> T:
        """The settings of one of the groups that this class joins."""
        return cls(**{f.name: getattr(self, f.name) for f in dataclasses.fields(cls)})  # type: ignore[arg-type]


def resumed(saved: Settings, asked: Mapping[str, Any]) -> Settings:
    """The saved settings with any larger budget. A change to what the run learns is refused."""
    budget = {name: asked[name] for name in ("steps", "minutes") if name in asked}
    free = (*FREE, *_PATHS, "generator", "discriminator", "model")
    for name, value in asked.items():
        old = getattr(saved, name)
        grown = name in budget and value >= (old or 0)
        if value != old and str(value) != str(old) and name not in free and not grown:
            raise InputError(
                f"cannot resume with {name}={value}, since the run has {name}={old}; only the "
                "budget may grow (init_from starts a new run from its weights)"
            )
    changes = {name: asked[name] for name in free if name in asked}
    if budget:
        changes |= {"steps": None, "minutes": None} | budget
    return dataclasses.replace(saved, **changes)
