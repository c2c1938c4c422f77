import errno
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from filelock import FileLock
from pytorch_lightning import Callback

from gan_ratio import InputError, TrainingError, load, train
from gan_ratio.runs.events import Events
from gan_ratio.runs.formats import FORMAT

SMALL = {"quiet": True, "batch_size": 16, "width": 8}
FLAGS = ["--batch-size", "16", "--width", "8", "--quiet", "--checkpoint-seconds", "0.1", "--resume"]


class At(Callback):
    def __init__(self, step, action):
        self.step, self.action = step, action

    def on_train_batch_start(self, trainer, gan, *_):
        if trainer.global_step + 1 == self.step:
            self.action(gan)


def tensors(tree):
    if isinstance(tree, dict):
        return [t for value in tree.values() for t in tensors(value)]
    if isinstance(tree, list | tuple):
        return [t for value in tree for t in tensors(value)]
    return [tree] if torch.is_tensor(tree) else []


def same_weights(a, b):
    saved = [torch.load(run / "checkpoint.pt", weights_only=True) for run in (a, b)]
    first, second = (tensors([each["state_dict"], each["optimizer_states"]]) for each in saved)
    return len(first) > 0 and all(map(torch.equal, first, second, strict=True))


def wait_for(condition, process):
    while not condition():
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.02)


@pytest.fixture
def start(tmp_path, blobs):
    """Starts `gan-ratio train` as a process, and ends whatever is left of it."""
    np.save(tmp_path / "x.npy", blobs[:600])
    processes = []

    def launch(out, *words, prefix=("-m", "gan_ratio")):
        command = [
            sys.executable,
            *prefix,
            "train",
            "x.npy",
            "--out",
            out,
            *FLAGS,
            *map(str, words),
        ]
        processes.append(subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True))
        return processes[-1]

    yield launch
    for process in processes:
        process.kill()
        process.communicate()


@pytest.mark.parametrize("kind", ["vectors", "images"])
def test_an_interrupted_run_resumes_bit_for_bit(tmp_path, blobs, rng, events, kind):
    if kind == "vectors":
        data, settings = blobs[:600], {"d_steps": 2, "schedule": "cosine", "spectral_norm": True}
    else:
        data, settings = (
            rng.integers(0, 256, (230, 8, 8), dtype=np.uint8),
            {"held_out": 0.9, "r1": 0, "r2": 0},
        )
    settings |= SMALL | {"steps": 130, "probe_every": 60}
    whole = train(data, tmp_path / "whole", **settings)
    before = signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM)
    with pytest.raises(KeyboardInterrupt):
        train(
            data,
            tmp_path / "cut",
            callbacks=[At(70, lambda _: signal.raise_signal(signal.SIGINT))],
            **settings,
        )
    assert (signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM)) == before
    assert load(tmp_path / "cut").step == 70
    assert len(load(tmp_path / "cut").sample(3)) == 3
    cut = train(data, tmp_path / "cut", resume=True, quiet=True)
    assert same_weights(whole.path, cut.path)
    assert events(cut.path)["scalars"] == events(whole.path)["scalars"]
    assert np.array_equal(cut.log_ratio(data), whole.log_ratio(data))


def test_kills_and_signals_lose_nothing(start, tmp_path, blobs, events):
    settings = ("--steps", 900, "--probe-every", 450)
    checkpoint = tmp_path / "run/checkpoint.pt"
    for number, code in ((signal.SIGKILL, -9), (signal.SIGTERM, 143)):
        seen = checkpoint.exists() and checkpoint.stat().st_mtime_ns
        process = start("run", *settings)
        wait_for(lambda: checkpoint.exists() and checkpoint.stat().st_mtime_ns != seen, process)  # noqa: B023
        time.sleep(0.08)
        process.send_signal(number)
        assert process.wait() == code
    assert "--resume" in process.stderr.read()
    data = np.load(tmp_path / "x.npy")
    train(data, tmp_path / "run", resume=True, quiet=True)
    train(data, tmp_path / "whole", steps=900, probe_every=450, **SMALL)
    assert same_weights(tmp_path / "run", tmp_path / "whole")
    assert events(tmp_path / "run")["scalars"] == events(tmp_path / "whole")["scalars"]
    assert len(list((tmp_path / "run").rglob("*.pt"))) == 1


def test_an_event_file_sorts_after_one_begun_in_the_same_second(tmp_path):
    earlier = tmp_path / f"events.out.tfevents.{int(time.time())}.zzz.99999.0"
    earlier.touch()
    Events(tmp_path, 5).experiment.close()
    first, _ = sorted(tmp_path.iterdir())
    assert first == earlier


def test_ctrl_c_during_start_up(start, tmp_path):
    process = start("run", prefix=("-X", "importtime", "-m", "gan_ratio"))
    next(line for line in process.stderr if "numpy" in line)
    process.send_signal(signal.SIGINT)
    assert "Traceback" not in process.stderr.read()
    assert process.wait() == 130
    assert not (tmp_path / "run").exists()


def test_extending_equals_a_longer_run_and_other_changes_are_refused(tmp_path, blobs):
    settings = SMALL | {"monitor": False, "resume": True}
    for steps in (20, 20, 45):
        train(blobs, tmp_path / "grown", steps=steps, **settings)
    train(blobs, tmp_path / "whole", steps=45, **settings)
    assert same_weights(tmp_path / "grown", tmp_path / "whole")
    for data, change, name in (
        (blobs, {"seed": 1}, "seed"),
        (blobs, {"steps": 30}, "steps"),
        (blobs[1:], {}, "data"),
    ):
        with pytest.raises(InputError, match=f"cannot resume.*{name}"):
            train(data, tmp_path / "grown", **settings | change)
    new = train(
        blobs,
        tmp_path / "new",
        steps=1,
        lr_g=1e-12,
        init_from=tmp_path / "whole",
        monitor=False,
        quiet=True,
    )
    old, new = (
        torch.load(run / "checkpoint.pt")["state_dict"] for run in (tmp_path / "whole", new.path)
    )
    assert torch.allclose(new["generator.last.weight"], old["generator.last.weight"])


@pytest.mark.parametrize("fault", ["nan", "disk"])
def test_a_fault_keeps_the_last_good_checkpoint(tmp_path, blobs, monkeypatch, fault):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    actions = {
        "nan": lambda gan: gan.generator.last.bias.register_hook(lambda g: g * torch.inf),
        "disk": lambda gan: monkeypatch.setattr(os, "fsync", full),
    }
    with pytest.raises(TrainingError, match={"nan": "learning rate", "disk": "No space"}[fault]):
        train(
            blobs,
            tmp_path,
            checkpoint_seconds=0,
            snapshots=True,
            monitor=False,
            callbacks=[At(4, actions[fault])],
            **SMALL,
        )
    assert load(tmp_path).step == 3
    assert np.isfinite(load(tmp_path).sample(5)).all()
    assert [load(path).step for path in sorted(tmp_path.glob("snapshots/*"))] == [1, 2, 3]


def test_a_bad_start_or_a_rival_costs_no_old_run(blob_run, blobs, tmp_path):
    with pytest.raises(InputError, match="must match"):
        train(
            blobs,
            blob_run,
            overwrite=True,
            generator=torch.nn.Linear(3, 7),
            latent_dim=3,
            quiet=True,
        )
    assert load(blob_run).step == 150

    class Slow:
        def __array__(self, *_, **__):
            shutil.copytree(blob_run, tmp_path / "late", dirs_exist_ok=True)
            return blobs

    with pytest.raises(InputError, match="another process"):
        train(Slow(), tmp_path / "late", resume=True, steps=2, quiet=True)
    assert load(tmp_path / "late").step == 150
    assert (
        train(
            blobs[:300], tmp_path / "new", init_from=blob_run, steps=1, monitor=False, quiet=True
        ).step
        == 1
    )


def test_two_writers_are_refused(blob_run, blobs):
    with FileLock(blob_run / ".gan_ratio.lock"), pytest.raises(InputError, match="another process"):
        train(blobs, blob_run, steps=200, resume=True, quiet=True)


class Payload:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_bad_checkpoints_get_clear_messages_and_run_nothing(blob_run, tmp_path):
    path = blob_run / "checkpoint.pt"
    good = torch.load(path, weights_only=True)
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(InputError, match="cut short"):
        load(blob_run)
    for content, cause in (
        ({"weights": torch.ones(1)}, "not a gan_ratio checkpoint"),
        (good | {"gan_ratio": {"format": 99}}, "format 99.*upgrade"),
        (good | {"extra": Payload(tmp_path / "ran")}, "not a gan_ratio checkpoint"),
    ):
        torch.save(content, path)
        with pytest.raises(InputError, match=cause):
            load(blob_run)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("kind", ["array", "image", "table"])
@pytest.mark.parametrize("number", range(1, FORMAT + 1), ids="format_{}".format)
def test_runs_of_every_format_still_open_whole(tmp_path, number, kind):
    kept = Path(__file__).parent / f"format_{number}" / kind
    run = load(shutil.copytree(kept / "run", tmp_path / "run"))
    expected = np.load(kept / "expected.npz")
    samples = run.sample(16, seed=0)
    assert np.asarray(samples, float) == pytest.approx(
        expected["samples"], abs=1 if kind == "image" else 0.02, nan_ok=True
    )
    (data,) = kept.glob("data.*")
    assert run.log_ratio(data) == pytest.approx(expected["log_ratio"], abs=1e-3)
    assert "verdict" in run.report().read_text()
    assert train(data, run.path, steps=run.step + 2, resume=True, quiet=True).step == run.step + 2


RANKS = """
import os, signal, sys, torch
from gan_ratio.cli.main import main
from gan_ratio.gan.module import GAN

step = GAN.training_step

def noting(gan, batch, index):
    if gan.global_rank == 1 and str(gan.global_step) == os.environ.get("SIGNAL_AT"):
        signal.raise_signal(signal.SIGTERM)
    terms = step(gan, batch, index)
    if gan.global_step == 40:
        torch.save([batch[0], terms["d_fake"], list(gan.parameters())], f"rank{gan.global_rank}.pt")
    return terms

GAN.training_step = noting
sys.exit(main())
"""


def test_two_ranks_agree_stop_together_and_resume_exactly(start, tmp_path, monkeypatch, events):
    (tmp_path / "ranks.py").write_text(RANKS)
    settings = ("--steps", 40, "--probe-every", 20, "--lazy", 2)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    torchrun = (
        f"-m torch.distributed.run --nnodes 2 --master-addr 127.0.0.1 --master-port {port}".split()
    )
    nodes = [
        start("nodes", *settings, prefix=[*torchrun, "--node-rank", rank, "ranks.py"])
        for rank in "01"
    ]
    assert [node.wait() for node in nodes] == [0, 0], nodes[0].stderr.read()
    (x_0, d_0, weights_0), (x_1, d_1, weights_1) = (
        torch.load(tmp_path / f"rank{r}.pt") for r in "01"
    )
    assert not (x_0[:, None] == x_1).all(2).any()
    assert not torch.equal(d_0, d_1)
    assert all(map(torch.equal, weights_0, weights_1, strict=True))
    assert len(list((tmp_path / "nodes").glob("events.*"))) == 1

    monkeypatch.setenv("SIGNAL_AT", "10")
    assert start("run", *settings, "--devices", 2, prefix=["ranks.py"]).wait() == 143
    assert load(tmp_path / "run").step == 16
    assert start("run", *settings, "--devices", 2, prefix=["ranks.py"]).wait() == 0
    assert same_weights(tmp_path / "run", tmp_path / "nodes")
    assert events(tmp_path / "run")["scalars"] == events(tmp_path / "nodes")["scalars"]
