"""Rejection sampling toward p (Azadi et al. 2019), at a bounded cost.

A draw from q is kept with probability min(1, exp(g) / M). With M the largest ratio, the kept draws
follow p exactly. M is lowered until enough are kept, which leaves them following min(p, M q).

A lowered M favours whatever kind of sample the generator fakes best. Given regions and a share
for each, every region gets its own M, such that the kept draws have those shares.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.optimize import brentq

from gan_ratio.core.errors import InputError

DRAWS = 20  # for each kept sample, at most
# Between images g is extreme, and in full it would pick for one artefact alone.
IMAGE_SPREAD = 1.3
_PILOT, _LARGEST_PILOT = 4096, 65_536
Scored = tuple[Any, np.ndarray, np.ndarray]  # a batch, and each draw's g and region


@dataclass
class Refiner:
    rng: np.random.Generator
    draws: int = DRAWS
    shares: np.ndarray = field(default_factory=lambda: np.ones(1))
    spread: float = np.inf  # the largest standard deviation of g that is taken in full
    drawn: int = 0
    kept: int = 0

    @property
    def acceptance_rate(self) -> float:
        return self.kept / max(self.drawn, 1)

    def select(self, batches: Iterator[Scored], n: int) -> Iterator[tuple[Any, np.ndarray]]:
        """From endless batches, yield (batch, rows to keep) until n are kept, each at most once."""
        most = self.drawn + 2 * self.draws * n + 4 * _PILOT
        for batch, log_chance in self._with_chances(batches):
            rows = np.flatnonzero(np.log(self.rng.random(len(log_chance))) < log_chance)[:n]
            n -= len(rows)
            self.drawn += len(log_chance) if n else int(rows[-1]) + 1
            self.kept += len(rows)
            if len(rows):
                yield batch, rows
            if not n:
                return
            if self.drawn > most:
                raise InputError("refining kept too few draws; sample without it")

    def _with_chances(self, batches: Iterator[Scored]) -> Iterator[tuple[Any, np.ndarray]]:
        """M is set from the first draws, and again whenever their number has doubled."""
        seen: list[tuple[np.ndarray, np.ndarray]] = []
        waiting, count, due, log_m = [], 0, _PILOT, None
        power = np.ones(1)
        for scored in batches:
            waiting.append(scored)
            if due <= _LARGEST_PILOT:
                seen.append(scored[1:])
                if (count := count + len(scored[1])) >= due:
                    g, region = map(np.concatenate, zip(*seen, strict=True))
                    power = softening(g, self.spread)
                    # The margin keeps the true rate above 1 / draws, which this only estimates.
                    log_m = log_ceilings(power * g, region, self.shares, min(1.2 / self.draws, 1.0))
                    due *= 2
            while waiting and log_m is not None:
                batch, g, region = waiting.pop(0)
                yield batch, power * g - log_m[region]


def softening(g: np.ndarray, spread: float) -> np.ndarray:
    """The factor that brings g's standard deviation, along its last axis, down to `spread`."""
    return 1 / np.maximum(g.std(-1, keepdims=True) / spread, 1)


def log_ceilings(g: np.ndarray, region: np.ndarray, shares: np.ndarray, least: float) -> np.ndarray:
    """log M for each region, such that at least the share `least` of these draws is kept."""
    each = [g[region == r] for r in range(len(shares))]
    available = np.array([len(own) / len(g) for own in each])
    low, high = g.min() - 1, g.max() + 10

    def kept(log_m: float, own: np.ndarray) -> float:
        return float(np.exp(np.minimum(own - log_m, 0)).sum() / len(g))

    # As many as are kept with no draw clipped, if that is enough. A region with too few draws
    # leaves its part to the others.
    unclipped = min(kept(g.max(), own) / share for own, share in zip(each, shares, strict=True))
    rate = _root(lambda r: np.minimum(r * shares, available).sum() - least, 0, 1 / shares.min())
    wanted = max(unclipped, rate) * shares
    return np.array(
        [
            _root(lambda log_m, own=own, share=share: share - kept(log_m, own), low, high)
            for own, share in zip(each, wanted, strict=True)
        ]
    )


def _root(rising: Callable[..., float], low: float, high: float) -> float:
    """Where a rising function is 0, or else the end at which it comes nearest."""
    if rising(low) >= 0:
        return low
    return high if rising(high) <= 0 else brentq(rising, low, high)
