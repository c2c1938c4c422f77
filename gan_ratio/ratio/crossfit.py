"""Fit critics, choose among them and calibrate them, then read them on rows they never saw.

Rows are dealt into K folds, and each critic trains with a pair of folds left out. To be read on
fold k, it is chosen and calibrated on the other fold of its pair. So nothing about fold k touches
the scaling, the training or the calibration behind its logits, bar one test of normality.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.ndimage import maximum_filter1d

from gan_ratio.ratio.critics.base import Critic, Family, Sample
from gan_ratio.ratio.critics.gaussian import both_normal
from gan_ratio.ratio.folds import K, assign_folds
from gan_ratio.ratio.stack import Stack, fit_stack
from gan_ratio.ratio.units import Units

Plan = Sequence[tuple[int, int]]
ALL_PAIRS: Plan = list(combinations(range(K), 2))
RING: Plan = [(k, (k + 1) % K) for k in range(K)]
THREE_PAIRS: Plan = [(0, 1), (2, 3), (4, 0)]
ONE_PAIR: Plan = [(0, 1)]


@dataclass(frozen=True)
class HeldOut:
    """Logits of rows that their critics never saw."""

    g: np.ndarray
    y: np.ndarray  # true for p's rows
    record: np.ndarray
    noise: np.ndarray  # the variance of g between critics trained on different folds

    def swapped(self) -> HeldOut:
        """The same with q in p's place."""
        return HeldOut(-self.g, ~self.y, self.record, self.noise)


@dataclass(frozen=True)
class CrossFit:
    held_out: HeldOut
    fold: np.ndarray  # of every row
    plan: Plan
    critics: list[dict[str, Critic]]  # for each pair of the plan
    stacks: dict[int, Stack]  # for each fold that was read

    @property
    def parametric(self) -> bool:
        return all(stack.parametric for stack in self.stacks.values())

    @property
    def rows(self) -> np.ndarray:
        """Those behind `held_out`, counting p's and then q's."""
        return np.flatnonzero(np.isin(self.fold, self.plan))

    def log_ratio(self, x: np.ndarray, fold: int | None = None) -> np.ndarray:
        """g at new points: from all critics, or from those that never saw this fold."""
        readings = []
        for pair, critics in zip(self.plan, self.critics, strict=True):
            if stacks := [self.stacks[k] for k in pair if fold in (None, k)]:
                used = {name for stack in stacks for name in stack.choice}
                logits = {name: critics[name](x) for name in used}
                readings += [stack(logits) for stack in stacks]
        return np.mean(readings, axis=0)


def cross_fit(
    x: np.ndarray,
    y: np.ndarray,
    units: Units,
    families: Mapping[str, Family],
    plan: Plan,
    seed: int,
    most: int,
) -> CrossFit:
    """Each critic trains on about `most` rows at most."""
    rng = np.random.default_rng(seed)
    fold = assign_folds(units.together, y, rng)
    critic_seed = int(rng.integers(2**31))
    usable = _thinned(y, most * K // (K - 2), rng)
    trained_on = [_training_rows(np.isin(fold, pair), usable, y, units.gaps) for pair in plan]
    samples = [Sample(x[rows], y[rows], critic_seed) for rows in trained_on]
    fitted = {name: family(samples) for name, family in families.items()}
    critics = [{name: each[i] for name, each in fitted.items()} for i in range(len(plan))]
    logits = {
        (i, k): {name: critic(x[fold == k]) for name, critic in critics[i].items()}
        for i, pair in enumerate(plan)
        for k in pair
    }

    normal = "gaussian" in families and both_normal(x[y], x[~y])
    g, noise, stacks = np.zeros(len(x)), np.full(len(x), np.nan), {}
    for k in np.unique(plan).tolist():
        inner = [(i, sum(pair) - k) for i, pair in enumerate(plan) if k in pair]
        stacks[k] = stack = fit_stack(
            {name: np.vstack([logits[each][name] for each in inner]) for name in families},
            np.concatenate([y[fold == j] for _, j in inner]),
            normal,
        )
        readings = np.array([stack(logits[i, k]) for i, _ in inner])
        g[fold == k] = readings.mean(0)
        if len(inner) > 1:
            noise[fold == k] = readings.var(0, ddof=1)
    read = np.isin(fold, plan)
    held_out = HeldOut(g[read], y[read], units.record[read], _filled(noise[read], g[read]))
    return CrossFit(held_out, fold, plan, critics, stacks)


def _training_rows(
    held: np.ndarray, usable: np.ndarray, y: np.ndarray, gaps: tuple[int, int]
) -> np.ndarray:
    """The usable rows that are neither held out nor, where a side can spare them, next to one."""
    rows = usable & ~held
    for side, gap in zip((y, ~y), gaps, strict=True):
        apart = rows[side] & ~maximum_filter1d(held[side], 2 * gap + 1)
        if apart.sum() >= rows[side].sum() / 3:
            rows[side] = apart
    return rows


def _filled(noise: np.ndarray, g: np.ndarray) -> np.ndarray:
    """A row that one critic alone has read takes the noise of rows with a like g, if any."""
    known = np.flatnonzero(~np.isnan(noise))
    known = known[g[known].argsort()]
    alike = np.interp(g, g[known], noise[known]) if len(known) else 0.0
    return np.where(np.isnan(noise), alike, noise)


def _thinned(y: np.ndarray, most: int, rng: np.random.Generator) -> np.ndarray:
    """A mask of about `most` rows, which spares the smaller side."""
    n_p, n_q = y.sum(), (~y).sum()
    keep = [max(most / 2, most - other) / n for n, other in ((n_p, n_q), (n_q, n_p))]
    return rng.random(len(y)) < np.where(y, *keep)
