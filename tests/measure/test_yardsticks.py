"""FID and KID against torch-fidelity, with one small network in the place of Inception's layers."""

import numpy as np
import pytest
import torch
import torch_fidelity
from PIL import Image
from torch.nn import functional as F

from gan_ratio import Probe, compare, frechet_distance
from gan_ratio.measure.readings import as_reading, scalars


@pytest.fixture
def inception(monkeypatch):
    """Its features depend on the images' size. It returns how many images of each it has seen."""
    network, seen = torch_fidelity.FeatureExtractorInceptionV3, {}

    def init(self, name, features, **_):
        torch_fidelity.FeatureExtractorBase.__init__(self, name, features)

    def forward(self, x):
        assert (x.dtype, x.shape[1]) == (torch.uint8, 3)
        seen[x.shape[2]] = seen.get(x.shape[2], 0) + len(x)
        return (F.adaptive_avg_pool2d(x.float().diff().abs(), 2).flatten(1) / 8,)

    monkeypatch.setattr(network, "__init__", init)
    monkeypatch.setattr(network, "forward", forward)
    return seen


def test_fid_and_kid_are_torch_fidelitys_at_the_images_own_size(scenes, inception, tmp_path):
    folders = {"input1": tmp_path / "p", "input2": tmp_path / "q"}
    for folder, n, side in zip(folders.values(), (30, 40), (80, 70), strict=True):
        folder.mkdir()
        for i, image in enumerate(scenes(n, (side, side, 3)) // (side // 40)):
            Image.fromarray(image).save(folder / f"{i:02}.png")
    found = compare(*folders.values(), encoder="none", yardsticks=["fid", "kid"]).yardsticks
    assert inception == {80: 30, 70: 40}
    theirs = torch_fidelity.calculate_metrics(
        **{name: str(folder) for name, folder in folders.items()},
        **dict.fromkeys(["cuda", "cache", "verbose"], False),
        **dict.fromkeys(["fid", "kid", "save_cpu_ram"], True),
        kid_subset_size=30,
    )
    assert found["fid"] == pytest.approx(theirs["frechet_inception_distance"], rel=1e-4)
    assert found["kid"] == pytest.approx(theirs["kernel_inception_distance_mean"], rel=1e-4)


def test_a_probe_logs_them_and_computes_real_features_once(scenes, inception):
    probe = Probe(scenes(40), samples=40, encoder="none", yardsticks=["fid"])
    near, far = (
        scalars(as_reading(probe.read(lambda n, k=k: scenes(n) // k), 0))["yardsticks/fid"]
        for k in (1, 2)
    )
    assert far > 10 * near
    assert inception == {16: 120}


def test_the_frechet_distance_of_fewer_rows_than_columns(rng):
    p = rng.normal(size=(10, 50))
    p -= p.mean(0)
    assert frechet_distance(p, 3 * p + 1) == pytest.approx(50 + 4 * np.cov(p.T).trace())
