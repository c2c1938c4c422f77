"""The built-in terms against closed forms, and the ways in which the networks are run."""

import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader

from gan_ratio import GAN
from gan_ratio.gan.average import Average
from gan_ratio.gan.logits import is_per_sample
from gan_ratio.gan.passes import twice_differentiable

X = torch.randn(64, 2, generator=torch.Generator().manual_seed(0)) * 2 + 1
Z = torch.randn(64, 2, generator=torch.Generator().manual_seed(1))


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


@pytest.fixture
def first(trainer):
    """A term's value at the first step, with networks that stand still."""

    def still(*networks):
        return [torch.optim.SGD(network.parameters(), 0.0) for network in networks]

    def value(g, d, x=X, z=Z, **weight):
        fitter = trainer(1)
        gan = GAN(g, d, 2, latents=lambda n: z, optimizers=still, lazy=2, **weight)
        fitter.fit(gan, DataLoader([x], None))
        return fitter.callback_metrics[f"loss/{next(iter(weight))}"].item()

    return value


def test_lecam(first):
    g, d = nn.Linear(2, 2), nn.Linear(2, 1)
    real, fake = d(X), d(g(Z))
    pulls = (real - 0.01 * fake.mean()).square().mean() + (
        fake - 0.01 * real.mean()
    ).square().mean()
    assert first(g, d, lecam=0.3) == pytest.approx(0.3 * pulls.item())


def test_feature_matching(first, mlp):
    g, d = nn.Linear(2, 2), mlp(2, 1)
    gap = d[:2](X).mean(0) - d[:2](g(Z)).mean(0)
    expected = 2 * gap.square().mean().item()
    assert first(g, d, feature_matching=2) == pytest.approx(expected)


def test_consistency_of_numbers_is_the_slope_times_the_noise(first):
    g, d, x, z = nn.Linear(2, 2), nn.Linear(2, 1), *torch.randn(2, 20_000, 2)
    expected = 0.05**2 * (d.weight.square() * (x.var(0) + g(z).var(0))).sum()
    assert first(g, d, x, z, consistency=10) == pytest.approx(10 * expected.item(), rel=0.03)


def test_consistency_of_images_spares_a_discriminator_that_ignores_position(first):
    g, x = nn.Sequential(nn.Linear(2, 64), nn.Unflatten(1, (1, 8, 8))), torch.rand(64, 1, 8, 8)
    blind = nn.Sequential(nn.Conv2d(1, 1, 1), nn.AdaptiveAvgPool2d(1))
    assert first(g, blind, x, consistency=1) < 1e-10
    assert first(g, nn.Conv2d(1, 1, 8), x, consistency=1) > 1e-3


class Styled(nn.Linear):
    def styles(self, z):
        return super().forward(z)[:, None].repeat(1, 4, 1)

    def synthesis(self, w):
        return 3 * w.sum(1)

    def forward(self, z):
        return self.synthesis(self.styles(z))


@pytest.mark.parametrize("kind", [nn.Linear, Styled])
def test_path_length_of_a_generator_that_stretches_by_three(first, kind):
    g = kind(2, 2)
    g.weight.data = 3 * torch.eye(2)  # which the lengths in w do not see
    # The length is 3 |y|, whose mean square is 18 and whose mean is 3 sqrt(pi / 2).
    expected = 2 * (18 - (1 - 0.99**2) * 9 * torch.pi / 2)
    x, z = torch.randn(2, 40_000, 2)
    assert first(g, nn.Linear(2, 1), x, z, path_length=1) == pytest.approx(expected, rel=0.03)


def test_the_averages_memory_stops_growing():
    averaged, live = nn.Linear(1, 1), nn.Linear(1, 1)
    expected = averaged.weight + (live.weight - averaged.weight) / 20
    Average(averaged, live, 0.1, longest=20).update(1000)
    torch.testing.assert_close(averaged.weight, expected)


def test_only_torchs_own_unhooked_layers_are_trusted_to_be_per_sample(mlp):
    class Mixing(nn.Linear):
        def forward(self, x):
            return super().forward(x - x.mean(0))

    hooked = mlp(2, 1)
    hooked[0].register_forward_hook(lambda _, __, out: out - out.mean(0))
    normed = nn.utils.parametrizations.spectral_norm(nn.Linear(4, 1))
    assert is_per_sample(nn.Sequential(mlp(2, 4), nn.Dropout(), normed))
    for network in (nn.Sequential(nn.BatchNorm1d(2)), nn.Sequential(Mixing(2, 1)), hooked):
        assert not is_per_sample(network)


def test_a_recurrent_discriminator_is_penalised_without_cudnn(trainer, mlp):
    class Recurrent(nn.GRU):
        def forward(self, x):
            seen.append(torch.backends.cudnn.enabled)
            return super().forward(x[..., None])[0][:, -1]

    seen = []
    trainer(2).fit(GAN(mlp(4, 2), Recurrent(1, 1, batch_first=True), 4), DataLoader(X, 64))
    assert seen == [False, False, True, True, True, True]
    with twice_differentiable(mlp(2, 1)):
        assert torch.backends.cudnn.enabled


def test_compiled_networks_learn_the_same_with_the_penalties(trainer, mlp):
    def fit(**keywords):
        torch.manual_seed(0)
        gan = GAN(mlp(4, 2), mlp(2, 1), 4, lazy=2, path_length=1, **keywords)
        trainer(4).fit(gan, DataLoader(X, 64))
        return {k: v for k, v in gan.state_dict().items() if torch.is_tensor(v)}

    def backend(graph, inputs, **_):
        graphs.append(graph)
        return torch._dynamo.lookup_backend("aot_eager")(graph, inputs)

    graphs = []
    with torch.compiler.set_stance(force_backend=backend):
        torch.testing.assert_close(fit(compile=True), fit())
        assert len(graphs) == 3  # the generator, and the discriminator in either turn
        torch.testing.assert_close(fit(cuda_graphs=True), fit())


def test_channels_last_networks_learn_the_same(trainer):
    def fit(layout):
        torch.manual_seed(0)
        g = nn.Sequential(nn.Unflatten(1, (4, 1, 1)), nn.ConvTranspose2d(4, 3, 4))
        gan = GAN(g, nn.Conv2d(3, 1, 4), 4).to(memory_format=layout)
        trainer(3).fit(gan, DataLoader(torch.rand(8, 3, 4, 4), 8))
        return gan.averaged[1].weight

    last = fit(torch.channels_last)
    assert last.is_contiguous(memory_format=torch.channels_last)
    torch.testing.assert_close(last, fit(torch.contiguous_format))
