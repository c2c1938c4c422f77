"""Three ways to fit a ratio that a run can save in primitives and tensors."""

from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np
import torch
from torch import Tensor, nn

from gan_ratio.core.pretrained import Backbone
from gan_ratio.data.base import Data, Encoding, Values
from gan_ratio.gan.logits import as_logits, pooled
from gan_ratio.gan.passes import twice_differentiable
from gan_ratio.measure.items import Given, as_data
from gan_ratio.measure.space import THOROUGH_VIEWS, Space
from gan_ratio.ratio.critics.ridge import RidgeCritic, fit_views
from gan_ratio.ratio.forest import Forest
from gan_ratio.ratio.tuned import Inputs, TunedCritic, tune

Side = tuple[Values, Given]
HALF = 128  # real rows in a batch, and as many samples


def as_critic_sees(encoding: Encoding, values: Values) -> Tensor:
    """Network space, with no random tie-breaks: a row's score depends on that row alone."""
    return encoding.to_network(encoding.encode(values, jitter=False))


class Ratio(Protocol):
    """One way to have fitted g."""

    def __call__(self, values: Values, given: Given) -> np.ndarray:
        """g for each item."""

    def state(self) -> dict[str, Any]:
        """What `Scorer.from_state` needs to have it again."""


@dataclass(frozen=True)
class ForestRatio:
    """Boosted trees on a table's features."""

    encoding: Encoding
    forest: Forest

    @classmethod
    def fit(cls, encoding: Encoding, sides: list[Side]) -> Self:
        """`sides` are real and generated rows to train on, then the same held out."""
        return cls(encoding, Forest.fit(*(_columns(encoding, *side) for side in sides)))

    def __call__(self, values: Values, given: Given) -> np.ndarray:
        return self.forest(_columns(self.encoding, values, given))

    def state(self) -> dict[str, Any]:
        return {"forest": vars(self.forest)}


def _columns(encoding: Encoding, values: Values, given: Given) -> np.ndarray:
    features, c = encoding.features(values), as_data(given)
    return features if c is None else np.c_[features, c.values.reshape(len(c), -1)]


class OneLogit(nn.Module):
    """A discriminator whose patches and scales, if it has any, are averaged."""

    def __init__(self, discriminator: nn.Module) -> None:
        super().__init__()
        self.discriminator = discriminator

    def forward(self, x: Tensor, *given: Tensor) -> Tensor:
        """(N,)."""
        return pooled(as_logits(self.discriminator(x, *given), len(x)))


@dataclass(frozen=True)
class NetworkRatio:
    """The run's discriminator, tuned on the last generator's samples."""

    encodings: tuple[Encoding, Encoding | None]  # of the items, and of their conditions
    critic: TunedCritic

    @classmethod
    def fit(
        cls,
        encodings: tuple[Encoding, Encoding | None],
        sides: list[Side],
        start: nn.Module,
        steps: int,
        lr: float,
    ) -> Self:
        """`sides` are real and generated rows to train on, then the same held out."""
        real, fake, p, q = (_inputs(*encodings, *side) for side in sides)
        device = next(start.parameters()).device

        def batch() -> Inputs:
            rows_p, rows_q = (torch.randint(len(side[0]), (HALF,)) for side in (real, fake))
            pairs = zip(real, fake, strict=True)
            return tuple(torch.cat([a[rows_p], b[rows_q]]).to(device) for a, b in pairs)

        # It is tuned in evaluation mode, in which cuDNN's recurrent layers have no gradient.
        with twice_differentiable(start):
            return cls(encodings, tune(OneLogit(start), batch, steps, lr, p, q))

    def __call__(self, values: Values, given: Given) -> np.ndarray:
        return self.critic(*_inputs(*self.encodings, values, given))

    def state(self) -> dict[str, Any]:
        weights = self.critic.network.get_submodule("discriminator").state_dict()
        calibration = {"scale": self.critic.scale, "bias": self.critic.bias}
        return {"weights": {name: w.cpu() for name, w in weights.items()}} | calibration


def _inputs(encoding: Encoding, of_given: Encoding | None, values: Values, given: Given) -> Inputs:
    x = as_critic_sees(encoding, values)
    if isinstance(given, Data):
        assert of_given is not None
        return x, as_critic_sees(of_given, given.values)
    return (x,) if given is None else (x, given)


@dataclass(frozen=True)
class RidgeRatio:
    """The default critic for images. It is saved with its encoder, and so needs no download."""

    space: Space
    critic: RidgeCritic
    content: RidgeCritic | None = None  # in the encoder's features alone

    @classmethod
    def fit(cls, space: Space, real: Side, fake: Side) -> Self:
        """No rows are held out: it is calibrated on each row's score without that row."""
        p, q = (space.blocks(values, as_data(given), keep=True) for values, given in (real, fake))
        blocks = {name: np.concatenate([p[name], q[name]]) for name in p}
        y = np.arange(len(real[0]) + len(fake[0])) < len(real[0])
        views, scores = fit_views(blocks, y, THOROUGH_VIEWS)
        own = [i for i, view in enumerate(views) if "encoder" in view["blocks"]]
        content = RidgeCritic.of([views[i] for i in own], scores[:, own], y) if own else None
        return cls(space, RidgeCritic.of(views, scores, y), content)

    def __call__(self, values: Values, given: Given) -> np.ndarray:
        return self.critic(self.space.blocks(values, as_data(given)))

    def of_content(self, values: Values, given: Given) -> tuple[np.ndarray, Tensor]:
        """The content's g, which no faint artefact decides; and its features."""
        assert self.content
        blocks = self.space.blocks(values, as_data(given))
        return self.content(blocks), self.content.inputs(blocks)

    def state(self) -> dict[str, Any]:
        network = self.space.encoder and self.space.encoder.network
        backbone = network.state() if isinstance(network, Backbone) else None
        space = {"side": self.space.side, "classes": self.space.classes}
        critics = [vars(each) for each in (self.critic, self.content) if each]
        return {"ridge": critics, "backbone": backbone, "space": space}
