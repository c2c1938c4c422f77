"""Pairs of distributions with known divergences, for the estimator's benchmarks."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache

import numpy as np
from scipy import stats
from scipy.special import logsumexp


@dataclass(frozen=True)
class Law:
    draw: Callable  # (n, rng) -> (n, d)
    log_density: Callable


@dataclass(frozen=True, eq=False)
class Pair:
    p: Law
    q: Law
    sizes: tuple[int, int] = (5000, 5000)
    bend: Callable = field(default=lambda x: x)  # invertible, so it changes no divergence
    infinite_reverse: bool = False  # which Monte Carlo cannot show
    kl: float | None = None  # KL(p||q) in closed form, where tails make Monte Carlo slow to settle

    def draw(self, seed, sizes=None):
        rng = np.random.default_rng(seed)
        n_p, n_q = sizes or self.sizes
        return self.bend(self.p.draw(n_p, rng)), self.bend(self.q.draw(n_q, rng))


@cache
def truth(pair, n=400_000):
    """KL(p||q), KL(q||p) and JS, by Monte Carlo on the exact densities."""
    rng = np.random.default_rng(0)
    x_p, x_q = pair.p.draw(n, rng), pair.q.draw(n, rng)
    g_p, g_q = (pair.p.log_density(x) - pair.q.log_density(x) for x in (x_p, x_q))
    js = np.log(2) - (np.logaddexp(0, -g_p).mean() + np.logaddexp(0, g_q).mean()) / 2
    reverse = np.inf if pair.infinite_reverse else -g_q.mean()
    return {"kl_forward": pair.kl or g_p.mean(), "kl_reverse": reverse, "js": js}


def iid(law, d=1):
    log_density = getattr(law, "logpdf", None) or law.logpmf
    return Law(
        lambda n, rng: law.rvs((n, d), random_state=rng).astype(float),
        lambda x: log_density(x).sum(1),
    )


def joint(law):
    return Law(lambda n, rng: law.rvs(n, random_state=rng).reshape(n, -1), law.logpdf)


def normal(mean, covariance=1.0):
    return joint(stats.multivariate_normal(mean, covariance))


def mixture(parts, weights):
    weights = np.asarray(weights) / np.sum(weights)

    def draw(n, rng):
        counts = rng.multinomial(n, weights)
        return rng.permutation(
            np.vstack([part.draw(k, rng) for part, k in zip(parts, counts, strict=True) if k])
        )

    def log_density(x):
        return logsumexp([part.log_density(x) for part in parts], axis=0, b=weights[:, None])

    return Law(draw, log_density)


def side_by_side(a, b, d_a):
    return Law(
        lambda n, rng: np.hstack([a.draw(n, rng), b.draw(n, rng)]),
        lambda x: a.log_density(x[:, :d_a]) + b.log_density(x[:, d_a:]),
    )


def blocks(d, correlation):
    return np.kron(np.eye(d // 2), [[1, correlation], [correlation, 1]])


def chain(d, correlation):
    return correlation ** np.abs(np.subtract.outer(np.arange(d), np.arange(d)))


def bent(x):
    y = x.copy()
    y[:, 1::2] += np.sin(2 * x[:, ::2]) + 0.5 * x[:, ::2] ** 2
    return np.sinh(y / 2)


def swirl(x):
    angle = np.linalg.norm(x[:, :2], axis=1)
    c, s = np.cos(angle), np.sin(angle)
    return np.column_stack([c * x[:, 0] - s * x[:, 1], s * x[:, 0] + c * x[:, 1], x[:, 2:]])


def _ring(weights):
    angles = np.arange(8) * np.pi / 4
    return mixture([normal([2 * np.cos(a), 2 * np.sin(a)], 0.04) for a in angles], weights)


def _grid(sd):
    return mixture([normal([i, j], sd**2) for i in range(4) for j in range(4)], np.ones(16))


def standard(d):
    return normal(np.zeros(d))


UNIFORM = iid(stats.uniform(-20, 40))
MAIN = {
    "worked example, sd 2": Pair(iid(stats.norm(5, 2)), UNIFORM),
    "worked example, sd 0.2": Pair(iid(stats.norm(5, 0.2)), UNIFORM),
    "equal 10-D normals": Pair(standard(10), standard(10)),
    "10-D mean shift": Pair(normal(np.full(10, 0.4**0.5)), standard(10)),
    "20-D correlated pairs": Pair(normal(np.zeros(20), blocks(20, 0.6)), standard(20)),
    "ring, reweighted": Pair(_ring(np.ones(8)), _ring([20] * 4 + [1] * 4)),
    "normal against t": Pair(
        normal(np.full(5, 0.5)),
        joint(stats.multivariate_t(np.zeros(5), df=2)),
        infinite_reverse=True,
    ),
    "bent 6-D shift": Pair(normal(np.full(6, 0.5)), standard(6), bend=bent),
    "2 of 50 shifted": Pair(normal(np.r_[1, 1, np.zeros(48)]), standard(50)),
    "Poisson counts": Pair(iid(stats.poisson(3), 4), iid(stats.poisson(4.5), 4), (1000, 9000)),
}

# Used while designing the estimator, at 300 to 5,000 rows.
OTHER = {
    "gamma": Pair(iid(stats.gamma(3), 3), iid(stats.gamma(2, scale=2), 3), (2000, 2000)),
    "beta": Pair(iid(stats.beta(2, 5), 2), iid(stats.beta(2, 2), 2), (1000, 1000)),
    "Laplace shift": Pair(iid(stats.laplace(0.7), 4), iid(stats.laplace(), 4)),
    "Cauchy shift": Pair(iid(stats.cauchy(1.5), 2), iid(stats.cauchy(), 2), (3000, 3000)),
    "log-normal": Pair(normal(np.full(3, 0.6)), standard(3), (1000, 3000), lambda x: np.exp(2 * x)),
    "Bernoulli": Pair(iid(stats.bernoulli(0.3), 8), iid(stats.bernoulli(0.5), 8), (2000, 2000)),
    "narrower 8-D": Pair(normal(np.zeros(8), 0.5), standard(8), (2000, 2000)),
    "wider 2-D": Pair(normal(np.zeros(2), 2.0), standard(2)),
    "chain": Pair(normal(np.zeros(8), chain(8, 0.6)), normal(np.zeros(8), chain(8, 0.2))),
    "two bumps": Pair(
        mixture([normal([-1.5], 0.25), normal([1.5], 0.25)], [1, 1]), normal([0], 2.5)
    ),
    "blurred grid": Pair(_grid(0.08), _grid(0.14)),
    "swirl": Pair(normal([1, 0, 0.5]), standard(3), bend=swirl),
    "cross": Pair(
        mixture([normal([0, 0], blocks(2, c)) for c in (0.9, -0.9)], [1, 1]), standard(2)
    ),
    "counts and reals": Pair(
        side_by_side(iid(stats.nbinom(3, 0.5), 2), iid(stats.expon(), 2), 2),
        side_by_side(iid(stats.nbinom(3, 0.35), 2), iid(stats.expon(scale=2), 2), 2),
    ),
    "small shift": Pair(normal([0.7, 0.3]), standard(2), (300, 300)),
    "small exponential": Pair(iid(stats.expon()), iid(stats.expon(scale=2.5)), (300, 300)),
    "small 5-D": Pair(normal(np.full(5, 0.4), 0.8), standard(5), (300, 300)),
    "small worked example": Pair(iid(stats.norm(5, 2)), UNIFORM, (300, 300)),
    "small t": Pair(iid(stats.t(4, 1), 2), iid(stats.t(4), 2), (500, 500)),
}

# No critic was tuned on these. The allowance for tails was widened once after their first run.
FRESH = {
    "Weibull": Pair(iid(stats.weibull_min(2), 3), iid(stats.weibull_min(1.2), 3), (3000, 3000)),
    "Gumbel against logistic": Pair(iid(stats.gumbel_r(), 4), iid(stats.logistic(), 4)),
    "binomial": Pair(iid(stats.binom(10, 0.4), 3), iid(stats.binom(10, 0.5), 3), (2000, 6000)),
    "von Mises": Pair(iid(stats.vonmises(2), 2), iid(stats.vonmises(0.3), 2), (1500, 1500)),
    "correlated t": Pair(
        joint(stats.multivariate_t(np.zeros(6), chain(6, 0.6), df=5)),
        joint(stats.multivariate_t(np.zeros(6), df=5)),
    ),
    "8-D clusters": Pair(
        *(
            mixture([normal(3 * np.eye(8)[k]) for k in range(4)], weights)
            for weights in ([6, 2, 1, 1], [1, 1, 2, 6])
        )
    ),
    "30-D, cubed": Pair(
        normal(np.r_[np.full(6, 0.45), np.zeros(24)]), standard(30), bend=lambda x: x**3 + x
    ),
    "Pareto, huge units": Pair(
        iid(stats.pareto(3), 2), iid(stats.pareto(1.2), 2), (1000, 1000), lambda x: 1e9 * x
    ),
    "small geometric": Pair(iid(stats.geom(0.5), 2), iid(stats.geom(0.3), 2), (300, 300)),
    "small skew": Pair(iid(stats.skewnorm(4)), iid(stats.norm(0.3, 1.2)), (300, 300)),
}

FAR = {
    "worked example, reversed": Pair(UNIFORM, iid(stats.norm(5, 2)), (4000, 4000)),
    "narrow normals": Pair(iid(stats.norm(-1, 0.08)), iid(stats.norm(2, 0.15)), (4000, 4000)),
    "disjoint": Pair(iid(stats.uniform(), 2), iid(stats.uniform(2), 2), (4000, 4000)),
    "overlapping boxes": Pair(iid(stats.uniform()), iid(stats.uniform(0.1)), (4000, 4000)),
    "16-D far shift": Pair(normal(np.full(16, 2.0)), standard(16), (4000, 4000)),
    "bent far shift": Pair(normal(np.full(6, 2.0)), standard(6), (4000, 4000), bent),
    "dropped modes": Pair(_ring(np.ones(8)), _ring([1] * 6 + [0] * 2), (4000, 4000)),
    "2% far away": Pair(
        mixture([standard(3), normal(np.full(3, 8.0))], [49, 1]), standard(3), (4000, 4000)
    ),
}
