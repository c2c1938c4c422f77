"""Rejection sampling toward p (Azadi et al. 2019), at a bounded cost.

A draw from q is kept with probability min(1, exp(g) / M). With M the largest ratio, the kept draws
follow p exactly. M is lowered until enough are kept, which leaves them following min(p, M q).
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
from scipy.optimize import brentq

from gan_ratio.errors import InputError

DRAWS = 20  # for each kept sample, at most
_PILOT = 4096


@dataclass
class Refiner:
    """Counts its draws as it goes."""

    rng: np.random.Generator
    draws: int = DRAWS
    drawn: int = 0
    kept: int = 0

    @property
    def acceptance_rate(self) -> float:
        return self.kept / max(self.drawn, 1)

    def select(
        self, batches: Iterator[tuple[Any, np.ndarray]], n: int
    ) -> Iterator[tuple[Any, np.ndarray]]:
        """From endless (batch, g), yield (batch, rows to keep) until n are kept, each at most once."""
        pilot: list[tuple[Any, np.ndarray]] = []
        while sum(len(g) for _, g in pilot) < _PILOT:
            pilot.append(next(batches))
        # The margin keeps the true rate above 1 / draws, since the pilot only estimates it.
        ceiling = log_ceiling(np.concatenate([g for _, g in pilot]), min(1.2 / self.draws, 1.0))
        most = self.drawn + 2 * self.draws * n + 4 * _PILOT
        for batch, g in chain(pilot, batches):
            rows = np.flatnonzero(np.log(self.rng.random(len(g))) < g - ceiling)[:n]
            n -= len(rows)
            self.drawn += len(g) if n else rows[-1] + 1
            self.kept += len(rows)
            if len(rows):
                yield batch, rows
            if not n:
                return
            if self.drawn > most:
                raise InputError("refining kept too few draws; sample without it")


def log_ceiling(g: np.ndarray, least_rate: float) -> float:
    """The highest log M, up to the largest g, that keeps this share of the draws."""

    def surplus(ceiling: float) -> float:
        return float(np.exp(np.minimum(g - ceiling, 0)).mean() - least_rate)

    return float(g.max() if surplus(g.max()) >= 0 else brentq(surplus, g.min(), g.max()))
