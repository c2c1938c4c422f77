"""The two networks with their settings: all of a GAN but its update."""

import dataclasses
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self, Unpack

import pytorch_lightning as pl
import torch
from torch import Tensor, nn

from gan_ratio.core.errors import InputError
from gan_ratio.core.options import build
from gan_ratio.gan.average import frozen_copy
from gan_ratio.gan.fitting import Fitting, TrainerSupport
from gan_ratio.gan.implied import ImpliedReadings
from gan_ratio.gan.logits import Logits, as_logits, pooled
from gan_ratio.gan.objectives import Objective, describe, objective_named
from gan_ratio.gan.passes import arguments
from gan_ratio.gan.penalties import add_spectral_norm
from gan_ratio.gan.players import default_optimizers, widen_optimizer_states
from gan_ratio.gan.rates import for_lightning
from gan_ratio.gan.recipe import ADAM_SETTINGS, Recipe, RecipeKeywords
from gan_ratio.gan.state import left_to_caller, restore, state_of, without_code
from gan_ratio.gan.terms import Term, built_in_terms
from gan_ratio.gan.unpack import as_dtype, unpack


class BaseGAN(pl.LightningModule):
    """Holds, samples and saves the networks. `GAN` adds the losses and the update."""

    class_counts: Tensor

    def __init__(
        self,
        generator: nn.Module,
        discriminator: nn.Module,
        latent_dim: int,
        *,
        classes: int = 0,
        given: bool = False,
        objective: str | Objective = Recipe.objective,
        terms: Mapping[str, Term] | None = None,
        latents: Callable[[int], Tensor] | None = None,
        optimizers: Callable[[nn.Module, nn.Module], Any] | None = None,
        generator_penalty: Callable[[Tensor, Tensor], Tensor] | None = None,
        augment: Callable[[Tensor], Tensor] | None = None,
        keys: Sequence[str] | None = None,
        seed: int | None = None,
        **recipe: Unpack[RecipeKeywords],
    ) -> None:
        """Takes two networks and how to train them.

        Args:
            latent_dim: the width of z. It may be 0 if there is a condition.
            classes: if not 0, batches are `(x, y)` and both networks take y, (N,), as well.
            given: if True, batches are `(x, c)` and both networks take the condition c as well.
            objective: a name or an `Objective`.
            terms: further parts of the losses, by the names that they are logged under.
            latents: `n -> z`, in place of standard normal noise.
            optimizers: `(generator, discriminator) -> (optimizer_g, optimizer_d)`, in place of
                Adam, or `-> ([optimizer_g, optimizer_d], schedulers)`.
            generator_penalty: `(z, generated) -> scalar`, added to the generator's loss.
            augment: a differentiable `x -> x`, applied to all that the discriminator sees.
            keys: where a batch that is a dict holds the data, and then any condition.
            seed: of the latents and the networks' own noise. By default it is drawn from torch.
            recipe: any field of `Recipe`.
        """
        super().__init__()
        self.automatic_optimization = False
        self.objective = objective_named(objective) if isinstance(objective, str) else objective
        if not isinstance(self.objective, Objective):
            raise InputError(f"objective must be a name or an Objective(), not {objective!r}")
        self.recipe = build(Recipe, {**recipe, "objective": describe(self.objective)})
        self.latent_dim, self.classes, self.given = latent_dim, classes, given
        self.latents, self.make_optimizers = latents, optimizers
        self.generator_penalty, self.augment = generator_penalty, augment
        self.batch_keys = [keys] if isinstance(keys, str) else keys and list(keys)
        self._refuse_conflicts(terms or {})
        self.generator, self.discriminator = generator, discriminator
        self.averaged = frozen_copy(generator)
        if self.recipe.spectral_norm:
            add_spectral_norm(discriminator)
        self.terms = nn.ModuleDict({**built_in_terms(self.recipe), **(terms or {})})
        self.seed = int(torch.randint(2**31, ()) if seed is None else seed)
        self.register_buffer("class_counts", torch.zeros(classes, dtype=torch.long))
        self.progress: Callable[[], float] | None = None  # share of the budget spent, if not steps
        self.fitting: Fitting | None = None
        self.d_updates = 0
        self.claimed: list[str] = []  # further parameters that the discriminator's loss trains
        self.has_default_optimizers = False
        lipschitz, weight = self.objective.lipschitz, self.recipe.gradient_penalty
        self.default_r1_r2 = 0.0 if lipschitz else None  # None until the first batch sets it
        self.wgan_weight = 10.0 * lipschitz if weight is None else weight
        # Not `save_hyperparameters`, which would gather a subclass's arguments, networks and all.
        sizes = {"latent_dim": int(latent_dim), "classes": int(classes), "given": given}
        self.hparams.update(sizes, keys=self.batch_keys, **dataclasses.asdict(self.recipe))
        self._not_passed = self.hparams.keys() - left_to_caller(self, inspect.currentframe())
        self._hparams_initial, self._log_hyperparams = self.hparams, True

    def _refuse_conflicts(self, terms: Mapping[str, Term]) -> None:
        recipe = self.recipe
        for name in ADAM_SETTINGS if self.make_optimizers else ():
            if getattr(recipe, name) != getattr(Recipe, name):
                raise InputError(f"{name} would be ignored beside optimizers=; set it in those")
        if not isinstance(self.given, bool):
            raise InputError("given must be True or False; the condition comes in each batch")
        if self.given and self.classes:
            raise InputError("give classes or given=True, not both; put the class in the condition")
        if self.latent_dim < 0 or not (
            self.latent_dim or self.given or self.classes or self.latents
        ):
            raise InputError("latent_dim must be at least 1, or 0 with given=True")
        if recipe.reconstruction and not self.given:
            raise InputError("reconstruction needs given, which pairs a sample with a real item")
        if recipe.path_length and not (self.latent_dim or self.latents):
            raise InputError("path_length needs latents; give a latent_dim of at least 1")
        taken = {"generator", "discriminator", "r1", "r2", "gradient_penalty", "generator_penalty"}
        taken |= set(built_in_terms(recipe))
        for name, term in terms.items():
            if not isinstance(term, Term):
                raise InputError(f"terms[{name!r}] must be a Term(), not {term!r}")
            if name in taken or "." in name or hasattr(nn.ModuleDict, name):
                raise InputError(f"a term cannot be named {name!r}; give it another name")

    def unpack(self, batch: Any) -> tuple[Tensor, Tensor | None]:
        """The data in a batch, and its condition or class codes if the model takes any."""
        real, given = unpack(batch, bool(self.given or self.classes), self.batch_keys)
        given = None if given is None else self._as_condition(given)
        return as_dtype(real, self.discriminator), given

    def _as_condition(self, given: Tensor) -> Tensor:
        return given.long().reshape(-1) if self.classes else as_dtype(given, self.generator)

    def logits(self, x: Tensor, given: Tensor | None = None) -> Logits:
        """The discriminator's output, checked and in float32."""
        return as_logits(self.discriminator(*arguments(x, given)), len(x))

    def discriminate(self, x: Tensor, *given: Tensor) -> Tensor:
        """One logit for each sample, (N,): the mean, if there are patches or scales."""
        return pooled(self.logits(x, *given[:1]))

    def draw_latents(self, n: int) -> Tensor:
        """z for n samples."""
        if self.latents:
            return self.latents(n).to(self.device)
        return torch.randn(n, self.latent_dim, device=self.device, dtype=self.dtype)  # type: ignore[arg-type]

    def count_classes(self, y: Tensor) -> None:
        # MPS has no int64 `index_add_`, and `bincount` waits for the device.
        self.class_counts += (y[:, None] == torch.arange(self.classes, device=y.device)).sum(0)

    def draw_labels(self, n: int) -> Tensor:
        """Classes, as often as they have come up in training."""
        return torch.multinomial(self.class_counts + 1e-9, n, replacement=True)

    def forward(self, z: Tensor, *given: Tensor) -> Tensor:
        """The averaged generator's output."""
        return self.averaged(z, *given)

    @torch.no_grad()
    def sample(self, n: Any = None, labels: Tensor | None = None, *, given: Any = None) -> Tensor:
        """n samples from the averaged generator, or one for each item of a condition.

        With a condition or class codes c, call `sample(c)` or `sample(given=c)`.
        """
        conditional = self.given or self.classes
        given = labels if given is None else given
        if conditional and given is None and getattr(n, "ndim", 0) > 0:
            n, given = None, n
        if given is None:
            if self.given or n is None:
                raise InputError("call sample(n), or sample(given=c) if the model has a condition")
            z = self.draw_latents(n)
            return self(z, self.draw_labels(n)) if self.classes else self(z)
        if not conditional:
            raise InputError("this model takes no condition or labels; call sample(n)")
        given = self._as_condition(torch.as_tensor(given)).to(self.device)
        if n not in (None, len(given)):
            raise InputError(f"{n} samples were asked for {len(given)} conditions; leave n out")
        return self(self.draw_latents(len(given)), given)

    def configure_optimizers(self) -> Any:
        """The generator's optimiser and then the discriminator's, with any schedulers."""
        if self.make_optimizers:
            made = for_lightning(self.make_optimizers(self.generator, self.discriminator))
            return made if made[1] else made[0]
        self.has_default_optimizers = True
        return default_optimizers(self)

    def configure_gradient_clipping(
        self, optimizer: Any, gradient_clip_val: Any = None, gradient_clip_algorithm: Any = None
    ) -> None:
        """Before each optimiser's step. Not `clip_gradients`, which refuses fused Adam in bf16."""
        default = self.objective.clip if self.has_default_optimizers else None
        if limit := default if gradient_clip_val is None else gradient_clip_val:
            by_value = gradient_clip_algorithm == "value"
            clip: Callable = nn.utils.clip_grad_value_ if by_value else nn.utils.clip_grad_norm_
            weights = (w for group in optimizer.param_groups for w in group["params"])
            if moved := [w for w in weights if w.grad is not None]:
                clip(moved, limit)

    def configure_callbacks(self) -> list[pl.Callback]:
        """A subclass that adds callbacks must keep these."""
        return [TrainerSupport(self), ImpliedReadings(self.objective)]

    def train(self, mode: bool = True) -> Self:
        """The average stays in evaluation mode, since sampling must never move its statistics."""
        super().train(mode)
        self.averaged.eval()
        return self

    def get_extra_state(self) -> dict[str, Any]:
        return {
            "seed": self.seed,
            "gamma": self.default_r1_r2,
            "d_updates": self.d_updates,
            "claimed": list(self.claimed),
            "objective": {self.recipe.objective: state_of(self.objective)},
        }

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self.seed, self.d_updates = state["seed"], state["d_updates"]
        self.default_r1_r2, self.claimed = state["gamma"], list(state.get("claimed", ()))
        if saved := state.get("objective", {}).get(self.recipe.objective):
            device = self._trainer.strategy.root_device if self._trainer else self.device
            restore(self.objective, saved, device)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        """`load_from_checkpoint` passes these to the class, so those that it sets must stay out."""
        saved = without_code({**self.hparams, "objective": self.recipe.objective})
        checkpoint[self.CHECKPOINT_HYPER_PARAMS_KEY] = {
            name: value for name, value in saved.items() if name not in self._not_passed
        }

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        extra = checkpoint["state_dict"].get("_extra_state", {})
        if "objective" not in extra and not self.make_optimizers:
            widen_optimizer_states(self, checkpoint)
