"""The built-in networks by name, and which of them a task gets by default."""

import torch
from torch import Tensor

from gan_ratio.core.errors import InputError
from gan_ratio.core.options import unknown
from gan_ratio.gan.networks.anchored import ANCHORED
from gan_ratio.gan.networks.coded import or_given_numbers
from gan_ratio.gan.networks.conv import CONV, RESIDUAL, SMALL
from gan_ratio.gan.networks.dcgan import DCGAN
from gan_ratio.gan.networks.mlp import MLP
from gan_ratio.gan.networks.painter import PAINTER
from gan_ratio.gan.networks.r3gan import R3GAN
from gan_ratio.gan.networks.regression import REGRESSION
from gan_ratio.gan.networks.sngan import SNGAN
from gan_ratio.gan.networks.stylegan2 import STYLEGAN2
from gan_ratio.gan.networks.task import Network, Task
from gan_ratio.gan.networks.unet import UNET
from gan_ratio.gan.penalties import spacing

_CLUSTERED = 0.5  # of the spacing that normal noise would have

NETWORKS: dict[str, Network] = {
    "mlp": MLP,
    "anchored": ANCHORED,
    "conv": or_given_numbers(CONV),
    "residual": or_given_numbers(RESIDUAL),
    "painter": or_given_numbers(PAINTER),
    "regression": REGRESSION,
    "unet": UNET,
    "dcgan": DCGAN,
    "sngan": SNGAN,
    "stylegan2": STYLEGAN2,
    "r3gan": R3GAN,
}


def network_named(name: str, task: Task) -> Network:
    """The row of that name, if it suits the task."""
    if name not in NETWORKS:
        raise unknown("network", name, NETWORKS)
    if not NETWORKS[name].suits(task):
        raise InputError(
            f"network={name} does not suit this data, since it takes {NETWORKS[name].takes}; "
            "leave it out"
        )
    return NETWORKS[name]


def default_network(task: Task, batch: Tensor) -> str:
    """The name of the network for this task. `batch` is some of its rows, in network space."""
    if task.given_shape and not task.images:
        return "regression"
    if task.given_images:
        return "unet"
    if task.images:
        # On small grey images, conv's many cheap steps do better than the encoder's dear ones.
        if task.pulled and (task.shape[0] > 1 or max(task.shape[1:]) > SMALL):
            return "painter"
        return "conv" if max(task.shape[1:]) <= 64 else "residual"
    noise = torch.randn(batch.shape, generator=torch.Generator().manual_seed(0))
    (d,), clustered = task.shape, spacing(batch) < _CLUSTERED * spacing(noise)
    return "anchored" if not task.from_noise and (d <= 3 or (clustered and d <= 32)) else "mlp"
