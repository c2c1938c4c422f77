"""Which device to work on, and what it can do."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from gan_ratio.core.errors import InputError, TrainingError

ACCELERATORS = ["cuda", "mps"]  # those that both torch and Lightning's Trainer know by name
_NO_MEMORY = ("can't allocate memory", "not enough memory", "out of memory", "bad_alloc")


def find_device(name: str | torch.device = "auto") -> torch.device:
    if name == "auto":
        return torch.device(next((kind for kind in ACCELERATORS if _count(kind)), "cpu"))
    try:
        device = torch.device("cuda" if name == "gpu" else name)
    except RuntimeError:
        raise InputError(f"unknown device {name!r}; give cpu, cuda, cuda:1, mps or auto") from None
    if device.type != "cpu" and (device.index or 0) >= _count(device.type):
        raise InputError(f"there is no device {name} here that can be used; give --device auto")
    return device


def _count(kind: str) -> int:
    usable = kind in ACCELERATORS and torch.get_device_module(kind).is_available()
    return torch.get_device_module(kind).device_count() if usable else 0


def has_bf16(device: torch.device) -> bool:
    """Natively. Emulated bf16 is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


@contextmanager
def memory_advice(advice: str) -> Iterator[None]:
    """Running out of memory, on any device, becomes one line that says what to lower."""
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        # Only CUDA's allocator raises an error of its own type.
        typed = isinstance(error, MemoryError | torch.OutOfMemoryError)
        if isinstance(error, TrainingError) or not (
            typed or any(w in str(error) for w in _NO_MEMORY)
        ):
            raise
        raise TrainingError(f"ran out of memory; {advice}") from error
