"""The trend that the regression networks start from, against the known centre and spread."""

import pytest
import torch

from gan_ratio.gan.networks.registry import NETWORKS, Task


def started(x, c):
    g, d = NETWORKS["regression"].build(Task(shape=x.shape[1:], given_shape=c.shape[1:]), 3, 16)
    g.start_from(x, c)
    return g, d


def test_it_starts_with_the_centre_and_spread_at_each_condition(monkeypatch):
    monkeypatch.setattr("gan_ratio.gan.networks.regression._STEPS", 400)
    torch.manual_seed(0)
    c = torch.rand(8000, 1) * 2 - 1
    g, _ = started(c**2 + (0.3 + 0.2 * c) * torch.randn_like(c), c)
    for at in (-0.8, 0.0, 0.8):
        x, spread = g(torch.randn(4000, 3), torch.full((4000, 1), at)), 0.3 + 0.2 * at
        assert x.mean().item() == pytest.approx(at**2, abs=0.15 * spread)
        assert x.std().item() == pytest.approx(spread, rel=0.15)


def test_it_does_not_learn_the_noise_of_a_few_rows():
    torch.manual_seed(0)
    g, _ = started(torch.randn(150, 1), torch.randn(150, 30))
    centre, spread = g.trend(torch.randn(1000, 30))
    assert centre.std() < 0.3
    assert spread.median().item() == pytest.approx(1, abs=0.2)
