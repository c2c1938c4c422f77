"""The ratio that a run saves for `score` and `refine`, in primitives and tensors."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np
import torch
from torch import Tensor, nn

from gan_ratio.core.pretrained import Backbone
from gan_ratio.core.randomness import CPU
from gan_ratio.data.base import Data, Encoding, Values
from gan_ratio.gan.logits import as_logits, pooled
from gan_ratio.gan.passes import twice_differentiable
from gan_ratio.measure.encoders import Encoder
from gan_ratio.measure.items import Given, as_data
from gan_ratio.measure.space import THOROUGH_VIEWS, Space, shows_pictures
from gan_ratio.ratio.critics.ridge import RidgeCritic
from gan_ratio.ratio.forest import Forest
from gan_ratio.ratio.regions import Regions
from gan_ratio.ratio.tuned import Inputs, TunedCritic, tune

Side = tuple[Values, Given]
HALF = 128  # real rows in a batch, and as many samples
# Between images the ratio is extreme, and in full it would pick for one tell-tale artefact alone.
_IMAGE_STRENGTH = 0.5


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

    @classmethod
    def fit(cls, space: Space, real: Side, fake: Side) -> Self:
        """No rows are held out: it is calibrated on each row's score without that row."""
        p, q = (space.blocks(values, as_data(given), keep=True) for values, given in (real, fake))
        blocks = {name: np.concatenate([p[name], q[name]]) for name in p}
        y = np.arange(len(real[0]) + len(fake[0])) < len(real[0])
        return cls(space, RidgeCritic.fit(blocks, y, THOROUGH_VIEWS))

    def __call__(self, values: Values, given: Given) -> np.ndarray:
        return self.critic(self.space.blocks(values, as_data(given)))

    def state(self) -> dict[str, Any]:
        network = self.space.encoder and self.space.encoder.network
        backbone = network.state() if isinstance(network, Backbone) else None
        space = {"side": self.space.side, "classes": self.space.classes}
        return {"ridge": vars(self.critic), "backbone": backbone, "space": space}


@dataclass(frozen=True)
class Scorer:
    """log p/q for any item. For images it also knows the `regions` whose mix refining keeps."""

    encoding: Encoding
    ratio: Ratio
    regions: Regions | None = None

    @classmethod
    def of(cls, encoding: Encoding, ratio: Ratio, real: Values) -> Self:
        """With the regions of these real items, if they are images."""
        if not shows_pictures(encoding):
            return cls(encoding, ratio)
        most = max(2**25 // real[0].size, 100)
        return cls(
            encoding, ratio, Regions.fit(as_critic_sees(encoding, real[:: 1 + len(real) // most]))
        )

    def __call__(self, values: Values, given: Given = None) -> np.ndarray:
        """g for each item, given its class code or its condition."""
        return self.ratio(values, given)

    def for_refining(
        self, values: Values, given: Given, by_region: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each draw's g and region."""
        g = self(values, given) * (_IMAGE_STRENGTH if self.regions else 1)
        if self.regions and by_region:
            return g, self.regions(as_critic_sees(self.encoding, values))
        return g, np.zeros(len(g), int)

    def state(self) -> dict[str, Any]:
        """What a checkpoint keeps."""
        return self.ratio.state() | {"regions": self.regions and vars(self.regions)}

    @classmethod
    def from_state(
        cls,
        state: dict[str, Any],
        encoding: Encoding,
        network: Callable[[dict], nn.Module],
        given_encoding: Encoding | None = None,
        device: torch.device = CPU,
    ) -> Self:
        """`network` builds the run's discriminator with some weights, if the state has any."""
        ratio: Ratio
        if "forest" in state:
            ratio = ForestRatio(encoding, Forest(**state["forest"]))
        elif "ridge" in state:
            encoder = Encoder(state["backbone"] and Backbone.from_state(state["backbone"]))
            space = Space(encoding, encoder, device=device, **state["space"])
            ratio = RidgeRatio(space, RidgeCritic(**state["ridge"]))
        else:
            tuned = TunedCritic(OneLogit(network(state["weights"])), state["scale"], state["bias"])
            ratio = NetworkRatio((encoding, given_encoding), tuned)
        return cls(encoding, ratio, Regions(**state["regions"]) if state.get("regions") else None)
