"""Prepares the `Step` of each network's turn, and asks the model for its losses."""

from contextlib import nullcontext
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from gan_ratio.core.errors import InputError
from gan_ratio.gan.augment import alike
from gan_ratio.gan.logits import is_per_sample, is_whole, refuse_sigmoid
from gan_ratio.gan.passes import arguments, compiled, twice_differentiable
from gan_ratio.gan.penalties import r1_and_r2
from gan_ratio.gan.players import Losses, as_losses
from gan_ratio.gan.step import Shown, Step

if TYPE_CHECKING:
    from gan_ratio.gan.module import GAN


class Turns:
    """A pass that may be differentiated twice runs eagerly, on kernels that allow it."""

    def __init__(self, gan: GAN, training: bool = True) -> None:
        self.gan, self.training = gan, training
        self.open_d = gan.is_open("discriminator_losses")
        self.open_g = gan.is_open("generator_losses") or bool(gan.generator_penalty)
        self.together = is_per_sample(gan.discriminator)
        self.generator, self.discriminator = (
            compiled(network, gan.recipe) if training else network
            for network in (gan.generator, gan.discriminator)
        )
        self.logits: dict[str, Tensor] = {}  # of the last batch, if they imply a reading
        self._checked = False

    def draw(self, batch: Any, z: Tensor | None = None, graph: bool = True) -> Step:
        """The generator's step. Without `graph` it only serves to make the discriminator's."""
        gan = self.gan
        real, given = gan.unpack(batch)
        z = gan.draw_latents(len(real)) if z is None else z
        networks = (self.generator, self.discriminator)
        if self.open_g:
            z, networks = (
                z.requires_grad_(z.is_floating_point()),
                (gan.generator, gan.discriminator),
            )
        with torch.set_grad_enabled(graph), self._kernels(self.open_g):
            fake = networks[0](*arguments(z, given))
            check_shapes(fake, real)
            shown = self._shown(real, given), self._shown(fake, given)
        return Step(gan, batch, real, fake, z, given, *shown, self.training, networks[1], graph)

    def generator_losses(self, step: Step) -> Losses:
        step = step if step.graph else self.draw(step.batch, step.z)
        with self._kernels(self.open_g):
            return as_losses(self.gan.generator_losses(step), step.real.device)

    def discriminator_losses(self, drawn: Step) -> Losses:
        gan, real, fake, given = self.gan, drawn.real, drawn.fake.detach(), drawn.given
        twice = self.open_d or any(r1_and_r2(drawn))
        if self.open_d:  # augmented afresh, so that the logits can be differentiated by the items
            real, fake = real.detach().requires_grad_(), fake.requires_grad_()
            shown = self._shown(real, given), self._shown(fake, given)
        else:
            shown = _cut_off(drawn.shown_real, twice), _cut_off(drawn.shown_fake, twice)
        network = gan.discriminator if twice or not self._checked else self.discriminator
        step = Step(
            gan, drawn.batch, real, fake, drawn.z.detach(), given, *shown, self.training, network
        )
        step.together = self.together
        with self._kernels(twice or bool(gan.wgan_weight)):
            losses = as_losses(gan.discriminator_losses(step), real.device)
        self.logits = {}
        if "d_real" in vars(step) and "d_fake" in vars(step):  # a subclass may not use them
            if not self._checked and gan.objective.takes_logits:
                refuse_sigmoid(step.d_real)
            if is_whole(step.d_real):
                self.logits = {"d_real": step.d_real.detach(), "d_fake": step.d_fake.detach()}
        self._checked = True
        return losses

    def _shown(self, x: Tensor, given: Tensor | None) -> Shown:
        if self.gan.augment and self.training:
            return Shown(*alike(self.gan.augment, x, given))
        return Shown(x, given)

    def _kernels(self, twice: bool) -> Any:
        return twice_differentiable(self.gan) if twice else nullcontext()


def _cut_off(shown: Shown, requires_grad: bool) -> Shown:
    return Shown(shown.x.detach().requires_grad_(requires_grad), shown.given)


def check_shapes(generated: Tensor, real: Tensor) -> None:
    if not isinstance(generated, Tensor):
        raise InputError(f"the generator must return a tensor, not a {type(generated).__name__}")
    if generated.shape != real.shape:
        raise InputError(
            f"the generator made a batch of shape {tuple(generated.shape)}, but the data's is "
            f"{tuple(real.shape)}; they must match"
        )
