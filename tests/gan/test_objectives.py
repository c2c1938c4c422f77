import numpy as np
import pytest
import torch
from torch import nn

from gan_ratio.gan.objectives import OBJECTIVES
from gan_ratio.gan.penalties import (
    add_spectral_norm,
    natural_gamma,
    squared_gradients,
    wgan_penalty,
)

# Four points, on which p and q are held exactly by repeating them.
P, Q = np.array([1, 2, 3, 6]), np.array([5, 3, 3, 1])
G = np.log(P / Q)


def optimal_output(objective):
    d = torch.zeros(4, dtype=torch.float64, requires_grad=True)
    real, fake = torch.cartesian_prod(*(torch.tensor(np.repeat(range(4), n)) for n in (P, Q))).T
    optimizer = torch.optim.LBFGS([d], max_iter=200, line_search_fn="strong_wolfe")

    def loss():
        optimizer.zero_grad()
        value = objective.discriminator_loss(d[real], d[fake])
        value.backward()
        return value

    optimizer.step(loss)
    return d.detach()


@pytest.mark.parametrize("name", sorted(set(OBJECTIVES) - {"hinge", "wasserstein"}))
def test_the_optimal_critic_gives_the_true_ratio(name):
    objective = OBJECTIVES[name]
    g = objective.log_ratio(optimal_output(objective)).numpy()
    assert g - (g - G).mean() * objective.relative == pytest.approx(G, abs=1e-3)


def test_hinge_knows_only_the_sign_and_wasserstein_only_a_difference_of_means():
    d = optimal_output(OBJECTIVES["hinge"])
    assert d[[0, 1, 3]].sign().tolist() == np.sign(G[[0, 1, 3]]).tolist()
    real, fake = torch.tensor([3.0, 5.0]), torch.tensor([1.0, 0.0])
    assert OBJECTIVES["wasserstein"].discriminator_loss(real, fake) == -3.5
    assert OBJECTIVES["hinge"].log_ratio(d) is OBJECTIVES["wasserstein"].log_ratio(d) is None


@pytest.mark.parametrize(
    ("name", "divergence"),
    [
        ("forward_kl", P @ G / 12),
        ("reverse_kl", -Q @ G / 12),
        ("pearson", ((P - Q) ** 2 / Q).sum() / 24),
        ("hellinger", 2 * ((P**0.5 - Q**0.5) ** 2).sum() / 12),
    ],
)
def test_f_objectives_reach_their_divergence(name, divergence):
    real, fake = (torch.tensor(np.repeat(G, n)) for n in (P, Q))
    assert -OBJECTIVES[name].discriminator_loss(real, fake) == pytest.approx(divergence)


@pytest.mark.parametrize("name", OBJECTIVES)
def test_losses_are_finite_far_out_and_push_the_generator_up(name):
    objective, d = OBJECTIVES[name], torch.tensor([-1e4, 0.3, 1e4], requires_grad=True)
    losses = objective.discriminator_loss(d, d.flip(0)), objective.generator_loss(d, torch.zeros(3))
    gradients = [torch.autograd.grad(loss, d)[0] for loss in losses]
    assert all(each.isfinite().all() for each in (*losses, *gradients))
    assert gradients[1][1] < 0


def test_penalties_of_a_linear_critic():
    x, w = torch.randn(5, 2, requires_grad=True), torch.tensor([3.0, 4.0])
    assert squared_gradients([x @ w], [x])[0].tolist() == [25] * 5
    assert wgan_penalty(lambda x: x @ w, x, -x).item() == pytest.approx(16)
    gentle = [wgan_penalty(lambda x: x @ w / 10, x, -x, side).item() for side in (False, True)]
    assert gentle == pytest.approx([0.25, 0])


def test_spectral_norm_is_one():
    layer = nn.Linear(6, 4)
    nn.init.zeros_(layer.weight)  # as residual branches start
    add_spectral_norm(layer)
    for _ in range(50):
        layer(torch.ones(6))
    assert torch.linalg.matrix_norm(layer.weight, 2).item() == pytest.approx(1, abs=0.02)


def test_spectral_norm_spares_a_frozen_layer_unless_it_was_saved_normalised():
    frozen, saved = nn.Linear(6, 4).requires_grad_(False), nn.Linear(6, 4)
    weight = frozen.weight.clone()
    add_spectral_norm(nn.Sequential(frozen, saved))
    assert torch.equal(frozen.weight, weight)
    frozen.load_state_dict(saved.state_dict())
    assert torch.equal(frozen.eval().weight, saved.eval().weight)


def test_default_penalty_follows_scale_and_size():
    x = torch.randn(256, 3)
    assert natural_gamma(1000 * x) == pytest.approx(1e6 * natural_gamma(x))
    assert natural_gamma(x, rows=100) == pytest.approx(10 * natural_gamma(x))
    images = torch.randn(64, 1, 16, 16)
    assert natural_gamma(images) == pytest.approx(4 * natural_gamma(images.flatten(1)))
