"""What the losses of one update are computed from."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from torch import Tensor

from gan_ratio.gan.logits import Logits, as_logits, halves
from gan_ratio.gan.passes import arguments

if TYPE_CHECKING:
    from gan_ratio.gan.module import GAN


class Shown(NamedTuple):
    """Items and their condition as the discriminator sees them: after any augmentation."""

    x: Tensor
    given: Tensor | None


@dataclass(eq=False)
class Step:
    """One batch in one network's turn. The other network's parameters are frozen meanwhile.

    Attributes:
        gan: the model.
        batch: what the loader gave, untouched.
        real, fake: the data and the generator's output, before any augmentation. In the
            discriminator's turn, `fake` is cut off from the generator.
        z: the latents behind `fake`.
        given: the condition or the class codes of both, or None.
        shown_real, shown_fake: what the discriminator is given.
        d_real, d_fake: its logits for them, computed when first asked for.
        training: False in validation, where a term should leave its state alone.
    """

    gan: GAN
    batch: Any
    real: Tensor
    fake: Tensor
    z: Tensor
    given: Tensor | None
    shown_real: Shown
    shown_fake: Shown
    training: bool
    network: Callable  # the discriminator, or its compiled form
    graph: bool = False  # `fake` leads back to the generator
    together: bool = False  # one pass of the discriminator may take both sides

    @property
    def number(self) -> int:
        """How many generator updates came before this one."""
        return max(self.gan.d_updates - 1, 0) // self.gan.recipe.d_steps

    @cached_property
    def d_real(self) -> Logits:
        """Float32 logits: (N,), or a map of patches, or a list of these at several scales."""
        return self._both[0] if self.together else self._logits(*self.shown_real)

    @cached_property
    def d_fake(self) -> Logits:
        """Like `d_real`."""
        return self._both[1] if self.together else self._logits(*self.shown_fake)

    def discriminate(self, x: Tensor) -> Logits:
        """The logits of other items under this step's condition, with no augmentation."""
        return self.gan.logits(x, self.given)

    @cached_property
    def _both(self) -> tuple[Logits, Logits]:
        (real, of_real), (fake, of_fake) = self.shown_real, self.shown_fake
        given = None if of_real is None or of_fake is None else torch.cat([of_real, of_fake])
        return halves(self._logits(torch.cat([real, fake]), given))

    def _logits(self, x: Tensor, given: Tensor | None) -> Logits:
        return as_logits(self.network(*arguments(x, given)), len(x))
