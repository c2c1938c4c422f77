import contextlib
import copy

import pytest
import torch
from pytorch_lightning import Callback
from pytorch_lightning.loggers import TensorBoardLogger
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.data import DataLoader, TensorDataset

from gan_ratio import GAN, InputError, TrainingError, UniformVsGaussian
from gan_ratio.gan.augment import STRONGEST, Augment
from gan_ratio.gan.batches import Batches
from gan_ratio.gan.implied import implied_history
from gan_ratio.gan.networks.conv import conv_pair
from gan_ratio.gan.recipe import Recipe, rate_factors

X = torch.randn(512, 2, generator=torch.Generator().manual_seed(0)) * 0.5 + 3


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


def updates(optimizer):
    return int(next(iter(optimizer.state.values()))["step"])


@pytest.mark.parametrize(
    ("data", "d_steps"),
    [(X, 1), (X.double(), 3), (TensorDataset(X), 3), (TensorDataset(X, torch.zeros(512)), 1)],
)
def test_a_step_is_one_generator_update(trainer, mlp, data, d_steps):
    fitter = trainer(10)
    fitter.fit(GAN(mlp(4, 2), mlp(2, 1), 4, d_steps=d_steps), DataLoader(data, 100))
    assert [updates(each) for each in fitter.optimizers] == [10, 10 * d_steps]


def test_readings_are_logged_on_one_axis_with_the_sign_of_g(trainer, mlp, events, tmp_path):
    gan = GAN(mlp(4, 2), mlp(2, 1), latent_dim=4, lr_g=3e-3, lr_d=1e-2)
    trainer(120, logger=TensorBoardLogger(tmp_path, "", "")).fit(
        gan, DataLoader(X, 64, shuffle=True)
    )
    logged, steps = events(tmp_path), [1, 50, 100, 120]
    for name in ("kl_forward", "kl_reverse", "js"):
        assert [step for step, _ in logged["scalars"][f"{name}/implied"]] == steps
        assert logged["scalars"][f"{name}/implied"][1][1] > 0.2  # the sign of g
    real, fake = (logged["histograms"][f"log_ratio/{side}"] for side in ("real", "fake"))
    assert [step for step, _ in real] == steps
    assert real[1][1].histogram_value.sum > 0 > fake[1][1].histogram_value.sum


def test_readings_that_reach_the_host_late_are_logged_at_their_own_steps(
    trainer, mlp, events, tmp_path, monkeypatch
):
    class Watch(Callback):
        def on_train_batch_start(self, trainer, *_):
            seen.append("js/implied" in trainer.callback_metrics)

    def fit(name):
        torch.manual_seed(0)
        logger = TensorBoardLogger(tmp_path, name, "")
        fitter = trainer(9, Watch(), logger=logger, log_every_n_steps=4)
        fitter.fit(GAN(mlp(4, 2), mlp(2, 1), 4), DataLoader(X, 64))
        assert [each["step"] for each in implied_history(fitter)] == [1, 4, 8, 9]
        return events(tmp_path / name)["scalars"]

    seen = []
    prompt = fit("prompt")
    monkeypatch.setattr("gan_ratio.gan.transfer.Transfer.done", lambda _: False)
    assert fit("late") == prompt
    assert seen == [False] + [True] * 8 + [False] * 9


def test_no_step_after_the_first_reads_a_tensor_on_the_host(trainer):
    class Spy(TorchDispatchMode):
        def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
            called.add(operation.__name__.split(".")[0])
            return operation(*args, **(kwargs or {}))

    class Spied(GAN):
        def training_step(self, batch, index):
            with Spy() if index else contextlib.nullcontext():
                return super().training_step(batch, index)

    called, data = set(), TensorDataset(torch.rand(24, 3, 40, 40), torch.arange(24) % 2)
    gan = Spied(*conv_pair((3, 40, 40), 4, 4, 2), 4, classes=2, lazy=2, augment=Augment(0.5))
    trainer(3).fit(gan, DataLoader(data, 8))
    assert "convolution_backward" in called
    assert not called & {"_local_scalar_dense", "nonzero", "is_nonzero", "equal"}


def test_objectives_with_no_ratio_log_none(trainer, mlp):
    fitter = trainer(3)
    fitter.fit(GAN(mlp(4, 2), mlp(2, 1), 4, objective="wasserstein"), DataLoader(X, 64))
    assert set(fitter.callback_metrics) == {
        f"loss/{name}" for name in ("generator", "discriminator", "gradient_penalty")
    }


def test_the_average_covers_weights_and_buffers_and_spares_the_live_network(trainer, mlp):
    class Keep(Callback):
        def on_train_batch_end(self, trainer, gan, *_):
            states.append(copy.deepcopy(gan.generator.state_dict()))

    states, gan = [], GAN(nn.Sequential(nn.BatchNorm1d(4), mlp(4, 2)), mlp(2, 1), 4, average=1.0)
    trainer(6, Keep()).fit(gan, DataLoader(X, 64))
    for name, value in gan.averaged.state_dict().items():
        mean = sum(state[name] for state in states) / 6 if value.is_floating_point() else 6
        assert torch.allclose(value, torch.as_tensor(mean), atol=1e-6)
        assert torch.equal(gan.generator.state_dict()[name], states[-1][name])


@pytest.mark.parametrize("lazy", [1, 4])
def test_r1_and_r2_add_their_closed_form_gradient(trainer, mlp, lazy):
    def first_update(**penalty):
        torch.manual_seed(0)
        critic = nn.Linear(2, 1)
        start = critic.weight.detach().clone()

        def plain(*networks):
            return [torch.optim.SGD(network.parameters(), 0.1) for network in networks]

        trainer(1).fit(
            GAN(mlp(4, 2), critic, 4, optimizers=plain, lazy=lazy, **penalty), DataLoader(X, 64)
        )
        return start, critic.weight.detach()

    (start, free), (_, held) = first_update(r1=0, r2=0), first_update(r1=0.3, r2=0.2)
    assert torch.allclose(free - held, 0.1 * lazy * (0.3 + 0.2) * start, atol=1e-6)


def test_attention_can_be_penalised(trainer, mlp):
    class Attending(nn.Linear):
        def forward(self, x):
            h = super().forward(x).view(-1, 1, 4, 4)
            return nn.functional.scaled_dot_product_attention(h, h, h).mean((1, 2, 3))

    fitter = trainer(2)
    fitter.fit(GAN(mlp(4, 2), Attending(2, 16), 4, r1=1.0), DataLoader(X, 64))
    assert fitter.global_step == 2


def test_bf16_keeps_the_last_layers_in_float32(trainer):
    generator, discriminator = conv_pair((1, 8, 8), 4, 4, 0)
    seen = []
    for layer in (generator.last, discriminator.logit, discriminator.body):
        layer.register_forward_hook(lambda _, __, out: seen.append(out.dtype))
    trainer(1, precision="bf16-mixed").fit(
        GAN(generator, discriminator, 4), DataLoader(torch.rand(8, 1, 8, 8), 8)
    )
    assert seen[:3] == [torch.float32, torch.bfloat16, torch.float32]


def test_bad_setups_name_their_cause(trainer, mlp):
    for networks, data, keywords, error, cause in [
        ((mlp(4, 3), mlp(2, 1)), X, {}, InputError, "must match"),
        ((mlp(4, 2), mlp(2, 2)), X, {}, InputError, "one logit"),
        ((mlp(4, 2), mlp(2, 1)), X.byte(), {}, InputError, "float tensor"),
        ((mlp(4, 2), mlp(2, 1)), X * torch.nan, {}, TrainingError, "finite"),
        ((mlp(4, 2), mlp(2, 1)), X, {"precision": "16-true"}, InputError, "float16"),
    ]:
        with pytest.raises(error, match=cause):
            trainer(2, **keywords).fit(GAN(*networks, 4), DataLoader(data, 64))
    with pytest.raises(InputError, match="did you mean 'lr_g'"):
        GAN(mlp(4, 2), mlp(2, 1), 4, lrg=1)


def test_a_stock_checkpoint_resumes_exactly_at_an_epoch_boundary(trainer, mlp, tmp_path):
    def fit(epochs, seed=0, **resume):
        torch.manual_seed(seed)
        gan, fitter = GAN(mlp(4, 2), mlp(2, 1), 4), trainer(max_epochs=epochs)
        fitter.fit(gan, DataLoader(X, 64), **resume)
        fitter.save_checkpoint(tmp_path / f"{epochs}.ckpt")
        return gan.averaged[0].weight

    fit(1)
    torch.load(tmp_path / "1.ckpt", weights_only=True)
    assert torch.equal(fit(2, seed=1, ckpt_path=tmp_path / "1.ckpt"), fit(2))


def test_schedules():
    assert rate_factors(Recipe(settle_after=100), 50, None) == (1, 1)
    assert rate_factors(Recipe(settle_after=100), 400, None) == pytest.approx((0.25, 4**-0.3))
    assert rate_factors(Recipe(schedule="linear"), 0, lambda: 0.25) == (0.75, 0.75)
    assert rate_factors(Recipe(schedule="cosine"), 0, lambda: 1 / 3) == pytest.approx((0.75, 0.75))


def test_batches_cover_the_rows_split_by_rank_and_restart_anywhere():
    def stream(count, **place):
        rows = torch.arange(400)
        batches = iter(Batches(rows, rows[::2], None, lambda x: x, 5, 0, world=2, **place))
        return torch.stack([next(batches)[0] for _ in range(count)])

    assert sorted(torch.cat([stream(20), stream(20, rank=1)]).flatten().tolist()) == list(
        range(0, 400, 2)
    )
    assert torch.equal(stream(50)[27:], stream(23, start=27))


@pytest.mark.parametrize("residual", [False, True])
@pytest.mark.parametrize("shape", [(1, 4, 4), (3, 28, 28), (4, 37, 50), (3, 9, 256), (3, 256, 256)])
def test_image_networks_fit_any_size_and_score_each_sample_alone(shape, residual):
    generator, discriminator = conv_pair(shape, 6, 4, 3, residual)
    y = torch.tensor([0, 1, 2])
    x = generator(torch.randn(3, 6), y)
    assert x.shape == (3, *shape)
    assert torch.allclose(discriminator(x, y)[:1], discriminator(x[:1], y[:1]), atol=1e-5)


def test_a_large_image_starts_as_a_bilinear_enlargement_of_its_cells():
    last, h = conv_pair((3, 64, 48), 6, 4, 0)[0].last, torch.randn(2, 4, 16, 12)
    colours = last.paint.colour(h.movedim(1, -1)).movedim(-1, 1)
    expected = nn.functional.interpolate(colours, scale_factor=4, mode="bilinear").tanh()
    assert torch.allclose(last(h)[..., 2:-2, 2:-2], expected[..., 2:-2, 2:-2], atol=1e-5)


def test_augmentation_moves_whole_pixels():
    x = torch.rand(200, 1, 9, 14).expand(-1, 3, -1, -1) + torch.tensor([0, 1, 2]).view(3, 1, 1)
    steps = Augment(STRONGEST)(x).diff(dim=1)
    assert torch.allclose(steps[:, 0], steps[:, 1], atol=1e-5)
    assert steps.min() == 0  # cut out


def test_augmentation_is_differentiable_and_leaves_some_images_alone():
    x = torch.rand(4000, 3, 8, 8, requires_grad=True)
    out = Augment(0.3)(x)
    assert 0.7**5 - 0.02 < (out == x).flatten(1).all(1).float().mean() < 0.3
    assert torch.autograd.grad(out.sum(), x)[0].mean().item() == pytest.approx(0.96, abs=0.03)
    assert (Augment(STRONGEST)(x) != x).flatten(1).any(1).float().mean() > 0.99


@pytest.mark.parametrize(
    ("sd", "exact"), [(2, (1.5768, 17.715, 0.3927)), (0.2, (3.8794, 1974.8, 0.6310))]
)
def test_the_worked_example_starts_at_the_closed_forms(sd, exact):
    model = UniformVsGaussian(sd)
    start = model.exact_divergences()
    assert [start[f"{name}/exact"] for name in ("kl_forward", "kl_reverse", "js")] == pytest.approx(
        exact, rel=2e-4
    )
    assert torch.histc(model.sample(100_000), 10, -20, 20).tolist() == pytest.approx(
        [10_000] * 10, rel=0.04
    )
