"""Which rows count as one draw: copies of a record, the user's groups, and related neighbours."""

from dataclasses import dataclass, field

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from gan_ratio.core.errors import InputError
from gan_ratio.ratio.folds import K, records
from gan_ratio.ratio.related import find_stretches

Groups = tuple[np.ndarray, np.ndarray]  # an id for each row of p, and for each row of q


@dataclass(frozen=True)
class Units:
    """Numbers for the rows of p and then q."""

    together: np.ndarray  # rows that share a number stay in one fold
    record: np.ndarray  # and these count as one draw in an interval
    gaps: tuple[int, int] = (0, 0)  # on each side, rows this near a held-out one train no critic
    notes: list[str] = field(default_factory=list)


def group_ids(groups: Groups, y: np.ndarray) -> np.ndarray:
    """Both sides' groups, numbered from 0."""
    of_p, of_q = (np.asarray(side) for side in groups)
    if of_p.shape != (y.sum(),) or of_q.shape != ((~y).sum(),):
        raise InputError(
            f"groups has shapes {of_p.shape} and {of_q.shape} for {y.sum():,} and {(~y).sum():,} "
            "rows; give one id for each row of p and of q"
        )
    ids = np.concatenate([of_p, of_q])
    return np.unique(ids.astype(str) if ids.dtype == object else ids, return_inverse=True)[1]


def shared_rows(p: np.ndarray, q: np.ndarray) -> np.ndarray | None:
    """Groups that pair each row of p with q's, if they share a column of mostly distinct values."""
    if p.shape == q.shape and p.ndim == 2:
        for j in np.flatnonzero((p[:20] == q[:20]).all(0)):
            if np.array_equal(p[:, j], q[:, j]) and len(np.unique(p[:, j])) > len(p) / 2:
                return np.tile(np.arange(len(p)), 2)
    return None


def find_units(x: np.ndarray, y: np.ndarray, group: np.ndarray | None) -> Units:
    """Neighbours are examined on each side that `group` does not already divide into groups."""
    rows, copies = np.arange(len(x)), records(x, y)
    group = rows if group is None else group
    paired = np.isin(group[y], group[~y]).any()
    together, record, gap = [group], [group], {"p": 0, "q": 0}
    notes: list[str] = []
    for name, side in (("p", y), ("q", ~y)):
        # Paired rows follow their partners. Two sets of cuts would chain all rows into one unit.
        if len(np.unique(group[side])) < side.sum() or (paired and notes):
            continue
        new = np.diff(copies[side], prepend=-1) != 0  # a run of copies is one row
        if found := find_stretches(x[rows[side][new]]):
            for labels, ids in ((together, found.ids), (record, found.independent)):
                labels.append(rows.copy())
                labels[-1][side] = len(x) + ids[new.cumsum() - 1]
            gap[name] = found.gap
            notes.append(
                f"Rows of {name} depend on their neighbours, up to about {found.reach:,} rows "
                f"apart, so they count as {found.independent[-1] + 1:,} independent stretches."
            )
    if len(together) == 1 and group is rows:
        return Units(copies, copies)
    joined, gaps = _joined([*together, copies]), (gap["p"], gap["q"])
    if np.bincount(joined).max() > len(x) / K:  # values that recur everywhere link every group
        return Units(_joined(together), _joined(record), gaps, notes)
    return Units(joined, _joined([*record, copies]), gaps, notes)


def _joined(labellings: list[np.ndarray]) -> np.ndarray:
    """One number for all rows that any chain of shared labels links."""
    n = len(labellings[0])
    firsts = [np.unique(each, return_index=True, return_inverse=True)[1:] for each in labellings]
    leaders = np.concatenate([first[label] for first, label in firsts])
    links = coo_array((np.ones(len(leaders)), (np.arange(len(leaders)) % n, leaders)), (n, n))
    return connected_components(links, directed=False)[1]
