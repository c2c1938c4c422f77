"""Which device and precision to use, and this process's place among the ranks."""

import os
from datetime import timedelta
from typing import Any

import torch

from gan_ratio.core.errors import InputError


def under_torchrun() -> bool:
    return "TORCHELASTIC_RUN_ID" in os.environ


def rank() -> int:
    """Known from the launcher, before Lightning has joined the ranks."""
    return int(os.environ.get("RANK", os.environ.get("LOCAL_RANK", 0)))


def world_size(devices: int) -> int:
    return int(os.environ["WORLD_SIZE"]) if under_torchrun() else devices


def trainer_arguments(device: torch.device, world: int, precision: str | None) -> dict[str, Any]:
    from lightning_fabric.plugins.environments import LightningEnvironment, TorchElasticEnvironment
    from pytorch_lightning.strategies import DDPStrategy

    local = int(os.environ["LOCAL_WORLD_SIZE"]) if under_torchrun() else world
    if device.type != "cpu" and local > torch.accelerator.device_count():
        raise InputError(f"devices={local}, but there are only {torch.accelerator.device_count()}")
    # Named, or Lightning would take the layout of any Slurm or MPI job that it finds itself in.
    cluster = TorchElasticEnvironment() if under_torchrun() else LightningEnvironment()
    # Each update leaves one network unused, and ranks may wait long for rank 0's probe.
    ddp = DDPStrategy(find_unused_parameters=True, timeout=timedelta(days=1))
    return {
        "accelerator": device.type,
        "devices": [device.index]
        if device.type == "cuda" and device.index and world == 1
        else local,
        "num_nodes": world // local,
        "strategy": ddp if world > 1 else "auto",
        "precision": "bf16-mixed" if precision == "bf16" else "32-true",
        "plugins": [cluster],
    }
