"""Verdicts provoked by real runs, and the pages as a browser sees them."""

import os
import re
import shlex
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
import torch
from pytorch_lightning import Callback
from torch import nn

from gan_ratio import InputError, compare, load, train
from gan_ratio.measure.method import Method

SMALL = {"quiet": True, "batch_size": 64, "width": 32}
ATTACK = "<img src=x onerror=alert(1)>"


def verdict(run):
    return re.search(r'id="verdict">(.*?)<', (run.path / "report.html").read_text())[1]


class Fixed(nn.Module):
    """A generator that learns nothing."""

    def __init__(self, function):
        super().__init__()
        self.function, self.idle = function, nn.Parameter(torch.zeros(()))

    def forward(self, z):
        return self.function(z) + 0 * self.idle


def fixed(data, out, function, **settings):
    arguments = SMALL | {"steps": 10, "probe_every": 2, "latent_dim": data.shape[1]} | settings
    return train(data, out, generator=Fixed(function), **arguments)


def test_the_command_of_a_verdict_works_as_printed(tmp_path, rng, cli, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("my data.npy", rng.exponential(size=(1500, 2)))
    flags = ("--steps", 10, "--probe-every", 5, "--network", "mlp", "--width", 16, "--lr-g", 1e-12)
    _, said, _ = cli("train", "my data.npy", "--out", "cold", *flags)
    assert "never moved" in said
    assert '<header class="bad">' in (tmp_path / "cold/report.html").read_text()
    command = re.search("gan-ratio (train .*)", said)[1]
    assert cli(*shlex.split(command))[0] == 0
    again = load("cold-2")
    assert (again.settings.lr_g, again.settings.width) == (1e-3, 16)
    assert verdict(again) != "never moved"

    assert cli("report", "cold", "cold-2", "--out", "both.html")[0] == 0
    table = (tmp_path / "both.html").read_text().partition('id="groups"')[2].partition("</tr>")[0]
    assert re.findall("<th>(.*?)</th>", table) == ["", "runs", "lr_g", "final JS"]


def test_failed_readings_name_their_cause(tmp_path, rng, monkeypatch):
    def fail(*_, **__):
        raise MemoryError("no room for a critic")

    monkeypatch.setattr(Method, "measure", fail)
    run = fixed(rng.normal(size=(300, 2)), tmp_path, lambda z: z, steps=2)
    assert verdict(run) == "readings failed"
    assert "no room for a critic" in (run.path / "report.html").read_text()


def test_too_far_apart_never_stops_a_run(tmp_path, rng):
    run = fixed(rng.normal(size=(1500, 2)), tmp_path, lambda z: z + 50, patience=1, probe_every=4)
    assert run.step == 10
    assert run.divergences["js"].value > 0.62


def test_dropping_modes(tmp_path, rng):
    data = rng.normal(size=(2000, 1)) + rng.choice([-10, 10], (2000, 1))
    run = fixed(data, tmp_path, lambda z: 1 + z / 10, probe_every=10)
    assert verdict(run) == "dropping modes"
    assert (data[run.final.evidence["missed"]["rows"]] < 0).all()


def test_memorising(tmp_path, rng):
    data, other = rng.normal(size=(2, 300, 4))
    rows = torch.tensor((data - data.mean(0)) / data.std(0)).float()
    run = fixed(
        data,
        tmp_path,
        lambda z: rows[torch.randint(300, (len(z),))] + z / 100,
        held_out=other,
        probe_every=10,
    )
    assert verdict(run) == "memorising"


def test_discriminator_overfitting(tmp_path, rng):
    data = rng.normal(size=(500, 20))
    run = fixed(
        data[:100],
        tmp_path,
        lambda z: z,
        held_out=data[100:],
        steps=200,
        probe_every=200,
        r1=0,
        r2=0,
    )
    assert verdict(run) == "discriminator overfitting"


@pytest.mark.parametrize("rows", [30, 300])
def test_too_little_data_neither_stops_nor_picks(tmp_path, rng, rows):
    run = fixed(rng.normal(size=(rows, 2)), tmp_path, lambda z: z, patience=1, probe_every=4)
    assert (verdict(run), run.step, run.sampled_step) == ("too little data to tell", 10, 10)


def test_a_late_collapse_samples_from_the_earlier_generator(tmp_path, rng, caplog):
    class Collapse(Callback):
        def on_train_batch_end(self, trainer, gan, *_):
            if trainer.global_step > 6:
                gan.averaged.bias.fill_(9)

    generator = nn.Linear(1, 1)
    generator.load_state_dict({"weight": torch.ones(1, 1), "bias": torch.zeros(1)})
    data, own = rng.normal(size=(1500, 1)), {"generator": generator, "latent_dim": 1}
    train(data, tmp_path, steps=10, probe_every=5, callbacks=[Collapse()], **own, **SMALL)
    run = load(tmp_path, generator=generator)
    assert run.sample(2000).mean() == pytest.approx(0, abs=0.15)
    assert f"generator of step {run.sampled_step}" in caplog.text
    assert run.sampled_step in (0, 5)
    assert run.divergences["js"].value < 0.05
    assert verdict(run) == "got worse"


def test_images_lead_with_samples_and_the_curve_in_features(tmp_path, rng):
    images = rng.integers(256, size=(150, 8, 8), dtype=np.uint8)
    encoder = nn.Sequential(nn.Conv2d(3, 8, 3), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten())
    run = train(images, tmp_path, steps=1, encoder=encoder, quiet=True, batch_size=8, width=4)
    page = (run.path / "report.html").read_text()
    first_screen = page.partition("<h2>The numbers")[0]
    assert re.findall("<h2>(.*?)</h2>", first_screen) == ["Samples", "Real", "Over the run"]
    assert "is no bound" in first_screen
    assert "KL(q‖p) in features" in page


def hostile_table(rng, n=1200):
    return pd.DataFrame({ATTACK: rng.normal(size=n).round(6), "$k": rng.choice(["<b>a", "b"], n)})


def test_a_table_shows_real_rows_only_when_asked(tmp_path, rng):
    table = hostile_table(rng)
    run = train(table, tmp_path / "run", steps=2, probe_every=2, **SMALL)
    cells = [f"<td>{x:.6g}</td>" for x in table[ATTACK][run.final.evidence["missed"]["rows"]]]
    assert not any(cell in (run.path / "report.html").read_text() for cell in cells)
    shown = run.report(tmp_path / "rows.html", table).read_text()
    assert all(cell in shown for cell in cells)
    with pytest.raises(InputError, match="same file"):
        run.report(rows_from=table[::-1])


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_names_stay_text_in_a_browser(tmp_path, rng):
    page = tmp_path / "page.html"
    compare(
        hostile_table(rng, 300),
        hostile_table(rng, 300),
        report=page,
        show_rows=True,
        critic="linear",
    )
    flags = ["--headless", "--no-first-run", "--dump-dom"]
    off = ("gpu", "quic", "background-networking", "component-update", "sync")
    flags += [f"--disable-{name}" for name in off]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("--no-sandbox")
    command = ["chromium", *flags, f"--user-data-dir={tmp_path / 'profile'}", page.as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120).stdout
    assert 'id="verdict">no difference found<' in dom
    assert "&lt;img src=x onerror=alert(1)&gt;" in dom
    assert "<b>" not in dom
    assert np.all([source.startswith("data:") for source in re.findall(r'<img src="(.*?)"', dom)])
