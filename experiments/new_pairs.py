"""Twenty hard pairs of other kinds, written after the estimator's design was fixed.

No critic was tuned on them. The intervals' allowance for an unsettled critic was widened once after
their first run, so only that run says how the estimator does on what is new to it.
"""

import numpy as np
from hard_pairs import against_its_base, rotated, surface, unit_box
from pairs import Law, Pair, blocks, chain, iid, joint, mixture, normal, side_by_side, standard
from scipy import stats


def thickened(base, d, across, sd_p, sd_q, bend):
    """A surface with d coordinates along it, and `across` in which the sides' noise differs."""
    p, q = (side_by_side(base, iid(stats.norm(0, sd), across), d) for sd in (sd_p, sd_q))
    return Pair(p, q, bend=bend)


def torus(x):
    a, b, tube = 2 * np.pi * x[:, 0], 2 * np.pi * x[:, 1], 1 + x[:, 2]
    out = 3 + tube * np.cos(b)
    return np.c_[out * np.cos(a), out * np.sin(a), tube * np.sin(b)]


def helix(x):
    t = 6 * np.pi * x[:, 0]
    return rotated(np.c_[np.cos(t) + x[:, 1], np.sin(t) + x[:, 2], t / 5])


def sheet(x):
    return rotated(
        np.c_[x[:, :3], x[:, 3:] + np.tanh(x[:, :3] @ np.cos(np.arange(27).reshape(3, 9) ** 2))]
    )


def funnel(slope, d):
    """The first column sets the spread of the others."""

    def draw(n, rng):
        x = rng.normal(size=(n, d))
        return np.c_[x[:, 0], x[:, 1:] * np.exp(slope * x[:, :1])]

    def log_density(x):
        rest = stats.norm.logpdf(x[:, 1:], scale=np.exp(slope * x[:, :1]))
        return stats.norm.logpdf(x[:, 0]) + rest.sum(1)

    return Law(draw, log_density)


def noisy_map(sd, d):
    """Each column is a curve of the one before, plus noise."""

    def draw(n, rng):
        x = rng.normal(size=(n, d))
        for j in range(1, d):
            x[:, j] = 1.5 * np.cos(2 * x[:, j - 1]) + sd * x[:, j]
        return x

    def log_density(x):
        rest = stats.norm.logpdf(x[:, 1:], 1.5 * np.cos(2 * x[:, :-1]), sd)
        return stats.norm.logpdf(x[:, 0]) + rest.sum(1)

    return Law(draw, log_density)


def scattered(count, d, sd):
    centres = np.random.default_rng(count).normal(size=(count, d))
    return mixture([normal(centre, sd**2) for centre in centres], np.ones(count))


def digits(levels, d):
    return iid(stats.randint(0, levels), d)


def _even_rank(u, cycles):
    """A ripple along anything that is uniform on [0, 1]."""
    return 1 + 0.9 * np.cos(2 * np.pi * cycles * u)


_TABLE = np.random.default_rng(0).permutation(np.resize([0.2, 1.8], 12**3)).reshape(12, 12, 12)

NEW = {
    "thin torus": thickened(unit_box(2), 2, 1, 0.01, 0.03, torus),
    "thin helix": thickened(unit_box(1), 1, 2, 0.005, 0.01, helix),
    "3-D sheet in 12-D": thickened(standard(3), 3, 9, 0.02, 0.026, sheet),
    "a ratio of columns": surface(
        iid(stats.uniform(1, 4), 4), 4, lambda x: x[:, 0] * x[:, 1] / x[:, 2], 0.01, 0.04
    ),
    "the largest of five": surface(standard(5), 5, lambda x: x.max(1), 0.02, 0.08),
    "a chain of curves": Pair(noisy_map(0.1, 6), noisy_map(0.14, 6)),
    "funnel": Pair(funnel(0.6, 8), funnel(0.35, 8), bend=rotated),
    "150 blurred clusters": Pair(scattered(150, 4, 0.03), scattered(150, 4, 0.045)),
    "rings in a normal": against_its_base(
        standard(3), lambda x: _even_rank(stats.chi2(3).cdf((x**2).sum(1)), 12)
    ),
    "pinwheel": against_its_base(
        standard(2), lambda x: 1 + 0.9 * np.cos(9 * np.arctan2(*x.T) + 6 * np.hypot(*x.T))
    ),
    "chirp": against_its_base(
        iid(stats.uniform(-1, 2)), lambda x: 1 + 0.9 * np.sin(200 * x[:, 0] ** 3)
    ),
    "slanted stripes in 8-D": against_its_base(
        standard(8), lambda x: _even_rank(stats.norm.cdf(x[:, 0]), 5), bend=rotated
    ),
    "a check digit": against_its_base(
        digits(7, 5), lambda x: np.where(x[:, :4] @ [1, 2, 3, 1] % 7 == 0, 4.0, 0.5), 4
    ),
    "a random table": against_its_base(digits(12, 3), lambda x: _TABLE[tuple(x.astype(int).T)]),
    "columns in order": against_its_base(
        standard(12), lambda x: np.where((np.diff(x[:, :4]) > 0).all(1), 12.5, 0.5), 12.5
    ),
    "a hole in 6-D": against_its_base(
        standard(6), lambda x: ((x[:, :4] ** 2).sum(1) > stats.chi2(4).ppf(0.15)) / 0.85
    ),
    "a spike of 3%": Pair(
        mixture([standard(6), normal(np.full(6, 0.3), 0.15**2)], [97, 3]), standard(6)
    ),
    "rotated skew in 15-D": Pair(
        iid(stats.gamma(6, -(6**0.5), 6**-0.5), 15), standard(15), bend=rotated
    ),
    "two correlations in 12-D": Pair(
        mixture([normal(np.zeros(12), blocks(12, c)) for c in (0.6, -0.6)], [1, 1]), standard(12)
    ),
    "shared tails in 20-D": Pair(
        joint(stats.multivariate_t(np.zeros(20), chain(20, 0.5), df=12)),
        normal(np.zeros(20), 1.2 * chain(20, 0.5)),
    ),
}
