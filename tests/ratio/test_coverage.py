"""Do intervals hold the truth, and is `ok` withheld where they would not?"""

import math

import numpy as np
import pytest
from scipy import stats

from gan_ratio.ratio.critics.families import choose_families
from gan_ratio.ratio.crossfit import HeldOut
from gan_ratio.ratio.doubts import doubt_of_kl
from gan_ratio.ratio.measure import measure

THIN = math.log(3) + 1 / 18 - 1 / 2  # KL between normals whose spreads are as 1 to 3


def shell(rng, n, d, sd):
    return stats.uniform_direction(d).rvs(n, rng) * rng.normal(1, sd, (n, 1))


def by(critic, p, q):
    return measure(p, q, critic, steps=100)


def test_intervals_cover_at_their_level_and_are_not_idly_wide():
    pairs = [
        (stats.laplace(1), stats.laplace(), math.exp(-1)),
        (stats.expon(), stats.expon(scale=2), math.log(2) - 0.5),
        (stats.poisson(3), stats.poisson(4.5), 3 * math.log(3 / 4.5) + 1.5),
        (stats.norm(1), stats.norm(), 0.5),
    ]
    held, widths = [], []
    for seed in range(32):
        *laws, truth = pairs[seed % len(pairs)]
        rng = np.random.default_rng(seed)
        p, q = (law.rvs((600, 1), random_state=rng).astype(float) for law in laws)
        kl = by("spline", p, q).kl_forward
        held.append(kl.low <= truth <= kl.high)
        widths.append(kl.high - kl.low)
    assert np.mean(held) >= 0.9
    assert np.quantile(widths, 0.85) < 0.45


def curve(rng, n, sd):
    x = rng.normal(size=(n, 3))
    return np.c_[x[:, :2], np.sin(2 * x[:, 0]) + x[:, 0] * x[:, 1] + sd * x[:, 2]]


def coil(rng, n, sd):
    t = rng.uniform(0, 7, n)
    return (2 + t + rng.normal(0, sd, n))[:, None] * np.c_[np.cos(t), np.sin(t)]


@pytest.mark.parametrize(
    ("critic", "draw", "least"),
    [
        ("thin", lambda rng, n, sd: shell(rng, n, 4, sd / 10), 0.75),
        ("residuals", curve, 0.7),
        ("mixture", coil, 0.5),
        ("neighbours", coil, 0.5),
    ],
)
def test_a_blurred_surface_is_seen(rng, critic, draw, least):
    kl = by(critic, draw(rng, 1500, 0.03), draw(rng, 1500, 0.09)).kl_forward
    assert kl.low <= THIN <= kl.high
    assert kl.value > least * THIN


def test_a_rotated_cube_is_seen(rng):
    turn = stats.special_ortho_group.rvs(4, random_state=0)
    p, q = rng.uniform(-(3**0.5), 3**0.5, (1500, 4)) @ turn, rng.normal(size=(1500, 4))
    truth = 4 * (stats.norm.entropy() - math.log(12) / 2)
    assert 0.7 * truth < by("independent", p, q).kl_forward.value < 1.15 * truth


def test_a_parity_and_a_ripple_are_seen(rng):
    p, q = rng.normal(size=(2, 1000, 9))
    p[:, 0] *= np.sign(p[:, :5]).prod(1) * np.where(rng.random(1000) < 0.9, 1, -1)
    truth = math.log(2) - stats.bernoulli(0.9).entropy()
    assert by("waves", p, q).kl_forward.value == pytest.approx(truth, abs=0.1)
    x = rng.random((3000, 1))
    p = x[2 * rng.random(3000) < 1 + np.sin(80 * np.pi * x[:, 0])]
    assert by("waves", p, rng.random((1500, 1))).kl_forward.value > 0.7 * (1 - math.log(2))


def test_every_family_reads_a_constant_column_and_few_rows(rng):
    p, q = (np.c_[rng.normal(shift, 1, (30, 2)), np.ones(30)] for shift in (0, 4))
    assert len(choose_families("auto", p, False, None, "cpu")) > 8
    assert by("auto", p, q).p_value < 0.001


def test_finding_nothing_is_ok_only_where_the_rows_fill_the_space(rng):
    p, q = rng.exponential(size=(2, 600, 8))
    wide, narrow = by("spline", p, q), by("spline", p[:, :2], q[:, :2])
    assert (wide.js.status, wide.js.value) == ("lower_bound", 0)
    assert "room in 8 columns" in wide.kl_forward.reason
    assert narrow.js.status == "ok"


@pytest.mark.parametrize("how", [{"critic": "linear"}, {"quick": True}])
def test_a_critic_that_misses_what_neighbours_see_is_not_ok(rng, how):
    result = measure(coil(rng, 1500, 0.01), coil(rng, 1500, 0.2), **how)
    assert "neighbouring rows" in result.js.reason


def test_a_few_far_rows_withhold_one_kl(rng):
    p, q = rng.normal(size=(2, 1000, 2))
    p[:4] += 20
    result = by("trees", p, q)
    assert result.kl_forward.status == "lower_bound"
    assert result.kl_reverse.status == result.js.status == "ok"


def test_a_reading_that_is_still_rising_is_not_ok(rng):
    y = np.arange(4000) < 2000
    g = rng.normal(np.where(y, 0.2, -0.2), 0.4**0.5)  # the true g of a KL of 0.2
    settled, unsettled = (HeldOut(g, y, np.arange(4000), np.full(4000, v)) for v in (0.01, 0.1))
    assert doubt_of_kl(settled, False, 0, "p", "q") == ""
    assert "still rising" in doubt_of_kl(unsettled, False, 0, "p", "q")
