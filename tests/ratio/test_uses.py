"""What is built on the ratio: refining, precision and recall, the check for copying."""

import numpy as np
import pytest
import torch
from scipy.stats import kstest, norm

from gan_ratio.ratio.diagnostics import PrecisionRecall
from gan_ratio.ratio.forest import Forest
from gan_ratio.ratio.memorising import Memorising
from gan_ratio.ratio.plugin import missing_constant, plug_in
from gan_ratio.ratio.refine import Refiner
from gan_ratio.ratio.regions import Regions


def refine(refiner, n, sd, region=lambda x: np.zeros(len(x), int)):
    def draws():
        while True:
            x = refiner.rng.uniform(-20, 20, 1000)
            yield x, norm.logpdf(x, 5, sd) + np.log(40), region(x)

    return np.concatenate([x[rows] for x, rows in refiner.select(draws(), n)])


def test_the_exact_ratio_recovers_p(rng):
    refiner = Refiner(rng)
    x = refine(refiner, 10_000, sd=2)
    assert len(np.unique(x)) == 10_000
    assert kstest(x, norm(5, 2).cdf).pvalue > 0.01
    assert refiner.acceptance_rate == pytest.approx(1 / (40 * norm.pdf(0, 0, 2)), rel=0.05)


def test_refining_has_a_bounded_cost(rng):
    refiner = Refiner(rng)
    x = refine(refiner, 2000, sd=0.2)  # exact rejection would keep 1 in 80
    assert 1 / 20 <= refiner.acceptance_rate < 1 / 14
    assert np.abs(x - 5).max() < 1.6


def test_regions_keep_their_shares(rng):
    x = refine(Refiner(rng, shares=np.array([0.3, 0.7])), 5000, 2, lambda x: (x > 2).astype(int))
    assert (x > 2).mean() == pytest.approx(0.7, abs=0.03)


@pytest.mark.parametrize(("slope", "mean"), [(0.5, 0.5), (30, 0.8)])
def test_only_an_extreme_ratio_is_softened(rng, slope, mean):
    # Weights of exp(a x) move N(0, 1) to N(a, 1), and the spread caps a.
    draws = ((x := rng.normal(size=1000), slope * x, np.zeros(1000, int)) for _ in range(1000))
    kept = Refiner(rng, draws=50, spread=0.8).select(draws, 4000)
    assert np.concatenate([x[rows] for x, rows in kept]).mean() == pytest.approx(mean, abs=0.06)


def test_regions_are_where_the_samples_are_and_lean_toward_the_data():
    def at(counts):
        return torch.tensor([[0.0], [10.0], [100.0]]).repeat_interleave(torch.tensor(counts), 0)

    regions = Regions.fit(real=at([99, 779, 20]), fake=at([400, 400, 0]))
    assert regions.centres.flatten().tolist() == [0, 10]
    assert regions.shares.tolist() == pytest.approx([1 / 3, 2 / 3])  # the cube root of 1 to 8


def test_plug_in_and_the_missing_constant(rng):
    g_p, g_q = rng.normal(0.5, 1, 100_000), rng.normal(-0.5, 1, 100_000)  # N(1, 1) against N(0, 1)
    assert plug_in(g_p, g_q) == pytest.approx(
        {"kl_forward": 0.5, "kl_reverse": 0.5, "js": 0.1114}, abs=0.01
    )
    assert missing_constant(g_p + 7, g_q + 7) == pytest.approx(-7, abs=0.02)


def test_precision_and_recall_tell_dropping_from_straying():
    far, shared = np.full(300, 30.0), np.full(700, np.log(0.7))
    dropping = PrecisionRecall.of(np.r_[far, shared], np.full(1000, np.log(0.7)))
    straying = PrecisionRecall.of(np.full(1000, -np.log(0.7)), -np.r_[far, shared])
    assert (dropping.covered, dropping.plausible) == pytest.approx((0.7, 1), abs=0.01)
    assert (straying.covered, straying.plausible) == pytest.approx((1, 0.7), abs=0.01)


@pytest.mark.parametrize("d", [2, 30])
def test_copying_is_flagged_and_honesty_is_not(rng, d):
    def normal(n, sd=1.0):
        return torch.tensor(rng.normal(0, sd, (n, d))).float()

    training, held_out = normal(400), normal(100)
    copies = training[rng.integers(400, size=1000)] + normal(1000, 0.01)
    assert Memorising.of(copies, training, held_out).flagged
    assert Memorising.of(copies, training, held_out).copied > 0.9
    for honest in (normal(1000), normal(1000, 0.5), normal(1000, 1e-3), normal(1000) + 10):
        assert not Memorising.of(honest, training, held_out).flagged


def test_whole_groups_count_as_one_in_the_check_for_copying(rng):
    people, person = torch.tensor(rng.normal(size=(30, 4))), np.arange(600) // 20
    rows = people[person] + 0.01 * torch.tensor(rng.normal(size=(600, 4)))

    def z(groups):
        fresh = (torch.tensor(rng.normal(m, 1, (1000, 4))) for m in rng.normal(0, 0.7, (20, 4)))
        return np.std([Memorising.of(x, rows[:480], rows[480:], groups).z for x in fresh])

    assert z(person) < 1.5 < z(None)


def test_a_forest_recovers_a_known_ratio_from_unequal_sizes(rng):
    p, q, held_p, held_q = (
        rng.normal(m, 1, (n, 2)) for m, n in ((0.5, 4000), (0, 12_000), (0.5, 3000), (0, 1000))
    )
    x = rng.normal(0.25, 0.7, (500, 2))
    error = Forest.fit(p, q, held_p, held_q)(x) - (x.sum(1) / 2 - 0.25)
    assert abs(error.mean()) < 0.07
    assert error.std() < 0.2
