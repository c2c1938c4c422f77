"""Random streams that depend on a seed and a purpose, and on nothing that ran before."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import torch

CPU = torch.device("cpu")


def derive(*keys: int | str) -> int:
    """A 31-bit seed for these keys."""
    return int.from_bytes(hashlib.blake2b(repr(keys).encode(), digest_size=4).digest()) >> 1


@contextmanager
def seeded(seed: int, device: torch.device = CPU) -> Iterator[None]:
    """Seed torch's global streams for the CPU and `device`, and put them back afterwards.

    The global streams, because dropout and noise layers take no generator. `torch.manual_seed`
    would be too slow to call at every step.
    """
    backend = None if device.type == "cpu" else torch.get_device_module(device)
    states = torch.get_rng_state(), backend and backend.get_rng_state(device)
    torch.default_generator.manual_seed(seed)
    if backend:
        with torch.cuda.device(device) if device.type == "cuda" else nullcontext():
            backend.manual_seed(seed)
    try:
        yield
    finally:
        torch.set_rng_state(states[0])
        if backend:
            backend.set_rng_state(states[1], device)
