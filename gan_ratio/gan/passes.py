"""Ways to run a network: with a condition, compiled, or so that it has a second derivative."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from gan_ratio.gan.recipe import Recipe


def arguments(x: Tensor, given: Tensor | None) -> tuple[Tensor, ...]:
    """An unconditional network takes one argument."""
    return (x,) if given is None else (x, given)


def compiled(network: nn.Module, recipe: Recipe) -> Callable:
    """A second way into the same weights. `network` stays eager, and keeps its keys."""
    if not (recipe.compile or recipe.cuda_graphs):
        return network
    return torch.compile(network, mode="reduce-overhead" if recipe.cuda_graphs else None)


@contextmanager
def twice_differentiable(network: nn.Module) -> Iterator[None]:
    """Attention's fused kernels and cuDNN's recurrent ones have no second derivative."""
    enabled = torch.backends.cudnn.enabled
    recurrent = enabled and any(isinstance(layer, nn.RNNBase) for layer in network.modules())
    try:
        if recurrent:  # not `cudnn.flags`, which resets all the flags that it is not given
            torch.backends.cudnn.enabled = False
        with sdpa_kernel(SDPBackend.MATH):
            yield
    finally:
        if recurrent:
            torch.backends.cudnn.enabled = True
