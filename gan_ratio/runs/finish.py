"""What is measured and fitted once, when a run's budget is spent."""

import math
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from gan_ratio.data.base import Data
from gan_ratio.randomness import derive, seeded
from gan_ratio.ratio.measure import FEWEST, TooFewSamples, measure
from gan_ratio.ratio.memorising import Memorising
from gan_ratio.ratio.regions import Regions
from gan_ratio.ratio.tuned import Inputs, TunedCritic, tune
from gan_ratio.runs.sampler import Sampler, as_critic_sees
from gan_ratio.runs.split import Split
from gan_ratio.training.augment import outscores

_MOST_CLASSES = 50


@dataclass(frozen=True)
class Finisher:
    data: Data
    split: Split
    sampler: Sampler
    discriminator: nn.Module
    seed: int

    def _real(self, data: Data, rows: np.ndarray, most: int, jitter: bool = False) -> Inputs:
        part = data.subset(np.random.default_rng(0).permutation(rows)[:most])
        encoding, classes = self.sampler.encoding, self.sampler.classes
        x = encoding.to_network(encoding.encode(part.values, jitter))
        return (x, classes.codes(part.labels)) if classes else (x,)

    def _fake(self, n: int, purpose: str) -> Inputs:
        """Rounded as they would be saved."""
        values, y = self.sampler.values(n, derive(self.seed, purpose))
        x = as_critic_sees(self.sampler.encoding, values)
        return (x,) if y is None else (x, y)

    def _affordable(self, rows: int) -> int:
        return min(rows, max(2**25 // math.prod(self.sampler.encoding.shape), 256))

    def critic(self, samples_trained: int, lr: float) -> dict[str, Any] | None:
        """The ratio for this very generator, at about 3% of the cost of training it."""
        if len(self.split.held_out) < FEWEST:
            return None
        half = 32 if self.data.kind == "image" else 128
        steps = int(np.clip(samples_trained // 25 // half, 150, 5000))
        n = self._affordable(min(steps * half, 100_000))
        real, fake = self._real(self.data, self.split.training, n), self._fake(n, "critic")
        p = self._real(self.split.source, self.split.held_out, min(n // 3, 5000))
        q = self._fake(max(len(p[0]), 500), "calibration")
        device = self.sampler.device

        def batch() -> Inputs:
            picks = [
                [t[rows] for t in side]
                for side in (real, fake)
                for rows in [torch.randint(len(side[0]), (half,))]
            ]
            return tuple(torch.cat(pair).to(device) for pair in zip(*picks, strict=True))

        with seeded(derive(self.seed, "tuning"), device):
            critic = tune(self.discriminator, batch, steps, lr, p, q)
        weights = {name: w.cpu() for name, w in critic.network.state_dict().items()}
        regions = vars(Regions.fit(real[0])) if self.data.kind == "image" else None
        return {"weights": weights, "scale": critic.scale, "bias": critic.bias, "regions": regions}

    def overfitting(self) -> float | None:
        """How often the discriminator scores a training row above a held-out one."""
        if len(self.split.held_out) < FEWEST:
            return None
        logit, most = TunedCritic(self.discriminator, 1, 0), self._affordable(1000)
        seen = logit(*self._real(self.data, self.split.training, most, jitter=True))
        unseen = logit(*self._real(self.split.source, self.split.held_out, most, jitter=True))
        return float(outscores(torch.from_numpy(seen), torch.from_numpy(unseen)))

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

        fake = self._fake(self._affordable(1000), "memorising")[0].flatten(1) @ projection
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
                result = measure(shared.features(real), shared.features(fake), quick=True)
            except TooFewSamples:
                continue
            found.append(result.to_dict() | {"label": classes.names[code], "samples": len(real)})
        return found
