"""What a discriminator may return: a logit a sample, a map of patch logits, or a list of these."""

from collections.abc import Callable
from typing import Any

from torch import Tensor, nn
from torch.nn.utils.parametrize import type_before_parametrizations

from gan_ratio.core.errors import InputError

Logits = Any  # Tensor | list[Tensor]; a user knows which, and should not have to prove it

_PER_SAMPLE = {
    *(nn.Sequential, nn.Identity, nn.Flatten, nn.Unflatten, nn.Linear, nn.Conv1d, nn.Conv2d),
    *(nn.ConvTranspose2d, nn.Upsample, nn.AvgPool2d, nn.MaxPool2d, nn.AdaptiveAvgPool2d),
    *(nn.ReLU, nn.LeakyReLU, nn.SiLU, nn.GELU, nn.ELU, nn.Softplus, nn.Tanh, nn.Sigmoid),
    *(nn.Dropout, nn.Dropout2d, nn.LayerNorm),
}
# The autograd nodes that leave a probability a probability.
_RESHAPES = (
    *("View", "UnsafeView", "Reshape", "Squeeze", "Unsqueeze", "Select", "Slice", "Split", "Mean"),
    *("ToCopy", "Clone", "Permute", "Transpose", "Cat", "Stack", "Clamp", "Alias"),
)


def as_logits(output: Any, n: int) -> Logits:
    """Checked and in float32, with one logit a sample as (N,)."""
    if isinstance(output, list | tuple) and output:
        return [_one_scale(each, n) for each in output]
    return _one_scale(output, n)


def _one_scale(d: Any, n: int) -> Tensor:
    if isinstance(d, Tensor):
        if d.numel() == n:
            return d.float() if d.ndim == 1 else d.float().reshape(-1)
        if d.ndim > 2 and len(d) == n and (d.ndim == 3 or d.shape[1] == 1):
            return d.float()
    found = f"shape {tuple(d.shape)}" if isinstance(d, Tensor) else f"a {type(d).__name__}"
    raise InputError(
        f"for {n} samples the discriminator returned {found}; it must return one logit for each, "
        "or a map of patch logits (N, 1, H, W), or a list of these"
    )


def scales(d: Logits) -> list[Tensor]:
    return d if isinstance(d, list) else [d]


def halves(d: Logits) -> tuple[Logits, Logits]:
    if isinstance(d, list):
        first, second = zip(*(each.chunk(2) for each in d), strict=True)
        return list(first), list(second)
    return d.chunk(2)


def is_whole(d: Logits) -> bool:
    """True if each sample has one logit. A patch's logit is no ratio of whole items."""
    return isinstance(d, Tensor) and d.ndim == 1


def pooled(d: Logits) -> Tensor:
    """(N,): each sample's mean over its patches, and then over the scales."""
    if is_whole(d):
        return d
    return sum(each.reshape(len(each), -1).mean(1) for each in scales(d)) / len(scales(d))  # type: ignore[return-value]


def over_patches(loss: Callable[..., Tensor], d: Logits, other: Logits | None) -> Tensor:
    """`loss(d, other)` with each patch as a sample, and each scale weighted alike."""
    if is_whole(d):
        return loss(d, other)
    others = [None] * len(scales(d)) if other is None else [o.flatten() for o in scales(other)]
    losses = [loss(each.flatten(), o) for each, o in zip(scales(d), others, strict=True)]
    return sum(losses) / len(losses)  # type: ignore[return-value]


def refuse_sigmoid(d: Logits) -> None:
    """By the autograd graph, which shows a call of `torch.sigmoid` as well as a layer."""
    for each in scales(d):
        node = each.grad_fn
        while node is not None and node.name().startswith(_RESHAPES):
            node = node.next_functions[0][0]
        if node is not None and node.name().startswith("SigmoidBackward"):
            raise InputError(
                "the discriminator ends in a sigmoid, but this objective takes logits; remove the "
                "sigmoid"
            )


def is_per_sample(discriminator: nn.Module) -> bool:
    """True if no logit depends on the rest of its batch, so that two batches can run as one."""
    return getattr(discriminator, "per_sample", _is_plain(discriminator))


def _is_plain(module: nn.Module) -> bool:
    """Only torch's own layers can be read in this way: a hook or a `forward` may do anything."""
    changed = module._forward_hooks or module._forward_pre_hooks or "forward" in vars(module)
    inside = module if isinstance(module, nn.Sequential) else ()
    known = type_before_parametrizations(module) in _PER_SAMPLE
    return known and not changed and all(map(_is_plain, inside))
