"""The 40 tasks of "Beyond Normal" (Czyz et al. 2023), beside KSG and InfoNCE.

Mutual information is the KL from the joint rows to the same rows with y shuffled.

python experiments/information.py [--methods gan_ratio KSG InfoNCE] [--seeds 1]
"""

import argparse

import numpy as np
import pandas as pd
import torch
from common import header, row
from hard_pairs import spiral, student, two_links
from pairs import blocks, normal
from scipy import special, stats
from scipy.spatial import KDTree, distance
from torch import nn
from trials import FIRST_SEED, in_parallel

from gan_ratio import compare

ROWS = 10_000
# A task is (draw, the columns of x, the mutual information). draw(n, rng) gives rows [x, y].


def of_normal(covariance):
    d, log_det = len(covariance) // 2, lambda s: np.linalg.slogdet(s)[1]
    information = log_det(covariance[:d, :d]) - log_det(covariance) / 2
    return normal(np.zeros(2 * d), covariance).draw, d, information


def linked(d):
    return two_links(d)[0].draw, d, -np.log(1 - 0.8**2)


def of_student(d, df):
    def f(v):
        return special.gammaln(v / 2) - v / 2 * special.digamma(v / 2)

    return student(2 * d, df).draw, d, f(df) + f(df + 2 * d) - 2 * f(df + d)


def additive(noise):
    def draw(n, rng):
        x = rng.random(n)
        return np.c_[x, x + rng.uniform(-noise, noise, n)]

    return draw, 1, noise - np.log(2 * noise) if noise <= 0.5 else 0.25 / noise


def through(task, change, more_columns=0):
    draw, d, information = task
    return lambda n, rng: change(draw(n, rng)), d + more_columns, information


def half_cube(z):
    return z * np.sqrt(np.abs(z))


def bimodal(z):
    grid, cdf = np.linspace(-8, 12, 20_001), stats.norm.cdf
    margins = 0.3 * cdf(grid) + 0.7 * cdf(grid - 5), (cdf(grid + 1) + cdf(grid - 3)) / 2
    return np.column_stack([np.interp(cdf(c), m, grid) for c, m in zip(z.T, margins, strict=True)])


def wiggly(z):
    x, y = z.T
    return np.c_[
        x + 0.4 * np.sin(x) + 0.2 * np.sin(1.7 * x + 1) + 0.03 * np.sin(3.3 * x - 2.5),
        y - 0.4 * np.sin(0.4 * y) + 0.17 * np.sin(1.3 * y + 3.5) + 0.02 * np.sin(4.3 * y - 2.5),
    ]


def swiss_roll(z):
    u = stats.norm.cdf(z)
    t = 1.5 * np.pi * (1 + 2 * u[:, 0])
    return np.c_[t * np.cos(t) / 21, t * np.sin(t) / 21, u[:, 1]]


_PLAIN = of_normal(blocks(2, 0.75))
_CHANGES = {
    "uniform margins": stats.norm.cdf,
    "half-cube": half_cube,
    "spiral": spiral,
    "spiral of uniform margins": lambda z: spiral(stats.norm.cdf(z)),
}
TASKS = {
    "normal 1": _PLAIN,
    "uniform margins 1": through(_PLAIN, stats.norm.cdf),
    "bimodal 1": through(_PLAIN, bimodal),
    "wiggly 1": through(_PLAIN, wiggly),
    "half-cube 1": through(_PLAIN, half_cube),
    "Swiss roll": through(_PLAIN, swiss_roll, 1),
    **{f"additive noise {noise}": additive(noise) for noise in (0.1, 0.75)},
    **{f"dense normal {d}": of_normal((np.eye(2 * d) + 1) / 2) for d in (2, 3, 5, 25, 50)},
    **{f"two links {d}": linked(d) for d in (2, 3, 5, 25)},
    **{
        f"t{df} {d}": of_student(d, df)
        for d, df in ((1, 1), (2, 1), (2, 2), (3, 2), (3, 3), (5, 2), (5, 3))
    },
    **{
        f"asinh t{df} {d}": through(of_student(d, df), np.arcsinh)
        for d, df in ((1, 1), (2, 1), (3, 2), (5, 2))
    },
    **{f"{name} {d}": through(linked(d), f) for name, f in _CHANGES.items() for d in (3, 5, 25)},
}


def by_gan_ratio(x, y, seed):
    shuffled = np.random.default_rng(seed).permutation(y)
    return compare(np.c_[x, y], np.c_[x, shuffled], seed=seed).kl_forward.value


def _standardised(*sides):
    return [(z - z.mean(0)) / z.std(0) for z in sides]


def by_ksg(x, y, seed, k=10):
    """The first estimator of Kraskov, Stoegbauer and Grassberger."""
    x, y = _standardised(x, y)
    if x.shape[1] <= 3:
        both = np.c_[x, y]
        radius = np.nextafter(KDTree(both).query(both, k + 1, p=np.inf)[0][:, -1], 0)
        within = [KDTree(z).query_ball_point(z, radius, np.inf, return_length=True) for z in (x, y)]
    else:  # trees are slower than trying every pair
        parts = []
        for rows in np.array_split(np.arange(len(x)), 50):
            apart = np.array([distance.cdist(z[rows], z, "chebyshev") for z in (x, y)])
            radius = np.partition(apart.max(0), k, axis=1)[:, [k]]
            parts.append((apart < radius).sum(2))
        within = np.hstack(parts)
    psi = special.digamma
    return max(psi(k) + psi(len(x)) - (psi(within[0]) + psi(within[1])).mean(), 0)


def by_infonce(x, y, seed, batch=256):
    """As in the paper: a 16-8 ReLU network on [x, y], trained on half the rows by Adam at 0.1.

    It is tested on the other half every 250 steps, stops when that falls, and reports the best.
    """
    torch.manual_seed(seed)
    x, y = (torch.tensor(z, dtype=torch.float32) for z in _standardised(x, y))
    first = nn.Linear(x.shape[1] + y.shape[1], 16)
    rest = nn.Sequential(nn.ReLU(), nn.Linear(16, 8), nn.ReLU(), nn.Linear(8, 1))
    optimizer = torch.optim.Adam([*first.parameters(), *rest.parameters()], 0.1)

    def bound(rows):
        w_x, w_y = first.weight.split([x.shape[1], y.shape[1]], dim=1)
        f = rest((x[rows] @ w_x.T + first.bias)[:, None] + y[rows] @ w_y.T)[..., 0]
        return (f.diag() - f.logsumexp(1)).mean() + np.log(len(rows))

    half, best = len(x) // 2, -np.inf
    for step in range(1, 10_001):
        optimizer.zero_grad()
        (-bound(torch.randperm(half)[:batch])).backward()
        optimizer.step()
        if step % 250 == 0:
            with torch.no_grad():
                tested = np.mean([bound(rows) for rows in torch.arange(half, len(x)).chunk(5)])
            if not tested > best:
                break
            best = tested
    return max(best, 0)


METHODS = {"gan_ratio": by_gan_ratio, "KSG": by_ksg, "InfoNCE": by_infonce}


def one_task(name, seed, methods):
    draw, d, information = TASKS[name]
    z = draw(ROWS, np.random.default_rng(seed))
    found = {method: float(METHODS[method](z[:, :d], z[:, d:], seed + 1)) for method in methods}
    row(name, information, *found.values())
    return {method: abs(value - information) for method, value in found.items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--methods", nargs="+", default=list(METHODS))
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--workers", type=int, default=2)
    args = parser.parse_args()
    header("task", "truth", *args.methods)
    jobs = [(name, FIRST_SEED + s, args.methods) for name in TASKS for s in range(args.seeds)]
    errors = pd.DataFrame(in_parallel(one_task, jobs, args.workers))
    row(f"mean error over {len(TASKS)} tasks", "", *errors.mean())
