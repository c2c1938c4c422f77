"""Look at a module without changing it."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import nn


@contextmanager
def evaluating(module: nn.Module) -> Iterator[None]:
    """Evaluation mode with no gradients. Each layer gets its own mode back afterwards."""
    training = [layer for layer in module.modules() if layer.training]
    if training:
        module.eval()
    try:
        with torch.no_grad():
            yield
    finally:
        for layer in training:
            layer.training = True
