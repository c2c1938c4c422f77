"""The settings of the adversarial update."""

from dataclasses import dataclass
from typing import Literal

from gan_ratio.options import option


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """How the networks are trained. Where the default is None, it is chosen from the data."""

    objective: str = option(
        "logistic",
        "logistic, minimax, relativistic, least_squares, hinge, wasserstein, forward_kl, "
        "reverse_kl, pearson or hellinger",
    )
    lr_g: float | None = option(None, "the generator's learning rate", gt=0)
    lr_d: float | None = option(None, "the discriminator's learning rate", gt=0)
    beta1: float = option(0.0, "Adam's momentum", ge=0, lt=1)
    beta2: float = option(0.99, "Adam's decay of squared gradients", ge=0, lt=1)
    schedule: Literal["constant", "linear", "cosine"] = option(
        "constant", "how the learning rates fall over the budget"
    )
    d_steps: int = option(1, "discriminator updates for each generator update", ge=1)
    r1: float | None = option(None, "weight of the gradient penalty on real data", ge=0)
    r2: float | None = option(None, "weight of the gradient penalty on generated data", ge=0)
    lazy: int = option(8, "apply R1 and R2 at every so many updates, that much stronger", ge=1)
    gradient_penalty: float | None = option(
        None, "weight of the WGAN penalty; 10 with the wasserstein objective, otherwise 0", ge=0
    )
    spectral_norm: bool = option(False, "normalise the discriminator's layers")
    average: float = option(
        0.05, "the averaged generator's memory, as a share of the steps so far", ge=0, le=1
    )
