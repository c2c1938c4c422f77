"""The ratio that a run saves for `score` and `refine`, in primitives and tensors."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from gan_ratio.core.pretrained import Backbone
from gan_ratio.core.randomness import CPU
from gan_ratio.data.base import Encoding, Values
from gan_ratio.data.storage import chunks
from gan_ratio.measure.encoders import Encoder
from gan_ratio.measure.items import Given
from gan_ratio.measure.ratios import (
    ForestRatio,
    NetworkRatio,
    OneLogit,
    Ratio,
    RidgeRatio,
    Side,
    as_critic_sees,
)
from gan_ratio.measure.space import Space, shows_pictures
from gan_ratio.ratio.critics.ridge import RidgeCritic
from gan_ratio.ratio.forest import Forest
from gan_ratio.ratio.regions import Regions, thumbnails
from gan_ratio.ratio.tuned import TunedCritic


@dataclass(frozen=True)
class Scorer:
    """log p/q for any item. For images it also knows the `regions` that keep refining varied."""

    encoding: Encoding
    ratio: Ratio
    regions: Regions | None = None

    @classmethod
    def of(cls, encoding: Encoding, ratio: Ratio, real: Side, fake: Side) -> Self:
        """With the regions of these items, if they are images."""
        if not shows_pictures(encoding):
            return cls(encoding, ratio)
        if isinstance(ratio, RidgeRatio) and ratio.content:
            points = [ratio.of_content(*side)[1] for side in (real, fake)]
        else:
            points = [_thumbnails(encoding, values) for values, _ in (real, fake)]
        return cls(encoding, ratio, Regions.fit(*points))

    def __call__(self, values: Values, given: Given = None) -> np.ndarray:
        """g for each item, given its class code or its condition."""
        return self.ratio(values, given)

    def for_refining(
        self, values: Values, given: Given, by_region: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each draw's g and region."""
        if isinstance(self.ratio, RidgeRatio) and self.ratio.content:
            g, points = self.ratio.of_content(values, given)
        else:
            g, points = self(values, given), None
        if self.regions and by_region:
            return g, self.regions(_thumbnails(self.encoding, values) if points is None else points)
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
            ratio = RidgeRatio(space, *(RidgeCritic(**each) for each in state["ridge"]))
        else:
            tuned = TunedCritic(OneLogit(network(state["weights"])), state["scale"], state["bias"])
            ratio = NetworkRatio((encoding, given_encoding), tuned)
        return cls(encoding, ratio, Regions(**state["regions"]) if state.get("regions") else None)


def _thumbnails(encoding: Encoding, values: Values) -> Tensor:
    return torch.cat([thumbnails(as_critic_sees(encoding, values[p])) for p in chunks(values)])
