"""What a critic family is given and what it returns."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import ndtri

# Rows to logits, (n, candidates): one column for each stopping time, penalty or structure tried.
Critic = Callable[[np.ndarray], np.ndarray]
View = Callable[[np.ndarray], np.ndarray]
_KNOTS = 200


@dataclass(frozen=True, eq=False)
class Sample:
    """Training rows x, with y true for those from p, and scalings fitted on them alone."""

    x: np.ndarray
    y: np.ndarray
    seed: int

    @property
    def offset(self) -> float:
        """log(n_p / n_q): by this much a classifier's logit exceeds g."""
        return float(np.log(self.y.sum() / (~self.y).sum()))

    @cached_property
    def standard(self) -> View:
        """Centre and scale each column, unmoved by outliers."""
        low, centre, high = np.quantile(self.x, [0.1, 0.5, 0.9], axis=0)
        scale = np.where(high > low, (high - low) / 2.56, np.ptp(self.x, axis=0))
        scale = np.where(scale > 0, scale, np.inf)  # a constant column becomes zero
        return lambda x: np.clip((x - centre) / scale, -1e4, 1e4)

    @cached_property
    def ranks(self) -> View:
        """Map each column to a standard normal by its ranks."""
        n = len(self.x)
        at = np.linspace(0, n - 1, min(n, _KNOTS)).astype(int)
        maps = []
        for column in np.sort(self.x.T, axis=1):
            knots = np.unique(column[at])
            below, up_to = (np.searchsorted(column, knots, side) for side in ("left", "right"))
            maps.append((knots, ndtri((below + up_to) / (2 * n))))
        return lambda x: np.stack(
            [np.interp(column, *pair) for column, pair in zip(x.T, maps, strict=True)], axis=1
        )


# A family is given all training sets at once, so that it can fit them as one batch.
Family = Callable[[list[Sample]], list[Critic]]


def one_by_one(fit: Callable[[Sample], Critic]) -> Family:
    return lambda samples: [fit(sample) for sample in samples]


def blind(x: np.ndarray) -> np.ndarray:
    """The critic of a family that has found nothing."""
    return np.zeros((len(x), 1))


def tamed(z: np.ndarray) -> np.ndarray:
    """Standardised columns with their long tails drawn in."""
    return 4 * np.arcsinh(z / 4)


def products(z: np.ndarray, most: int) -> list[np.ndarray]:
    """Of each two columns, as one block; or no block, if there would be more than `most`."""
    i, j = np.triu_indices(z.shape[1], 1)
    return [z[:, i] * z[:, j]] if 0 < len(i) <= most else []


def squared_distances(z: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """(rows, centres)."""
    return cdist(z, centres, "sqeuclidean")


def cluster(z: np.ndarray, k: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The centres of k-means, and each row's."""
    from sklearn.cluster import KMeans  # slow to import, and images need none of it
    from sklearn.exceptions import ConvergenceWarning

    # Discrete data may have fewer distinct rows than k.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model = KMeans(k, n_init=1, max_iter=8, random_state=seed).fit(z[:: 1 + len(z) // 3000])
    return model.cluster_centers_, model.predict(z)


def nearest(z: np.ndarray) -> Callable[[np.ndarray | None, int], tuple[np.ndarray, np.ndarray]]:
    """A search of z: from rows and k, to the distances and numbers of each one's k nearest.

    None stands for the rows of z, which then leave themselves out.
    """
    from sklearn.neighbors import NearestNeighbors

    return NearestNeighbors(algorithm="kd_tree" if z.shape[1] <= 4 else "brute").fit(z).kneighbors
