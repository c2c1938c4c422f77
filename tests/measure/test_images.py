"""How images are read: pixel statistics, encoders, and the KL in an encoder's features."""

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

from gan_ratio import InputError, Probe, compare
from gan_ratio.core.pretrained import Backbone, load_backbone
from gan_ratio.measure import encoders
from gan_ratio.measure.readings import as_reading, error_of_gap, scalars
from gan_ratio.ratio.normals import NormalsKL

CHANGES = {
    "noise": lambda x, rng: x + rng.normal(0, 4, x.shape),
    "blur": lambda x, rng: (2.0 * x + np.roll(x, 1, 1)) / 3,
    "grid": lambda x, rng: x + 3.0 * (np.indices(x.shape)[2] % 2) - 1.5,
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_faint_change_to_the_pixels_is_seen_with_no_encoder(scenes, rng, change):
    probe = Probe(scenes(150), encoder="none", samples=150)
    changed = CHANGES[change](scenes(150), rng).round().clip(0, 255).astype(np.uint8)
    result = probe.read(lambda n: changed)
    assert result.js.value > 0.5
    assert result.in_features is None
    assert as_reading(result, 0)["plausible"] < 0.2


@pytest.mark.parametrize("shape", [(5, 5, 1), (10, 37, 4)])
def test_any_form_of_image_is_read_and_alike_sets_show_no_finding(scenes, tiny_encoder, shape):
    probe = Probe(scenes(60, shape), encoder=tiny_encoder, samples=60, kind="image")
    reading = as_reading(probe.read(lambda n: scenes(n, shape)), 0)
    assert reading["p_value"] > 0.01
    assert reading["in_features"]["encoder"] == tiny_encoder
    assert scalars(reading)["features_interval/kl_forward_low"] == 0


def test_a_weak_critics_limit_is_no_finding(scenes):
    result = Probe(scenes(300), encoder="none", samples=300).read(scenes)
    assert result.precision_recall.plausible > 0.9
    assert as_reading(result, 0)["plausible"] is None


def normals(p, q, ridge=1e-9):
    x = np.vstack([p, q])
    return NormalsKL.of(x, np.arange(len(x)) < len(p), np.arange(len(x)), ridge)


def test_the_kl_of_normals_has_no_bias_and_its_intervals_hold(rng):
    d, truths = 8, np.array([np.log(0.5) + 2 - 0.5, np.log(2) + 1 / 8 - 0.5])
    narrow = np.r_[0.5, np.ones(d - 1)]
    found = [
        normals(rng.normal(size=(150, d)), narrow * rng.normal(size=(150, d))) for _ in range(100)
    ]
    # The plain estimate would be 0.3 too high, or more.
    assert np.mean([each.values.mean(0) for each in found], 0) == pytest.approx(truths, abs=0.08)
    held = [
        [e.low <= t <= e.high for e, t in zip(f.estimates(), truths, strict=True)] for f in found
    ]
    assert np.mean(held) > 0.9


def test_readings_in_features_rank_models_and_share_their_noise(scenes):
    probe = Probe(scenes(200), encoder=nn.AdaptiveAvgPool2d(2), samples=200)
    other = scenes(200).clip(0, 200)
    near, far = (as_reading(probe.read(lambda n, k=k: other + k), 0) for k in (20, 22))
    gap = far["features_seen"] - near["features_seen"]
    assert (
        2 * error_of_gap(near, far)
        < gap
        < 2 * np.hypot(near["features_error"], far["features_error"])
    )


def test_a_saved_backbone_and_its_folded_norms_give_timms_features(tiny_encoder):
    import timm

    plain = timm.create_model(f"local-dir:{tiny_encoder}", pretrained=True, features_only=True)
    backbone, x = load_backbone(tiny_encoder), torch.rand(2, 3, 64, 64)
    expected = plain.eval()((x - backbone.mean) / backbone.sd)[-1]
    again = Backbone.from_state(backbone.state()).train()
    assert torch.allclose(again(x)[-1], expected, atol=1e-3)
    assert expected.std() > 0.01


def test_with_no_network_and_no_cache_one_line_is_said(monkeypatch, tmp_path, caplog):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(encoders, "DEFAULTS", ("resnet18", "resnet34"))
    assert encoders.load_encoder("auto", avoid=["resnet18.a1_in1k"]).name == "none"
    (line,) = caplog.messages
    assert "resnet34 is not cached" in line


def test_a_bad_encoder_is_named(tiny_encoder):
    with pytest.raises(InputError, match="no encoder is named 'resnet81'"):
        encoders.load_encoder("resnet81")
    with pytest.raises(InputError, match="training pushes against"):
        encoders.load_encoder(tiny_encoder, avoid=["mobilenetv3_small_050"])


def test_two_folders_of_one_size_are_not_shrunk(scenes, tmp_path):
    for name in "pq":
        (tmp_path / name).mkdir()
        for i, image in enumerate(scenes(25, (72, 72, 3))):
            Image.fromarray(image).save(tmp_path / name / f"{i}.png")
    said = []
    compare(tmp_path / "p", tmp_path / "q", encoder="none", say=said.append)
    assert said[1] == "q: 25 RGB images of 72x72"


def test_the_items_most_missed_are_found_even_when_an_artefact_tells_every_sample(scenes):
    real = scenes(200)
    real[:30, ..., 0] //= 2  # a kind of image that the samples lack
    probe = Probe(real, encoder=nn.AdaptiveAvgPool2d(1), samples=200)
    measured = probe.measure(lambda n: scenes(n) // 4 * 4)
    assert measured.comparison.js.value > 0.6
    assert max(measured.evidence()["missed"]["rows"]) < 30
