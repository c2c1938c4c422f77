"""What a stock Trainer offers works for both networks, or is refused."""

import copy
from collections import deque
from datetime import timedelta

import pandas as pd
import pytest
import pytorch_lightning as pl
import torch
import yaml
from pytorch_lightning.callbacks import ModelCheckpoint
from pytorch_lightning.loggers import CSVLogger
from torch import nn
from torch.optim.lr_scheduler import ExponentialLR, ReduceLROnPlateau
from torch.utils.data import DataLoader

from gan_ratio import GAN, InputError
from gan_ratio.gan.objectives import FDivergence, Hinge, Logistic, Wasserstein, describe

X = torch.randn(64, 2, generator=torch.Generator().manual_seed(0)) + 3
LOADER = DataLoader(X, 32)


@pytest.fixture
def make(mlp):
    def gan(model=GAN, **keywords):
        torch.manual_seed(0)
        return model(mlp(4, 2), mlp(2, 1), 4, **keywords)

    return gan


def sgd(*networks):
    return [torch.optim.SGD(network.parameters(), 1.0) for network in networks]


def scheduled(form):
    def optimizers(g, d):
        pair = sgd(g, d)
        return form(pair, [ExponentialLR(each, 0.5) for each in pair])

    return optimizers


def rates(fitter):
    return [each.param_groups[0]["lr"] for each in fitter.optimizers]


def weights(gan):
    return [w.detach().clone() for w in gan.parameters()]


@pytest.mark.parametrize(
    ("form", "expected"),
    [
        (lambda o, s: (o, s), [1 / 32, 1 / 32]),
        (lambda o, s: (o, [s[0], {"scheduler": s[1], "interval": "epoch"}]), [1 / 32, 1 / 4]),
        (lambda o, s: (o, [{"scheduler": s[0], "frequency": 2}]), [1 / 4, 1]),
        (
            lambda o, s: [{"optimizer": o[0]}, {"optimizer": o[1], "lr_scheduler": s[1]}],
            [1, 1 / 32],
        ),
    ],
)
def test_schedulers_are_stepped(trainer, make, form, expected):
    fitter = trainer(5, gradient_clip_val=0.01)
    fitter.fit(make(optimizers=scheduled(form), d_steps=2), DataLoader(X, 16))
    assert rates(fitter) == expected


def test_a_plateau_scheduler_watches_its_tag(trainer, make):
    def form(pair, _):
        never_better = ReduceLROnPlateau(
            pair[0], factor=0.5, patience=0, threshold=1e9, threshold_mode="abs"
        )
        return pair, [{"scheduler": never_better, "monitor": "val/generator"}]

    fitter = trainer(max_epochs=3, gradient_clip_val=0.01)
    fitter.fit(make(optimizers=scheduled(form)), LOADER, LOADER)
    assert rates(fitter) == [1 / 4, 1]


def test_what_would_be_ignored_is_refused(trainer, make, tmp_path):
    with pytest.raises(InputError, match="schedule would be ignored"):
        trainer(1).fit(make(optimizers=scheduled(lambda *both: both), schedule="cosine"), LOADER)
    timed = ModelCheckpoint(tmp_path, train_time_interval=timedelta(seconds=1))
    with pytest.raises(InputError, match="every_n_train_steps"):
        pl.Trainer(max_steps=1, callbacks=[timed], logger=False).fit(make(), LOADER)


@pytest.mark.parametrize(("algorithm", "order"), [("norm", 2), ("value", torch.inf)])
def test_both_networks_are_clipped(trainer, make, algorithm, order):
    gan = make(optimizers=sgd)
    before = copy.deepcopy(gan)
    trainer(1, gradient_clip_val=0.01, gradient_clip_algorithm=algorithm).fit(gan, LOADER)
    for name in ("generator", "discriminator"):
        old, new = (
            nn.utils.parameters_to_vector(getattr(m, name).parameters()) for m in (before, gan)
        )
        assert (new - old).norm(order).item() == pytest.approx(0.01, rel=1e-3)


def test_a_subclass_can_clip_one_network_alone(trainer, make):
    class Mine(GAN):
        def configure_gradient_clipping(self, optimizer, *_):
            if optimizer is self.trainer.optimizers[1]:
                self.clip_gradients(optimizer, 1e-4)

    before, gan = weights(make()), make(Mine, optimizers=sgd)
    trainer(1).fit(gan, LOADER)
    moves = [(new - old).abs().max() for old, new in zip(before, weights(gan), strict=True)]
    assert max(moves[:4]) > 1e-2 > 1e-4 > max(moves[4:8]) > 0


def test_accumulated_batches_make_the_update_of_one_large_batch(trainer, make):
    def fit(size):
        z = iter(torch.randn(128, 4, generator=torch.Generator().manual_seed(0)).split(size))
        gan = make(optimizers=sgd, latents=lambda n: next(z), r1=0.1, r2=0.1)
        fitter = trainer(max_epochs=2, accumulate_grad_batches=64 // size)
        fitter.fit(gan, DataLoader(X, size))
        assert fitter.global_step == 2
        return weights(gan)

    torch.testing.assert_close(fit(16), fit(64))
    fitter = trainer(max_epochs=1, accumulate_grad_batches=3)
    fitter.fit(make(), DataLoader(X, 16))
    assert fitter.global_step == 2  # the epoch's last batch is not left waiting


def test_the_hook_sees_each_optimiser_with_its_own_gradients(trainer, make):
    class Watch(pl.Callback):
        def on_before_optimizer_step(self, trainer, gan, optimizer):
            names = {n.split(".")[0] for n, w in gan.named_parameters() if w.grad is not None}
            seen.append((trainer.optimizers.index(optimizer), names))

    seen = []
    trainer(1, Watch()).fit(make(d_steps=2), LOADER)
    assert seen == [(1, {"discriminator"}), (1, {"discriminator"}), (0, {"generator"})]


class Drifting(Logistic):
    def __init__(self, rate=0.5):
        self.rate, self.shift, self.recent, self.squash = rate, 0.0, deque(maxlen=3), torch.tanh

    def discriminator_loss(self, real, fake):
        self.recent.append(real.mean().detach())
        self.shift += self.rate
        return super().discriminator_loss(real - self.squash(sum(self.recent)), fake + self.shift)


class Learning(nn.Module, Logistic):
    def __init__(self):
        super().__init__()
        self.scale, self.calls = nn.Parameter(torch.ones(())), 0

    def discriminator_loss(self, real, fake):
        self.calls += 1
        return super().discriminator_loss(self.scale * real, fake / self.calls)


@pytest.mark.parametrize(
    "keywords",
    [
        lambda: {"objective": Drifting()},
        lambda: {"objective": Learning(), "lecam": 1, "path_length": 1, "lazy": 3},
        lambda: {"optimizers": scheduled(lambda *both: both)},
    ],
)
def test_all_state_resumes_exactly(trainer, make, tmp_path, keywords):
    def fit(epochs, **resume):
        gan, fitter = make(**keywords()), trainer(max_epochs=epochs, gradient_clip_val=1)
        fitter.fit(gan, LOADER, **resume)
        fitter.save_checkpoint(tmp_path / "last.ckpt")
        return weights(gan)

    whole, _ = fit(3), fit(1)
    torch.load(tmp_path / "last.ckpt", weights_only=True)
    torch.testing.assert_close(fit(3, ckpt_path=tmp_path / "last.ckpt"), whole, atol=0, rtol=0)


def test_a_checkpoint_whose_optimisers_left_out_frozen_layers_resumes(trainer, make, tmp_path):
    def narrow(*networks):
        trainable = ([w for w in each.parameters() if w.requires_grad] for each in networks)
        return [torch.optim.AdamW(each, 1e-3, (0.0, 0.99), weight_decay=0) for each in trainable]

    def fit(epochs, optimizers=None, **resume):
        gan, fitter = make(optimizers=optimizers), trainer(max_epochs=epochs)
        gan.generator[0].requires_grad_(False)
        fitter.fit(gan, LOADER, **resume)
        fitter.save_checkpoint(tmp_path / "last.ckpt")
        return weights(gan)

    whole, _ = fit(2), fit(1, narrow)
    old = torch.load(tmp_path / "last.ckpt")
    del old["state_dict"]["_extra_state"]["objective"]
    torch.save(old, tmp_path / "last.ckpt")
    torch.testing.assert_close(fit(2, ckpt_path=tmp_path / "last.ckpt"), whole)


def test_an_instance_is_its_name(make):
    named, given = make(objective="wasserstein"), make(objective=Wasserstein())
    assert (given.recipe, given.default_r1_r2, given.wgan_weight) == (named.recipe, 0, 10)
    kinds = [Hinge(), FDivergence(1.0), FDivergence(0.3), Drifting(), Drifting(rate=2), Learning()]
    assert [describe(copy.deepcopy(each)) for each in kinds] == [
        *("hinge", "forward_kl", "FDivergence(power=0.3)"),
        *("Drifting(rate=0.5)", "Drifting(rate=2)", "Learning()"),
    ]


@pytest.mark.parametrize("objective", ["least_squares", FDivergence(0.3), Drifting()])
def test_load_from_checkpoint_restores_the_recipe(trainer, make, mlp, tmp_path, objective):
    gan, fitter = make(objective=objective, spectral_norm=True, d_steps=2), trainer(1)
    fitter.fit(gan, LOADER)
    fitter.save_checkpoint(path := tmp_path / "last.ckpt")
    code = {"generator": mlp(4, 2), "discriminator": mlp(2, 1)}
    if isinstance(objective, Drifting):
        with pytest.raises(InputError, match="pass it again"):
            GAN.load_from_checkpoint(path, **code)
        code["objective"] = Drifting()
    loaded = GAN.load_from_checkpoint(path, **code)
    assert (loaded.recipe, type(loaded.objective)) == (gan.recipe, type(gan.objective))
    torch.testing.assert_close(weights(loaded), weights(gan))


def test_a_subclass_with_its_own_signature_loads(trainer, mlp, tmp_path):
    class Fixes(GAN):
        def __init__(self, **keywords):
            super().__init__(mlp(4, 2), mlp(2, 1), 4, objective="hinge", **keywords)

    class Passes(GAN):
        def __init__(self, *arguments, **keywords):
            super().__init__(*arguments, **keywords)

    class Saves(GAN):
        def __init__(self, g, d, latent_dim, weight=1, **keywords):
            super().__init__(g, d, latent_dim, **keywords)
            self.save_hyperparameters()

    g, d, own = mlp(4, 2), mlp(2, 1), {"objective": Hinge(), "d_steps": 2}
    for gan, code in [
        (Fixes(d_steps=2), {}),
        (Passes(g, d, 4, **own), {"generator": g, "discriminator": d}),
        (Saves(g, d, 4, weight=3, augment=nn.Identity(), **own), {"g": g, "d": d}),
    ]:
        (fitter := trainer(1)).fit(gan, LOADER)
        fitter.save_checkpoint(path := tmp_path / "last.ckpt", weights_only=True)
        loaded = type(gan).load_from_checkpoint(path, weights_only=True, **code)
        assert (loaded.recipe, loaded.latent_dim) == (gan.recipe, 4)
    assert loaded.hparams.weight == 3


def test_a_logger_gets_the_settings_and_every_curve_on_one_axis(trainer, make, tmp_path):
    class Peek(pl.Callback):
        def on_train_epoch_end(self, *_):
            seen.append(pd.read_csv(tmp_path / "metrics.csv")["loss/generator"].count())

    seen, logger = [], CSVLogger(tmp_path, "", "")
    fitter = trainer(4, Peek(), logger=logger, log_every_n_steps=1)
    fitter.fit(make(objective=Hinge(), d_steps=2), DataLoader(X, 16), LOADER)
    assert seen == [2, 4]
    assert yaml.safe_load((tmp_path / "hparams.yaml").read_text())["objective"] == "hinge"
    assert pd.read_csv(tmp_path / "metrics.csv").dropna(subset="val/generator").step.tolist() == [
        2,
        4,
    ]


def test_validation_reads_every_term_and_changes_nothing(trainer, make):
    class Sloped(GAN):
        def discriminator_losses(self, step):
            (slope,) = torch.autograd.grad(step.d_real.sum(), step.real, create_graph=True)
            return super().discriminator_losses(step) | {"slope": slope.square().mean()}

    gans = [make(Sloped, lecam=1, path_length=1, latents=lambda n: torch.ones(n, 4)) for _ in "ab"]
    trainer(4).fit(gans[0], LOADER)
    trainer(4).fit(gan := gans[1], LOADER, LOADER)
    torch.testing.assert_close(weights(gan), weights(gans[0]), atol=0, rtol=0)
    (found,) = trainer().validate(gan, LOADER, verbose=False)
    assert set(found) == {"val/generator", "val/discriminator", "val/lecam", "val/slope"}
    d_real, d_fake = gan.discriminate(X), gan.discriminate(gan.generator(torch.ones(1, 4)))
    expected = gan.objective.discriminator_loss(d_real, d_fake).item()
    assert found["val/discriminator"] == pytest.approx(expected)
