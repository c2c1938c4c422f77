"""Samples that are corrected toward the data by the run's fitted ratio."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import starmap

import numpy as np
import torch
from torch import Tensor

from gan_ratio.core.randomness import derive
from gan_ratio.data.base import Data
from gan_ratio.measure.scorer import Scorer
from gan_ratio.ratio.refine import IMAGE_SPREAD, Refiner, Scored, softening
from gan_ratio.runs.sampler import Batch, Given, Sampler, rows_of


@dataclass
class Refining:
    sampler: Sampler
    scorer: Scorer
    draws: int  # for each sample, at most
    acceptance_rate: float = 0.0

    def batches(self, n: int, seed: int, given: Given) -> Iterator[Batch]:
        if given is None or (isinstance(given, Tensor) and len(given) == 1):
            return self._by_rejection(n, seed, given)
        return self._one_for_each(seed, given)

    @property
    def _spread(self) -> float:
        return IMAGE_SPREAD if self.scorer.regions else np.inf

    def _by_rejection(self, n: int, seed: int, code: Tensor | None) -> Iterator[Batch]:
        scorer = self.scorer
        refiner = Refiner(np.random.default_rng(seed), self.draws, spread=self._spread)
        if scorer.regions and code is None:  # the shares are those of all classes together
            refiner.shares = scorer.regions.shares.numpy()

        def scored(x: Tensor, y: Given) -> Scored:
            return (x, y), *scorer.for_refining(self.sampler.decode(x, y), y, code is None)

        drawn = starmap(scored, self.sampler.batches(None, seed, code))
        for (x, y), rows in refiner.select(drawn, n):
            self.acceptance_rate = refiner.acceptance_rate
            yield x[rows], rows_of(y, rows)

    def _one_for_each(self, seed: int, given: Tensor | Data) -> Iterator[Batch]:
        """Of each condition's draws, one is picked with a chance in proportion to its ratio."""
        rng, self.acceptance_rate = np.random.default_rng(seed), 1 / self.draws
        size = max(4 * self.sampler.batch_size // self.draws, 1)
        for start in range(0, len(given), size):
            rows = np.arange(start, min(start + size, len(given)))
            repeated, n = rows_of(given, rows.repeat(self.draws)), len(rows) * self.draws
            x = torch.cat([x for x, _ in self.sampler.batches(n, derive(seed, start), repeated)])
            g, _ = self.scorer.for_refining(self.sampler.decode(x, repeated), repeated, False)
            g = g.reshape(-1, self.draws)
            picked = (softening(g, self._spread) * g + rng.gumbel(size=g.shape)).argmax(1)
            yield x[picked + np.arange(0, n, self.draws)], rows_of(given, rows)
