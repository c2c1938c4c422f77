"""Pairs whose difference is thin, fine, rare or hidden from every margin."""

import numpy as np
from pairs import Law, Pair, bent, blocks, iid, joint, mixture, normal, side_by_side, standard
from scipy import stats


def rotation(d):
    return np.linalg.qr(np.random.default_rng(d).normal(size=(d, d)))[0]


def rotated(x):
    return x @ rotation(x.shape[1])


def unit_box(d):
    return iid(stats.uniform(), d)


def tilted(base, ratio, most):
    """The law with density `ratio` times that of `base`. `ratio` has mean 1 and is below `most`."""

    def draw(n, rng):
        x = base.draw(int(1.3 * most * n) + 200, rng)
        return x[most * rng.random(len(x)) < ratio(x)][:n]

    def log_density(x):
        with np.errstate(divide="ignore"):
            return base.log_density(x) + np.log(ratio(x))

    return Law(draw, log_density)


def against_its_base(base, ratio, most=2, **keywords):
    return Pair(tilted(base, ratio, most), base, **keywords)


def shell(d, sd):
    """Its density is up to a factor that depends on the radius alone, and so cancels."""
    radius = stats.norm(1, sd)

    def draw(n, rng):
        return stats.uniform_direction(d).rvs(n, rng) * radius.rvs((n, 1), rng)

    return Law(draw, lambda x: radius.logpdf(np.linalg.norm(x, axis=1)))


def surface(base, d, height, sd_p, sd_q, **keywords):
    """A last column that is a function of the d others, give or take each side's noise."""
    p, q = (side_by_side(base, iid(stats.norm(0, sd)), d) for sd in (sd_p, sd_q))
    return Pair(p, q, bend=lambda x: np.c_[x[:, :d], x[:, d] + height(x[:, :d])], **keywords)


def parity(base, k, middle):
    return against_its_base(base, lambda x: 1 + 0.9 * np.sign(x[:, :k] - middle).prod(1))


def board(cells, d=2):
    return against_its_base(unit_box(d), lambda x: 2.0 * ((cells * x[:, :2] // 1).sum(1) % 2))


def ripple(cycles, d):
    return against_its_base(unit_box(d), lambda x: 1 + 0.9 * np.sin(2 * np.pi * cycles * x.sum(1)))


def far_mode(share, distance, d=5):
    p = mixture([standard(d), normal(distance * np.eye(d)[0])], [1 - share, share])
    return Pair(p, standard(d), bend=rotated)


def student(d, df):
    return joint(stats.multivariate_t(np.zeros(d), df=df))


def two_links(d):
    """Two columns of x each have correlation 0.8 with one of y, against independence."""
    covariance = np.eye(2 * d)
    covariance[np.ix_([0, d, 1, d + 1], [0, d, 1, d + 1])] = blocks(4, 0.8)
    return normal(np.zeros(2 * d), covariance), standard(2 * d)


def spiral(x):
    """Turn a plane of each half of the columns, by an angle that grows with that half's radius."""
    halves = np.split(x.copy(), 2, axis=1)
    for first, half in enumerate(halves):
        turned = (half[:, first] + 1j * half[:, first + 1]) * np.exp(1j * (half**2).mean(1))
        half[:, first], half[:, first + 1] = turned.real, turned.imag
    return np.hstack(halves)


def four_clusters(sd, n):
    """The mixture of Biggs et al. 2023, in which one of q's four clusters is wider."""
    corners = [[20, 20], [20, -20], [-20, 20], [-20, -20]]
    p, q = (
        mixture([normal(c, s**2) for c, s in zip(corners, (1, 1, 1, last), strict=True)], [1] * 4)
        for last in (1, sd)
    )
    return Pair(p, q, (n, n))


def _bits(d):
    return iid(stats.bernoulli(0.5), d)


def _lattice(side, sd):
    return mixture([normal([i], sd**2) for i in range(side)], np.ones(side))


_CUBE = stats.uniform(-(3**0.5), 12**0.5)

# The estimator was designed with both sets in view.
HARD = {
    "t3 against normal": Pair(
        iid(stats.t(3)), standard(1), kl=np.log(2 * np.pi) / 2 + 1.5 - stats.t(3).entropy()
    ),
    "10-D t3, matched normal": Pair(
        student(10, 3),
        normal(np.zeros(10), 3.0),
        kl=5 * np.log(6 * np.pi * np.e) - stats.multivariate_t(np.zeros(10), df=3).entropy(),
    ),
    "thin circle": Pair(shell(2, 0.003), shell(2, 0.009)),
    "thin 5-D sphere": Pair(shell(5, 0.003), shell(5, 0.009)),
    "parity, 3 of 10 bits": parity(_bits(10), 3, 0.5),
    "parity, 5 of 20 bits": parity(_bits(20), 5, 0.5),
    "parity, 4 of 10 normals": parity(standard(10), 4, 0),
    "8x8 board": board(8),
    "32x32 board": board(32),
    "100 ripples": ripple(100, 1),
    "0.2% at 20 sd": far_mode(0.002, 20),
    "rotated 30-D cube": Pair(iid(_CUBE, 30), standard(30), bend=rotated),
    "two links in 50-D": Pair(*two_links(25)),
    "two links, uniform margins": Pair(*two_links(3), bend=stats.norm.cdf),
    "two links, spiral": Pair(*two_links(3), bend=spiral),
    "10-D t2 against its halves": Pair(
        student(10, 2), side_by_side(student(5, 2), student(5, 2), 5)
    ),
    "four clusters": four_clusters(1.3, 1000),
}

VARIED = {
    "sine curve": surface(standard(1), 1, lambda x: np.sin(3 * x[:, 0]), 0.01, 0.03),
    "wavy sheet": surface(standard(2), 2, lambda x: np.sin(x[:, 0] * x[:, 1]), 0.02, 0.05),
    "one relation in 10-D": surface(
        standard(9), 9, lambda x: np.tanh(2 * x[:, 0]) + x[:, 1] * x[:, 2], 0.01, 0.03
    ),
    "rolled band": Pair(
        *(side_by_side(unit_box(1), iid(stats.norm(0, sd)), 1) for sd in (0.03, 0.09)),
        bend=lambda x: (
            (3 + 12 * x[:, :1] + x[:, 1:]) * np.c_[np.cos(12 * x[:, 0]), np.sin(12 * x[:, 0])]
        ),
    ),
    "rotated 10-D Laplace": Pair(iid(stats.laplace(0, 0.5**0.5), 10), standard(10), bend=rotated),
    "3-D ripples": ripple(5, 3),
    "8x8 board in 6-D": board(8, 6),
    "blurred 20x20 lattice": Pair(
        *(side_by_side(_lattice(20, sd), _lattice(20, sd), 1) for sd in (0.05, 0.1)), bend=rotated
    ),
    "1% at 6 sd": far_mode(0.01, 6),
    "bent 12-D chain": Pair(
        normal(np.zeros(12), blocks(12, 0.5)), standard(12), bend=lambda x: bent(rotated(x))
    ),
    "thin sphere, 500 rows": Pair(shell(3, 0.01), shell(3, 0.02), (500, 500)),
    "spiral, 500 rows": Pair(*two_links(3), (500, 500), spiral),
}
