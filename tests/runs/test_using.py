"""What people do with a trained generator."""

import json

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch
from PIL import Image

from gan_ratio import InputError, load, train
from gan_ratio.runs.explore import between

TINY = {"steps": 3, "batch_size": 8, "width": 8, "monitor": False, "held_out": 0.02, "quiet": True}


def pictures(n, channels=3, side=8):
    return np.random.default_rng(n).integers(0, 255, (n, side, side, channels), dtype=np.uint8)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    settings = TINY | {"steps": 30, "snapshot_every": 10, "latent_dim": 4, "precision": "float32"}
    return train(pictures(40), tmp_path_factory.mktemp("using"), **settings)


def test_the_generator_is_differentiable_and_draws_the_samples(run):
    z = torch.randn(5, 4, requires_grad=True)
    x = run.generator(z.to(run.device))
    assert torch.autograd.grad(x.sum(), z)[0].abs().min() > 0
    assert np.array_equal(run.decode(x), run.sample(latents=z))
    assert np.array_equal(run.sample(latents=z, truncation=0.5), run.sample(latents=z / 2))
    with pytest.raises(InputError, match=r"shape \(n, 4\)"):
        run.sample(latents=torch.zeros(2, 5))


def test_a_walk_joins_its_ends_at_a_typical_length(run):
    z = torch.randn(3, 4)
    walked = run.interpolate(5, latents=z).astype(int)
    assert np.abs(walked[[0, 4, 5, 9]] - run.sample(latents=z[[0, 1, 1, 2]])).max() <= 1
    a, b = 2 * torch.eye(2)
    assert between(a, b, torch.tensor(0.5)).tolist() == pytest.approx([2**0.5, 2**0.5])


def test_projection_finds_a_sample_again(run):
    target, other = run.sample(8, seed=1).astype(float), run.sample(8, seed=2)
    z, nearest = run.project(target.astype(np.uint8), steps=60)
    assert np.array_equal(run.sample(latents=z), nearest)
    assert np.abs(nearest - target).mean() < 0.3 * np.abs(other - target).mean()


def test_sheets_and_animations_from_the_command_line(run, blob_run, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", run.sample(2))
    for words in (
        ("interpolate", run.path, "--out", "a.png", "--frames", 5, "--paths", 2),
        ("interpolate", run.path, "--out", "b.gif", "--frames", 3, "--seed", 0),
        ("animate", run.path, "--out", "c.gif"),
        ("animate", blob_run, "--out", "d.webp"),
        ("project", run.path, "x.npy", "--out", "e.png", "--latents-out", "z.npy", "--steps", 2),
        ("sample", run.path, "--latents", "z.npy", "--out", "f.npy"),
        ("report", run.path, blob_run),
    ):
        assert cli(*words)[0] == 0, words
    assert Image.open("a.png").size == (52, 22)
    assert [Image.open(name).n_frames for name in ("b.gif", "c.gif", "d.webp")] == [4, 3, 11]
    assert np.array_equal(np.load("f.npy")[0], np.asarray(Image.open("e.png"))[2:10, 12:20])
    assert (tmp_path / "runs.html").exists()


def test_fine_tuning_takes_the_weights_that_fit_and_says_which(run, tmp_path, capsys):
    settings = TINY | {"steps": 1, "lr_g": 1e-12, "quiet": False, "label": np.arange(30) % 3}
    new = train(pictures(30, 1), tmp_path / "a", init_from=run.path, **settings)
    assert "in part: body.0.weight; left new: last.paint.weight" in capsys.readouterr().out
    old, new = (
        torch.load(each.path / "checkpoint.pt", map_location="cpu")["state_dict"]
        for each in (run, new)
    )
    assert torch.allclose(new["generator.body.3.weight"], old["generator.body.3.weight"])
    assert torch.allclose(new["generator.body.0.weight"][:, :4], old["generator.body.0.weight"])
    with pytest.raises(InputError, match="do not fit"):
        train(pictures(30), tmp_path / "b", init_from=run.path, **TINY | {"width": 12})


def test_a_run_follows_its_condition(tmp_path, rng, cli, monkeypatch):
    monkeypatch.chdir(tmp_path)
    c = rng.uniform(-3, 3, (600, 1))
    x = 10 * c + rng.normal(size=c.shape)
    np.save("c.npy", c[:50])
    np.save("x.npy", x[:50])
    run = train(x, "run", given=c, steps=20, probe_every=20, width=32, quiet=True)
    for refine in (False, True):
        assert np.std(run.sample(given=c, refine=refine, draws=3) - 10 * c) < 2
    assert cli("sample", "run", "--given", "c.npy", "--out", "s.npy", "--seed", 1)[0] == 0
    assert np.array_equal(np.load("s.npy"), run.sample(seed=1, given=c[:50]))
    assert cli("score", "run", "x.npy", "--given", "c.npy", "--out", "g.csv")[0] == 0
    assert "--given" in cli("sample", "run", "-n", 3, "--out", "t.npy")[2]
    program = torch.export.load(run.export("g.pt2")).module()
    z = torch.randn(50, run.settings.latent_dim)
    expected = run.sample(given=c[:50], latents=z)
    assert program(z, torch.tensor(c[:50])).numpy() == pytest.approx(expected, abs=0.01)
    with pytest.raises(InputError, match="data has changed"):
        train(x, "run", given=c[::-1], steps=21, resume=True, quiet=True)


def test_samples_are_named_as_their_conditions(tmp_path, cli, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, side in (("x", 8), ("c", 6)):
        (tmp_path / name).mkdir()
        for i, pixels in enumerate(pictures(12, side=side)):
            Image.fromarray(pixels).save(f"{name}/{i}.png")
    run = train("x", "run", given="c", **TINY)
    assert cli("sample", "run", "--given", "c", "--out", "out", "--seed", 0)[0] == 0
    place = sorted(map(str, range(12))).index("2")
    assert np.array_equal(Image.open("out/2.png"), run.sample(seed=0, given="c")[place])


@pytest.mark.parametrize("kind", ["array", "image", "table"])
def test_onnx_gives_the_same_samples(tmp_path, rng, kind):
    data, label = {
        "array": (rng.standard_cauchy((500, 2)), np.arange(500) % 2),
        "image": (pictures(30, 4), None),
        "table": (pd.DataFrame({"x": rng.normal(size=60), "c": rng.choice(["a", "b"], 60)}), None),
    }[kind]
    run = load(train(data, tmp_path / "run", label=label, **TINY).path, device="cpu")
    session = onnxruntime.InferenceSession(run.export(tmp_path / "g.onnx"))
    z = rng.normal(size=(7, run.settings.latent_dim)).astype(np.float32)
    classes = {} if label is None else {"y": np.ones(7, np.int64)}
    (out,) = session.run(None, {"z": z} | classes)
    expected = run.sample(latents=z, label=None if label is None else 1)
    if kind == "table":
        rows = run.encoding.from_scores(torch.from_numpy(out))
        pd.testing.assert_frame_equal(rows, expected, atol=1e-3)
    else:
        assert out.astype(float) == pytest.approx(expected, rel=1e-3, abs=kind == "image" or 1e-3)
    about = json.loads(session.get_modelmeta().custom_metadata_map["about.json"])
    assert about["latent_shape"] == [run.settings.latent_dim]
