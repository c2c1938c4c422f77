"""The ratio that a run saves for `score` and `refine`: boosted trees for tables, else a network.

On tables a network fixes on one arithmetic relation between columns, and refining by it harms the
rest.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from gan_ratio.data.base import Encoding, Values
from gan_ratio.ratio.forest import Forest
from gan_ratio.ratio.regions import Regions
from gan_ratio.ratio.tuned import Inputs, TunedCritic, tune
from gan_ratio.runs.sampler import as_critic_sees

Labelled = tuple[Values, Tensor | None]  # with class codes, for a conditional run
# Between images the ratio is extreme, and in full it would pick for one tell-tale artefact alone.
_IMAGE_STRENGTH = 0.5


@dataclass(frozen=True)
class Scorer:
    encoding: Encoding
    critic: Forest | TunedCritic
    regions: Regions | None = None

    def __call__(self, values: Values, y: Tensor | None) -> np.ndarray:
        if isinstance(self.critic, Forest):
            return self.critic(_columns(self.encoding, values, y))
        return self.critic(as_critic_sees(self.encoding, values), y)

    def for_refining(
        self, values: Values, y: Tensor | None, by_region: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each draw's g and region."""
        g = self(values, y) * (_IMAGE_STRENGTH if self.regions else 1)
        if self.regions and by_region:
            return g, self.regions(as_critic_sees(self.encoding, values))
        return g, np.zeros(len(g), int)

    def state(self) -> dict[str, Any]:
        if isinstance(self.critic, Forest):
            return {"forest": vars(self.critic)}
        weights = {name: w.cpu() for name, w in self.critic.network.state_dict().items()}
        calibration = {"scale": self.critic.scale, "bias": self.critic.bias}
        return {"weights": weights, "regions": self.regions and vars(self.regions)} | calibration

    @classmethod
    def from_state(
        cls, state: dict[str, Any], encoding: Encoding, network: Callable[[dict], nn.Module]
    ) -> "Scorer":
        if "forest" in state:
            return cls(encoding, Forest(**state["forest"]))
        critic = TunedCritic(network(state["weights"]), state["scale"], state["bias"])
        return cls(encoding, critic, state["regions"] and Regions(**state["regions"]))

    @classmethod
    def fit(
        cls,
        encoding: Encoding,
        sides: list[Labelled],
        start: nn.Module,
        steps: int,
        half: int,
        lr: float,
    ) -> "Scorer":
        """`sides` are real and generated rows to train on, then the same held out."""
        if encoding.kind == "table":
            return cls(encoding, Forest.fit(*(_columns(encoding, *side) for side in sides)))
        real, fake, p, q = (_inputs(encoding, *side) for side in sides)
        device = next(start.parameters()).device

        def batch() -> Inputs:
            rows_p, rows_q = (torch.randint(len(side[0]), (half,)) for side in (real, fake))
            pairs = zip(real, fake, strict=True)
            return tuple(torch.cat([a[rows_p], b[rows_q]]).to(device) for a, b in pairs)

        regions = Regions.fit(real[0]) if encoding.kind == "image" else None
        return cls(encoding, tune(start, batch, steps, lr, p, q), regions)


def _inputs(encoding: Encoding, values: Values, y: Tensor | None) -> Inputs:
    x = as_critic_sees(encoding, values)
    return (x,) if y is None else (x, y)


def _columns(encoding: Encoding, values: Values, y: Tensor | None) -> np.ndarray:
    features = encoding.features(values)
    return features if y is None else np.c_[features, y.numpy()]
