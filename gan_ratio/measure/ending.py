"""What is measured and fitted once, when a run's budget is spent. The work grows with it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from gan_ratio.core.pretrained import Backbone
from gan_ratio.core.randomness import CPU, derive, seeded
from gan_ratio.data.base import Data, Encoding, Values
from gan_ratio.gan.augment import outscores
from gan_ratio.measure import copying
from gan_ratio.measure.encoders import Encoder, side_for
from gan_ratio.measure.items import Given, Items, as_data, take
from gan_ratio.measure.measurement import Measurement
from gan_ratio.measure.method import Method, samples_for
from gan_ratio.measure.profiles import profile_of
from gan_ratio.measure.ratios import (
    HALF,
    ForestRatio,
    NetworkRatio,
    OneLogit,
    Ratio,
    RidgeRatio,
    Side,
)
from gan_ratio.measure.scorer import Scorer
from gan_ratio.measure.space import Space, count_classes, shows_pictures
from gan_ratio.measure.yardsticks import Yardsticks
from gan_ratio.ratio.measure import FEWEST, TooFewSamples
from gan_ratio.ratio.tuned import TunedCritic

_MOST_CLASSES = 50


@dataclass(frozen=True)
class Ending:
    """The last generator, with the data that it trained on and the data that it never saw.

    `draw(n, given, seed)` gives n samples as they would be saved, for n conditions if the items
    have any. `budget` is the number of samples that the run has trained on.
    """

    training: Items
    held_out: Items
    draw: Callable[[int, Given, int], Values]
    encoding: Encoding
    given_encoding: Encoding | None = None
    encoder: Encoder | None = None
    device: torch.device = CPU
    seed: int = 0
    budget: int = 0
    yardsticks: Sequence[str] = ()
    _drawn: dict[int, Values] = field(default_factory=dict, repr=False)

    @cached_property
    def _rows(self) -> int:
        """How many items each piece of work can afford."""
        return profile_of(self.encoding.kind).thorough_rows(self.training.data, self.budget)

    @cached_property
    def _space(self) -> Space:
        classes = count_classes(as_data(self.training.given), 1000)
        side = side_for(False, self.budget)
        return Space(self.encoding, self.encoder or Encoder(), side, self.device, classes=classes)

    def _real(self, items: Items, most: int) -> Side:
        data, given = items.some(most).gathered()
        return data.values, given

    def _fake(self, like: Items, n: int, purpose: str) -> Side:
        """n samples, for the conditions of these items if they have any."""
        given = take(like.given, like.partners(n))
        if given is not None or not shows_pictures(self.encoding):
            return self.draw(n, given, derive(self.seed, purpose)), given
        # Encoding images is most of the work, so one set of them serves every purpose.
        if n > max(self._drawn, default=0):
            self._drawn[n] = self.draw(n, None, derive(self.seed, "images"))
            self._space.blocks(self._drawn[n], keep=True)
        return self._drawn[max(self._drawn)][:n], None

    def _measure(self, real: Items, n: int, quick: bool, yardsticks: Sequence[str]) -> Measurement:
        method = Method(
            encoder=self._space.encoder, yardsticks=Yardsticks(yardsticks), fitted=self.encoding
        )
        fake = real.data.holding(self._fake(real, n, "reading")[0])
        return method.measure(real, fake, quick, self.budget, self.device)

    def measure(self, final: Items) -> Measurement:
        """The thorough reading, on items that have steered nothing."""
        real = final.some(self._rows)
        return self._measure(real, samples_for(len(real), self._rows), False, self.yardsticks)

    def by_class(self, final: Items, names: Sequence[Any]) -> list[dict[str, Any]]:
        """A quick reading for each of the commonest classes. `final.given` holds their codes."""
        final = final.some(self._rows)
        if not isinstance(final.given, Tensor):
            return []
        codes, found = final.given[final.numbers].numpy(), []
        commonest = np.argsort(-np.bincount(codes), kind="stable")[:_MOST_CLASSES]
        for code in sorted(commonest.tolist()):
            real = replace(final, rows=final.numbers[codes == code]).some(2000)
            if len(real) < FEWEST:
                continue
            fake = real.data.holding(self._fake(real, len(real), "class")[0])
            method = Method(encoder=self._space.encoder)
            try:
                result = method.measure(replace(real, given=None), fake, True, device=self.device)
            except TooFewSamples:
                continue
            found.append(result.comparison.to_dict() | {"label": names[code], "samples": len(real)})
        return found

    def scorer(self, discriminator: nn.Module, lr: float) -> dict[str, Any] | None:
        """The state of the ratio for this very generator, at about 3% of its training's cost."""
        if len(self.held_out) < FEWEST:
            return None
        way = profile_of(self.encoding.kind).scorer
        ratio: Ratio
        with seeded(derive(self.seed, "tuning"), self.device):
            if way == "ridge" or shows_pictures(as_data(self.training.given)):
                some, space = self.training.some(self._rows), self._space
                if not (space.encoder and isinstance(space.encoder.network, Backbone)):
                    space = replace(space, encoder=Encoder())  # a user's module cannot be saved
                real = self._real(some, len(some))
                fake = self._fake(some, samples_for(len(some), self._rows), "scorer")
                ratio = RidgeRatio.fit(space, real, fake)
                return Scorer.of(self.encoding, ratio, real, fake).state()
            steps = int(np.clip(self.budget // 25 // HALF, 150, 5000))
            sides = self._sides(min(steps * HALF, 50_000))
            if way == "forest":
                ratio = ForestRatio.fit(self.encoding, sides)
            else:
                encodings = (self.encoding, self.given_encoding)
                ratio = NetworkRatio.fit(encodings, sides, discriminator, steps, lr)
        return Scorer(self.encoding, ratio).state()

    def _sides(self, n: int) -> list[Side]:
        """Real and generated rows to train a scorer on, then the same held out."""
        n = min(n, max(2**25 // math.prod(self.encoding.shape), 256))
        seen, unseen = self.training.some(n), self.held_out.some(min(n // 3, 5000))
        return [
            self._real(seen, n),
            self._fake(seen, len(seen) * min(n // len(seen), 10), "scorer"),
            self._real(unseen, n),
            self._fake(unseen, len(unseen) * max(500 // len(unseen), 1), "calibration"),
        ]

    def overfitting(self, discriminator: nn.Module) -> float | None:
        """How often the discriminator scores a training item above a held-out one."""
        if len(self.held_out) < FEWEST:
            return None
        critic = TunedCritic(OneLogit(discriminator), 1, 0)
        judge = NetworkRatio((self.encoding, self.given_encoding), critic)
        seen, unseen = (
            torch.from_numpy(judge(*self._real(items, min(self._rows, 1000))))
            for items in (self.training, self.held_out)
        )
        return float(outscores(seen, unseen))

    def memorising(self) -> dict[str, Any] | None:
        """Whether the samples lie nearer to training items than held-out items explain."""
        if len(self.held_out) < 4:
            return None
        pictures, space = shows_pictures(self.encoding), self._space
        # That is every image of a run that has seen each often enough to learn it by heart.
        most = 25 * self._rows if pictures else 200_000
        sides = self.training.some(most), self.held_out.some(most // 4)
        # The fewer the real items, the more samples can be matched with them.
        n = min(self._rows * most // (2 * len(sides[0])), 2 * self._rows, 1000)
        # A sample for a training item's own condition would rightly lie near that item.
        conditions = self.held_out if isinstance(self.training.given, Data) else self.training
        fake, _ = self._fake(conditions.some(n), n, "memorising")
        if not pictures:
            checks = [copying.in_numbers(self.encoding, fake, *sides)]
        else:
            checks = [copying.in_pixels(space, fake, *sides)]
            if space.encoder and space.encoder.network and sum(map(len, sides)) <= 2 * self._rows:
                checks.append(copying.in_features(space, fake[: self._rows], *sides))
        worst = max(checks, key=lambda check: (check.flagged, check.z))
        return asdict(worst) | {"flagged": worst.flagged}
