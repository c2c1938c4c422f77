"""The GAN as a LightningModule: the two losses, and the update that lowers them."""

from collections.abc import Iterator
from contextlib import nullcontext
from typing import Any

import torch
from lightning_utilities import apply_to_collection
from torch import Tensor

from gan_ratio.core.errors import InputError
from gan_ratio.core.modes import evaluating
from gan_ratio.core.randomness import derive, seeded
from gan_ratio.gan.augment import alike
from gan_ratio.gan.fitting import Fitting
from gan_ratio.gan.logits import is_whole, over_patches, pooled, refuse_sigmoid
from gan_ratio.gan.pair import Pair
from gan_ratio.gan.passes import arguments, twice_differentiable
from gan_ratio.gan.penalties import natural_gamma, squared_gradients, wgan_penalty
from gan_ratio.gan.players import Losses, named, total
from gan_ratio.gan.step import Shown, Step


class GAN(Pair):
    """Trains `generator(z) -> x` against `discriminator(x) -> logits`.

    One step of the Trainer is one generator update. Samples come from `averaged`. To change what
    is learned, override `discriminator_losses` or `generator_losses`.
    """

    def discriminator_losses(self, step: Step) -> Losses:
        """Named scalars. Their sum trains the discriminator, and each is logged as loss/<name>."""
        loss = over_patches(self.objective.discriminator_loss, step.d_real, step.d_fake)
        losses = {"discriminator": loss} | self._gradient_penalties(step)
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
        self.d_updates += 1
        players, count, logits = fitting.players, len(batches), {}  # type: ignore[var-annotated]
        generator_turn = self.d_updates % self.recipe.d_steps == 0
        # One pass of the generator serves both turns, unless its graph is too big or goes stale.
        reuse = generator_turn and count == 1 and not players.share_weights
        with torch.set_grad_enabled(reuse):
            steps = [self._draw(batch) for batch in batches]

        of_d = players.step_discriminator(self._judge(steps, logits), count)
        if not generator_turn:
            return logits | self._outputs(of_d, {})

        again = steps if reuse else (self._draw(step.batch, step.z) for step in steps)
        of_g = players.step_generator(map(self.generator_losses, again), count)
        fitting.average.update(self.d_updates // self.recipe.d_steps)
        fitting.rates.after_step()
        return logits | self._outputs(of_d, of_g)

    def training_step(self, batch: Any, batch_idx: int) -> dict[str, Tensor]:
        """Returns logits and losses, with "loss_g" among them if the generator was updated."""
        if (fitting := self.fitting) is None:
            raise InputError("your configure_callbacks must include super().configure_callbacks()")
        if not (batches := fitting.gather(batch, batch_idx)):
            return {}
        if self.gamma is None:
            self.gamma = self.trainer.strategy.broadcast(natural_gamma(self.unpack(batch)[0]))
        for each in batches if self.classes else ():
            self.count_classes(self.unpack(each)[1])  # type: ignore[arg-type]
        if self.recipe.cuda_graphs:
            torch.compiler.cudagraph_mark_step_begin()
        fitting.rates.before_update()
        # Noise is a function of (seed, rank, step): ranks differ, and a resumed run repeats it.
        with seeded(fitting.seed + self.d_updates + 1, self.device):
            return self._update(batches, fitting)

    def validation_step(self, batch: Any, batch_idx: int, dataloader_idx: int = 0) -> None:
        """Logs each term as val/<name>. The gradient penalties are left out."""
        seed = derive(self.seed, "validation", self.global_rank, batch_idx)
        # A user's term may take gradients, which no tensor made in inference mode allows.
        with torch.inference_mode(False), torch.enable_grad(), seeded(seed, self.device):
            step = self._draw(_copied(batch))
            (of_d,) = self._judge([step], {})
            of_g = self.generator_losses(step)
        outputs = self._outputs(named(of_d, self.device), named(of_g, self.device))
        logged = {"val/discriminator": outputs["loss_d"], "val/generator": outputs["loss_g"]}
        logged |= {f"val/{k[5:]}": v for k, v in outputs.items() if k.startswith("loss/")}
        logged = {tag: value.detach() for tag, value in logged.items()}
        self.log_dict(logged, batch_size=len(step.real), sync_dist=True)
        # Without this, Lightning would draw them against the count of batches.
        at = float(self.global_step)
        if self.loggers and not dataloader_idx and self.trainer.state.fn == "fit":
            self.log(
                "step", at, batch_size=1, reduce_fx="max", add_dataloader_idx=False, sync_dist=True
            )

    def check(self, real: Tensor, *given: Tensor) -> None:
        """Raise now what the first step would, and change nothing."""
        with seeded(0), evaluating(self):
            _check_shapes(self.generator(self.draw_latents(len(real)), *given), real)
            with torch.enable_grad():
                d = self.logits(real.detach().requires_grad_(), *given)
        if self.objective.takes_logits:
            refuse_sigmoid(d)

    def _draw(self, batch: Any, z: Tensor | None = None) -> Step:
        """The step as the generator's turn has it."""
        real, given = self.unpack(batch)
        z = self.draw_latents(len(real)) if z is None else z
        takes_gradients = self._is_open("generator_losses") or bool(self.generator_penalty)
        if takes_gradients and z.is_floating_point():
            z.requires_grad_()
        fitting = self.fitting if self.training and not takes_gradients else None
        with twice_differentiable(self.generator) if takes_gradients else nullcontext():
            fake = (fitting.generator if fitting else self.generator)(*arguments(z, given))
        _check_shapes(fake, real)
        shown = self._shown(real, given), self._shown(fake, given)
        return Step(self, batch, real, fake, z, given, *shown, eager=not fitting)

    def _shown(self, x: Tensor, given: Tensor | None) -> Shown:
        if self.augment and self.training:
            return Shown(*alike(self.augment, x, given))
        return Shown(x, given)

    def _judge(self, steps: list[Step], logits: dict[str, Tensor]) -> Iterator[Losses]:
        """The discriminator's losses for each step. The last one's logits are put in `logits`."""
        is_open, fitting = self._is_open("discriminator_losses"), self.fitting
        penalised = is_open or any(self._r1_and_r2())
        first = fitting is not None and self.training and not fitting.checked
        together = fitting is not None and fitting.per_sample
        eager = penalised or first or not self.training
        for drawn in steps:
            real, fake, given = drawn.real, drawn.fake.detach(), drawn.given
            if is_open:  # augmented afresh, so that the logits can be differentiated by the items
                real, fake = real.detach().requires_grad_(), fake.requires_grad_()
                shown = [self._shown(real, given), self._shown(fake, given)]
            else:
                sides = (drawn.shown_real, drawn.shown_fake)
                shown = [Shown(x.detach().requires_grad_(penalised), c) for x, c in sides]
            step = Step(self, drawn.batch, real, fake, drawn.z.detach(), given, *shown)  # type: ignore[arg-type]
            step.together, step.eager = together, eager
            twice = penalised or self.wgan_weight
            with twice_differentiable(self.discriminator) if twice else nullcontext():
                losses = self.discriminator_losses(step)
            if "d_real" in vars(step) and "d_fake" in vars(step):  # a subclass may not use them
                if first and self.objective.takes_logits:
                    refuse_sigmoid(step.d_real)
                if is_whole(step.d_real):
                    logits["d_real"], logits["d_fake"] = step.d_real.detach(), step.d_fake.detach()
            if first:
                fitting.checked = True  # type: ignore[union-attr]
            yield losses

    def _is_open(self, losses: str) -> bool:
        """Whether a user's code computes these losses, and so may take gradients of its own."""
        overridden = getattr(type(self), losses) is not getattr(GAN, losses)
        return overridden or any(term.takes_gradients for term in self.terms.values())

    def _r1_and_r2(self) -> tuple[float, float]:
        """Their weights at this update."""
        recipe, gamma = self.recipe, self.gamma or 0.0
        if (self.d_updates - 1) % recipe.lazy or not self.training:
            return 0.0, 0.0
        r1, r2 = (gamma if weight is None else weight for weight in (recipe.r1, recipe.r2))
        return recipe.lazy * r1, recipe.lazy * r2

    def _gradient_penalties(self, step: Step) -> Losses:
        (r1, r2), losses = self._r1_and_r2(), {}
        if r1 or r2:
            sides = {
                "r1": (r1, step.d_real, step.shown_real),
                "r2": (r2, step.d_fake, step.shown_fake),
            }
            due = {name: side for name, side in sides.items() if side[0]}
            weights, d, shown = zip(*due.values(), strict=True)
            squares = squared_gradients([pooled(each) for each in d], [each.x for each in shown])
            losses = {n: w / 2 * s.mean() for n, w, s in zip(due, weights, squares, strict=True)}
        if self.wgan_weight and self.training:
            (real, given), fake = step.shown_real, step.shown_fake.x
            gap = wgan_penalty(lambda x: pooled(self.logits(x, given)), real, fake)
            losses["gradient_penalty"] = self.wgan_weight * gap
        return losses

    def _outputs(self, of_d: Losses, of_g: Losses) -> dict[str, Tensor]:
        """loss_d and loss_g are the objective's own terms, or the sums if a subclass has none."""
        self.generator_names.update(of_g)
        outputs = {"loss_d": of_d.pop("discriminator") if "discriminator" in of_d else total(of_d)}
        if of_g:
            outputs["loss_g"] = of_g.pop("generator") if "generator" in of_g else total(of_g)
        for name, loss in of_d.items():
            shared = name in self.generator_names
            outputs[f"loss/{name}_discriminator" if shared else f"loss/{name}"] = loss
        return outputs | {f"loss/{name}": loss for name, loss in of_g.items()}


def _copied(batch: Any) -> Any:
    return apply_to_collection(batch, Tensor, torch.clone)


def _check_shapes(generated: Tensor, real: Tensor) -> None:
    if generated.shape != real.shape:
        raise InputError(
            f"the generator made a batch of shape {tuple(generated.shape)}, but the data's is "
            f"{tuple(real.shape)}; they must match"
        )
