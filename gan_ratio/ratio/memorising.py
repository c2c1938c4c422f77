"""Does a generator copy its training set?

Pool the training and the held-out rows, and find each sample's nearest. If the generator has
learned p and not the rows, the nearest is a held-out one as often as held-out rows occur. Every
copy takes from that share.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor


@dataclass(frozen=True)
class Memorising:
    copied: float  # the estimated share of samples that sit on a training row
    z: float  # standard errors by which that exceeds 0

    @property
    def flagged(self) -> bool:
        return self.copied > 0.3 and self.z > 3

    @classmethod
    def of(cls, samples: Tensor, training: Tensor, held_out: Tensor) -> "Memorising":
        """All are (N, D) rows in one space."""
        # Shuffled, so that ties favour neither side.
        order = torch.from_numpy(
            np.random.default_rng(0).permutation(len(training) + len(held_out))
        )
        pool = torch.cat([training, held_out])[order]
        is_held = (order >= len(training)).numpy()
        if pool.shape[1] < 16:  # neighbours are then closer than float32 can tell by a product
            pool, samples = pool.double(), samples.double()
        squares = pool.square().sum(1)
        distances = (torch.addmm(squares, part, pool.T, alpha=-2) for part in samples.split(32))
        nearest = np.concatenate([each.numpy().argmin(1) for each in distances])  # torch's is slow
        share = np.bincount(nearest, minlength=len(pool)) / len(samples)
        expected, observed = is_held.mean(), share[is_held].sum()
        # Over all ways to have chosen the held-out rows.
        error = np.sqrt(expected * (1 - expected) * np.square(share - share.mean()).sum())
        return cls(
            float(max(1 - observed / expected, 0)), float((expected - observed) / (error + 1e-12))
        )
