"""Which device to work on, and what it can do."""

import torch

from gan_ratio.core.errors import InputError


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
