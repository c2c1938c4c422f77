"""Muon (Jordan et al. 2024) for a network's large weights, and Adam for the rest.

A weight's gradient is dominated by a few directions. Muon moves as far along each of the others,
by replacing the momentum U S V^T with U V^T. torch's own takes neither convolutions nor vectors.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from gan_ratio.core.adam import Adam

_MOMENTUM = 0.8
_SIZE = 0.4  # of an entry's step, in learning rates, which is about what Adam's comes to
_NARROWEST = 64  # rows or columns; last layers and class codes have fewer
_QUINTIC = (3.4445, -4.775, 2.0315)  # lifts small singular values to between 0.7 and 1.2


class Muon(Adam):
    """`betas` are for the weights that Adam takes."""

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = closure() if closure else None
        taken = []
        for group in self.param_groups:
            for w in group["params"]:
                if w.grad is not None and w.ndim > 1 and min(len(w), w[0].numel()) >= _NARROWEST:
                    self._move(w, w.grad, group["lr"])
                    taken.append((w, w.grad))
                    w.grad = None  # so that Adam passes over it
        super().step()
        for w, gradient in taken:
            w.grad = gradient
        return loss

    @torch.no_grad()
    def _move(self, w: Tensor, gradient: Tensor, lr: float) -> None:
        if not (state := self.state[w]):  # Adam's loading looks for a step
            state.update(step=w.new_zeros(()), momentum=torch.zeros_like(w))
        momentum = state["momentum"].lerp_(gradient, 1 - _MOMENTUM)
        # With the channels last, which for such weights needs no copy.
        ahead = gradient.lerp(momentum, _MOMENTUM).float().movedim(1, -1)
        with torch.autocast(w.device.type, enabled=False):
            update = orthogonalised(ahead.flatten(1))
        size = lr * _SIZE * max(update.shape) ** 0.5
        w.movedim(1, -1).sub_(update.reshape(ahead.shape).to(w.dtype), alpha=size)


def orthogonalised(x: Tensor) -> Tensor:
    """Roughly U V^T, for a matrix U S V^T, by four Newton-Schulz steps.

    Each step multiplies x by a polynomial of x x^T, so they are all taken on that smaller matrix.
    That needs float32: in bf16 its eigenvalues can fall below 0, and then grow.
    """
    if x.shape[0] > x.shape[1]:
        return orthogonalised(x.T).T
    x = x / (x.norm() + 1e-12)
    gram = x @ x.T
    product = factor = _polynomial(gram)
    for _ in range(3):
        gram = factor @ gram @ factor
        factor = _polynomial(gram)
        product = factor @ product
    return product @ x


def _polynomial(gram: Tensor) -> Tensor:
    a, b, c = _QUINTIC
    factor = torch.addmm(gram, gram, gram, beta=b, alpha=c)
    factor.diagonal().add_(a)
    return factor
