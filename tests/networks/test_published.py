"""The networks from papers have their published sizes, and their parts do what the papers say."""

from pathlib import Path

import pytest
import torch
from torch.nn import functional as F

from gan_ratio.gan.networks.canvas import Canvas, blur, doubled, halved
from gan_ratio.gan.networks.registry import NETWORKS, Task
from gan_ratio.runs.config import gather


def images(side, classes=0):
    return Task(shape=(3, side, side), images=True, classes=classes, gpu=True)


@pytest.mark.parametrize(
    ("name", "side", "classes", "sizes"),
    [
        # The authors' last layer has no bias, so their discriminator has one weight fewer.
        ("dcgan", 64, 0, (18_885_760, 17_232_768 + 1)),
        ("sngan", 32, 0, (4_276_739, 1_053_824)),
        ("stylegan2", 32, 10, (20_215_315, 23_089_664)),
        ("stylegan2", 1024, 0, (30_370_060, 29_012_513)),
        ("r3gan", 32, 10, (20_781_952, 21_280_512)),
        ("r3gan", 256, 0, (23_057_952, 23_009_568)),
    ],
)
def test_defaults_on_a_gpu_have_the_published_size(name, side, classes, sizes):
    task = images(side, classes)
    defaults = NETWORKS[name].defaults(task)
    with torch.device("meta"):
        pair = NETWORKS[name].build(task, defaults["latent_dim"], defaults["width"])
    assert tuple(sum(w.numel() for w in each.parameters()) for each in pair) == sizes


def test_resampling_is_the_bilinear_filter():
    x, taps = torch.randn(2, 1, 6, 8), torch.tensor([1.0, 3, 3, 1]) / 8
    kernel = torch.outer(taps, taps)[None, None]
    torch.testing.assert_close(blur(x, padding=2), F.conv2d(x, kernel, padding=2))
    torch.testing.assert_close(halved(x), F.conv2d(x, kernel, stride=2, padding=1))
    torch.testing.assert_close(doubled(x), F.conv_transpose2d(x, 4 * kernel, stride=2, padding=1))


@pytest.mark.parametrize(
    ("size", "padded"), [((64, 64), (64, 64)), ((28, 28), (32, 32)), ((9, 70), (16, 80))]
)
def test_cropping_undoes_padding(size, padded):
    canvas, x = Canvas((3, *size)), torch.randn(2, 3, *size)
    assert canvas.pad(x).shape[2:] == padded
    assert torch.equal(canvas.crop(canvas.pad(x)), x)


def test_sngan_layers_have_a_spectral_norm_of_one():
    torch.manual_seed(0)
    _, d = NETWORKS["sngan"].build(images(32, classes=3), 4, 4)
    weights = [layer.weight for layer in d.modules() if hasattr(layer, "parametrizations")]
    norms = [torch.linalg.matrix_norm(weight.flatten(1), 2).item() for weight in weights]
    assert norms == pytest.approx([1] * 12, abs=0.1)


def test_stylegan2_mixes_styles_in_training_alone_and_truncates_about_their_mean():
    torch.manual_seed(0)
    g, _ = NETWORKS["stylegan2"].build(images(64), 8, 2)
    z = torch.randn(256, 8)
    mixed = [not torch.equal(w[:, 0], w[:, -1]) for w in (g.styles(z) for _ in range(150))]
    assert sum(mixed) / 150 == pytest.approx(0.9, abs=0.08)
    w = g.eval().styles(z)
    assert torch.equal(w[:, 0], w[:, -1])
    mean = w.mean(0, keepdim=True)
    torch.testing.assert_close(g.truncated(z[:1], psi=0), g.synthesis(mean), atol=0.02, rtol=0)
    torch.testing.assert_close(g.truncated(z[:2], psi=1), g(z[:2]))


@pytest.mark.parametrize("config", sorted(Path(__file__).parents[2].glob("configs/*.toml")))
def test_configs_are_valid_and_name_the_published_width(config):
    settings = gather(config, {})
    assert settings["width"] == NETWORKS[settings["network"]].defaults(images(32))["width"]
