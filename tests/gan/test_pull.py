"""The pull toward the data in an encoder's features: its maths, its state, and its inputs."""

import json

import numpy as np
import pytest
import timm
import torch
from safetensors.torch import save_file
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from gan_ratio import GAN, train
from gan_ratio.core.errors import InputError
from gan_ratio.core.pretrained import Unavailable, load_backbone
from gan_ratio.gan import glance, pull
from gan_ratio.gan.displacement import Classes, Neighbours, Normals
from gan_ratio.gan.networks.conv import conv_pair
from gan_ratio.gan.networks.painter import PAINTER
from gan_ratio.gan.networks.task import Task
from gan_ratio.gan.pull import FeaturePull
from gan_ratio.gan.resampling import enlarged
from gan_ratio.runs import pulling


@pytest.fixture(autouse=True)
def _small(monkeypatch):
    torch.manual_seed(0)
    monkeypatch.setattr(pull, "_PIXELS", 0)
    monkeypatch.setattr(pull, "_LEAST", 32)


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    """The folder of a narrow ResNet with random weights and statistics."""
    folder, arguments = tmp_path_factory.mktemp("resnet"), {"channels": [4, 4, 8, 8]}
    network = timm.create_model("resnet18", zero_init_last=False, **arguments)
    network(torch.randn(8, 3, 32, 32) + 1)
    save_file(network.state_dict(), folder / "model.safetensors")
    settings = {"architecture": "resnet18", "model_args": arguments}
    (folder / "config.json").write_text(
        json.dumps(settings | {"pretrained_cfg": network.pretrained_cfg})
    )
    return str(folder)


def model(encoder, shape=(3, 8, 8), classes=0, **arguments):
    torch.manual_seed(0)
    # One batch, so that a resumed Trainer sees the same one.
    x, y = torch.rand(8, *shape) - 0.5, torch.arange(8) % max(classes, 1)
    data = DataLoader(TensorDataset(x, y), 8)
    terms = {"pull": FeaturePull(data, encoder=encoder, **arguments)}
    return GAN(*conv_pair(shape, 4, 4, classes), 4, classes=classes, terms=terms, seed=0), data


def followed(draw, y=None, classes=0):
    """Normals for a p with unit variances and a correlation of 0.6, which have followed q."""
    p = torch.randn(200_000, 2) @ torch.tensor([[1.0, 0.6], [0.0, 0.8]])
    normals = Normals.fit(p, None if y is None else (p[:, 0] > 0).long(), classes)
    for _ in range(40):
        normals.follow(normals.project(draw()), y)
    return normals


def test_displacement_is_that_of_the_cheapest_transport():
    """q is p widened by a twentieth and moved, so the map back is u -> (u - m) / 1.05."""
    mix = torch.tensor([[1.0, 0.6], [0.0, 0.8]])
    normals = followed(lambda: 1.05 * torch.randn(50_000, 2) @ mix + 0.3)
    m = normals.project(torch.full((2,), 0.3))
    u = m + torch.tensor([[0.0, 0.0], [2.0, 0.0], [0.0, -2.0]])
    assert normals.variances.tolist() == pytest.approx([0.4, 1.6], abs=0.01)
    torch.testing.assert_close(normals.displacement(u, None), u - (u - m) / 1.05, atol=0.02, rtol=0)


def test_a_class_is_pulled_toward_its_own_mean():
    """q is p, but takes no notice of the class, which is the sign of the first feature."""
    mix, y = torch.tensor([[1.0, 0.6], [0.0, 0.8]]), torch.arange(50_000) % 2
    normals = followed(lambda: torch.randn(50_000, 2) @ mix, y, classes=2)
    upper = normals.project((2 / torch.pi) ** 0.5 * mix[0])
    d = normals.displacement(torch.zeros(2, 2), torch.tensor([0, 1]))
    torch.testing.assert_close(d, torch.stack([upper, -upper]), atol=0.03, rtol=0)


def test_neighbours_lead_to_the_nearest_cluster_of_the_same_class():
    y = torch.arange(64) % 2
    neighbours = Neighbours.fit(torch.tensor([[-1.0], [1.0]])[y], y)
    neighbours.follow(torch.zeros(64, 1), y)
    d = neighbours.displacement(torch.tensor([[-0.5], [0.5]]), None)
    assert d.flatten().tolist() == pytest.approx([1, -1], abs=1e-3)
    d = neighbours.displacement(torch.zeros(2, 1), torch.tensor([1, 0]))
    assert d.flatten().tolist() == pytest.approx([-0.964, 0.964], abs=0.03)  # tanh(4 / 2)


def test_samples_are_pushed_into_their_class_only_until_their_loss_is_half_the_datas():
    """With means of -1 and 1 and a variance of 0.5 + 0.5, the log odds are 2u."""
    y, means = torch.arange(200_000) % 2, torch.tensor([[-1.0], [1.0]])
    classes = Classes.fit(means[y] + 0.5**0.5 * torch.randn(len(y), 1), y, means)
    classes.follow(torch.zeros(len(y), 1), y)
    u = torch.tensor([[0.0], [0.0], [1.0], [1.0]])
    expected = 2 * ((2 * u).sigmoid() - y[:4, None])
    torch.testing.assert_close(classes.displacement(u, y[:4]), expected, atol=0.01, rtol=0)
    for distance, pushed in ((0.9, True), (1.2, False)):  # losses of 0.15 and 0.09, against 0.24
        for _ in range(20):
            classes.follow(distance * means[y], y)
        assert classes.displacement(u, y[:4]).any() == pushed


def test_vividness_tells_colour_from_contrast():
    red = torch.tensor([0.9, 0.0, 0.0]).view(1, 3, 1, 1).expand(1, 3, 4, 4)
    stripes = torch.tensor([0.0, 1.0, 0.0, 1.0]).expand(1, 3, 4, 4)
    found = glance.vividness(torch.cat([red, stripes]))
    torch.testing.assert_close(found, torch.tensor([[0.4, 0.0], [0.0, 0.5]]))


def test_roughness_of_stripes():
    grey = (0.1 * (torch.arange(8) % 2)).expand(1, 3, 8, 8)
    expected = torch.tensor([[0.01, 0.01, 0.01, 0.21, 0.01, 0.01]]).log()
    torch.testing.assert_close(glance.roughness(grey), expected)


def test_enlarging_is_bilinear():
    x = torch.randn(2, 3, 4, 5)
    whole = nn.functional.interpolate(x, scale_factor=4, mode="bilinear")
    torch.testing.assert_close(enlarged(x, 4, (15, 18)), whole[..., :15, :18])


@pytest.mark.parametrize("shape", [(3, 4, 4), (1, 28, 28), (4, 33, 70), (1, 8, 100), (3, 130, 96)])
def test_the_painter_draws_valid_images_of_any_shape(shape):
    generator, discriminator = PAINTER.build(Task(shape=shape, images=True, classes=2), 4, 2)
    x = generator(torch.randn(2, 4), y := torch.arange(2))
    assert x.shape == (2, *shape)
    assert x.abs().max() <= 1
    assert shape[0] < 4 or (x[:, :3] <= x[:, 3:]).all()  # colour is multiplied by alpha
    assert discriminator(x, y).shape == (2,)


def test_a_painting_does_not_depend_on_its_batch():
    generator, _ = PAINTER.build(Task(shape=(3, 16, 16), images=True), 4, 8)
    z = torch.randn(6, 4)
    torch.testing.assert_close(generator.train()(z)[:2], generator.eval()(z[:2]))


def test_the_quick_encoder_equals_the_plain_one(encoder):
    x = torch.rand(2, 3, 32, 64)
    quick, plain = glance.Glance(encoder).backbone, load_backbone(encoder, (1, 2, 3))
    assert isinstance(quick.network.conv1, glance.FoldedStem)
    torch.testing.assert_close(quick(x), plain(x), atol=1e-4, rtol=1e-4)


def test_with_no_moves_an_image_is_enlarged_bilinearly(monkeypatch):
    monkeypatch.setattr(glance, "_SHIFT", 0)
    monkeypatch.setattr(glance, "_ZOOM", 0)
    x = torch.rand(4, 3, 16, 16)
    x = x + x.flip(3)
    torch.testing.assert_close(glance.moved(x), nn.functional.interpolate(x, 64, mode="bilinear"))


def test_transparent_pixels_are_white():
    clear_and_half_red = torch.tensor([[-1.0, -1, -1, -1], [0, -1, -1, 0]])[..., None, None]
    assert glance.as_rgb(clear_and_half_red).flatten(1).tolist() == [[1, 1, 1], [1, 0.5, 0.5]]


@pytest.mark.parametrize(("shape", "classes"), [((1, 8, 20), 0), ((4, 8, 8), 2)])
def test_resuming_is_exact_and_saves_no_encoder(trainer, encoder, tmp_path, shape, classes):
    (whole, data), (first, _), (second, _) = (model(encoder, shape, classes) for _ in range(3))
    trainer(4).fit(whole, data)
    (stopped := trainer(2)).fit(first, data)
    stopped.save_checkpoint(tmp_path / "saved.pt")
    second.terms["pull"].data = None  # what it has read of the data is in the checkpoint
    trainer(4).fit(second, data, ckpt_path=tmp_path / "saved.pt", weights_only=True)
    for name in ("generator", "terms"):
        ours, theirs = (getattr(gan, name).state_dict() for gan in (whole, second))
        torch.testing.assert_close(ours, theirs, atol=0, rtol=0)
    assert list(whole.terms.state_dict()) == ["pull._extra_state"]


@pytest.mark.parametrize("level", [-0.8, 0.8])
def test_the_pull_alone_brings_samples_toward_the_data(trainer, encoder, level):
    data = DataLoader([level + 0.1 * torch.randn(8, 3, 8, 8)], None)
    generator, blind = conv_pair((3, 8, 8), 4, 4, 0)
    nn.init.zeros_(blind.requires_grad_(False).logit.weight)
    terms = {"pull": FeaturePull(data, encoder=encoder)}
    trainer(12).fit(GAN(generator, blind, 4, terms=terms, lr_g=0.03), data)
    assert generator(torch.randn(64, 4)).mean() / level > 0.3


def test_nothing_is_loaded_before_the_start(trainer):
    gan, data = model("no such encoder", start=2)
    trainer(2).fit(gan, data)
    with pytest.raises(InputError, match="no encoder is named"):
        trainer(1).fit(gan, data)


def test_bad_data_is_refused(trainer, encoder):
    with pytest.raises(InputError, match="1, 3 or 4 channels"):
        trainer(1).fit(*model(encoder, (2, 8, 8)))
    gan, data = model(encoder)
    gan.terms["pull"].data = iter(data)
    with pytest.raises(InputError, match="ran out"):
        trainer(1).fit(gan, data)


IMAGES = np.random.default_rng(0).integers(256, size=(40, 8, 8, 3), dtype=np.uint8)
QUICK = {"quiet": True, "monitor": False, "width": 16, "batch_size": 4}


def test_a_run_records_its_pull_and_resumes_exactly(encoder, tmp_path):
    settings = QUICK | {"pull_encoder": encoder, "pull_after": 1}
    whole = train(IMAGES, tmp_path / "whole", steps=4, **settings)
    train(IMAGES, tmp_path / "parts", steps=2, **settings)
    parts = train(IMAGES, tmp_path / "parts", steps=4, resume=True, quiet=True)
    late = train(IMAGES, tmp_path / "late", steps=4, **settings | {"pull_after": 4})
    assert parts.settings.pull_encoder == encoder
    z = torch.randn(4, whole.settings.latent_dim)
    assert whole.generator(z).equal(parts.generator(z))
    assert not whole.generator(z).equal(late.generator(z))


def test_offline_the_default_does_without_and_a_request_fails(monkeypatch, tmp_path, caplog):
    def offline(name):
        raise Unavailable("not cached")

    monkeypatch.setattr(pulling, "DEFAULT", pull.ENCODER)
    monkeypatch.setattr(pulling, "Glance", offline)
    settings = train(IMAGES, tmp_path / "default", steps=1, **QUICK).settings
    assert (settings.pull, settings.pull_encoder, settings.network) == (0, "none", "conv")
    assert "trains without" in caplog.text
    with pytest.raises(Unavailable):
        train(IMAGES, tmp_path / "asked", steps=1, pull=1, **QUICK)
    with pytest.raises(InputError, match="for images"):
        train(IMAGES[:, 0, 0] / 9, tmp_path / "numbers", steps=1, pull=1, **QUICK)
