"""Networks and settings chosen from the data."""

from dataclasses import replace
from typing import Any

import torch
from torch import nn

from gan_ratio.core.devices import has_bf16
from gan_ratio.core.errors import InputError
from gan_ratio.data.base import Encoding
from gan_ratio.gan.networks.anchored import anchored_pair
from gan_ratio.gan.networks.conv import SMALL, conv_pair
from gan_ratio.gan.networks.mlp import mlp_pair
from gan_ratio.gan.penalties import natural_gamma, spacing
from gan_ratio.runs.settings import DEFAULT_STEPS, Settings

_CLUSTERED = 0.5  # of the spacing that normal noise would have
_AUGMENT_BELOW = 20_000  # images


def with_defaults(
    settings: Settings,
    encoding: Encoding,
    batch: torch.Tensor,
    rows: int,
    device: torch.device,
    own: list[str],
) -> Settings:
    """Fill in what was left open. `batch` is some of the training rows, in network space.

    `own` names the pieces that the user gave, to which what suits ours may not apply.
    """
    images, own_generator = encoding.kind == "image", "generator" in own
    if settings.network not in (None, "mlp", *(("conv", "residual") if images else ("anchored",))):
        raise InputError(
            f"network={settings.network} does not suit this {encoding.kind} data; leave it out"
        )
    if settings.augment and not images:
        raise InputError("augment is for images, and this data is not; leave it out")
    network = settings.network or (
        "mlp" if own_generator and not images else _network(encoding, batch)
    )
    chosen = (
        _for_images(encoding, rows, device) if images else _for_vectors(encoding, network, rows)
    )
    chosen["network"] = network
    if images and network == "mlp":
        chosen |= {"width": 256, "lr_g": 1e-3}
    if own_generator:
        chosen |= {"lr_g": 1e-3, "lr_d": 1e-3, "settle_after": 5000}
    gamma = 0.0 if settings.objective == "wasserstein" else natural_gamma(batch, rows)
    chosen |= {"r1": gamma, "r2": gamma, "steps": None if settings.minutes else DEFAULT_STEPS}
    # For small layers the casts cost more than bf16 saves, and a user's code may not expect it.
    ours = not (own_generator or "discriminator" in own)
    chosen["precision"] = "bf16" if images and ours and has_bf16(device) else "float32"
    return replace(settings, **{k: v for k, v in chosen.items() if getattr(settings, k) is None})


def _network(encoding: Encoding, batch: torch.Tensor) -> str:
    if encoding.kind == "image":
        return "conv" if max(encoding.shape[1:]) <= 64 else "residual"
    noise = torch.randn(batch.shape, generator=torch.Generator().manual_seed(0))
    (d,), clustered = encoding.shape, spacing(batch) < _CLUSTERED * spacing(noise)
    return "anchored" if encoding.kind == "array" and (d <= 3 or (clustered and d <= 32)) else "mlp"


def _for_vectors(encoding: Encoding, network: str, rows: int) -> dict[str, Any]:
    (d,), table, anchored = encoding.shape, encoding.kind == "table", network == "anchored"
    return {
        "width": 64 if d <= 3 and anchored else 128 if d <= 40 else 256,
        "latent_dim": d + 2 if table else min(d + 2, 128),
        "batch_size": 256,
        "lr_g": 3e-4 if anchored else 1e-3,
        "lr_d": 3e-3,
        # A small table is nearly learned at the start, and a long run would learn it by heart.
        "settle_after": 500 if anchored else min(max(rows // 4, 20), 1000) if table else 1000,
        "augment": 0.0,
    }


def _for_images(encoding: Encoding, rows: int, device: torch.device) -> dict[str, Any]:
    side, cpu = max(encoding.shape[1:]), device.type == "cpu"
    return {
        "width": (32 if encoding.shape[0] == 1 or side > SMALL else 48) * (1 if cpu else 2),
        "latent_dim": 32 if encoding.shape[0] == 1 and side <= SMALL else 64,
        "batch_size": (32 if side <= SMALL else 16) * (1 if cpu else 2),
        "lr_g": 4e-3 if side <= SMALL else 2e-3,
        "lr_d": 1.5e-3 if side <= SMALL else 8e-4,
        "settle_after": 5000,
        "augment": None if rows < _AUGMENT_BELOW else 0.0,
    }


def default_networks(
    settings: Settings, encoding: Encoding, classes: int, rows: int, detail: float
) -> tuple[nn.Module, nn.Module]:
    """`detail` is the `spacing` of the training data."""
    sizes = (settings.latent_dim or 0, settings.width or 0, classes)
    if settings.network == "anchored":
        return anchored_pair(encoding.shape[0], *sizes, rows, detail)
    if settings.network == "mlp":
        return mlp_pair(encoding.shape, *sizes, from_noise=encoding.kind == "table")
    return conv_pair(encoding.shape, *sizes, residual=settings.network == "residual")
