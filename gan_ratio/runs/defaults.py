"""The settings that a user left open, chosen from the data and the device."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import torch

from gan_ratio.core.devices import has_bf16
from gan_ratio.core.errors import InputError
from gan_ratio.gan.module import GAN
from gan_ratio.gan.networks.registry import default_network, network_named
from gan_ratio.gan.networks.task import Task
from gan_ratio.gan.objectives import objective_named
from gan_ratio.gan.penalties import natural_gamma
from gan_ratio.gan.recipe import ADAM_SETTINGS
from gan_ratio.runs.pieces import Pieces
from gan_ratio.runs.settings import DEFAULT_STEPS, Settings


def with_defaults(
    settings: Settings,
    asked: Collection[str],
    task: Task,
    batch: torch.Tensor,
    device: torch.device,
    own: Pieces,
) -> Settings:
    """`asked` names the user's own choices. `batch` is some training rows, in network space."""
    if settings.augment and not task.images:
        raise InputError("augment is for images, and this data is not; leave it out")
    plain = "generator" in own and not (task.images or task.given_shape)
    network = settings.network or ("mlp" if plain else default_network(task, batch))
    row = network_named(network, task).defaults(task)
    if "generator" in own:  # what suits ours may not suit it
        row |= {"lr_g": 1e-3, "lr_d": 1e-3, "settle_after": 5000}
    configure = getattr(own.get("model", GAN), "configure_optimizers", None)
    unused = ADAM_SETTINGS if "optimizers" in own else ()
    if unused or configure is not GAN.configure_optimizers:  # which may bring schedulers
        row = {k: v for k, v in row.items() if k not in (*unused, "settle_after", "schedule")}
    name = settings.objective if "objective" in asked else row.get("objective", settings.objective)
    lipschitz = (own.get("objective") or objective_named(name)).lipschitz
    gamma = natural_gamma(batch, task.rows)
    # For small layers the casts cost more than bf16 saves, and a user's code may not expect it.
    ours = not own.keys() & {"generator", "discriminator"}
    chosen: dict[str, Any] = {
        "network": network,
        "r1": gamma,
        "r2": gamma,
        "steps": None if settings.minutes else DEFAULT_STEPS,
        "precision": "bf16" if task.images and ours and has_bf16(device) else "float32",
    }
    chosen |= row | ({"r1": 0.0, "r2": 0.0} if lipschitz else {})
    return replace(settings, **{name: value for name, value in chosen.items() if name not in asked})
