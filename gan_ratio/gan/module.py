"""The GAN as a LightningModule."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, Self

import pytorch_lightning as pl
import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.optim import Optimizer

from gan_ratio.core.adam import Adam
from gan_ratio.core.errors import InputError
from gan_ratio.core.modes import evaluating
from gan_ratio.core.options import build
from gan_ratio.core.randomness import derive, seeded
from gan_ratio.gan.average import Average, frozen_copy
from gan_ratio.gan.implied import ImpliedReadings
from gan_ratio.gan.objectives import Objective, Wasserstein, objective_named
from gan_ratio.gan.penalties import add_spectral_norm, natural_gamma, squared_gradient, wgan_penalty
from gan_ratio.gan.recipe import Recipe, rate_factors
from gan_ratio.gan.shortcuts import convolutional_blocks, is_per_sample, quickened

Labels = tuple[Tensor, ...]  # (y,) for a conditional model, otherwise empty


class GAN(pl.LightningModule):
    """Trains `generator(z) -> x` against `discriminator(x) -> (N,) or (N, 1)`.

    One step of the Trainer is one generator update. Samples come from `averaged`.

    Args:
        latent_dim: the width of z.
        classes: if not 0, batches are `(x, y)` and both networks take y, of shape (N,), as well.
        objective: a name or an `Objective`.
        latents: `n -> z`, in place of standard normal noise.
        optimizers: `(generator, discriminator) -> (optimizer_g, optimizer_d)`, in place of Adam.
        generator_penalty: `(z, generated) -> scalar`, added to the generator's loss.
        augment: a differentiable `x -> x`, applied to all that the discriminator sees.
        seed: of the latents and the networks' own noise. By default it is drawn from torch.
        recipe: any field of `Recipe`.
    """

    class_counts: Tensor

    def __init__(
        self,
        generator: nn.Module,
        discriminator: nn.Module,
        latent_dim: int,
        *,
        classes: int = 0,
        objective: str | Objective = Recipe.objective,
        latents: Callable[[int], Tensor] | None = None,
        optimizers: Callable[[nn.Module, nn.Module], Iterable[Optimizer]] | None = None,
        generator_penalty: Callable[[Tensor, Tensor], Tensor] | None = None,
        augment: Callable[[Tensor], Tensor] | None = None,
        seed: int | None = None,
        **recipe: Any,
    ) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.recipe = build(Recipe, recipe)
        self.objective = objective_named(objective) if isinstance(objective, str) else objective
        self.generator, self.discriminator = generator, discriminator
        self.averaged = frozen_copy(generator)
        if self.recipe.spectral_norm:
            add_spectral_norm(discriminator)
        self.latent_dim, self.classes, self.latents = latent_dim, classes, latents
        self.make_optimizers, self.generator_penalty = optimizers, generator_penalty
        self.augment = augment
        self.seed = int(torch.randint(2**31, ()) if seed is None else seed)
        self.register_buffer("class_counts", torch.zeros(classes, dtype=torch.long))
        self.progress: Callable[[], float] | None = None  # share of the budget spent, if not steps
        self.d_updates = 0
        wasserstein = type(self.objective) is Wasserstein
        self.gamma = 0.0 if wasserstein else None  # the default R1 and R2, set by the first batch
        self.wgan_weight = _or(self.recipe.gradient_penalty, 10.0 * wasserstein)

    def training_step(self, batch: Any, batch_idx: int) -> dict[str, Tensor]:
        real, y = self._unpack(batch)
        self.d_updates += 1
        generator_turn = self.d_updates % self.recipe.d_steps == 0
        # Noise is a function of (seed, rank, step): ranks differ, and a resumed run repeats it.
        with seeded(self._first_seed + self.d_updates, real.device), quickened(self._blocks):
            z = self.draw_latents(len(real))
            if self.generator_penalty:
                z.requires_grad_()
            with torch.set_grad_enabled(generator_turn):
                generated = self.generator(z, *y)
                _check_shapes(generated, real)
                fake = generated
                if self.augment:
                    real, fake = self.augment(real), self.augment(generated)
            terms = self._discriminator_step(real, fake.detach(), y)
            if generator_turn:
                penalty = self.generator_penalty(z, generated) if self.generator_penalty else None
                terms["loss_g"] = self._generator_step(real, fake, y, penalty)
                self._average.update(self.d_updates // self.recipe.d_steps)
        return terms

    def _discriminator_step(self, real: Tensor, fake: Tensor, y: Labels) -> dict[str, Tensor]:
        r1, r2 = _or(self.recipe.r1, self.gamma), _or(self.recipe.r2, self.gamma)
        penalise = bool(r1 or r2) and (self.d_updates - 1) % self.recipe.lazy == 0
        x = torch.cat([real, fake]).requires_grad_(penalise)
        # Attention's fused kernels have no second derivative.
        with sdpa_kernel(SDPBackend.MATH) if penalise or self.wgan_weight else nullcontext():
            d = self._discriminate_both(x, y)
            d_real, d_fake = d.chunk(2)
            total = loss = self.objective.discriminator_loss(d_real, d_fake)
            if penalise:
                on_real, on_fake = squared_gradient(d, x).view(2, -1).mean(1)
                total = total + self.recipe.lazy * (r1 * on_real + r2 * on_fake) / 2
            if self.wgan_weight:
                gap = wgan_penalty(lambda x: self.discriminate(x, *y), real, fake)
                total = total + self.wgan_weight * gap
        self.manual_backward(total)
        # The raw optimiser, so that `global_step` counts generator updates alone.
        self._optimizer_d.step()
        _clear_gradients(self._weights_d)
        torch.clear_autocast_cache()  # it holds casts of the weights before the update
        return {"d_real": d_real.detach(), "d_fake": d_fake.detach(), "loss_d": loss.detach()}

    def _generator_step(
        self, real: Tensor, fake: Tensor, y: Labels, penalty: Tensor | None
    ) -> Tensor:
        with _frozen(self._weights_d):
            d_real = self.discriminate(real, *y) if self.objective.relative else None
            loss = self.objective.generator_loss(self.discriminate(fake, *y), d_real)
            self.manual_backward(loss if penalty is None else loss + penalty)
        self._optimizer_g.step()
        _clear_gradients(self._weights_g)
        return loss.detach()

    def discriminate(self, x: Tensor, *y: Tensor) -> Tensor:
        d = self.discriminator(x, *y)
        if d.numel() != len(x):
            raise InputError(
                f"the discriminator must return one logit for each sample, but for {len(x)} "
                f"samples it returned shape {tuple(d.shape)}"
            )
        return d.float().reshape(-1)

    def _discriminate_both(self, x: Tensor, y: Labels) -> Tensor:
        if self._per_sample:
            return self.discriminate(x, *(torch.cat([labels, labels]) for labels in y))
        # Batch statistics must not mix real and generated samples.
        return torch.cat([self.discriminate(half, *y) for half in x.chunk(2)])

    def _unpack(self, batch: Any) -> tuple[Tensor, Labels]:
        real, *rest = batch if isinstance(batch, list | tuple) else (batch,)
        if not isinstance(real, Tensor) or not real.is_floating_point():
            given = real.dtype if isinstance(real, Tensor) else type(real).__name__
            raise InputError(
                f"batches must be x, (x,) or (x, y) with x a float tensor, not {given}"
            )
        if self.gamma is None:
            self.gamma = self.trainer.strategy.broadcast(natural_gamma(real))
        if real.dtype == torch.float64:  # as NumPy makes it
            real = real.to(self._weights_d[0].dtype)
        if not self.classes:
            return real, ()
        if not rest:
            raise InputError(f"with classes={self.classes}, batches must be (x, y)")
        y = rest[0].long().reshape(-1)
        self.class_counts.index_add_(0, y, torch.ones_like(y))
        return real, (y,)

    def check(self, real: Tensor, *y: Tensor) -> None:
        """Raise now what the first step would, and change nothing."""
        with seeded(0), evaluating(self):
            _check_shapes(self.generator(self.draw_latents(len(real)), *y), real)
            self.discriminate(real, *y)

    def draw_latents(self, n: int) -> Tensor:
        if self.latents:
            return self.latents(n).to(self.device)
        return torch.randn(n, self.latent_dim, device=self.device, dtype=self.dtype)  # type: ignore[arg-type]

    def draw_labels(self, n: int) -> Tensor:
        """Classes, as often as they have come up in training."""
        return torch.multinomial(self.class_counts + 1e-9, n, replacement=True)

    def forward(self, z: Tensor, *y: Tensor) -> Tensor:
        return self.averaged(z, *y)

    @torch.no_grad()
    def sample(self, n: int, labels: Tensor | None = None) -> Tensor:
        """n samples from the averaged generator."""
        z = self.draw_latents(n)
        if not self.classes:
            return self(z)
        return self(z, self.draw_labels(n) if labels is None else labels.to(self.device))

    def configure_optimizers(self) -> list[Optimizer]:
        if self.make_optimizers:
            return list(self.make_optimizers(self.generator, self.discriminator))
        betas = (self.recipe.beta1, self.recipe.beta2)
        return [
            Adam(_trainable(network), _or(lr, 1e-3), betas)
            for network, lr in (
                (self.generator, self.recipe.lr_g),
                (self.discriminator, self.recipe.lr_d),
            )
        ]

    def configure_callbacks(self) -> list[pl.Callback]:
        return [ImpliedReadings(self.objective)]

    def on_fit_start(self) -> None:
        # The average is in evaluation mode on purpose. Any other count is still worth the warning.
        warnings.filterwarnings("ignore", f"Found {len(list(self.averaged.modules()))} module")
        if self.trainer.precision in ("16-mixed", "16-true"):
            raise InputError(
                "float16 is not supported, since its loss scaling breaks gradient penalties; "
                'use precision="bf16-mixed" or "32-true"'
            )

    def on_train_start(self) -> None:
        self._optimizer_g = self.optimizers()[0]  # type: ignore[index]
        self._optimizer_d = self.trainer.optimizers[1]
        self._weights_g, self._weights_d = (
            _trainable(self.generator),
            _trainable(self.discriminator),
        )
        self._average = Average(self.averaged, self.generator, self.recipe.average)
        self._first_seed = derive(self.seed, self.global_rank)
        self._per_sample = is_per_sample(self.discriminator)
        networks = (self.generator, self.discriminator) if self.device.type == "cpu" else ()
        self._blocks = [block for network in networks for block in convolutional_blocks(network)]

    def on_train_batch_start(self, batch: Any, batch_idx: int) -> None:
        if self.recipe.schedule == "constant":
            return
        factors = rate_factors(self.recipe, self.global_step, self._spent)
        for optimizer, factor in zip(self.trainer.optimizers, factors, strict=True):
            for group in optimizer.param_groups:
                group["lr"] = group.setdefault("initial_lr", group["lr"]) * factor

    def _spent(self) -> float:
        if self.progress:
            return self.progress()
        if self.trainer.max_steps > 0:
            return self.global_step / self.trainer.max_steps
        batches = self.trainer.estimated_stepping_batches
        if not 0 < batches < float("inf"):
            raise InputError(f"the {self.recipe.schedule} schedule needs an end; set max_steps")
        return self.trainer.fit_loop.total_batch_idx / batches

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.averaged.eval()  # sampling must never move its statistics
        return self

    def get_extra_state(self) -> dict[str, Any]:
        return {"seed": self.seed, "gamma": self.gamma, "d_updates": self.d_updates}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self.seed, self.gamma, self.d_updates = state["seed"], state["gamma"], state["d_updates"]


def _or(value: float | None, default: Any) -> float:
    return default if value is None else value


def _trainable(network: nn.Module) -> list[nn.Parameter]:
    return [w for w in network.parameters() if w.requires_grad]


def _clear_gradients(weights: list[nn.Parameter]) -> None:
    for w in weights:
        w.grad = None


@contextmanager
def _frozen(weights: list[nn.Parameter]) -> Iterator[None]:
    for w in weights:
        w.requires_grad = False
    try:
        yield
    finally:
        for w in weights:
            w.requires_grad = True


def _check_shapes(generated: Tensor, real: Tensor) -> None:
    if generated.shape != real.shape:
        raise InputError(
            f"the generator made a batch of shape {tuple(generated.shape)}, but the data's is "
            f"{tuple(real.shape)}; they must match"
        )
