"""What is measured and fitted once, when a run's budget is spent."""

import math
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from gan_ratio.core.randomness import derive, seeded
from gan_ratio.data.base import Data
from gan_ratio.gan.augment import outscores
from gan_ratio.ratio.measure import FEWEST, TooFewSamples, measure
from gan_ratio.ratio.memorising import Memorising
from gan_ratio.ratio.tuned import TunedCritic
from gan_ratio.runs.sampler import Sampler, as_critic_sees
from gan_ratio.runs.scorer import Labelled, Scorer
from gan_ratio.runs.settings import Settings
from gan_ratio.runs.split import Split

_MOST_CLASSES = 50


@dataclass(frozen=True)
class Finisher:
    data: Data
    split: Split
    sampler: Sampler
    discriminator: nn.Module
    seed: int

    def _real(self, data: Data, rows: np.ndarray, most: int) -> Labelled:
        part = data.subset(np.random.default_rng(0).permutation(rows)[:most])
        classes = self.sampler.classes
        return part.values, classes.codes(part.labels) if classes else None

    def _fake(self, n: int, purpose: str) -> Labelled:
        """Rounded as they would be saved."""
        return self.sampler.values(n, derive(self.seed, purpose))

    def _affordable(self, rows: int) -> int:
        return min(rows, max(2**25 // math.prod(self.sampler.encoding.shape), 256))

    def scorer(self, step: int, settings: Settings) -> dict[str, Any] | None:
        """The ratio for this very generator, at about 3% of the cost of training it."""
        if len(self.split.held_out) < FEWEST:
            return None
        batch, lr = settings.batch_size or 1, settings.lr_d or 0
        half = min(max(batch, 16), 32) if self.data.kind == "image" else 128
        steps = int(np.clip(step * batch // 25 // half, 150, 5000))
        n = self._affordable(min(steps * half, 50_000))
        real = self._real(self.data, self.split.training, n)
        p = self._real(self.split.source, self.split.held_out, min(n // 3, 5000))
        fake = self._fake(min(n, 10 * len(real[0])), "scorer")
        sides = [real, fake, p, self._fake(max(len(p[0]), 500), "calibration")]
        with seeded(derive(self.seed, "tuning"), self.sampler.device):
            return Scorer.fit(
                self.sampler.encoding, sides, self.discriminator, steps, half, lr
            ).state()

    def overfitting(self) -> float | None:
        """How often the discriminator scores a training row above a held-out one."""
        if len(self.split.held_out) < FEWEST:
            return None

        def logits(data: Data, rows: np.ndarray) -> Tensor:
            values, y = self._real(data, rows, self._affordable(1000))
            x = self.sampler.encoding.to_network(self.sampler.encoding.encode(values))
            return torch.from_numpy(TunedCritic(self.discriminator, 1, 0)(x, y))

        seen = logits(self.data, self.split.training)
        return float(outscores(seen, logits(self.split.source, self.split.held_out)))

    def memorising(self) -> dict[str, Any] | None:
        split = self.split
        if len(split.held_out) < 4:
            return None
        d = math.prod(self.sampler.encoding.shape)
        # A random projection keeps distances, and bounds the cost for images.
        rng = torch.Generator().manual_seed(0)
        projection = torch.randn(d, 64, generator=rng) if d > 64 else torch.eye(d)

        def points(data: Data, rows: np.ndarray) -> Tensor:
            parts = np.array_split(rows, 1 + len(rows) * d // 2**21)
            seen = (as_critic_sees(self.sampler.encoding, data.take(part)) for part in parts)
            return torch.cat([x.flatten(1) @ projection for x in seen])

        samples, _ = self._fake(self._affordable(1000), "memorising")
        fake = as_critic_sees(self.sampler.encoding, samples).flatten(1) @ projection
        training = points(self.data, split.training[:: 1 + len(split.training) // 200_000])
        check = Memorising.of(fake, training, points(split.source, split.held_out[:50_000]))
        return asdict(check) | {"flagged": check.flagged}

    def by_class(self) -> list[dict[str, Any]]:
        """A quick reading for each of the commonest classes."""
        classes, found = self.sampler.classes, []
        if classes is None:
            return []
        final = self.split.source.subset(self.split.final)
        codes = classes.codes(final.labels).numpy()
        for code in sorted(np.argsort(-np.array(classes.counts), kind="stable")[:_MOST_CLASSES]):
            real = final.take(np.flatnonzero(codes == code)[:2000])
            if len(real) < FEWEST:
                continue
            fake, _ = self.sampler.values(
                len(real), derive(self.seed, "class"), torch.tensor([code])
            )
            shared = final.holding(real).shared_encoding(final.holding(fake))
            try:
                result = measure(
                    shared.features(real),
                    shared.features(fake),
                    quick=True,
                    table=final.kind == "table",
                )
            except TooFewSamples:
                continue
            found.append(result.to_dict() | {"label": classes.names[code], "samples": len(real)})
        return found
