"""FID and KID through torchmetrics, with a stand-in for Inception, whose weights are a download."""

import pytest
import torch
from torch import nn

from gan_ratio import compare, frechet_distance


class Colours(nn.Module):
    def __init__(self, **_):
        super().__init__()

    def forward(self, x):
        assert (x.dtype, x.shape[1]) == (torch.uint8, 3)
        means = x.double().mean((2, 3)) / 255
        return nn.functional.pad(means, (0, 2045)).float()


def test_fid_and_kid_get_the_images_as_torchmetrics_wants_them(rng, monkeypatch):
    for module in ("fid", "kid"):
        monkeypatch.setattr(f"torchmetrics.image.{module}.NoTrainInceptionV3", Colours)
        monkeypatch.setattr(f"torchmetrics.image.{module}._TORCH_FIDELITY_AVAILABLE", True)
    monkeypatch.setattr("gan_ratio.measure.yardsticks.find_spec", lambda name: True)
    p, q = (rng.integers(low, low + 100, (40, 8, 8), dtype="uint8") for low in (0, 120))
    found = compare(p, q, critic="filters", yardsticks=["fid", "kid"]).yardsticks
    means = (x.mean((1, 2))[:, None].repeat(3, 1) / 255 for x in (p, q))
    assert found["fid"] == pytest.approx(frechet_distance(*means), rel=1e-3)
    # For a cubic kernel over 2,048 features, three times the squared shift over 2,048.
    assert found["kid"] == pytest.approx(3 * 3 * (120 / 255) ** 2 / 2048, rel=0.05)
