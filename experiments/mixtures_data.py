"""Gaussian mixtures, and how well samples match their modes."""

from itertools import product

import numpy as np
from scipy.spatial import KDTree
from scipy.stats import chi


def _ring(count, radius):
    angles = np.arange(count) * 2 * np.pi / count
    return radius * np.column_stack([np.cos(angles), np.sin(angles)])


# Centres, and the sd of every mode.
MIXTURES = {
    "grid": (np.array(list(product(range(-2, 3), repeat=2)), float), 0.05),
    "ring": (_ring(8, 2.0), 0.02),
    "large units": (3e5 + 1e4 * np.vstack([_ring(12, 3), _ring(6, 1.3)]), 700.0),
    "cube": (1e-3 * np.array(list(product(range(3), repeat=3)), float), 6e-5),
    "strip": (np.array(list(product(range(10), range(2))), float), 0.08),
    "6-D": (np.random.default_rng(0).normal(size=(12, 6)), 0.06),
}


def draw(name, n=50_000, seed=0):
    centres, sd = MIXTURES[name]
    rng = np.random.default_rng(seed)
    return centres[rng.integers(len(centres), size=n)] + sd * rng.normal(size=(n, centres.shape[1]))


def judge(name, samples):
    """Modes found, the share of samples near a centre, and their spread over the true one.

    Near is 4 sd in 2-D, and as far into the tail in other dimensions. A mode is found if it has a
    fifth of its share.
    """
    centres, sd = MIXTURES[name]
    d = centres.shape[1]
    distance, mode = KDTree(centres).query(samples)
    near = distance < sd * chi.isf(chi.sf(4, 2), d)
    counts = np.bincount(mode[near], minlength=len(centres))
    found = np.flatnonzero(counts >= len(samples) / len(centres) / 5)
    spreads = [np.sqrt(samples[near & (mode == k)].var(0).mean()) / sd for k in found]
    return len(found), float(near.mean()), float(np.mean(spreads or [np.nan]))
