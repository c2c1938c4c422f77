"""Every setting of `train`. Each is a keyword, a flag and a key in a config file."""

import dataclasses
import json
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypeVar

from gan_ratio.core.errors import InputError
from gan_ratio.core.options import build, option
from gan_ratio.data.options import ReadOptions
from gan_ratio.gan.recipe import Recipe

T = TypeVar("T")
DEFAULT_STEPS = 10_000
# These say where and how safely a run works, not what it learns, so they may change on resuming.
FREE = ("device", "checkpoint_seconds", "snapshots")


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    steps: int | None = option(None, f"generator updates (default: {DEFAULT_STEPS})", ge=1)
    minutes: float | None = option(None, "train for this long instead, readings included", gt=0)
    seed: int = option(0, "of the weights, the latents and the order of the data", ge=0, lt=2**63)
    monitor: bool = option(True, "take probe readings on held-out data")
    probe_every: int | None = option(None, "steps between readings (default: a tenth)", ge=1)
    patience: int | None = option(None, "stop after so many readings with no gain in JS", ge=1)
    held_out: float | str | None = option(
        None, "the share of the data to hold out, or a path to separate data"
    )
    batch_size: int | None = option(None, "samples in a batch, on each device", ge=2, le=2**20)
    network: Literal["mlp", "anchored", "conv", "residual"] | None = option(
        None, "the pair of networks"
    )
    width: int | None = option(None, "hidden units, or channels at the finest scale", ge=2, le=8192)
    latent_dim: int | None = option(None, "the width of the generator's input", ge=1, le=65536)
    augment: float | None = option(
        None, "a fixed strength of image augmentation, 0 for none (default: adaptive)", ge=0, le=0.8
    )
    init_from: str | None = option(None, "start a new run from the weights of this one")
    device: str = option("auto", "cpu, cuda, cuda:1, mps or auto")
    devices: int = option(1, "processes to train on, with DDP", ge=1)
    precision: Literal["float32", "bf16"] | None = option(
        None, "default: bf16 for images, where the hardware has it natively"
    )
    checkpoint_seconds: float = option(60.0, "time between checkpoints", ge=0)
    snapshots: bool = option(False, "keep every checkpoint, and not only the last")


@dataclass(frozen=True, kw_only=True)
class Settings(ReadOptions, Recipe, RunOptions):
    def __post_init__(self) -> None:
        if self.steps and self.minutes:
            raise InputError("give steps or minutes, not both")
        if self.patience and not self.monitor:
            raise InputError("patience needs the monitor's readings; drop one of the two settings")

    def part(self, cls: type[T]) -> T:
        return cls(**{f.name: getattr(self, f.name) for f in dataclasses.fields(cls)})  # type: ignore[arg-type]


def gather(config: str | Path | None, keywords: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that were given, checked. Keywords win over the config file."""
    given = _read_config(Path(config).expanduser()) if config else {}
    if {"steps", "minutes"} & {name for name, value in keywords.items() if value is not None}:
        given = {name: value for name, value in given.items() if name not in ("steps", "minutes")}
    given |= {name: str(v) if isinstance(v, Path) else v for name, v in keywords.items()}
    # Text from a flag, or a lone column name, becomes what the setting holds.
    for field in dataclasses.fields(Settings):
        if field.default == () and isinstance(given.get(field.name), str | int | float):
            given[field.name] = [str(given[field.name])]
    checked = build(Settings, given)
    return {name: getattr(checked, name) for name in given if given[name] is not None}


def _read_config(path: Path) -> dict[str, Any]:
    import yaml

    parsers: dict[str, Any] = {
        ".toml": lambda raw: tomllib.loads(raw.decode("utf-8-sig")),
        ".json": json.loads,
    }
    try:
        values = parsers.get(path.suffix.lower(), yaml.safe_load)(path.read_bytes())
    except OSError as error:
        raise InputError(f"cannot read the config {path}: {error.strerror}") from None
    except (ValueError, yaml.YAMLError) as error:
        raise InputError(
            f"the config {path} is not valid: {' '.join(str(error).split())}"
        ) from None
    if not isinstance(values, dict | None):
        raise InputError(f"the config {path} must hold settings by name, such as `steps: 2000`")
    return {str(name).replace("-", "_"): value for name, value in (values or {}).items()}


def resumed(saved: Settings, given: Mapping[str, Any]) -> Settings:
    """The saved settings with any larger budget. Any other change is refused."""
    budget = {name: given[name] for name in ("steps", "minutes") if name in given}
    for name, value in given.items():
        old = getattr(saved, name)
        grown = name in budget and value >= (old or 0)
        if str(value) != str(old) and name not in FREE and not grown:
            raise InputError(
                f"cannot resume with {name}={value}, since the run has {name}={old}; only the "
                "budget may grow (init_from starts a new run from its weights)"
            )
    changes = {name: given[name] for name in FREE if name in given}
    if budget:
        changes |= {"steps": None, "minutes": None} | budget
    return dataclasses.replace(saved, **changes)
