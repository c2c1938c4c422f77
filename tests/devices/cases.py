"""What must work on any device. `test_devices.py` runs these in a process of their own.

GAN_RATIO_DEVICE names the device; by default it is the simulated one.
"""

import importlib
import os
import shutil
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import pytorch_lightning as pl
import torch
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.data import DataLoader

from gan_ratio import GAN, Probe, RatioMonitor, compare, load, train

DEVICE = os.environ.get("GAN_RATIO_DEVICE", "sim")
ON_DEVICE = {"accelerator": DEVICE, "devices": 1}
sys.path.insert(0, str(Path(__file__).parent))
simulated = importlib.import_module("simulated")
if DEVICE == "sim":
    simulated.install()

SMALL = {"steps": 2, "batch_size": 4, "width": 8, "quiet": True, "device": DEVICE, "probe_every": 9}
aten = torch.ops.aten


class Traffic(TorchDispatchMode):
    """Counts what makes the host wait for the device."""

    def __init__(self):
        super().__init__()
        self.waits, self.work = Counter(), Counter()

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result, kind = operation(*args, **kwargs or {}), operation.overloadpacket
        if kind in (aten._to_copy, aten.copy_):
            source = args[1] if kind is aten.copy_ else args[0]
            queued = (kwargs or {}).get("non_blocking") or args[2:] == (True,)
            if source.is_cpu != result.is_cpu and not (queued and source.is_cpu):
                self.waits["to the device" if source.is_cpu else "to the host"] += 1
        elif any(torch.is_tensor(x) and not x.is_cpu for x in args):
            self.work[kind.__name__] += 1
            if kind in (aten._local_scalar_dense, aten.nonzero, aten.equal, aten.masked_select):
                self.waits[kind.__name__] += 1
        return result


def ordinary_steps(data, out, settings):
    """The traffic of three steps, one of them with penalties, and of fetching their batches."""

    class Count(pl.Callback):
        def on_train_batch_start(self, trainer, *_):
            if trainer.global_step == 1:
                traffic.__enter__()
            if trainer.global_step == 4:
                traffic.__exit__(None, None, None)

    traffic, brief = Traffic(), {"steps": 5, "lazy": 2, "monitor": False, "held_out": 0.05}
    train(data, out, callbacks=[Count()], **SMALL | brief | settings)
    assert traffic.work["addmm"] + traffic.work["convolution"]
    return traffic


@pytest.fixture(autouse=True)
def _nothing_fails_quietly(caplog):
    simulated.FAULTS.clear()
    yield
    assert not simulated.FAULTS
    assert not [r.message for r in caplog.get_records("call") if "failed" in r.message]


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    """A folder that holds a tiny timm model, so that nothing is downloaded."""
    import timm

    folder, model = tmp_path_factory.mktemp("encoder"), timm.create_model("test_resnet")
    timm.models.save_for_hf(model, folder, safe_serialization=True)
    return str(folder)


def images(n, side=8, channels=3):
    return np.random.default_rng(side).integers(0, 256, (n, side, side, channels), dtype=np.uint8)


def numbers(n, d=2):
    return np.random.default_rng(d).gamma(3, size=(n, d))


def table(n):
    rng = np.random.default_rng(0)
    return pd.DataFrame({"x": rng.normal(size=n), "kind": rng.choice(["a", "b"], n)})


KINDS = {
    "array": lambda: (numbers(130), {}),
    "table": lambda: (table(130), {"label": "kind"}),
    "images": lambda: (images(130, channels=4), {"label": np.arange(130) % 2}),
    "numbers given numbers": lambda: (numbers(130), {"given": numbers(130, 1)}),
    "images given images": lambda: (images(130), {"given": images(130, 6, 1)}),
}


@pytest.mark.parametrize("kind", KINDS)
def test_every_command(kind, tmp_path, cli, encoder, monkeypatch):
    monkeypatch.setattr("gan_ratio.runs.sampler._ON_A_DEVICE", 2**16)
    monkeypatch.setattr("gan_ratio.ratio.refine._PILOT", 256)
    data, settings = KINDS[kind]()
    pictures = {"encoder": encoder} if "images" in kind else {}
    run = train(data, tmp_path / "run", **SMALL | settings | pictures)
    assert next(run.generator.parameters()).device.type == DEVICE
    assert run.final.reading
    assert not run.final.failures
    asked = {"given": settings["given"][:3]} if "given" in settings else {}
    label = {"label": 1} if kind == "images" else {}
    on_host = load(run.path, device="cpu")
    scores = [each.log_ratio(data[:3], **asked, **label) for each in (run, on_host)]
    assert scores[0] == pytest.approx(scores[1], abs=0.05, rel=0.05)
    if kind != "table":
        samples = [each.sample(3, seed=0, **asked).astype(float) for each in (run, on_host)]
        assert samples[0] == pytest.approx(samples[1], abs=2 if pictures else 0.02)
    assert len(run.sample(3, refine=True, draws=2, **asked)) == 3
    assert len(run.project(data[:3], steps=2, **asked, **label)[0]) == 3
    assert len(run.interpolate(2, 3, **asked)) == 6
    assert cli("export", run.path, "--out", tmp_path / "g.pt2", "--device", DEVICE)[0] == 0
    assert cli("report", run.path)[0] == 0


@pytest.mark.parametrize("network", ["dcgan", "sngan", "stylegan2", "r3gan", "residual"])
def test_named_networks(network, tmp_path):
    settings = SMALL | {"network": network, "monitor": False, "latent_dim": 8}
    run = train(images(20, 16), tmp_path, label=np.arange(20) % 2, **settings)
    assert run.sample(2, truncation=0.7).shape == (2, 16, 16, 3)


def test_the_pull_and_its_network_wait_for_nothing(tmp_path, encoder, monkeypatch):
    monkeypatch.setattr("gan_ratio.gan.pull._PIXELS", 0)
    monkeypatch.setattr("gan_ratio.gan.pull._LEAST", 32)
    pull = {"network": "painter", "pull": 1, "pull_after": 0, "pull_encoder": encoder}
    settings = pull | {"label": np.arange(20) % 2, "latent_dim": 8}
    assert not ordinary_steps(images(20, 16), tmp_path, settings).waits


@pytest.mark.parametrize("kind", ["array", "image"])
def test_a_run_of_format_1_moves_to_the_device_and_back(kind, tmp_path):
    kept = Path(__file__).parents[1] / "runs/format_1" / kind
    out = shutil.copytree(kept / "run", tmp_path / "run")
    for more, device in enumerate((DEVICE, "cpu"), 4):
        run = train(kept / "data.npy", out, resume=True, steps=more, device=device, quiet=True)
        assert (run.step, run.device.type, run.record.device) == (more, device, device)


@pytest.mark.parametrize("resident", [True, False])
@pytest.mark.parametrize("kind", ["array", "images", "images given images"])
def test_an_ordinary_step_waits_for_nothing(kind, resident, tmp_path, monkeypatch):
    if not resident:
        monkeypatch.setattr("gan_ratio.gan.batches._room", lambda device: 0)
    data, settings = KINDS[kind]()
    traffic = ordinary_steps(data, tmp_path, settings)
    # Only CUDA can queue a copy from the host.
    assert set(traffic.waits) <= (set() if resident or DEVICE == "cuda" else {"to the device"})


def test_a_reading_waits_no_more_often_for_more_batches(encoder):
    def waits(n):
        probe = Probe(images(n), encoder=encoder, samples=n, batch_size=n // (n // 100))
        with Traffic() as traffic:
            probe.measure(
                lambda n: torch.randint(256, (n, 8, 8, 3), dtype=torch.uint8, device=DEVICE),
                device=torch.device(DEVICE),
            )
        assert traffic.work["convolution"]
        return traffic.waits["to the host"] + traffic.waits["_local_scalar_dense"]

    assert waits(600) <= waits(100)


def test_sampling_waits_once_for_thousands_of_images(tmp_path):
    run = train(images(20, 16), tmp_path, monitor=False, **SMALL)
    with Traffic() as traffic:
        run.sample(2000)
    assert traffic.waits["to the host"] <= 2  # the samples, and whether they are finite


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.rnn, self.logit = nn.RNN(1, 4, batch_first=True), nn.Linear(4, 1)

    def forward(self, x):
        return self.logit(self.rnn(x[..., None])[0][:, -1])


def test_recurrent_discriminators_are_penalised_and_score(tmp_path):
    run = train(numbers(130, 3), tmp_path, discriminator=Recurrent(), monitor=False, **SMALL)
    assert np.isfinite(run.log_ratio(numbers(5, 3))).all()


def test_the_monitor_under_a_stock_trainer(trainer, mlp):
    x = torch.from_numpy(numbers(300)).float()
    monitor, place = RatioMonitor(x[:200], every=9), ON_DEVICE
    if DEVICE == "sim":
        place = simulated.trainer_on(DEVICE)
    trainer(2, monitor, **place).fit(GAN(mlp(4, 2), mlp(2, 1), 4), DataLoader(x[200:], 16))
    assert monitor.result.js.value > 0.3


def test_neural_critics_use_the_device_and_agree_with_the_host(mlp):
    p, q = numbers(300), numbers(600)[300:] + 2
    for critic in ("mlp", mlp(2, 1)):
        with Traffic() as traffic:
            there = compare(p, q, critic=critic, device=DEVICE)
        assert traffic.work["addmm"] + traffic.work["baddbmm"] > 100
        here = compare(p, q, critic=critic, device="cpu")
        assert there.js.value == pytest.approx(here.js.value, abs=0.02)


def test_a_probe_leaves_the_device_random_stream_alone():
    backend = torch.get_device_module(DEVICE)
    torch.zeros(1, device=DEVICE)
    before = backend.get_rng_state()
    Probe(numbers(100), critic="gaussian").read(lambda n: torch.randn(n, 2, device=DEVICE))
    assert torch.equal(before, backend.get_rng_state())
