import json

import numpy as np
import pytest
import torch
from scipy.ndimage import gaussian_filter


@pytest.fixture(scope="session")
def tiny_encoder(tmp_path_factory):
    """A folder that holds a timm model with random weights."""
    import timm

    folder, name = tmp_path_factory.mktemp("encoder"), "mobilenetv3_small_050"
    with torch.random.fork_rng():
        torch.manual_seed(0)
        network = timm.create_model(name)
        for layer in network.modules():  # take a batch's statistics, or the features would vanish
            layer.momentum = 1.0
        network(torch.randn(16, 3, 64, 64))
    torch.save(network.state_dict(), folder / "model.pth")
    settings = {"architecture": name, "pretrained_cfg": network.pretrained_cfg}
    (folder / "config.json").write_text(json.dumps(settings))
    return str(folder)


@pytest.fixture
def scenes(rng):
    """Makes n smooth, grainy pictures, no two alike."""

    def make(n, shape=(16, 16, 3)):
        x = gaussian_filter(rng.normal(size=(n, *shape)), (0, 2, 2, 0))
        return (128 + 250 * x + rng.normal(0, 4, x.shape)).clip(1, 255).astype(np.uint8)

    return make
