"""Keep exact relations between discrete columns: a town's county, or cells missing together.

Where one coordinate (the parent) all but settles another (the child), the child's interval is cut
by its frequencies given the parent's level. Any noise then decodes to a pair that really occurs.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from gan_ratio.data.tables.marginals import Marginal

_SETTLED = 0.5  # of the child's entropy, at most, may be left once the parent is known
_CANDIDATES = 64


@dataclass(frozen=True, eq=False)
class Link:
    child: int
    parent: int
    child_edges: np.ndarray  # of each level's interval, from 0 to 1
    parent_edges: np.ndarray
    pairs: np.ndarray  # sorted: parent's level * the child's number of levels + child's level
    edges: np.ndarray  # of each pair's interval; those of the parent's level k tile [k, k + 1]

    @classmethod
    def fit(cls, child: int, parent: int, edges: dict[int, np.ndarray], z: np.ndarray) -> Link:
        of_parent, size = _locate(edges[parent], ndtr(z[:, parent]))[0], len(edges[child]) - 1
        keys = of_parent * size + _locate(edges[child], ndtr(z[:, child]))[0]
        pairs, counts = np.unique(keys, return_counts=True)
        shares = counts / np.bincount(of_parent)[pairs // size]
        return cls(child, parent, edges[child], edges[parent], pairs, np.r_[0, shares.cumsum()])

    def condition(self, z: np.ndarray) -> np.ndarray:
        """The child's score given its parent."""
        of_parent, size = self._parent(z), len(self.child_edges) - 1
        level, within = _locate(self.child_edges, ndtr(z[:, self.child]))
        # A pair never seen takes its neighbour's place.
        pair = np.searchsorted(self.pairs, of_parent * size + level).clip(max=len(self.pairs) - 1)
        return _score(_place(self.edges, pair, within) - of_parent)

    def restore(self, z: np.ndarray) -> np.ndarray:
        u = ndtr(z[:, self.child]).clip(1e-7, 1 - 1e-7)
        pair, within = _locate(self.edges, self._parent(z) + u)
        level = self.pairs[pair] % (len(self.child_edges) - 1)
        return _score(_place(self.child_edges, level, within.clip(1e-3, 1 - 1e-3)))

    def _parent(self, z: np.ndarray) -> np.ndarray:
        return _locate(self.parent_edges, ndtr(z[:, self.parent]))[0]


def fit_links(marginals: list[Marginal], z: np.ndarray) -> list[Link]:
    """From scores with ties at their middles. Parents come before their children."""
    each = [edges for marginal in marginals for edges in marginal.level_edges()]
    edges = {j: e for j, e in enumerate(each) if e is not None and len(e) > 2}
    entropy = {j: float(-np.diff(e) @ np.log(np.diff(e))) for j, e in edges.items()}
    order = sorted(edges, key=lambda j: -entropy[j])
    sample = np.random.default_rng(0).permutation(len(z))[:300_000]
    levels = {j: _locate(edges[j], ndtr(z[sample, j]))[0] for j in order}
    links = []
    for rank, child in enumerate(order):
        parents = sorted(order[:rank], key=lambda j: abs(j - child))[:_CANDIDATES]
        left = {j: _entropy_left(levels[child], levels[j], len(edges[j])) for j in parents}
        if left and left[parent := min(left, key=left.__getitem__)] < _SETTLED:
            links.append(Link.fit(child, parent, edges, z))
    return links


def _entropy_left(child: np.ndarray, parent: np.ndarray, parent_levels: int) -> float:
    """As a share of the whole. Each row is predicted from the others, or rare parents would win."""
    child, parent = (each[: max(5000, 10 * parent_levels)] for each in (child, parent))
    _, pair, together = np.unique(parent * (child.max() + 1) + child, False, True, True)
    prior = np.bincount(child)[child] / len(child)
    given = (together[pair] - 1 + prior) / np.bincount(parent)[parent]
    return float((1e-9 - np.log(given).mean()) / (1e-9 - np.log(prior).mean()))


def _locate(edges: np.ndarray, u: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which interval holds each u, and how far along it."""
    index = (np.searchsorted(edges, u, "right") - 1).clip(0, len(edges) - 2)
    return index, (u - edges[index]) / (edges[index + 1] - edges[index])


def _place(edges: np.ndarray, index: np.ndarray, within: np.ndarray) -> np.ndarray:
    return edges[index] + within * (edges[index + 1] - edges[index])


def _score(u: np.ndarray) -> np.ndarray:
    return ndtri(u.clip(1e-8, 1 - 1e-8))
