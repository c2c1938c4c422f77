"""The open step: named terms, who trains what, conditions, and the forms of logits and batches."""

import copy
import dataclasses
import typing

import pytest
import torch
from pytorch_lightning import Callback
from torch import nn
from torch.nn import functional as F
from torch.utils.data import DataLoader, TensorDataset

from gan_ratio import GAN, InputError
from gan_ratio.gan.augment import Augment
from gan_ratio.gan.recipe import Recipe, RecipeKeywords
from gan_ratio.gan.terms import Term

X = torch.randn(32, 2, generator=torch.Generator().manual_seed(0)) + 1
LOADER = DataLoader(X, 32)
IMAGES = torch.rand(8, 1, 8, 8, generator=torch.Generator().manual_seed(0))


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


def sgd(*networks):
    return [torch.optim.SGD(network.parameters(), 0.1) for network in networks]


def scalar():
    module = nn.Module()
    module.w = nn.Parameter(torch.zeros(()))
    return module


class Joined(nn.Module):
    """A network of its input and the condition."""

    def __init__(self, network):
        super().__init__()
        self.network = network

    def forward(self, x, c):
        return self.network(torch.cat([x, c], 1) if x.ndim == c.ndim else c)


def test_one_update_is_the_textbooks(trainer, mlp):
    class Mine(GAN):
        def discriminator_losses(self, step):
            (slope,) = torch.autograd.grad(step.d_real.sum(), step.real, create_graph=True)
            leak = self.generator(step.z).sum()  # must not reach the generator
            return super().discriminator_losses(step) | {"own": slope.square().mean() + leak}

        def generator_losses(self, step):
            return super().generator_losses(step) | {"own": step.fake.mean(), "never": None}

    g, d, z = mlp(4, 2), nn.Linear(2, 1), torch.randn(32, 4)
    gan = Mine(*copy.deepcopy((g, d)), 4, latents=lambda n: z, optimizers=sgd, r1=0, r2=0)
    fitter = trainer(1)
    fitter.fit(gan, LOADER)

    def descend(network, loss):
        network.zero_grad()
        loss.backward()
        sgd(network)[0].step()

    own_d = d.weight.square().mean() + g(z).sum()
    descend(d, F.softplus(-d(X)).mean() + F.softplus(d(g(z))).mean() + own_d)
    adversarial, own_g = F.softplus(-d(g(z))).mean(), g(z).mean()
    descend(g, adversarial + own_g)
    torch.testing.assert_close(gan.generator.state_dict(), g.state_dict())
    torch.testing.assert_close(gan.discriminator.state_dict(), d.state_dict())
    logged = [
        fitter.callback_metrics[f"loss/{n}"] for n in ("generator", "own", "own_discriminator")
    ]
    assert logged == pytest.approx([each.item() for each in (adversarial, own_g, own_d)], rel=1e-5)
    assert "loss/never" not in fitter.callback_metrics


class Headed(GAN):
    """The generator's loss would raise every head that it reaches, and the other lower them."""

    def __init__(self, *networks, **keywords):
        super().__init__(*networks, 4, **keywords)
        self.helper, self.judge = scalar(), scalar()

    def discriminator_losses(self, step):
        return super().discriminator_losses(step) | {"down": self.judge.w}

    def generator_losses(self, step):
        return super().generator_losses(step) | {"up": -self.judge.w - self.helper.w}


def test_a_further_module_is_the_discriminators_if_its_loss_reaches_it(trainer, mlp):
    gan = Headed(mlp(4, 2), mlp(2, 1), lr_g=0.1, lr_d=0.01)
    gan.unused = scalar()
    gan.discriminator[0].head = scalar()  # as if only the generator's loss used it
    with pytest.warns(UserWarning, match="discriminator.0.head.w, unused.w got no gradient"):
        trainer(3).fit(gan, LOADER)
    assert [gan.helper.w.item(), gan.judge.w.item()] == pytest.approx([0.3, -0.03])
    assert all(w.grad is None for w in gan.parameters())


def test_own_optimisers_decide_who_trains_what(trainer, mlp):
    def optimizers(g, d):
        return sgd(nn.ModuleList([g[2], gan.judge]), d)

    gan = Headed(mlp(4, 2), mlp(2, 1), optimizers=optimizers)
    with pytest.warns(UserWarning, match="generator.0.bias, helper.w are in neither optimiser"):
        trainer(3).fit(gan, LOADER)
    assert [gan.helper.w.item(), gan.judge.w.item()] == pytest.approx([0, 0.3])
    assert all(w.grad is None for w in gan.parameters())


def test_a_layer_of_both_networks_takes_both_steps(trainer):
    shared, z = nn.Linear(2, 2), torch.randn(32, 2)
    g, d = nn.Sequential(nn.Linear(2, 2), shared), nn.Sequential(shared, nn.Linear(2, 1))
    gan = GAN(*copy.deepcopy((g, d)), 2, latents=lambda n: z, optimizers=sgd, r1=0, r2=0)
    trainer(1).fit(gan, LOADER)
    (F.softplus(-d(X)).mean() + F.softplus(d(g(z).detach())).mean()).backward()
    sgd(d)[0].step()
    d.zero_grad()
    F.softplus(-d(g(z))).mean().backward()
    sgd(g)[0].step()
    torch.testing.assert_close(gan.generator.state_dict(), g.state_dict())


@pytest.mark.parametrize("name", ["generator", "discriminator"])
def test_a_layer_trains_exactly_while_it_is_unfrozen(trainer, mlp, name):
    class Thaw(Callback):
        def on_train_batch_start(self, trainer, *_):
            seen.append(layer.weight.clone())
            layer.requires_grad_(trainer.global_step == 1)

    gan, seen = GAN(mlp(4, 2), mlp(2, 1), 4), []
    layer = getattr(gan, name)[0].requires_grad_(False)
    trainer(4, Thaw()).fit(gan, LOADER)
    assert [torch.equal(seen[i], seen[i + 1]) for i in range(3)] == [True, False, True]
    assert not layer.weight.requires_grad


def test_penalties_hold_in_a_model_left_in_evaluation_mode(trainer, mlp):
    fitter = trainer(1)
    fitter.fit(GAN(mlp(4, 2), mlp(2, 1), 4).eval(), LOADER)
    assert fitter.callback_metrics["loss/r1"] > 0


def test_a_lazy_term_is_logged_though_the_generator_rested(trainer, mlp):
    fitter = trainer(20, log_every_n_steps=20)
    gan = GAN(mlp(4, 2), mlp(2, 1), 4, d_steps=2, lazy=22)
    fitter.fit(gan, LOADER)
    assert "loss/r2" in fitter.callbacks[-1].history[-1]


@pytest.mark.parametrize("per_sample", [False, True])
def test_patches_count_as_samples_and_scales_weigh_alike(trainer, per_sample):
    class Scales(nn.Conv2d):
        def forward(self, x):
            return [super().forward(x), super().forward(F.avg_pool2d(x, 2))]

    d, g = Scales(1, 1, 3), nn.Sequential(nn.Linear(4, 64), nn.Unflatten(1, (1, 8, 8)))
    d.per_sample, z = per_sample, torch.randn(8, 4)
    pairs = zip(d(IMAGES), d(g(z)), strict=True)
    expected = sum(F.softplus(fake - real).mean() for real, fake in pairs) / 2
    fitter = trainer(1)
    fitter.fit(GAN(g, d, 4, latents=lambda n: z, objective="relativistic"), DataLoader(IMAGES, 8))
    assert fitter.callback_metrics["loss/discriminator"] == pytest.approx(expected.item())
    assert fitter.callback_metrics["loss/r1"] > 0
    assert not any("implied" in tag for tag in fitter.callback_metrics)


def test_a_sigmoid_is_caught_where_logits_are_meant(trainer, mlp):
    class Squashing(nn.Linear):
        def forward(self, x):
            return super().forward(x).sigmoid().squeeze(1)

    for d in (Squashing(2, 1), nn.Sequential(nn.Linear(2, 1), nn.Sigmoid(), nn.Flatten(0))):
        with pytest.raises(InputError, match="sigmoid"):
            GAN(mlp(4, 2), d, 4).check(X)
        with pytest.raises(InputError, match="sigmoid"):
            trainer(1).fit(GAN(mlp(4, 2), d, 4, objective="hinge"), LOADER)
        trainer(1).fit(GAN(mlp(4, 2), d, 4, objective="least_squares"), LOADER)
    GAN(mlp(4, 2), nn.Sequential(nn.Sigmoid(), nn.Linear(2, 1)), 4).check(X)


@pytest.mark.parametrize(
    ("batch", "keys"),
    [
        ((X, -X), None),
        ({"c": -X, "x": X, "weight": X}, None),
        ({"sketch": -X, "image": X, "path": ["a"]}, None),
        ({"input": -X.double(), "target": X}, ("target", "input")),
    ],
)
def test_the_condition_reaches_both_networks_and_the_reconstruction(trainer, mlp, batch, keys):
    class Keep(Term):
        def generator_loss(self, step):
            steps.append(step)

    steps, g, fitter = [], Joined(mlp(2, 2)), trainer(1)
    expected = 3 * (g.network(-X) - X).abs().mean().item()
    own = {"given": True, "keys": keys, "reconstruction": 3, "terms": {"keep": Keep()}}
    gan = GAN(g, Joined(mlp(4, 1)), 0, augment=lambda x: x + 5, **own)
    fitter.fit(gan, DataLoader([batch], None))
    assert fitter.callback_metrics["loss/reconstruction"] == pytest.approx(expected)
    assert len(steps[0].batch) == len(batch)
    assert torch.equal(steps[0].given, -X)
    assert torch.equal(gan.sample(given=X.numpy()), gan.averaged.network(X))
    assert torch.equal(gan.sample(X), gan.sample(given=X))


def test_an_image_and_its_condition_are_augmented_together(trainer):
    d, seen = Joined(nn.Conv2d(2, 1, 3)), []
    d.register_forward_pre_hook(lambda _, inputs: seen.append(inputs))
    g = Joined(nn.Conv2d(1, 1, 1))
    nn.init.ones_(g.network.weight)
    nn.init.zeros_(g.network.bias)
    gan = GAN(g, d, 0, given=True, augment=Augment(0.8))
    trainer(1).fit(gan, DataLoader(TensorDataset(IMAGES, IMAGES), 8))
    assert len(seen) == 3
    for x, c in seen:
        torch.testing.assert_close(x, c)
        assert not torch.equal(x, IMAGES)


def test_classes_are_counted(trainer):
    class Labelled(nn.Linear):
        def forward(self, x, y):
            return super().forward(x)

    gan = GAN(Labelled(4, 2), Labelled(2, 1), 4, classes=3)
    trainer(2).fit(gan, DataLoader([{"features": x, "label": 2} for x in X], 32))
    assert gan.class_counts.tolist() == [0, 0, 64]
    assert gan.sample(torch.tensor([0, 2, 1])).shape == (3, 2)  # as a monitor with `given` asks
    with pytest.raises(InputError, match=r"called as g\(z, c\)"):
        GAN(nn.Linear(4, 2), Labelled(2, 1), 4, classes=3).check(X, torch.zeros(32).long())


def test_mistakes_name_their_cause(trainer, mlp):
    class PerSample(GAN):
        def generator_losses(self, step):
            return {"mine": step.d_fake}

    class Bare(GAN):
        def generator_losses(self, step):
            return step.d_fake.mean()

    for model, keywords, batch, cause in [
        (PerSample, {}, X, "'mine' must be a scalar"),
        (Bare, {}, X, "dict of named terms"),
        (GAN, {}, {"a": X, "b": X}, "keys="),
        (GAN, {"given": True}, X, r"\(x, c\)"),
        (GAN, {"given": True, "classes": 2}, X, "not both"),
        (GAN, {"reconstruction": 1}, X, "needs given"),
        (GAN, {"terms": {"r1": Term()}}, X, "another name"),
        (GAN, {"terms": {"mine": len}}, X, "must be a Term"),
        (GAN, {"optimizers": sgd, "lr_g": 0.1}, X, "lr_g would be ignored"),
        (GAN, {"optimizers": lambda g, d: sgd(g)}, X, "two optimisers"),
    ]:
        with pytest.raises(InputError, match=cause):
            trainer(1).fit(model(mlp(4, 2), mlp(2, 1), 4, **keywords), DataLoader([batch], None))


def test_editors_see_the_recipes_keywords():
    fields = {field.name: field.type for field in dataclasses.fields(Recipe)}
    assert typing.get_type_hints(RecipeKeywords) | {"objective": str} == fields
