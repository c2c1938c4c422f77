"""Split rows into folds so that no critic is read on a copy of a row that it trained on."""

import hashlib

import numpy as np

K = 5
_COLUMNS = 32  # enough to tell a coincidence from a copy


def row_keys(x: np.ndarray) -> np.ndarray:
    """A number for each row or image, shared by equal ones."""
    flat = np.ascontiguousarray(x.reshape(len(x), -1))
    if flat[0].nbytes <= 1024:
        keys = flat.view(f"V{flat[0].nbytes}").ravel().tolist()
    else:  # a second copy of large images would not fit in memory
        keys = [hashlib.blake2b(row.tobytes(), digest_size=8).digest() for row in flat]
    numbers: dict[bytes, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys])


def records(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Number the rows so that copies of one record share a number, and natural ties do not.

    A tie is natural if chance explains it, as with counts or categories, or if it is an atom: a
    value that holds a real share of the rows, or keeps recurring on both sides.
    """
    flat = x.reshape(len(x), -1)
    _, first, record, count = np.unique(
        row_keys(x), return_index=True, return_inverse=True, return_counts=True
    )
    if count.max() == 1:
        return np.arange(len(x))
    in_p = np.bincount(record, weights=y)
    in_q = count - in_p
    share = np.maximum(in_p / y.sum(), in_q / max((~y).sum(), 1))
    atom = ((share >= 0.05) & (count >= 10)) | (np.minimum(in_p, in_q) >= 5)
    natural = atom | (_expected_count(flat[first], count) >= 0.05)
    return np.unique(
        np.where(natural[record], np.arange(len(x)), first[record]), return_inverse=True
    )[1]


def _expected_count(distinct: np.ndarray, count: np.ndarray) -> np.ndarray:
    """How often each distinct row would turn up if the columns were independent."""
    n = count.sum()
    expected = np.full(len(distinct), float(n))
    for j in np.argsort(-distinct[:2000].std(0), kind="stable")[:_COLUMNS]:
        levels, level = np.unique(distinct[:, j], return_inverse=True)
        seen = np.bincount(level, weights=count)[level]
        gaps = np.diff(levels.astype(float))
        on_lattice = len(levels) <= 20 or np.median(gaps) < 1.01 * gaps.min()
        # Off a lattice, a value that no other row has is a fingerprint.
        expected *= (seen if on_lattice else seen - count) / n
    return expected


def assign_folds(record: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Deal the records into K folds, evenly for each side."""
    in_p = np.bincount(record, weights=y) > 0
    in_q = np.bincount(record, weights=~y) > 0
    order = np.lexsort((rng.random(len(in_p)), in_p.astype(int) - in_q))
    fold = np.empty(len(order), dtype=int)
    fold[order] = np.arange(len(order)) % K
    return fold[record]


def standard_error(influence: np.ndarray, record: np.ndarray) -> float:
    """Of an estimate whose error is the sum of `influence`. Copies count as one draw."""
    return float(np.sqrt(np.square(np.bincount(record, weights=influence)).sum()))


def influence_of_means(values: np.ndarray, y: np.ndarray) -> tuple[float, np.ndarray]:
    """The mean over p's rows plus the mean over q's, and each row's share of its error."""
    p, q = values[y].mean(), values[~y].mean()
    return float(p + q), np.where(y, (values - p) / y.sum(), (values - q) / (~y).sum())
