"""Hold rows out of training. The split depends on the data alone, never on the seed."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gan_ratio.core.errors import InputError
from gan_ratio.data.base import Data
from gan_ratio.measure.profiles import profile_of
from gan_ratio.ratio.doubts import ENOUGH
from gan_ratio.ratio.folds import records

FEWEST_TRAINING_ROWS = 8
_SHARE, _MOST = 0.2, 10_000
_GROUPS = 10  # that a reading needs


@dataclass(frozen=True)
class Split:
    """Rows of the data, or of the separate held-out data if there is any."""

    steering: list[int]  # read during the run: they may stop it, augment it or pick a generator
    final: list[int]  # read once, at the end
    separate: bool

    @property
    def steers(self) -> bool:
        return self.steering != self.final

    @property
    def held_out(self) -> np.ndarray:
        return np.union1d(self.steering, self.final).astype(int)

    def training(self, rows: int) -> np.ndarray:
        """Of data with this many rows."""
        return np.setdiff1d(np.arange(rows), [] if self.separate else self.held_out)

    def describe(self, rows: int) -> str:
        kind = "separate" if self.separate else "held out"
        text = f"Training on {len(self.training(rows)):,}, with {len(self.held_out):,} {kind}"
        if not self.steers:
            return text + ": too few to steer the run, so all readings share them"
        return (
            text + f": {len(self.steering):,} for readings, {len(self.final):,} for the final one"
        )

    def to_dict(self) -> dict[str, Any]:
        source = "the separate held-out data" if self.separate else "the data"
        return {"rows_of": source, "steering": self.steering, "final": self.final}

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> Split:
        return cls(fields["steering"], fields["final"], fields["rows_of"] != "the data")


def share_held_out(data: Data, hashes: np.ndarray, share: float | None) -> Split:
    """Copies of a row, and the rows of one group, stay on one side."""
    if share is not None and not 0 < share < 1:
        raise InputError(f"held_out={share} must be a share between 0 and 1, or a path")
    wanted = round(share * len(data)) if share else min(round(_SHARE * len(data)), _MOST)
    record = _records(data, hashes)
    if not share and data.groups is not None:  # enough groups for a reading, if they can be spared
        size = len(data) / len(np.unique(record))
        wanted = max(wanted, round(min((_GROUPS + 2) * size, 2 * _SHARE * len(data))))
    held = _take(np.arange(len(data)), record, wanted)
    _check_enough(len(data) - len(held), len(data))
    return _halved(held, record, separate=False)


def separately_held_out(data: Data, hashes: np.ndarray, other: Data, theirs: np.ndarray) -> Split:
    repeated = 1 - len(np.unique(hashes)) / len(hashes)
    if (shared := np.isin(theirs, hashes)).mean() > 0.2 + 2 * repeated:
        raise InputError(
            f"{shared.sum():,} of the held-out items are in the training data too; give data "
            "that the run will not see, or a share such as 0.2"
        )
    _check_enough(len(data), len(data))
    return _halved(np.arange(len(other)), _records(other, theirs), separate=True)


def _check_enough(training: int, rows: int) -> None:
    if training < FEWEST_TRAINING_ROWS:
        raise InputError(
            f"too little data: {training} of {rows} items are left to train on, and at least "
            f"{FEWEST_TRAINING_ROWS} are needed"
        )


def _halved(held: np.ndarray, record: np.ndarray, separate: bool) -> Split:
    steering = _take(held, record, len(held) // 2)
    final = np.setdiff1d(held, steering)
    groups = min(len(np.unique(record[rows])) for rows in (steering, final))
    if len(held) < 2 * ENOUGH or groups < _GROUPS:
        steering = final = held  # they steer nothing, so all of them can serve twice
    return Split(steering.tolist(), final.tolist(), separate)


def _records(data: Data, hashes: np.ndarray) -> np.ndarray:
    """One number for the rows that must stay together."""
    copies = _copies(data, hashes)
    if data.groups is None:
        return copies
    from scipy.sparse import coo_array, csgraph

    _, first, group = np.unique(data.groups, return_index=True, return_inverse=True)
    links = (np.tile(np.arange(len(data)), 2), np.r_[copies, first[group]])
    graph = coo_array((np.ones(2 * len(data)), links), shape=(len(data), len(data)))
    return csgraph.connected_components(graph.tocsr(), directed=False)[1]


def _copies(data: Data, hashes: np.ndarray) -> np.ndarray:
    """Each row's first copy. Natural ties, as in counts, are no copies."""
    _, first, group = np.unique(hashes, return_index=True, return_inverse=True)
    record = first[group]
    if len(first) == len(data) or profile_of(data.kind).pictures:
        return record
    rows = np.random.default_rng(0).permutation(len(data))[:20_000]
    some = data.subset(rows)
    among = records(some.shared_encoding(some).features(some.values), np.ones(len(rows), bool))
    _, tie, ties = np.unique(hashes[rows], return_inverse=True, return_counts=True)
    natural = (ties[tie] > 1) & (np.bincount(among)[among] == 1)
    return np.where(np.isin(hashes, hashes[rows][natural]), np.arange(len(data)), record)


def _take(rows: np.ndarray, record: np.ndarray, wanted: int) -> np.ndarray:
    """Whole records at random, up to `wanted` of these rows, or else the smallest one."""
    _, group, sizes = np.unique(record[rows], return_inverse=True, return_counts=True)
    order = np.random.default_rng(len(rows)).permutation(len(sizes))
    if len(sizes) > 1 and sizes.min() > wanted > 0:
        wanted = sizes.min()
    order = order[sizes[order] <= wanted]
    return rows[np.isin(group, order[np.cumsum(sizes[order]) <= wanted])]
