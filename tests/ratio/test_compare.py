import json
import math
import random

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from torch import nn

from gan_ratio import InputError, compare, frechet_distance
from gan_ratio.ratio.stack import fit_stack

NAMES = ("kl_forward", "kl_reverse", "js")


def holds(estimate, truth):
    return estimate.status == "ok" and estimate.low <= truth <= estimate.high


def parabola(x):
    return np.hstack([x, x * x])


@pytest.mark.parametrize(
    ("sd", "kl", "js", "reverse"), [(2, 1.5768, 0.3927, 17.715), (0.2, 3.8794, 0.6310, 1974.8)]
)
def test_worked_example(rng, sd, kl, js, reverse):
    result = compare(rng.normal(5, sd, 4000), rng.uniform(-20, 20, 4000))
    assert holds(result.kl_forward, kl)
    assert holds(result.js, js)
    assert result.kl_forward.high - result.kl_forward.low < 0.7
    assert result.kl_reverse.status == "lower_bound"
    assert 2 < result.kl_reverse.value < reverse
    assert result.kl_reverse.high == math.inf


def test_log_ratio_has_the_sign_and_values_of_the_closed_form(rng):
    result = compare(rng.normal(5, 2, 30_000), rng.uniform(-20, 20, 30_000), critic=parabola)
    x = np.linspace(-1, 11, 13)
    assert result.log_ratio(x) == pytest.approx(-1.0482 + 1.25 * x - 0.125 * x**2, abs=0.15)
    assert result.diagnostics.mean_ratio == pytest.approx(1, abs=0.05)
    assert result.diagnostics.calibration_error < 0.01
    # n / E_q[r^2], with E_q[r^2] = 40 / (2 sd sqrt(pi)).
    assert result.diagnostics.effective_sample_size == pytest.approx(30_000 / 5.642, rel=0.05)


def test_unequal_sizes_leave_no_offset(rng):
    result = compare(rng.poisson(3, (400, 2)), rng.poisson(4.5, (3600, 2)))
    assert holds(result.kl_forward, 2 * (3 * math.log(3 / 4.5) + 1.5))
    assert result.log_ratio([[3, 4]]) == pytest.approx([7 * math.log(3 / 4.5) + 3], abs=0.2)


def test_the_same_distribution_reads_as_the_same(rng):
    result = compare(rng.standard_t(2, (600, 3)), rng.standard_t(2, (600, 3)))
    assert result.p_value > 0.05
    assert all(
        getattr(result, name).low == 0 and getattr(result, name).value < 0.03 for name in NAMES
    )


def test_no_row_is_scored_by_a_critic_that_saw_it(rng):
    # With this many columns, any leak would separate the two sides.
    result = compare(
        rng.exponential(size=(150, 100)), rng.exponential(size=(150, 100)), critic="mlp"
    )
    assert result.p_value > 0.05
    assert result.js.value == 0


def test_separable_sets_give_a_bound_near_log_n(rng):
    result = compare(rng.random((4000, 2)), rng.random((4000, 2)) + 2, critic="linear")
    for estimate in (result.kl_forward, result.kl_reverse):
        assert estimate.status == "lower_bound"
        assert 3 < estimate.value < math.log(4000)
    assert holds(result.js, math.log(2))
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["kl_forward"]["high"] is None


def test_a_dropped_mode_is_a_lower_bound_in_one_direction_only(rng):
    p = rng.normal(size=1500) + 20 * (rng.random(1500) < 0.25)
    result = compare(p, rng.normal(size=1500))
    assert result.kl_forward.status == "lower_bound"
    assert holds(result.kl_reverse, -math.log(0.75))
    assert result.precision_recall.covered == pytest.approx(0.75, abs=0.04)
    assert result.precision_recall.plausible > 0.97


def test_the_gaussian_critic_reaches_past_log_n_only_for_normal_data(rng):
    assert holds(
        compare(*rng.normal([[[4]], [[0]]], 1, (2, 5000, 4)), critic="gaussian").kl_forward, 32
    )
    boxes = compare(rng.random((2000, 4)) + 2, rng.random((2000, 4)), critic="gaussian")
    assert boxes.kl_forward.status == "lower_bound"


def test_copies_stay_in_one_fold(rng):
    p, q = (np.repeat(rng.normal(size=(150, 3)), 6, axis=0) for _ in range(2))
    result = compare(p, q, critic="trees")
    assert (np.ptp(result.fit.fold.reshape(-1, 6), axis=1) == 0).all()
    assert result.p_value > 0.05
    assert result.samples == 150


def test_natural_ties_are_split(rng):
    result = compare(rng.random(2000) < 0.2, rng.random(2000) < 0.5)
    assert holds(result.kl_forward, 0.2 * math.log(0.4) + 0.8 * math.log(1.6))
    assert result.samples == 2000


def test_constant_columns(rng):
    p, q = (np.c_[rng.laplace(shift, size=400), np.full(400, 7.0)] for shift in (1, 0))
    alone = compare(p[:, 0], q[:, 0]).kl_forward
    assert alone.low > 0.1
    assert compare(p, q).kl_forward.value == pytest.approx(alone.value, abs=0.05)
    same = compare(np.ones((200, 2)), np.ones((200, 2)))
    assert same.p_value > 0.4
    assert same.js.value < 1e-3


@pytest.mark.parametrize("seed", range(3))
def test_units_change_nothing_and_swapping_swaps(seed):
    rng = np.random.default_rng(seed)
    p, q = rng.gamma(rng.uniform(3, 4), size=(700, 2)), rng.gamma(rng.uniform(4, 5), size=(700, 2))
    plain, swapped = compare(p, q, critic="spline"), compare(q, p, critic="spline")
    units = 10.0 ** np.array([-6, 9])
    scaled = compare((p + 50) * units, (q + 50) * units, critic="spline")
    for name, mirror in zip(NAMES, ("kl_reverse", "kl_forward", "js"), strict=True):
        assert getattr(scaled, name).value == pytest.approx(getattr(plain, name).value, abs=1e-3)
        assert getattr(swapped, mirror).value == pytest.approx(getattr(plain, name).value, abs=0.08)


def test_a_seed_repeats_and_global_randomness_is_untouched(rng):
    p, q = rng.exponential(size=(2, 150, 2))

    def states():
        return random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()

    before = states()
    with torch.inference_mode():
        first = compare(p, 2 * q, seed=3)
    assert states() == before
    assert compare(p, 2 * q, seed=3).to_dict() == first.to_dict()
    assert compare(p, 2 * q, seed=4, critic="linear").fit.fold.tolist() != first.fit.fold.tolist()


def test_float32_is_not_a_difference(rng):
    p, q = rng.integers(1, 8, (2, 500)) / 10
    assert compare(p.astype(np.float32), q, critic="trees").js.value < 0.01


def test_named_critics_do_not_hide_what_they_cannot_fit(rng):
    p, q = rng.normal(size=(2, 600, 22))
    assert (
        compare(
            np.c_[p, np.zeros(600)], np.c_[q, np.ones(600)], critic="gaussian"
        ).kl_forward.status
        == "lower_bound"
    )
    p[:, 1] = 0.9 * p[:, 0] + 0.19**0.5 * p[:, 1]
    assert compare(p, q, critic="quadratic", seed=np.int64(1)).kl_forward.value > 0.4


def test_wild_logits_from_one_family_spoil_nothing(rng):
    y = np.arange(2000) < 1000
    good = rng.normal(np.where(y, 0.5, -0.5))[:, None]
    wild = np.where(rng.random(2000) < 0.02, rng.normal(0, 1e7, 2000), 0)[:, None]
    logits = {"wild": wild, "good": good}
    assert np.abs(fit_stack(logits, y)(logits) - good[:, 0]).mean() < 0.1


def test_a_module_as_critic_is_copied_not_trained(rng):
    module = nn.Linear(2, 1)
    before = module.weight.clone()
    result = compare(rng.normal(0.5, 1, (2000, 2)), rng.normal(0, 1, (2000, 2)), critic=module)
    assert holds(result.kl_forward, 0.25)
    assert torch.equal(module.weight, before)


def test_features_set_the_space(rng):
    def first_column(x):
        return x[:, :1]

    result = compare(
        rng.normal([1, 9], 1, (1000, 2)), rng.normal(0, 1, (1000, 2)), features=first_column
    )
    assert holds(result.kl_forward, 0.5)
    assert result.space == "features of first_column"
    assert result.log_ratio([[2, -50]]) == pytest.approx([1.5], abs=0.25)


def test_images_are_rounded_alike_and_give_only_bounds(rng):
    real, other = rng.integers(0, 256, (2, 300, 8, 8), dtype=np.uint8)
    overshot = np.where(
        other == 255, 1.1, other / 127.5 - 1 + rng.uniform(-0.003, 0.003, other.shape)
    )
    same = compare(real, overshot[:, None])
    assert same.to_dict() == compare(real, other).to_dict()
    assert same.p_value > 0.05
    assert same.kl_forward.status == "lower_bound"
    assert compare(real, other // 2).js.value > 0.6


def test_colour_that_only_q_has_is_a_difference(rng):
    grey = rng.integers(60, 200, (2, 60, 8, 8, 1)).repeat(3, -1)
    tinted = grey[1] + [30, -20, 24]  # of the same brightness
    p, q = ([Image.fromarray(x.astype(np.uint8)) for x in side] for side in (grey[0], tinted))
    assert compare(p, q, critic="filters").p_value < 0.01


def test_an_image_encoder_gets_channels_first_floats(rng):
    p, q = rng.integers(0, 200, (2, 400, 8, 8, 3), dtype=np.uint8)
    q[..., 1] += 3
    result = compare(p, q, features=nn.AdaptiveAvgPool2d(1), yardsticks=["frechet"])
    assert holds(result.kl_forward, 64 * 9 / (200**2 / 12) / 2)
    assert result.yardsticks["frechet"] == pytest.approx((3 / 255) ** 2, rel=0.5)


def test_tables_name_the_column_that_differs(rng):
    def table(share):
        colour = np.where(rng.random(800) < share, "red", "blue")
        return pd.DataFrame(
            {"a": rng.normal(size=800), "colour": colour, "b": rng.normal(size=800)}
        )

    result = compare(table(0.2), table(0.7)[["b", "a", "colour"]])
    assert holds(result.kl_forward, 0.2 * math.log(2 / 7) + 0.8 * math.log(8 / 3))
    assert result.columns["colour"] > 0.08
    assert max(result.columns["a"], result.columns["b"]) < 0.02


@pytest.mark.parametrize(
    ("q", "keywords", "cause"),
    [
        (np.full((100, 2), np.nan), {}, "NaN"),
        (np.full((100, 2), np.inf), {}, "infinit"),
        (np.zeros((100, 3)), {}, "shape"),
        (np.arange(10.0).reshape(5, 2), {}, "too few samples"),
        (np.eye(100, 2), {"critic": "gausian"}, "did you mean 'gaussian'"),
        (np.eye(100, 2), {"yardsticks": ["fid"]}, "for images"),
    ],
)
def test_bad_input_names_its_cause(rng, q, keywords, cause):
    with pytest.raises(InputError, match=cause):
        compare(rng.normal(size=(100, 2)), q, **keywords)


def test_frechet_distance_of_normals(rng):
    p, q = rng.normal(0, [1, 2], (50_000, 2)), rng.normal([3, 0], [2, 2], (50_000, 2))
    assert frechet_distance(p, q) == pytest.approx(9 + 1, abs=0.15)


@pytest.mark.parametrize("relation", [np.add, np.multiply])
def test_a_slightly_broken_relation_between_columns_is_seen(relation, rng):
    def rows(error):
        a, b = rng.lognormal(size=(2, 300))
        total = relation(a, b) * rng.lognormal(0, error, 300)
        return np.column_stack([a, b, total, rng.random(300) < 0.01])

    # p lies on a surface that q misses, so JS is log 2.
    assert compare(rows(0), rows(0.01), seed=0).js.value > 0.6
    assert holds(compare(rows(0), rows(0), critic="thin").js, 0)


def test_a_column_may_be_positive_in_some_folds_only(rng):
    p, q = rng.gamma(3, size=(2, 200, 2))
    q[0, 0] = -1
    assert holds(compare(p, q, seed=0).js, 0)
