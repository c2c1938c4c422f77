import json

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from torch import nn

from gan_ratio import InputError, Objective, load, train

QUICK = {"monitor": False, "quiet": True, "batch_size": 32, "width": 16}


def test_a_default_run_logs_both_readings_throughout(blob_run, events):
    logged = events(blob_run)
    for name in ("kl_forward", "kl_reverse", "js"):
        assert [step for step, _ in logged["scalars"][f"{name}/probe"]] == list(range(0, 151, 15))
        assert [step for step, _ in logged["scalars"][f"{name}/implied"]] == [
            1,
            *range(25, 151, 25),
        ]
    run = load(blob_run)
    assert logged["scalars"]["js/thorough"][-1][1] == pytest.approx(run.divergences["js"].value)
    assert run.divergences["js"].high < 0.1  # the anchors start too near for a gain to show
    table = pd.read_csv(blob_run / "readings.csv")
    assert list(table) == ["step", "divergence", "value", "low", "high", "status", "reason"]
    assert len(table) == 33


def test_samples_are_in_the_data_units_and_repeat_by_seed(blob_run, blobs):
    run, state = load(blob_run), torch.get_rng_state()
    x = run.sample(5000, seed=1)
    assert (x.shape, x.dtype) == ((5000, 2), np.float64)
    assert np.abs(x.mean(0) - blobs.mean(0)) / blobs.std(0) == pytest.approx([0, 0], abs=0.4)
    assert np.array_equal(x, load(blob_run).sample(5000, seed=1))
    assert not np.array_equal(run.sample(5), run.sample(5))
    assert torch.equal(state, torch.get_rng_state())


def test_the_ratio_scores_refines_and_weighs(blob_run, blobs):
    def near(x, weights=None):
        distance = np.hypot((np.abs(x[:, 0] - 2000) - 1000) / 100, (np.abs(x[:, 1]) - 5) / 0.5)
        return np.average(distance < 3, weights=weights)

    run = load(blob_run)
    plain, refined = run.sample(2000, seed=0), run.sample(2000, seed=0, refine=True)
    assert run.log_ratio(blobs).mean() > 0 > run.log_ratio(plain).mean()
    assert run.log_ratio(blobs[::-1])[::-1] == pytest.approx(run.log_ratio(blobs), abs=1e-4)
    assert 1 - near(refined) < (1 - near(plain)) / 2
    assert len(np.unique(refined, axis=0)) == 2000
    assert run.acceptance_rate >= 1 / 20
    x, weights, effective = run.weighted_sample(2000, seed=0)
    assert 1 - near(x, weights) < (1 - near(x)) / 2
    assert effective == pytest.approx(weights.sum() ** 2 / (weights**2).sum())


def test_the_split_ignores_the_seed_and_keeps_copies_together(tmp_path, blobs, capsys):
    doubled = np.tile(blobs[:500], (2, 1))
    for seed in (0, 1):
        train(doubled, tmp_path / str(seed), steps=1, seed=seed, held_out=0.3, monitor=False)
    assert "Training on 700, with 300 held out" in capsys.readouterr().out
    first, second = (json.loads((tmp_path / s / "held_out.json").read_text()) for s in "01")
    assert first == second
    assert not set(first["steering"]) & set(first["final"])
    assert all((row + 500) % 1000 in first["final"] for row in first["final"])


def test_ties_are_held_out_at_random(tmp_path, rng):
    coin = rng.random(1000) < 0.5
    train(coin, tmp_path / "run", steps=1, **QUICK)
    held = json.loads((tmp_path / "run/held_out.json").read_text())["final"]
    assert len(held) == 100
    assert coin[held].mean() == pytest.approx(0.5, abs=0.15)


def test_separate_held_out_data_must_be_unseen(tmp_path, blobs):
    assert (
        train(blobs[:300], tmp_path / "a", held_out=blobs[300:400], steps=1, **QUICK).record.rows
        == 300
    )
    with pytest.raises(InputError, match="in the training data too"):
        train(blobs[:300], tmp_path / "b", held_out=blobs[200:350], steps=1, **QUICK)


def test_the_monitor_changes_no_weight(blob_run, blobs, tmp_path):
    unwatched = train(blobs, tmp_path / "other", steps=150, monitor=False, quiet=True)
    assert np.array_equal(unwatched.sample(9, seed=0), load(blob_run).sample(9, seed=0))
    assert not unwatched.readings


def test_a_timed_run_skips_readings_that_it_cannot_afford(tmp_path, blobs, monkeypatch):
    monkeypatch.setattr("gan_ratio.runs.watch._seconds_for_readings", lambda budget: 0.0)
    run = train(blobs[:400], tmp_path / "run", minutes=0.03, quiet=True)
    assert [reading["step"] for reading in run.readings] == [0, run.step]


def test_minutes_end_a_run(tmp_path, blobs):
    run = train(blobs, tmp_path / "run", minutes=0.01, **QUICK)
    assert run.seconds >= 0.6
    assert run.final.step == run.step > 0


def test_tables_come_back_with_their_types_marginals_and_classes(tmp_path, rng):
    kind = rng.choice(["=cat", "dog"], 1500, p=[0.3, 0.7])
    table = pd.DataFrame(
        {
            "weight": np.where(
                kind == "dog", rng.normal(30, 2, 1500), rng.normal(4, 1, 1500)
            ).round(1),
            "kind": kind,
            "age": pd.array(
                np.where(rng.random(1500) < 0.2, None, rng.integers(1, 15, 1500)), "Int64"
            ),
        }
    )
    run = train(
        table, tmp_path / "run", steps=300, label="kind", probe_every=300, quiet=True, width=32
    )
    x = run.sample(4000, seed=0)
    assert x.dtypes.to_dict() == table.dtypes.to_dict()
    assert x.age.isna().mean() == pytest.approx(0.2, abs=0.03)
    assert (x.kind == "dog").mean() == pytest.approx(0.7, abs=0.04)
    cats = run.sample(500, seed=0, label="=cat", refine=True)
    assert set(cats.kind) == {"=cat"}
    assert cats.weight.median() == pytest.approx(4, abs=1)
    assert [each["label"] for each in run.final.by_class] == ["=cat", "dog"]
    assert run.log_ratio(table[:50][::-1])[::-1] == pytest.approx(
        run.log_ratio(table[:50]), abs=1e-4
    )
    with pytest.raises(InputError, match="did you mean 'dog'"):
        run.sample(1, label="dogs")


def test_class_subfolders_condition_images(tmp_path, rng, cli):
    for name, level in (("dark", 40), ("light", 210)):
        (tmp_path / "in" / name).mkdir(parents=True)
        for i in range(60):
            pixels = rng.normal(level, 10, (10, 14, 3)).astype(np.uint8)
            Image.fromarray(pixels).save(tmp_path / "in" / name / f"={i}.png")
    run = train(tmp_path / "in", tmp_path / "run", steps=200, label="folder", augment=0, **QUICK)
    x = run.sample(40, seed=0, label=["dark", "light"] * 20)
    assert (x.shape, x.dtype) == ((40, 10, 14, 3), np.uint8)
    assert x[::2].mean() + 80 < x[1::2].mean()
    assert run.sample(7, refine=True).shape == (7, 10, 14, 3)
    assert cli("score", run.path, tmp_path / "in", "--out", tmp_path / "s.csv")[0] == 0
    scores = pd.read_csv(tmp_path / "s.csv")
    assert (scores.name[0], len(scores)) == ("dark/=0.png", 120)


class StyleGenerator(nn.Module):
    """A mapping network, modulated convolutions, noise inputs and a running mean of w."""

    def __init__(self):
        super().__init__()
        self.mapping = nn.Sequential(nn.Linear(6, 8), nn.LeakyReLU(0.2))
        self.constant = nn.Parameter(torch.randn(1, 8, 4, 4))
        self.conv, self.to_image = nn.Conv2d(8, 8, 3, padding=1), nn.Conv2d(8, 1, 1)
        self.register_buffer("mean_w", torch.zeros(8))

    def forward(self, z):
        w = self.mapping(z)
        if self.training:
            self.mean_w = self.mean_w.lerp(w.detach().mean(0), 0.5)
        h = self.conv(nn.functional.interpolate(self.constant * w[..., None, None], scale_factor=2))
        return self.to_image((h + 0.1 * torch.randn_like(h)).relu())


class StyleDiscriminator(nn.Linear):
    def forward(self, x):
        spread = x.std(0, correction=0).mean().expand(len(x), 1)
        return super().forward(torch.cat([x.flatten(1), spread], 1))


class Linear(Objective):
    def discriminator_loss(self, real, fake):
        return fake.mean() - real.mean() + (real**2).mean()

    def generator_loss(self, fake, real):
        return -fake.mean()


def test_bf16_is_the_default_for_our_image_networks_alone(tmp_path, rng, monkeypatch):
    monkeypatch.setattr("gan_ratio.runs.defaults.has_bf16", lambda _: True)
    images = rng.integers(0, 256, (15, 8, 8), dtype=np.uint8)

    def precision(data, **own):
        run = train(data, tmp_path / "run", steps=1, overwrite=True, monitor=False, **own)
        return run.settings.precision

    assert precision(images) == "bf16"
    assert precision(images, generator=StyleGenerator(), latent_dim=6) == "float32"
    assert precision(images, discriminator=StyleDiscriminator(65, 1)) == "float32"
    assert precision(rng.normal(size=(15, 5))) == "float32"


def test_your_own_pieces_train_and_reopen(tmp_path, rng):
    def path_length(z, x):
        lengths.append(
            torch.autograd.grad((x * torch.randn_like(x)).sum(), z, create_graph=True)[0].norm()
        )
        return 0.01 * lengths[-1]

    def latents(n):
        return torch.rand(n, 6)

    lengths, images = [], rng.integers(0, 256, (200, 8, 8), dtype=np.uint8)
    run = train(
        images,
        tmp_path / "run",
        steps=5,
        generator=StyleGenerator(),
        discriminator=StyleDiscriminator(65, 1),
        objective=Linear(),
        latents=latents,
        optimizers=lambda *networks: [
            torch.optim.RMSprop(each.parameters(), 1e-3) for each in networks
        ],
        generator_penalty=path_length,
        spectral_norm=True,
        **QUICK,
    )
    assert len(lengths) == 5
    again = load(
        run.path,
        generator=StyleGenerator(),
        discriminator=StyleDiscriminator(65, 1),
        latents=latents,
    )
    assert np.array_equal(again.sample(4, seed=0), run.sample(4, seed=0))
    assert again.sampler.generator.mean_w.abs().sum() > 0
    assert again.log_ratio(images) == pytest.approx(run.log_ratio(images))
    with pytest.raises(InputError, match="generator="):
        load(run.path).sample(1)


def test_augmentation_rises_when_the_discriminator_overfits_and_does_not_leak(tmp_path, rng):
    images = rng.integers(0, 100, (220, 16, 16), dtype=np.uint8)
    images[:, :, :4] += 155  # a bright left edge, which a leaked mirror or shift would move
    run = train(
        images[:16], tmp_path / "run", held_out=images[16:], steps=400, r1=0.01, r2=0.01, **QUICK
    )
    saved = torch.load(run.path / "checkpoint.pt", weights_only=True)
    assert saved["callbacks"]["AdaptStrength"]["strength"] > 0.1
    columns = run.sample(200, seed=0).mean(1)
    assert (columns[:, :4].mean(1) > columns[:, 4:].mean(1) + 80).mean() > 0.95


def test_a_failed_start_leaves_no_folder(tmp_path, blobs):
    with pytest.raises(InputError, match="must match"):
        train(blobs, tmp_path / "a/b", generator=nn.Linear(3, 5), latent_dim=3, **QUICK)
    assert not (tmp_path / "a/b").exists()


@pytest.mark.parametrize("kind", ["array", "image", "table"])
def test_export_gives_the_same_samples_at_any_batch_size(tmp_path, rng, kind):
    data = {
        "array": rng.integers(0, 1000, (100, 2)),
        "image": rng.integers(0, 256, (100, 12, 8, 3), dtype=np.uint8),
        "table": pd.DataFrame({"x": rng.normal(size=100), "c": rng.choice(["a", "b"], 100)}),
    }[kind]
    run = train(data, tmp_path / "run", steps=3, held_out=0.1, **QUICK)
    program = torch.export.load(run.export(tmp_path / "g.pt2")).module()
    for n in (1, 48):
        out = program(
            torch.randn(n, run.settings.latent_dim, generator=torch.Generator().manual_seed(5))
        )
        if kind == "table":
            pd.testing.assert_frame_equal(
                run.encoding.from_scores(out), run.sample(n, seed=5), atol=1e-4
            )
        else:
            assert np.abs(out.numpy().astype(int) - run.sample(n, seed=5)).max() <= 1
