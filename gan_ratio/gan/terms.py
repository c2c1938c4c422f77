"""A named part of either network's loss, and the regularisers that the recipe offers."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.parametrize import is_parametrized

from gan_ratio.gan.augment import alike, nudged
from gan_ratio.gan.logits import over_patches, pooled
from gan_ratio.gan.passes import arguments, twice_differentiable
from gan_ratio.gan.recipe import Recipe
from gan_ratio.gan.step import Shown, Step


class Term(nn.Module):
    """Adds to either network's loss, or to both. Its buffers and parameters are saved.

    Set `takes_gradients = True` to differentiate `step.d_real` or `step.d_fake` by the items, or
    `step.fake` by `step.z`. Validation calls a term too, so change state only if `step.training`.
    """

    takes_gradients = False

    def discriminator_loss(self, step: Step) -> Tensor | None:
        """A scalar, or None to add nothing at this step."""
        return None

    def generator_loss(self, step: Step) -> Tensor | None:
        """A scalar, or None to add nothing at this step."""
        return None


class _Weighted(Term):
    def __init__(self, weight: float) -> None:
        super().__init__()
        self.weight = weight


class Reconstruction(_Weighted):
    """The mean absolute difference between each sample and the real item of its condition."""

    def generator_loss(self, step: Step) -> Tensor:
        return self.weight * F.l1_loss(step.fake.float(), step.real.float())


class LeCam(_Weighted):
    """Ties each side's logits to the running mean of the other side's (Tseng et al. 2021)."""

    means: Tensor

    def __init__(self, weight: float, decay: float = 0.99) -> None:
        super().__init__(weight)
        self.decay = decay
        self.register_buffer("means", torch.zeros(2))

    def discriminator_loss(self, step: Step) -> Tensor:
        if step.training:
            now = torch.stack([pooled(step.d_real).mean(), pooled(step.d_fake).mean()])
            self.means.lerp_(now.detach().to(self.means.dtype), 1 - self.decay)

        def loss(real: Tensor, fake: Tensor) -> Tensor:
            return (real - self.means[1]).square().mean() + (fake - self.means[0]).square().mean()

        return self.weight * over_patches(loss, step.d_real, step.d_fake)


class Consistency(_Weighted):
    """A small change to an item, real or generated, should keep its logit (Zhao et al. 2020)."""

    def discriminator_loss(self, step: Step) -> Tensor:
        real, fake = (
            F.mse_loss(pooled(d), pooled(step.gan.logits(*alike(nudged, *shown))))
            for d, shown in ((step.d_real, step.shown_real), (step.d_fake, step.shown_fake))
        )
        return self.weight * (real + fake)


class FeatureMatching(_Weighted):
    """Matches the means of what enters the discriminator's last layer (Salimans et al. 2016)."""

    def generator_loss(self, step: Step) -> Tensor:
        real, fake = (
            _last_features(step.gan.discriminator, shown).float().mean(0)
            for shown in (step.shown_real, step.shown_fake)
        )
        return self.weight * F.mse_loss(fake, real.detach())


def _last_features(discriminator: nn.Module, shown: Shown) -> Tensor:
    inputs = [shown.x]

    def keep(layer: nn.Module, args: tuple) -> None:
        # An embedding of the condition may come last, and holds nothing of the item.
        if args and isinstance(args[0], Tensor) and args[0].requires_grad:
            inputs.append(args[0])

    layers = [m for m in discriminator.modules() if m._parameters or is_parametrized(m)]
    hooks = [layer.register_forward_pre_hook(keep) for layer in layers]
    try:
        x = shown.x if shown.x.requires_grad else shown.x.detach().requires_grad_()
        discriminator(*arguments(x, shown.given))
    finally:
        for hook in hooks:
            hook.remove()
    return inputs[-1]


class PathLength(_Weighted):
    """A step of one length in the latents should move any sample as far (Karras et al. 2020).

    The latents are w if the generator has `styles(z, *c) -> w` and `synthesis(w) -> x`, and
    otherwise z. The term takes half of the batch at every `lazy`th step, that much stronger.
    """

    mean: Tensor

    def __init__(self, weight: float, lazy: int, decay: float = 0.99) -> None:
        super().__init__(weight)
        self.lazy, self.decay = lazy, decay
        self.register_buffer("mean", torch.zeros(()))

    def generator_loss(self, step: Step) -> Tensor | None:
        if step.number % self.lazy or not step.training:
            return None
        generator: Any = step.gan.generator
        z, *given = (each[: max(len(step.z) // 2, 2)] for each in arguments(step.z, step.given))
        with twice_differentiable(generator):
            if hasattr(generator, "styles") and hasattr(generator, "synthesis"):
                lengths = _path_lengths(generator.synthesis, generator.styles(z.detach(), *given))
            else:
                lengths = _path_lengths(lambda z: generator(z, *given), z.detach())
        self.mean.lerp_(lengths.detach().mean().to(self.mean.dtype), 1 - self.decay)
        return self.weight * self.lazy * (lengths - self.mean).square().mean()


def _path_lengths(paint: Callable[[Tensor], Tensor], w: Tensor) -> Tensor:
    """|J^T y| for a random y, scaled by the pixels. A w of (N, layers, width) is averaged."""
    x = paint(w if w.requires_grad else w.requires_grad_())
    y = torch.randn_like(x) / x.shape[2:].numel() ** 0.5
    (gradient,) = torch.autograd.grad((x * y).sum(), w, create_graph=True)
    squares = gradient.float().square()
    squares = squares.mean(1) if w.ndim == 3 else squares
    return (squares.flatten(1).sum(1) + 1e-12).sqrt()


def built_in_terms(recipe: Recipe) -> dict[str, Term]:
    """Those with a weight, each under the name of its setting."""
    terms = {
        "reconstruction": Reconstruction(recipe.reconstruction or 0.0),
        "lecam": LeCam(recipe.lecam),
        "consistency": Consistency(recipe.consistency),
        "feature_matching": FeatureMatching(recipe.feature_matching),
        "path_length": PathLength(recipe.path_length or 0.0, recipe.lazy),
    }
    return {name: term for name, term in terms.items() if term.weight}
