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
    """The result of the check."""

    copied: float  # the estimated share of samples that sit on a training row
    z: float  # standard errors by which that exceeds 0

    @property
    def flagged(self) -> bool:
        """Whether the share is both large and beyond chance."""
        return self.copied > 0.3 and self.z > 3

    @classmethod
    def of(
        cls, samples: Tensor, training: Tensor, held_out: Tensor, groups: np.ndarray | None = None
    ) -> Memorising:
        """All are (N, D) rows in one space. Samples may be (N, V, D), in V variants each.

        `groups` has an id for each training row and then each held-out one, if whole groups were
        held out.
        """
        n = len(training) + len(held_out)
        order = np.random.default_rng(0).permutation(n)  # so that ties favour neither side
        nearest = order[_nearest(samples, torch.cat([training, held_out])[torch.from_numpy(order)])]
        share = np.bincount(nearest, minlength=n) / len(samples)
        expected, observed = len(held_out) / n, share[len(training) :].sum()
        group = np.arange(n) if groups is None else np.unique(groups, return_inverse=True)[1]
        # Over all ways to have chosen the held-out groups.
        excess = np.bincount(group, share - 1 / n)
        error = np.sqrt(expected * (1 - expected) * np.square(excess).sum())
        return cls(
            float(max(1 - observed / expected, 0)), float((expected - observed) / (error + 1e-12))
        )


def _nearest(samples: Tensor, pool: Tensor) -> np.ndarray:
    """For each sample, the row of the pool that is nearest to any of its variants."""
    if pool.shape[1] < 16:  # neighbours are then closer than float32 can tell by a product
        pool, samples = pool.double(), samples.double()
    variants = samples.reshape(len(samples), -1, pool.shape[1])
    # One product gives the squared distances, and no other pass over them is needed.
    left = torch.cat([variants, variants.square().sum(2, True), variants[..., :1] ** 0], 2)
    right = torch.cat([-2 * pool, pool[:, :1] ** 0, pool.square().sum(1, True)], 1).T
    parts = left.split(max(2**21 // (len(pool) * left.shape[1]), 1))
    places = [(part @ right).flatten(1).numpy().argmin(1) for part in parts]  # torch's is slow
    return np.concatenate(places) % len(pool)
