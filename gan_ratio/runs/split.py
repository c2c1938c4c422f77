"""Hold rows out of training. The split depends on the data alone, never on the seed."""

import hashlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from gan_ratio.core.errors import InputError
from gan_ratio.data.base import Data
from gan_ratio.ratio.doubts import ENOUGH
from gan_ratio.ratio.folds import records

FEWEST_TRAINING_ROWS = 8
_SHARE, _MOST = 0.2, 10_000


@dataclass(frozen=True)
class Split:
    training: np.ndarray  # rows of the data
    source: Data  # what the two below are rows of: the same data, or separate data
    steering: np.ndarray  # read during the run: they may stop it, augment it or pick a generator
    final: np.ndarray  # read once, at the end
    separate: bool
    fingerprint: str

    @property
    def steers(self) -> bool:
        return self.steering is not self.final

    @property
    def held_out(self) -> np.ndarray:
        return np.union1d(self.steering, self.final)

    def describe(self) -> str:
        kind = "separate" if self.separate else "held out"
        text = f"Training on {len(self.training):,}, with {len(self.held_out):,} {kind}"
        if not self.steers:
            return text + ": too few to steer the run, so all readings share them"
        return (
            text + f": {len(self.steering):,} for readings, {len(self.final):,} for the final one"
        )

    def to_dict(self) -> dict[str, Any]:
        source = "the separate held-out data" if self.separate else "the data"
        return {"rows_of": source, "steering": self.steering.tolist(), "final": self.final.tolist()}


def make_split(data: Data, share: float | None, separate: Data | None) -> Split:
    hashes = data.row_hashes()
    digest = hashlib.blake2b(hashes.tobytes(), digest_size=16)
    if data.labels is not None:
        digest.update(data.labels.astype(str).tobytes())
    if separate is None:
        if share is not None and not 0 < share < 1:
            raise InputError(f"held_out={share} must be a share between 0 and 1, or a path")
        wanted = round(share * len(data)) if share else min(round(_SHARE * len(data)), _MOST)
        source, record = data, _records(data, hashes)
        held = _take(np.arange(len(data)), record, wanted)
        training = np.setdiff1d(np.arange(len(data)), held, assume_unique=True)
    else:
        theirs = separate.row_hashes()
        digest.update(theirs.tobytes())
        if np.isin(theirs, hashes).mean() > 0.2 + 2 * _repeated(hashes):
            raise InputError(
                f"{np.isin(theirs, hashes).sum():,} of the held-out items are in the training data "
                "too; give data that the run will not see, or a share such as 0.2"
            )
        source, record = separate, _records(separate, theirs)
        training, held = np.arange(len(data)), np.arange(len(separate))
    if len(training) < FEWEST_TRAINING_ROWS:
        raise InputError(
            f"too little data: {len(training)} of {len(data)} items are left to train on, and at "
            f"least {FEWEST_TRAINING_ROWS} are needed"
        )
    steering = final = held
    if len(held) >= 2 * ENOUGH:  # fewer steer nothing, so all of them can serve twice
        steering = _take(held, record, len(held) // 2)
        final = np.setdiff1d(held, steering)
    return Split(training, source, steering, final, separate is not None, digest.hexdigest())


def _repeated(hashes: np.ndarray) -> float:
    return 1 - len(np.unique(hashes)) / len(hashes)


def _records(data: Data, hashes: np.ndarray) -> np.ndarray:
    """One number for all copies of a record. Natural ties, as in counts, get one each."""
    _, first, group = np.unique(hashes, return_index=True, return_inverse=True)
    record = first[group]
    if len(first) == len(data) or data.kind == "image":
        return record
    rows = np.random.default_rng(0).permutation(len(data))[:20_000]
    some = data.subset(rows)
    among = records(some.shared_encoding(some).features(some.values), np.ones(len(rows), bool))
    _, tie, ties = np.unique(hashes[rows], return_inverse=True, return_counts=True)
    natural = (ties[tie] > 1) & (np.bincount(among)[among] == 1)
    return np.where(np.isin(hashes, hashes[rows][natural]), np.arange(len(data)), record)


def _take(rows: np.ndarray, record: np.ndarray, wanted: int) -> np.ndarray:
    """Whole records at random, up to `wanted` of these rows."""
    _, group, sizes = np.unique(record[rows], return_inverse=True, return_counts=True)
    order = np.random.default_rng(len(rows)).permutation(len(sizes))
    order = order[sizes[order] <= wanted]
    return rows[np.isin(group, order[np.cumsum(sizes[order]) <= wanted])]
