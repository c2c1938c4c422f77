"""The two optimisers: which parameters each owns, and how it takes its turn."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from gan_ratio.core.adam import Adam
from gan_ratio.core.errors import InputError
from gan_ratio.core.muon import Muon
from gan_ratio.gan.step import Step

if TYPE_CHECKING:
    from gan_ratio.gan.base import BaseGAN

Losses = dict[str, Tensor]


def further_parameters(gan: BaseGAN) -> dict[str, nn.Parameter]:
    """Those of the model that are on neither network, such as a subclass's `self.head`."""
    networks = (gan.generator, gan.discriminator, gan.averaged)
    taken = {w for network in networks for w in network.parameters()}
    return {name: w for name, w in gan.named_parameters() if w not in taken}


def default_optimizers(gan: BaseGAN) -> list[Optimizer]:
    """Frozen parameters are in them too, since they may be unfrozen later.

    Further parameters are in both, until `Players` has seen which loss reaches them.
    """
    recipe, further = gan.recipe, list(further_parameters(gan).values())
    of_g = Muon if recipe.optimizer_g == "muon" else Adam
    return [
        of_g([*gan.generator.parameters(), *further], recipe.lr_g or 1e-3, recipe.betas),
        Adam([*gan.discriminator.parameters(), *further], recipe.lr_d or 1e-3, recipe.betas),
    ]


def total(losses: Losses) -> Tensor:
    first, *rest = losses.values()
    return sum(rest, first)


def as_losses(returned: Any, device: torch.device) -> Losses:
    """What a user's method returned, as scalar tensors. None stands for no term at this step."""
    items = returned.items() if isinstance(returned, dict) else ()
    losses = {name: _scalar(name, loss, device) for name, loss in items if loss is not None}
    if not losses:
        raise InputError('a losses method must return a dict of named terms, as in {"mine": loss}')
    return losses


def _scalar(name: str, loss: Any, device: torch.device) -> Tensor:
    if isinstance(loss, Tensor) and loss.numel() == 1:
        return loss.reshape(()) if loss.ndim else loss
    if isinstance(loss, int | float):
        return torch.full((), float(loss), device=device)
    found = f"shape {tuple(loss.shape)}" if isinstance(loss, Tensor) else type(loss).__name__
    raise InputError(f"the term {name!r} must be a scalar tensor, not {found}; take its mean")


class Players:
    """Steps each optimiser on the gradients of its own loss, for its own parameters alone."""

    def __init__(self, gan: BaseGAN) -> None:
        self.gan, self.trainer = gan, gan.trainer
        self.optimizers = self.trainer.optimizers
        if len(self.optimizers) != 2:
            raise InputError(
                f"a GAN takes two optimisers, not {len(self.optimizers)}; give the generator's and "
                "then the discriminator's, and put further parameters in either"
            )
        self._counted = gan.optimizers()[0]  # type: ignore[index]
        # DDP averages the gradients of only those that could be trained when it wrapped the model.
        self._synced = {w for w in gan.parameters() if w.requires_grad}
        self._sort()
        owned = {*self._own[0], *self._own[1]}
        self._warn_of_all_but(owned, "are in neither optimiser; add them to one")

    def _sort(self) -> None:
        self._groups = [len(each.param_groups) for each in self.optimizers]
        of_g, of_d = ([w for g in o.param_groups for w in g["params"]] for o in self.optimizers)
        further = further_parameters(self.gan)
        in_both = set(of_g) & set(of_d) if self.gan.has_default_optimizers else set()
        # What the discriminator's loss trains is its own, or the generator could train its judge.
        claimed = {further[name] for name in self.gan.claimed if name in further} & in_both
        self._open = {n: w for n, w in further.items() if w in in_both and w not in claimed}
        self._own = [w for w in of_g if w not in claimed], of_d
        every = {*self.gan.parameters(), *of_g, *of_d} - {*self.gan.averaged.parameters()}
        self._others = [list(every - set(own)) for own in self._own]
        foreign = {*of_d, *self._others[0]}
        self._entangled = [w for w in self.gan.generator.parameters() if w in foreign]

    @property
    def generator_is_apart(self) -> bool:
        """False if the discriminator's turn may change it, or a part of it must be held still."""
        return not any(w.requires_grad for w in self._entangled)

    def step_discriminator(self, losses: Callable[[Step], Losses], steps: list[Step]) -> Losses:
        """One update, on the mean of the losses over the steps. Returns each term's mean."""
        with self._turn(1):
            found = self._backward(losses, steps, 1)
            reached = [name for name, w in self._open.items() if w.grad is not None]
            # Not through Lightning's wrapper, so that `global_step` counts generator updates alone.
            self.trainer.strategy.optimizer_step(self.optimizers[1], lambda: None, self.gan)
        torch.clear_autocast_cache()  # it holds casts of the weights before the update
        if reached:
            self.gan.claimed += reached
            self._sort()
        return found

    def step_generator(self, losses: Callable[[Step], Losses], steps: list[Step]) -> Losses:
        with self._turn(0):
            found = self._backward(losses, steps, 0)
            self._counted.step()
        return found

    def warn_of_unreached(self) -> None:
        """Adam has state for each parameter that it has stepped."""
        if not self.gan.has_default_optimizers:
            return
        stepped = {w for each in self.optimizers for w, state in each.state.items() if state}
        self._warn_of_all_but(stepped, "got no gradient; use each in its own network's losses")

    def _warn_of_all_but(self, trained: set[Tensor], why: str) -> None:
        names = [n for n, w in self.gan.named_parameters() if w.requires_grad and w not in trained]
        if names:
            listed = ", ".join(names[:4]) + (f" and {len(names) - 4} more" if names[4:] else "")
            advice = "or freeze them with requires_grad_(False)"
            warnings.warn(f"Not trained: {listed} {why}, {advice}.", stacklevel=2)

    @contextmanager
    def _turn(self, player: int) -> Iterator[None]:
        if len(self.optimizers[player].param_groups) != self._groups[player]:
            self._sort()
        own, held = self._own[player], [w for w in self._others[player] if w.requires_grad]
        for w in held:
            w.requires_grad = False
        for w in own:
            w.grad = None
        try:
            yield
        finally:
            for w in held:
                w.requires_grad = True
            for w in own:
                w.grad = None

    def _backward(self, losses: Callable[[Step], Losses], steps: list[Step], player: int) -> Losses:
        means: Losses = {}
        for step in steps:
            terms = losses(step)
            if len(steps) > 1:
                terms = {name: loss / len(steps) for name, loss in terms.items()}
            if (loss := total(terms)).requires_grad:  # or the whole network is frozen for now
                self.gan.manual_backward(loss)
            for name, loss in terms.items():
                means[name] = means[name] + loss.detach() if name in means else loss.detach()
        trainer, own = self.trainer, self._own[player]
        for w in own if trainer.world_size > 1 else ():
            if w.grad is not None and w not in self._synced:
                w.grad = trainer.strategy.reduce(w.grad)
        self.gan.configure_gradient_clipping(
            self.optimizers[player], trainer.gradient_clip_val, trainer.gradient_clip_algorithm
        )
        return means


def widen_optimizer_states(gan: BaseGAN, checkpoint: dict[str, Any]) -> None:
    """In format 1, the default optimisers held only the networks' trainable parameters."""
    further = list(further_parameters(gan).values())
    networks = (gan.generator, gan.discriminator)
    for saved, network in zip(checkpoint.get("optimizer_states", ()), networks, strict=False):
        weights, group = list(network.parameters()), saved["param_groups"][0]
        places = [i for i, w in enumerate(weights) if w.requires_grad]
        if len(group["params"]) == len(places):
            saved["state"] = {places[i]: state for i, state in saved["state"].items()}
            group["params"] = list(range(len(weights) + len(further)))
