"""With its own loss and penalties, each network for images learns what its condition says."""

import numpy as np
import pytest

from gan_ratio import train

QUICK = {"width": 4, "batch_size": 16, "monitor": False, "quiet": True, "precision": "float32"}


@pytest.mark.parametrize("network", ["dcgan", "sngan", "stylegan2", "r3gan"])
def test_published_networks_learn_dark_and_bright_classes(network, tmp_path, rng):
    y = np.arange(200) % 2
    x = (rng.integers(0, 50, (200, 8, 8)) + 40 + 130 * y[:, None, None]).astype(np.uint8)
    faster = {"lr_g": 0.01, "lr_d": 0.01, "d_steps": 1, "augment": 0, "latent_dim": 8}
    run = train(x, tmp_path / "run", label=y, network=network, steps=100, **faster, **QUICK)
    dark, bright = (run.sample(50, label=label, seed=0).mean() for label in (0, 1))
    assert bright - dark > 50


def test_the_unet_learns_to_enlarge_and_invert(tmp_path, rng):
    c = rng.integers(0, 256, (200, 1, 1), dtype=np.uint8).repeat(4, 1).repeat(4, 2)
    x = 255 - c.repeat(2, 1).repeat(2, 2)
    run = train(x, tmp_path / "run", given=c, steps=150, lr_g=0.02, **QUICK)
    assert run.settings.network == "unet"
    assert np.abs(run.sample(given=c, seed=0).astype(float) - x).mean() < 30  # grey scores 64
