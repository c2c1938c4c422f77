"""Adversarial losses, each with the map from its discriminator's output d to g = log p/q."""

import re
from abc import ABC, abstractmethod
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn.functional import relu, softplus

from gan_ratio.core.errors import InputError
from gan_ratio.core.options import unknown
from gan_ratio.core.signatures import signature


class Objective(ABC):
    """Losses from the discriminator's outputs, of shape (N,), on real and generated samples.

    Attributes that hold numbers, text or tensors are saved with the model. For parameters or
    buffers, inherit from `nn.Module` as well.
    """

    # True if only differences of d matter. The generator's loss is then given real outputs too,
    # and `log_ratio` need only be right up to a constant, which is fitted.
    relative = False
    lipschitz = False  # True if d needs a bounded slope: the WGAN penalty then replaces R1 and R2
    takes_logits = False  # True if a discriminator that ends in a sigmoid must be a mistake
    clip: float | None = None  # the norm that the default optimisers clip gradients to
    _arguments: tuple[tuple, dict[str, Any]]

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        self = super().__new__(cls)
        object.__setattr__(self, "_arguments", (args, kwargs))  # for `describe`
        return self

    @abstractmethod
    def discriminator_loss(self, real: Tensor, fake: Tensor) -> Tensor:
        """The scalar that the discriminator lowers."""

    @abstractmethod
    def generator_loss(self, fake: Tensor, real: Tensor | None) -> Tensor:
        """The scalar that the generator lowers. `real` is None unless `relative` is set."""

    def log_ratio(self, d: Tensor) -> Tensor | None:
        """g, given the optimal discriminator's output; None if that does not determine it."""
        return None

    @property
    def knows_ratio(self) -> bool:
        """Whether there are implied readings."""
        return self.log_ratio(torch.zeros(1)) is not None


class _LogRatio(Objective):
    """The optimal d is g itself."""

    takes_logits = True

    def log_ratio(self, d: Tensor) -> Tensor:
        return d


class Logistic(_LogRatio):
    """The non-saturating loss (Goodfellow et al. 2014)."""

    def discriminator_loss(self, real: Tensor, fake: Tensor) -> Tensor:
        return softplus(-real).mean() + softplus(fake).mean()

    def generator_loss(self, fake: Tensor, real: Tensor | None) -> Tensor:
        return softplus(-fake).mean()


class Minimax(Logistic):
    """The generator raises the discriminator's own loss, which saturates when it is far off."""

    def generator_loss(self, fake: Tensor, real: Tensor | None) -> Tensor:
        return -softplus(fake).mean()


class Relativistic(_LogRatio):
    """Each real sample against one generated sample, as in R3GAN (Huang et al. 2024)."""

    relative = True

    def discriminator_loss(self, real: Tensor, fake: Tensor) -> Tensor:
        return softplus(fake - real).mean()

    def generator_loss(self, fake: Tensor, real: Tensor | None) -> Tensor:
        assert real is not None
        return softplus(real - fake).mean()


class LeastSquares(Objective):
    """Targets 1 and 0, so the optimal d is p / (p + q)."""

    def discriminator_loss(self, real: Tensor, fake: Tensor) -> Tensor:
        return (real - 1).square().mean() + fake.square().mean()

    def generator_loss(self, fake: Tensor, real: Tensor | None) -> Tensor:
        return (fake - 1).square().mean()

    def log_ratio(self, d: Tensor) -> Tensor:
        return torch.logit(d, eps=1e-3)  # nothing keeps d inside (0, 1)


class Wasserstein(Objective):
    """The difference of the mean outputs (Arjovsky et al. 2017)."""

    lipschitz = takes_logits = True

    def discriminator_loss(self, real: Tensor, fake: Tensor) -> Tensor:
        return fake.mean() - real.mean()

    def generator_loss(self, fake: Tensor, real: Tensor | None) -> Tensor:
        return -fake.mean()


class Hinge(Wasserstein):
    """Outputs beyond a margin of 1 cost nothing (Lim and Ye 2017)."""

    lipschitz = False

    def discriminator_loss(self, real: Tensor, fake: Tensor) -> Tensor:
        return relu(1 - real).mean() + relu(1 + fake).mean()


class FDivergence(_LogRatio):
    """D_f >= E_p[f'(r)] - E_q[f*(f'(r))] with r = exp g (Nowozin et al. 2016).

    `power` is a in f''(r) = r^(a - 2), which spans the family up to scale: the two terms are then
    (r^(a-1) - 1) / (a - 1) and (r^a - 1) / a.
    """

    def __init__(self, power: float) -> None:
        self.power = power
        # Above 1 both terms grow without bound, and one burst would stall Adam for many steps.
        self.clip = 0.1 if power > 1 else None

    def discriminator_loss(self, real: Tensor, fake: Tensor) -> Tensor:
        return _box_cox(fake, self.power).mean() - _box_cox(real, self.power - 1).mean()

    def generator_loss(self, fake: Tensor, real: Tensor | None) -> Tensor:
        return -_box_cox(fake, self.power).mean()


def _box_cox(g: Tensor, a: float, limit: float = 8.0) -> Tensor:
    """(exp(a g) - 1) / a, carried on as a straight line past a g = limit so as not to overflow."""
    if a == 0:
        return g
    inside = (a * g).clamp(max=limit)
    return (inside.exp() * (1 + a * g - inside) - 1) / a


OBJECTIVES: dict[str, Objective] = {
    "logistic": Logistic(),
    "minimax": Minimax(),
    "relativistic": Relativistic(),
    "least_squares": LeastSquares(),
    "hinge": Hinge(),
    "wasserstein": Wasserstein(),
    "forward_kl": FDivergence(1),
    "reverse_kl": FDivergence(0),
    "pearson": FDivergence(2),
    "hellinger": FDivergence(0.5),
}


def objective_named(name: str) -> Objective:
    """The objective of a name, or of what `describe` says of a built-in one."""
    if power := re.fullmatch(r"FDivergence\(power=(-?[\d.]+(e[-+]\d+)?)\)", name):
        return FDivergence(float(power[1]))
    if name.endswith(")"):
        raise InputError(f"the objective {name} is your own code; pass it again as objective=")
    if (key := name.replace("-", "_")) not in OBJECTIVES:
        raise unknown("objective", name, OBJECTIVES)
    return OBJECTIVES[key]


def describe(objective: Objective) -> str:
    """Its name if it has one, and otherwise the call that made it, such as "Mine(margin=2)"."""
    kind, (args, kwargs) = type(objective), objective._arguments
    for name, known in OBJECTIVES.items():
        if kind is type(known) and getattr(objective, "power", 0) == getattr(known, "power", 0):
            return name
    call = signature(kind.__init__).bind(objective, *args, **kwargs)
    call.apply_defaults()
    shown = [(name, _shown(value)) for name, value in list(call.arguments.items())[1:]]
    listed = ", ".join(f"{name}={text}" for name, text in shown if text not in ("()", "{}"))
    return f"{kind.__name__}({listed})"


def _shown(value: Any) -> str:
    """The same in every process, which a `repr` with an address is not."""
    if isinstance(value, Objective):
        return describe(value)
    if isinstance(value, list | tuple):
        return f"({', '.join(map(_shown, value))})"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_shown(value[key])}" for key in sorted(value)) + "}"
    if hasattr(value, "tolist"):
        return _shown(value.tolist())
    if isinstance(value, int | float | str | None):
        return repr(value).removesuffix(".0")
    return getattr(value, "__name__", type(value).__name__)
