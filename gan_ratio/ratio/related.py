"""Find rows that depend on their neighbours in the file: a series in time, or one person's rows.

Let V(k) be the mean distance between rows k apart. It is flat for independent rows. Sorting makes
it rise in a straight line, since twice the lag crosses twice as many values or borders of classes.
Dependence makes it rise and then level off, so the test is for that bend.
"""

from dataclasses import dataclass

import numpy as np
from scipy.stats import rankdata, t

_FEWEST_ROWS, _MOST_ROWS, _MOST_COLUMNS = 80, 20_000, 64
_LEVEL = 5e-3  # independent rows are taken for related ones less often than this
_LONGEST_LAG = 64  # runs of like rows over twice as long, or under 20 in number, are classes
_STRETCHES = 24  # at least, so that folds can be filled


@dataclass(frozen=True)
class Stretches:
    """Runs of consecutive rows, each to be kept together."""

    ids: np.ndarray
    reach: int  # rows further apart than this are about independent

    @property
    def independent(self) -> np.ndarray:
        """`ids`, with neighbours joined where a stretch is shorter than the dependence."""
        return self.ids // max(1, round(3 * self.reach * (self.ids[-1] + 1) / len(self.ids)))

    @property
    def gap(self) -> int:
        """The rows to leave between those that train a critic and those that it is read on."""
        return min(self.reach, len(self.ids) // (3 * _STRETCHES))


def related_groups(x: np.ndarray) -> np.ndarray | None:
    """An id for each row, shared by neighbours that depend on each other; None if none do."""
    found = find_stretches(x)
    return None if found is None else found.ids


def find_stretches(x: np.ndarray) -> Stretches | None:
    """x holds rows or images, in the order of their file."""
    if len(x) < _FEWEST_ROWS:
        return None
    flat = x.reshape(len(x), -1)
    flat = flat[:, np.unique(np.linspace(0, flat.shape[1] - 1, _MOST_COLUMNS).astype(int))]
    free, u, is_sorted = _apart_from_sorting(rankdata(flat[:_MOST_ROWS], axis=0))
    bent = _bent(u) | (_drifting(u) & (not is_sorted))
    if not bent.any():
        return None
    reach = _reach(u[:, bent])
    length = min(3 * reach, len(x) // _STRETCHES)
    return Stretches(_cut(rankdata(flat[:, free[bent]], axis=0), length), reach)


def _apart_from_sorting(ranks: np.ndarray) -> tuple[np.ndarray, np.ndarray, bool]:
    """The columns that are no sort keys; their ranks less what keys explain; any keys?"""
    steps, keys = np.diff(ranks, axis=0), np.zeros(ranks.shape[1], bool)
    while len(steps) > len(ranks) / 4:
        up, down = (steps > 0).sum(0), (steps < 0).sum(0)
        # One step back is allowed: for missing values at the end, or the indicator of a class.
        found = (up + down > 0) & (np.minimum(up, down) <= 1)
        if not found.any():
            break
        keys |= found
        steps = steps[~steps[:, found].any(1)]  # the next key orders the ties of this one
    free = np.flatnonzero(~keys & (np.ptp(ranks, axis=0) > 0))
    u, by = (ranks[:, columns] - ranks[:, columns].mean(0) for columns in (free, keys))
    return (
        free,
        (u - by @ np.linalg.lstsq(by, u, rcond=None)[0]).astype(np.float32),
        bool(keys.any()),
    )


def _bent(u: np.ndarray) -> np.ndarray:
    """The columns in which V(k) lies above the line from V(1) to V(2k - 1)."""
    bent = np.zeros(u.shape[1], bool)
    if not len(bent):
        return bent
    longest = int(np.clip(len(u) // 40, min(10, len(u) // 16), _LONGEST_LAG))
    for k in {longest, max(longest // 4, 2)}:
        around = np.array([-1, 0, 1]) * (k // 3)  # V is less noisy over three lags
        n = (len(u) - 3 * k) // k * k
        near, middle, far = (
            np.mean([np.abs(u[lag : n + lag] - u[:n]) for lag in lags], axis=0)
            for lags in ([1], k + around, 2 * k - 1 + around)
        )
        bend = (2 * middle - near - far).reshape(-1, k, u.shape[1]).mean(1)
        bend = np.column_stack([bend, bend.mean(1)])  # a faint bend may show only in all together
        z = bend.mean(0) / (bend.std(0, ddof=1) + 1e-9) * np.sqrt(len(bend))
        clear = z > t.isf(_LEVEL / 2 / len(z), len(bend) - 1)
        bent |= clear[:-1] if clear[:-1].any() else clear[-1]
    return bent


def _drifting(u: np.ndarray) -> np.ndarray:
    """The columns in which most rows are nearer to the next than to the fourth after.

    It finds a slow series that is too short to level off. Among classes, only the few rows at a
    border are so; but a smooth function of a sort key is too.
    """
    near, far = np.abs(u[1:-3] - u[:-4]), np.abs(u[4:] - u[:-4])
    return np.sign(far - near).mean(0) > 0.15 + 3 / np.sqrt(len(u))


def _reach(u: np.ndarray) -> int:
    """The lag at which V has all but levelled off, in the columns that take longest."""
    lags = np.unique(np.geomspace(1, len(u) // 2, 40).astype(int))
    v = np.array([np.abs(u[lag:] - u[:-lag]).mean(0) for lag in lags])
    ahead = v[np.minimum(np.searchsorted(lags, 3 * lags), len(lags) - 1)]
    level = ahead - v <= 0.12 * (ahead - v[0])
    level[0], level[-1] = False, True
    return int(np.quantile(lags[level.argmax(0)], 0.75, method="higher"))


def _cut(ranks: np.ndarray, length: int) -> np.ndarray:
    """Stretches of about `length` rows, cut where neighbours differ most: between two people."""
    jump = np.abs(np.diff(ranks, axis=0)).sum(1)
    width = max(length // 2, 1)
    windows = np.arange(length - width // 2 - 1, len(jump) - width, length)[:, None]
    cuts = windows[:, 0] + jump[windows + np.arange(width)].argmax(1) + 1
    return np.searchsorted(cuts, np.arange(len(ranks)), side="right")
