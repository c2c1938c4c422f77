"""Rows that are not independent draws: series, people, pairs and copies."""

import math

import numpy as np
import pytest
from scipy.signal import lfilter

from gan_ratio import InputError
from gan_ratio.ratio.copies import copied_share
from gan_ratio.ratio.measure import measure
from gan_ratio.ratio.related import related_groups


def series(rng, n, memory):
    return lfilter([1], [1, -memory], rng.normal(size=(n + 500, 2)), axis=0)[500:]


def people(rng, n):
    return rng.normal(size=(n // 10, 4)).repeat(10, 0) + rng.normal(0, 0.05, (n, 4))


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng: series(rng, 800, 0.9),
        lambda rng: series(rng, 400, 1),
        lambda rng: people(rng, 800),
    ],
)
def test_related_rows_raise_no_alarm_and_are_reported(rng, draw):
    for _ in range(3):
        result = measure(draw(rng), draw(rng), "neighbours", steps=100)
        assert result.p_value > 0.02
        assert result.kl_forward.low == result.js.low == 0
        assert "Rows of q depend on their neighbours" in result.notes[1]


def test_a_real_difference_between_series_is_still_found(rng):
    assert measure(series(rng, 1000, 0.7) + 1, series(rng, 1000, 0.7), "linear").p_value < 0.01


def test_stretches_are_cut_between_people(rng):
    assert (np.ptp(related_groups(people(rng, 2000)).reshape(-1, 10), axis=1) == 0).all()


def test_a_sorted_table_is_not_related(rng):
    kind, x = rng.integers(8, size=2000), rng.normal(size=(2000, 3))
    x[:, 1] += 2 * x[:, 0]
    clustered = x + rng.normal(0, 5, (8, 3))[kind]
    assert related_groups(x[x[:, 0].argsort()]) is None
    assert related_groups(clustered[kind.argsort()]) is None
    assert related_groups(np.c_[kind, clustered][np.lexsort((clustered[:, 0], kind))]) is None
    assert related_groups(np.c_[np.arange(2000), series(rng, 2000, 0.8)]) is not None


def test_a_long_series_leaves_a_short_one_rows_to_train_on(rng):
    assert measure(series(rng, 5000, 0.99), people(rng, 200)[:, :2], "gaussian").samples <= 25


def test_named_groups_hold_in_any_order(rng):
    order = rng.permutation(600)
    p, q, person = people(rng, 600)[order], people(rng, 600)[order], order // 10
    assert measure(p, q, "neighbours", steps=100).p_value < 0.001
    result = measure(p, q, "neighbours", steps=100, groups=(person, person + 60))
    assert result.p_value > 0.02
    assert result.samples == 60
    with pytest.raises(InputError, match="one id for each row"):
        measure(p, q, groups=(person, person[1:]))
    with pytest.raises(InputError, match="6 groups"):
        measure(p, q, groups=(person, person // 10 + 60))


@pytest.mark.parametrize("groups", [(np.arange(3000),) * 2, None])
def test_a_model_that_ignores_its_condition(rng, groups):
    c, noise, other = rng.normal(size=(3, 3000))
    result = measure(np.c_[c + noise, c], np.c_[2**0.5 * other, c], quick=True, groups=groups)
    assert result.kl_forward.value == pytest.approx(math.log(2) / 2, abs=0.05)
    assert np.array_equal(*result.fit.fold.reshape(2, -1))
    assert (result.copied, result.notes) == (0, [])


@pytest.mark.parametrize(
    "draw", [lambda rng: rng.normal(size=(2000, 2)), lambda rng: rng.integers(3, size=(2000, 9))]
)
def test_copies_are_counted_beyond_chance(rng, draw):
    p, q, y = draw(rng), draw(rng), np.arange(4000) < 2000
    assert copied_share(np.r_[p, q], y) == 0
    q[:1000] = p[rng.permutation(2000)[:1000]]
    assert copied_share(np.r_[p, q], y) == pytest.approx(0.5, abs=0.04)


def test_ties_by_chance_under_a_shared_condition_are_no_copies(rng):
    c, (a, b) = rng.normal(size=500), rng.integers(2, size=(2, 500))
    x, y = np.r_[np.c_[a, c], np.c_[b, c]], np.arange(1000) < 500
    assert copied_share(x, y, np.tile(np.arange(500), 2)) == 0
