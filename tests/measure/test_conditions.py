"""Readings of p(x|c) against q(x|c), and of related rows."""

import numpy as np
import pytest
import torch
from torch import nn

from gan_ratio import InputError, Probe, compare


def test_a_model_with_the_right_margin_that_ignores_its_condition(rng):
    c = rng.normal(size=3000)
    p, q = c + rng.normal(size=3000), rng.normal(0, 2**0.5, 3000)
    result = compare(p, q, given=c, critic="gaussian")
    assert result.kl_forward.value == pytest.approx(np.log(2) / 2, abs=0.05)
    g = result.log_ratio([1, -1], given=[1, 1])
    assert g == pytest.approx(np.log(2) / 2 + 1 / 4 - np.array([0, 2]), abs=0.25)
    assert (result.fit.fold[:3000] == result.fit.fold[3000:]).all()
    with pytest.raises(InputError, match="has a condition"):
        result.log_ratio([0])


def test_the_sampler_gets_its_conditions_as_they_came():
    torch.manual_seed(0)
    c = torch.randn(300, 2)
    probe = Probe(c + torch.randn(300, 2), given=c)
    assert probe.read(lambda c: c + torch.randn_like(c)).kl_forward.low == 0
    assert probe.read(lambda c: torch.randn_like(c) - c).js.low > 0.2
    with pytest.raises(InputError, match="one for each"):
        probe.read(lambda c: c[:50])


def test_a_real_image_that_does_not_agree_with_its_input_is_seen(scenes):
    images = scenes(150)
    small = images.reshape(150, 8, 2, 8, 2, 3).mean((2, 4)).astype(np.uint8)
    probe = Probe(images, given=small, samples=150, encoder=nn.AdaptiveAvgPool2d(1))
    measured = probe.measure(lambda c: scenes(len(c)))
    assert measured.comparison.js.value > 0.6
    assert measured.comparison.in_features["kl_reverse"].low > 1
    evidence = measured.evidence()["samples"]
    strip, row = evidence["pixels"][0].numpy(), evidence["rows"][0]
    assert (strip[::2, :16:2] == small[row]).all()
    assert (strip[:, 17:33] == measured.fake.values[row]).all()
    assert (strip[:, 34:50] == images[row]).all()


@pytest.mark.parametrize("images_are", ["items", "conditions"])
def test_numbers_and_images_that_do_not_go_together(scenes, rng, images_are):
    def pairs():
        light = rng.uniform(0, 100, (200, 1))
        images = (scenes(200, (8, 8, 3)) // 2 + light[..., None, None]).astype(np.uint8)
        return (images, light) if images_are == "items" else (light, images)

    (p, c), (q, _) = pairs(), pairs()
    assert compare(p, q, given=c, encoder="none").js.value > 0.12


def test_groups_stay_in_one_fold(rng):
    person = rng.permutation(np.arange(400) // 10)
    p, q = (rng.normal(size=(40, 3))[person] + 0.1 * rng.normal(size=(400, 3)) for _ in range(2))
    names = [f"person {i}" for i in person]
    result = compare(p, q, groups=(names, person), critic="local")
    assert result.js.low == 0
    assert all(len(set(result.fit.fold[:400][person == i])) == 1 for i in range(40))
    with pytest.raises(InputError, match="one id for each"):
        Probe(p, groups=person[1:])
