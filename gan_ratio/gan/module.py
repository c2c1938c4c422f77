"""The GAN as a LightningModule: the two losses, and the update that lowers them."""

from typing import Any

import torch
from lightning_utilities import apply_to_collection
from torch import Tensor

from gan_ratio.core.errors import InputError
from gan_ratio.core.modes import evaluating
from gan_ratio.core.randomness import derive, seeded
from gan_ratio.gan.base import BaseGAN
from gan_ratio.gan.fitting import Fitting
from gan_ratio.gan.implied import loss_tags, outputs_of
from gan_ratio.gan.logits import over_patches, refuse_sigmoid
from gan_ratio.gan.penalties import gradient_penalties, natural_gamma
from gan_ratio.gan.players import Losses
from gan_ratio.gan.step import Step
from gan_ratio.gan.turns import Turns, check_shapes


class GAN(BaseGAN):
    """Trains `generator(z) -> x` against `discriminator(x) -> logits`.

    One step of the Trainer is one generator update. Samples come from `averaged`. To change what
    is learned, override `discriminator_losses` or `generator_losses`. An override may take
    gradients of its own, so its network runs uncompiled unless `takes_gradients` is False.
    """

    takes_gradients = True

    def discriminator_losses(self, step: Step) -> Losses:
        """Named scalars. Their sum trains the discriminator, and each is logged as loss/<name>."""
        loss = over_patches(self.objective.discriminator_loss, step.d_real, step.d_fake)
        losses = {"discriminator": loss} | gradient_penalties(step)
        for name, term in self.terms.items():
            if (loss := term.discriminator_loss(step)) is not None:  # type: ignore[operator]
                losses[name] = loss
        return losses

    def generator_losses(self, step: Step) -> Losses:
        """Named scalars. Their sum trains the generator, and each is logged as loss/<name>."""
        d_real = step.d_real if self.objective.relative else None
        losses = {"generator": over_patches(self.objective.generator_loss, step.d_fake, d_real)}
        if self.generator_penalty:
            losses["generator_penalty"] = self.generator_penalty(step.z, step.fake)
        for name, term in self.terms.items():
            if (loss := term.generator_loss(step)) is not None:  # type: ignore[operator]
                losses[name] = loss
        return losses

    def _update(self, batches: list[Any], fitting: Fitting) -> dict[str, Tensor]:
        """The discriminator's turn; then, once in `d_steps`, the generator's and its average."""
        players, turns = fitting.players, fitting.turns
        generator_turn = self.d_updates % self.recipe.d_steps == 0
        # One pass of the generator serves both turns, unless its graph is too big or goes stale.
        reuse = generator_turn and len(batches) == 1 and players.generator_is_apart
        steps = [turns.draw(batch, graph=reuse) for batch in batches]

        of_d, of_g = players.step_discriminator(turns.discriminator_losses, steps), {}
        if generator_turn:
            of_g = players.step_generator(turns.generator_losses, steps)
            fitting.average.update(self.d_updates // self.recipe.d_steps)
            fitting.rates.after_step()
        return outputs_of(turns.logits, of_d, of_g)

    def training_step(self, batch: Any, batch_idx: int) -> dict[str, Tensor]:
        """Returns logits and losses, with "loss_g" among them if the generator was updated."""
        if (fitting := self.fitting) is None:
            raise InputError("your configure_callbacks must include super().configure_callbacks()")
        if self.default_r1_r2 is None:
            gamma = natural_gamma(self.unpack(batch)[0])
            self.default_r1_r2 = self.trainer.strategy.broadcast(gamma)
        if self.classes:
            self.count_classes(self.unpack(batch)[1])  # type: ignore[arg-type]
        if not (batches := fitting.gather(batch, batch_idx)):
            return {}
        if self.recipe.cuda_graphs:
            torch.compiler.cudagraph_mark_step_begin()
        fitting.rates.before_update()
        self.d_updates += 1
        # Noise is a function of (seed, rank, step): ranks differ, and a resumed run repeats it.
        with seeded(fitting.seed + self.d_updates, self.device):
            outputs = self._update(batches, fitting)
        fitting.rates.after_batch(batch_idx)
        return outputs

    def validation_step(self, batch: Any, batch_idx: int, dataloader_idx: int = 0) -> None:
        """Logs each term as val/<name>, with no augmentation and no gradient penalties."""
        seed = derive(self.seed, "validation", self.global_rank, batch_idx)
        turns = Turns(self, training=False)
        # A user's term may take gradients, which no tensor made in inference mode allows.
        with torch.inference_mode(False), torch.enable_grad(), seeded(seed, self.device):
            step = turns.draw(apply_to_collection(batch, Tensor, torch.clone))
            outputs = outputs_of({}, turns.discriminator_losses(step), turns.generator_losses(step))
        logged = {f"val/{tag}": outputs[key].detach() for key, tag in loss_tags(outputs).items()}
        self.log_dict(logged, batch_size=len(step.real), sync_dist=True)
        if not dataloader_idx and self.trainer.state.fn == "fit":
            # Or Lightning would draw them against its count of batches, on a second axis.
            at = float(self.global_step)
            self.log(
                "step", at, reduce_fx="max", sync_dist=True, add_dataloader_idx=False, batch_size=1
            )

    def check(self, real: Tensor, *given: Tensor) -> None:
        """Raise now what the first step would, and change nothing."""
        try:
            with seeded(0), evaluating(self):
                check_shapes(self.generator(self.draw_latents(len(real)), *given), real)
                with torch.enable_grad():
                    d = self.logits(real.detach().requires_grad_(), *given[:1])
        except TypeError as error:
            calls = "g(z, c) and d(x, c), with the condition c" if given else "g(z) and d(x)"
            raise InputError(f"{error}; the networks are called as {calls}") from error
        if self.objective.takes_logits:
            refuse_sigmoid(d)

    def is_open(self, losses: str) -> bool:
        """Whether this method runs a user's code that may take gradients of its own."""
        overridden = getattr(type(self), losses) is not getattr(GAN, losses)
        by_terms = any(term.takes_gradients for term in self.terms.values())
        return (overridden and self.takes_gradients) or by_terms
