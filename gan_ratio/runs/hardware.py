"""Which device and precision to use, and this process's place among the ranks."""

import os
from datetime import timedelta
from typing import Any

import torch

from gan_ratio.errors import InputError


def find_device(name: str = "auto") -> torch.device:
    found = torch.accelerator.current_accelerator() if torch.accelerator.is_available() else None
    if name == "auto":
        return found or torch.device("cpu")
    try:
        device = torch.device("cuda" if name == "gpu" else name)
    except RuntimeError:
        raise InputError(f"unknown device {name!r}; give cpu, cuda, cuda:1, mps or auto") from None
    count = torch.accelerator.device_count() if found and found.type == device.type else 0
    if device.type != "cpu" and (device.index or 0) >= count:
        raise InputError(f"there is no device {name} here; use device=auto")
    return device


def has_bf16(device: torch.device) -> bool:
    """Natively. Emulated bf16 is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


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
