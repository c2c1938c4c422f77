"""Ways to run a network: with a condition, compiled, or so that it has a second derivative."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from lightning_utilities import apply_to_collection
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
    if not recipe.cuda_graphs:
        return torch.compile(network, dynamic=False)
    replay = torch.compile(network, dynamic=False, mode="reduce-overhead")
    # The next replay overwrites a graph's outputs, and logits are kept for several steps.
    return lambda *inputs: apply_to_collection(replay(*inputs), Tensor, torch.clone)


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
