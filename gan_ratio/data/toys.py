"""Small distributions with a known shape, the same rows on every call."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

ROWS = 50_000
Points = tuple[np.ndarray, np.ndarray | None]  # rows, and their classes


def _circle(angle: np.ndarray) -> np.ndarray:
    return np.stack([np.cos(angle), np.sin(angle)], axis=1)


def _ring(rng: Generator) -> Points:
    mode = rng.integers(8, size=ROWS)
    return rng.normal(2 * _circle(mode * np.pi / 4), 0.2), mode


def _grid(rng: Generator) -> Points:
    mode = rng.integers(25, size=ROWS)
    return rng.normal(np.stack(np.divmod(mode, 5), axis=1) - 2, 0.05), mode


def _moons(rng: Generator) -> Points:
    moon = rng.integers(2, size=ROWS)
    arc = _circle(rng.uniform(0, np.pi, ROWS))
    return rng.normal(np.where(moon[:, None], [1, 0.5] - arc, arc), 0.08), moon


def _spiral(rng: Generator) -> Points:
    arm = rng.integers(2, size=ROWS)
    along = np.sqrt(rng.uniform(0.01, 1, ROWS))  # the root spreads points evenly along an arm
    return rng.normal(3 * along[:, None] * _circle(np.pi * (3 * along + arm)), 0.08), arm


def _checkerboard(rng: Generator) -> Points:
    square = rng.integers(8, size=ROWS)
    row, half = np.divmod(square, 2)
    return np.stack([2 * half + row % 2, row], axis=1) - 2 + rng.random((ROWS, 2)), square


def _gaussian(rng: Generator) -> Points:
    return rng.normal(5, 2, (ROWS, 1)), None


TOYS: dict[str, Callable[[Generator], Points]] = {
    "ring": _ring,
    "grid": _grid,
    "moons": _moons,
    "spiral": _spiral,
    "checkerboard": _checkerboard,
    "gaussian": _gaussian,
}
ALIASES = {
    "ring8": "ring",
    "8gaussians": "ring",
    "grid25": "grid",
    "grid5x5": "grid",
    "25gaussians": "grid",
    "twomoons": "moons",
    "spirals": "spiral",
}


def toy(name: str) -> Points:
    points, labels = TOYS[ALIASES.get(name, name)](np.random.default_rng(0))
    return points.astype(np.float32), labels
