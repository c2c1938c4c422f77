"""Quicker ways to run a user's networks, where their structure proves that the result is the same.

Only a `Sequential` of torch's own layers can be read in this way: any other `forward`, or a hook,
may do anything.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.parametrize import type_before_parametrizations as kind_of

_PER_SAMPLE = {
    *(nn.Sequential, nn.Identity, nn.Flatten, nn.Unflatten, nn.Linear, nn.Conv1d, nn.Conv2d),
    *(nn.ConvTranspose2d, nn.Upsample, nn.AvgPool2d, nn.MaxPool2d, nn.AdaptiveAvgPool2d),
    *(nn.ReLU, nn.LeakyReLU, nn.SiLU, nn.GELU, nn.ELU, nn.Softplus, nn.Tanh, nn.Sigmoid),
    *(nn.Dropout, nn.Dropout2d, nn.LayerNorm),
}
_ANY_LAYOUT = _PER_SAMPLE | {nn.BatchNorm1d, nn.BatchNorm2d}


def _made_of(module: nn.Module, kinds: set[type]) -> bool:
    hooks = (module._forward_hooks, module._forward_pre_hooks, module._backward_hooks)
    changed = any(hooks) or module._compiled_call_impl or "forward" in vars(module)
    inside = module if isinstance(module, nn.Sequential) else ()
    return kind_of(module) in kinds and not changed and all(_made_of(m, kinds) for m in inside)


def is_per_sample(discriminator: nn.Module) -> bool:
    """True if no logit depends on the rest of its batch, so that two batches can run as one."""
    return getattr(discriminator, "per_sample", _made_of(discriminator, _PER_SAMPLE))


def convolutional_blocks(module: nn.Module) -> list[nn.Module]:
    """The outermost blocks that `quickened` can take."""
    if type(module) is nn.Sequential and _made_of(module, _ANY_LAYOUT):
        return [module] * any(kind_of(layer) in _QUICK for layer in module.modules())
    return [block for child in module.children() for block in convolutional_blocks(child)]


@contextmanager
def quickened(blocks: list[nn.Module]) -> Iterator[None]:
    """No weight changes its name or layout, and no other code sees a channels-last map."""
    blocks = [block for block in blocks if _made_of(block, _ANY_LAYOUT)]  # hooks may come late
    for block in blocks:
        block.__class__ = _QuickBlock
    try:
        yield
    finally:
        for block in blocks:
            block.__class__ = nn.Sequential


class _QuickBlock(nn.Sequential):
    def forward(self, input: Tensor) -> Tensor:
        output = _through(self, input)
        return output.contiguous() if input.is_contiguous() else output


def _through(layer: nn.Module, x: Tensor) -> Tensor:
    if isinstance(layer, nn.Sequential):
        for inner in layer:
            x = _through(inner, x)
        return x
    if x.ndim != 4 or (quick := _QUICK.get(kind_of(layer))) is None:
        return layer(x)
    plain = layer.groups == 1 and layer.dilation == (1, 1) and layer.padding_mode == "zeros"
    plain = plain and layer.output_padding == (0, 0) and isinstance(layer.padding, tuple)
    if plain and (output := quick(layer, x)) is not None:
        return output
    return layer(x.contiguous(memory_format=torch.channels_last))


# With a 1x1 map or one channel on a side, a convolution is quicker as a matrix product.
def _convolve(layer: Any, x: Tensor) -> Tensor | None:
    if x.shape[2:] == layer.kernel_size and layer.padding == (0, 0):
        x, weight = (each.permute(0, 2, 3, 1).flatten(1) for each in (x, layer.weight))
        return F.linear(x, weight, layer.bias)[..., None, None]
    if layer.in_channels == x.shape[1] == 1:
        (rows, columns), (down, across) = layer.kernel_size, layer.stride
        top, left = layer.padding
        padded = F.pad(x[:, 0], (left, left, top, top))
        patches = padded.unfold(1, rows, down).unfold(2, columns, across).flatten(3)
        return F.linear(patches, layer.weight.flatten(1), layer.bias).permute(0, 3, 1, 2)
    return None


def _spread(layer: Any, x: Tensor) -> Tensor | None:
    if x.shape[2:] == (1, 1) and layer.padding == (0, 0):
        x = (x.flatten(1) @ layer.weight.flatten(1)).unflatten(1, (-1, *layer.kernel_size))
        x = x.contiguous(memory_format=torch.channels_last)
    elif layer.out_channels == 1:
        sides = zip(x.shape[2:], layer.stride, layer.padding, layer.kernel_size, strict=True)
        size = tuple((n - 1) * stride - 2 * pad + kernel for n, stride, pad, kernel in sides)
        patches = x.permute(0, 2, 3, 1).flatten(1, 2) @ layer.weight.flatten(1)
        x = F.fold(patches.mT, size, layer.kernel_size, 1, layer.padding, layer.stride)
    else:
        return None
    return x if layer.bias is None else x + layer.bias.to(x.dtype).view(-1, 1, 1)


_QUICK: dict[type, Callable[..., Tensor | None]] = {
    nn.Conv2d: _convolve,
    nn.ConvTranspose2d: _spread,
}
