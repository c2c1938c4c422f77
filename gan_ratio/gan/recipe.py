"""The settings of the adversarial update."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, TypedDict

from gan_ratio.core.options import option


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """How the networks are trained. Where the default is None, it is chosen from the data."""

    objective: str = option(
        "logistic",
        "logistic, minimax, relativistic, least_squares, hinge, wasserstein, forward_kl, "
        "reverse_kl, pearson or hellinger",
    )
    optimizer_g: Literal["adam", "muon"] = option(
        "adam", "the generator's optimiser; muon takes dearer steps, and needs fewer"
    )
    lr_g: float | None = option(None, "the generator's learning rate", gt=0)
    lr_d: float | None = option(None, "the discriminator's learning rate", gt=0)
    beta1: float = option(0.0, "Adam's momentum", ge=0, lt=1)
    beta2: float = option(0.99, "Adam's decay of squared gradients", ge=0, lt=1)
    schedule: Literal["settle", "constant", "linear", "cosine"] = option(
        "settle", "how the learning rates fall; linear and cosine reach 0 at the end of the budget"
    )
    settle_after: int | None = option(None, "the step at which settle begins to fall", ge=1)
    d_steps: int = option(1, "discriminator updates for each generator update", ge=1)
    r1: float | None = option(None, "weight of the gradient penalty on real data", ge=0)
    r2: float | None = option(None, "weight of the gradient penalty on generated data", ge=0)
    lazy: int = option(
        8, "apply R1, R2 and path length at every so many updates, that much stronger", ge=1
    )
    gradient_penalty: float | None = option(
        None, "weight of WGAN-GP; by default wasserstein has a one-sided one of 10", ge=0
    )
    reconstruction: float | None = option(
        None, "weight of the L1 distance from a sample to the real item of its condition", ge=0
    )
    lecam: float = option(0.0, "weight of the LeCam regulariser, for small data sets", ge=0)
    consistency: float = option(0.0, "weight of consistency regularisation", ge=0)
    feature_matching: float = option(0.0, "weight of feature matching", ge=0)
    path_length: float | None = option(None, "weight of the generator's path length penalty", ge=0)
    spectral_norm: bool = option(False, "normalise the discriminator's layers")
    average: float = option(
        0.1, "the averaged generator's memory, as a share of the steps so far", ge=0, le=1
    )
    average_steps: int | None = option(None, "the most steps that this memory grows to", ge=1)
    compile: bool = option(False, "compile both networks with torch.compile; for long GPU runs")
    cuda_graphs: bool = option(False, "compile, and replay the kernels as CUDA graphs")

    @property
    def betas(self) -> tuple[float, float]:
        return self.beta1, self.beta2


# Those that a user's own optimisers replace.
ADAM_SETTINGS = ("optimizer_g", "lr_g", "lr_d", "beta1", "beta2")


class RecipeKeywords(TypedDict, total=False):
    """`Recipe`'s fields but the objective, so that editors can offer them as keywords."""

    optimizer_g: Literal["adam", "muon"]
    lr_g: float | None
    lr_d: float | None
    beta1: float
    beta2: float
    schedule: Literal["settle", "constant", "linear", "cosine"]
    settle_after: int | None
    d_steps: int
    r1: float | None
    r2: float | None
    lazy: int
    gradient_penalty: float | None
    reconstruction: float | None
    lecam: float
    consistency: float
    feature_matching: float
    path_length: float | None
    spectral_norm: bool
    average: float
    average_steps: int | None
    compile: bool
    cuda_graphs: bool


def rate_factors(recipe: Recipe, step: int, spent: Callable[[], float]) -> tuple[float, float]:
    """What to multiply the generator's and the discriminator's learning rates by.

    With "settle" the generator slows faster than the discriminator, which then sees it as nearly
    still and can correct its finer faults. It needs no budget, so a run can be extended exactly.
    """
    if recipe.schedule == "settle":
        age = max(1.0, step / (recipe.settle_after or 5000))
        return 1 / age, age**-0.3
    t = min(spent(), 1.0)
    factor = 1 - t if recipe.schedule == "linear" else (1 + math.cos(math.pi * t)) / 2
    return factor, factor
