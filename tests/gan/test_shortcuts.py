import copy

import pytest
import torch
from torch import nn
from torch.nn.utils.parametrizations import spectral_norm
from torch.utils.data import DataLoader

from gan_ratio import GAN
from gan_ratio.gan.penalties import squared_gradient
from gan_ratio.gan.shortcuts import convolutional_blocks, is_per_sample, quickened


@pytest.mark.parametrize(
    ("layer", "shape"),
    [
        (nn.Conv2d(3, 5, (4, 2)), (3, 4, 2)),
        (nn.Conv2d(3, 5, 3, padding=1), (3, 3, 3)),
        (nn.Conv2d(1, 5, (4, 3), (2, 1), (1, 2)), (1, 9, 7)),
        (nn.Conv2d(1, 5, 3, dilation=2), (1, 9, 7)),
        (nn.Conv2d(1, 5, 3, padding="same"), (1, 9, 7)),
        (nn.Conv2d(1, 5, 3, padding=1, padding_mode="reflect"), (1, 9, 7)),
        (nn.Conv2d(4, 6, 3, groups=2), (4, 3, 3)),
        (spectral_norm(nn.Conv2d(1, 5, 3)).eval(), (1, 6, 6)),
        (nn.ConvTranspose2d(6, 5, (4, 3), 2), (6, 1, 1)),
        (nn.ConvTranspose2d(6, 5, 4, 2, 1, bias=False), (6, 1, 1)),
        (nn.ConvTranspose2d(6, 1, (4, 3), (2, 3), (1, 0)), (6, 5, 4)),
        (nn.ConvTranspose2d(6, 1, 3, 2, 1, output_padding=1), (6, 5, 4)),
    ],
)
def test_quick_convolutions_give_torchs_values_and_gradients(layer, shape):
    network = nn.Sequential(nn.Sequential(layer, nn.Tanh()), nn.LeakyReLU()).double()
    x = torch.randn(3, *shape, dtype=torch.float64, requires_grad=True)

    def results():
        out = network(x)
        assert out.is_contiguous()
        loss = out.square().sum() + squared_gradient(out, x).sum()
        return out, torch.autograd.grad(loss, [x, *network.parameters()])

    expected = results()
    assert convolutional_blocks(network) == [network]
    with quickened([network]):
        torch.testing.assert_close(results(), expected)


class Viewing(nn.Module):
    """`view` would refuse a channels-last map."""

    def __init__(self):
        super().__init__()
        self.maps = nn.Sequential(
            *(nn.Conv2d(1, 4, 4, 2, 1), nn.LeakyReLU(0.2, inplace=True)),
            *(nn.Conv2d(4, 4, 3, bias=False), nn.BatchNorm2d(4)),
        )
        self.logit = nn.Linear(16, 1)

    def forward(self, x):
        return self.logit(self.maps(x).view(len(x), -1))


def test_a_fit_ends_with_the_same_networks_as_one_without_shortcuts(trainer, monkeypatch):
    generator = nn.Sequential(
        *(nn.Unflatten(1, (3, 1, 1)), nn.ConvTranspose2d(3, 4, 4, bias=False), nn.BatchNorm2d(4)),
        *(nn.ReLU(inplace=True), nn.ConvTranspose2d(4, 1, 4, 2, 1)),
    )
    pair, data = (generator, Viewing()), DataLoader(torch.rand(32, 1, 8, 8), 8)

    def fit():
        def plain(*networks):
            return [torch.optim.SGD(network.parameters(), 0.1) for network in networks]

        gan = GAN(*copy.deepcopy(pair), 3, seed=0, optimizers=plain, lazy=2)
        trainer(3).fit(gan, data)
        return gan

    quick = fit()
    monkeypatch.setattr("gan_ratio.gan.module.convolutional_blocks", lambda _: [])
    assert quick._blocks == [quick.generator, quick.discriminator.maps]
    assert type(quick.generator) is nn.Sequential
    torch.testing.assert_close(list(quick.parameters()), list(fit().parameters()))


def test_only_torchs_own_unhooked_layers_are_trusted(mlp):
    class Mixing(nn.Linear):
        def forward(self, x):
            return super().forward(x - x.mean(0))

    hooked = nn.Sequential(nn.Conv2d(1, 1, 1))
    hooked[0].register_forward_hook(lambda _, __, out: out - out.mean(0))
    assert is_per_sample(nn.Sequential(mlp(2, 4), nn.Dropout(), spectral_norm(nn.Linear(4, 1))))
    for network in (nn.Sequential(nn.BatchNorm1d(2), mlp(2, 1)), nn.Sequential(Mixing(2, 1))):
        assert not is_per_sample(network)
    assert not is_per_sample(hooked)
    assert convolutional_blocks(hooked) == []


def test_a_hook_that_comes_during_a_fit_is_called():
    network, calls = nn.Sequential(nn.Conv2d(1, 2, 3)), []
    blocks = convolutional_blocks(network)
    network[0].register_forward_hook(lambda *_: calls.append(1))
    with quickened(blocks):
        network(torch.zeros(1, 1, 5, 5))
    assert calls == [1]


def test_quick_convolutions_follow_autocast():
    network = nn.Sequential(
        *(nn.ConvTranspose2d(3, 4, 4), nn.ConvTranspose2d(4, 1, 4, 2, 1)),
        *(nn.Conv2d(1, 4, 4, 2, 1), nn.Conv2d(4, 2, 4)),
    )
    z = torch.randn(5, 3, 1, 1)
    with torch.autocast("cpu", torch.bfloat16):
        expected = network(z)
        with quickened([network]):
            torch.testing.assert_close(network(z), expected, atol=0.01, rtol=0.02)
