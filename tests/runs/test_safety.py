"""No fault, and no command, costs work that was done or a file that a user made."""

import errno
import io
import json
import os
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from pytorch_lightning import Callback

from gan_ratio import InputError, TrainingError, load, train
from gan_ratio.measure.ending import Ending
from gan_ratio.runs import folder

TINY = {"steps": 3, "batch_size": 8, "width": 8, "monitor": False, "held_out": 0.02, "quiet": True}


class Failing(Callback):
    def __init__(self, error):
        self.error = error

    def on_train_batch_end(self, *_):
        raise self.error


def contents(path):
    return {each: each.read_bytes() for each in path.rglob("*") if each.is_file()}


def full_disk(_):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"lr_g": 1e38, "lr_d": 1e38}, "finite"),
        ({"callbacks": [Failing(torch.OutOfMemoryError("CUDA"))]}, "lower --batch-size"),
        ({"callbacks": [Failing(RuntimeError("can't allocate memory"))]}, "lower --batch-size"),
    ],
)
def test_a_failed_replacement_leaves_the_old_run_as_it_was(blob_run, blobs, settings, cause):
    before = contents(blob_run)
    with pytest.raises(TrainingError, match=cause):
        train(blobs[:300], blob_run, overwrite=True, **TINY | settings)
    assert contents(blob_run) == before


def test_a_replacement_takes_what_the_product_wrote_and_nothing_else(blob_run, blobs, events):
    theirs = ["snapshots/notes.txt", "snapshots/best.pt", ".partial-draft/a.txt", "mine.html"]
    for name in (*theirs, "snapshots/step-00000099.pt"):
        (blob_run / name).parent.mkdir(exist_ok=True)
        (blob_run / name).write_text("kept")
    train(blobs[:300], blob_run, overwrite=True, checkpoint_seconds=0, **TINY)
    train(blobs[:300], blob_run, resume=True, steps=4, quiet=True)
    left = {str(path.relative_to(blob_run)) for path in contents(blob_run)}
    ours = {"checkpoint.pt", "settings.json", "held_out.json", ".gan_ratio.lock"}
    assert {name for name in left if "tfevents" not in name} | ours == {*theirs, *ours}
    scalars = events(blob_run)["scalars"]
    assert [step for step, _ in scalars["loss/generator"]] == [1, 3, 4]
    assert "js/probe" not in scalars


@pytest.mark.parametrize("moves", range(4))
def test_a_replacement_that_is_cut_short_is_completed_later(
    blob_run, blobs, tmp_path, monkeypatch, moves
):
    new = train(blobs[:300], tmp_path / "new", **TINY).path
    new.rename(blob_run / folder.INCOMING)
    left, replace = iter(range(moves)), os.replace
    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", lambda *paths: [next(left), replace(*paths)])
        with pytest.raises(StopIteration):
            folder.take_over(blob_run)
    assert load(blob_run).step == (3 if moves else 150)
    with folder.claimed(blob_run):
        assert load(blob_run).step == json.loads((blob_run / "settings.json").read_text())["steps"]
    assert len(folder.own_files(blob_run)) == 4


@pytest.mark.parametrize("budget", [{"steps": 3}, {"steps": None, "minutes": 0.001}])
def test_the_last_step_is_saved_before_the_final_reading(tmp_path, blobs, monkeypatch, budget):
    def killed(*_):
        raise KeyboardInterrupt

    settings = TINY | budget | {"monitor": True, "held_out": 0.1, "probe_every": 999}
    with monkeypatch.context() as patch:
        patch.setattr(Ending, "scorer", killed)
        with pytest.raises(KeyboardInterrupt):
            train(blobs[:300], tmp_path, **settings)
    cut = load(tmp_path)
    assert cut.final is None
    run = train(blobs[:300], tmp_path, resume=True, **settings)
    assert run.step == run.final.reading["step"] == cut.step
    assert [reading["step"] for reading in run.readings] == [0, run.step]
    assert np.array_equal(run.sample(4, seed=0), cut.sample(4, seed=0))


def test_python_follows_the_command_line_s_rule_for_outputs(blob_run, tmp_path, monkeypatch):
    run = load(blob_run)
    for name in ("mine.html", "mine.pt2"):
        (tmp_path / name).write_text("kept")
    before = contents(tmp_path)
    for write, cause in (
        (lambda: run.report(tmp_path / "mine.html"), "overwrite=True"),
        (lambda: run.export(tmp_path / "mine.pt2"), "overwrite=True"),
        (lambda: run.report(blob_run / "checkpoint.pt", overwrite=True), "files of the run"),
        (lambda: run.export(blob_run / "checkpoint.pt", overwrite=True), ".pt2"),
    ):
        with pytest.raises(InputError, match=cause):
            write()
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full_disk)
        with pytest.raises(OSError, match="No space"):
            run.export(tmp_path / "mine.pt2", overwrite=True)
    assert contents(tmp_path) == before
    assert "verdict" in run.report(tmp_path / "mine.html", overwrite=True).read_text()


def test_a_failed_extension_keeps_the_report_and_the_settings(blob_run, blobs):
    before = contents(blob_run)
    with pytest.raises(TrainingError):
        train(blobs, blob_run, resume=True, steps=200, callbacks=[Failing(MemoryError())])
    assert contents(blob_run).items() >= before.items()


@pytest.mark.parametrize("console", ["closed", "cp1252"])
def test_no_console_ends_a_run(tmp_path, rng, monkeypatch, console):
    reader, writer = os.pipe()
    if console == "closed":
        os.close(reader)
    with io.TextIOWrapper(io.FileIO(writer, "w"), "cp1252") as stream:
        monkeypatch.setattr(sys, "stdout", stream)
        monkeypatch.setattr(sys, "stderr", stream)
        table = pd.DataFrame({"身長": rng.normal(size=50)})
        assert train(table, tmp_path, **TINY | {"quiet": False}).final.step == 3
        monkeypatch.undo()
    if console == "cp1252":
        with os.fdopen(reader, "rb") as pipe:
            assert b"\\u8eab" in pipe.read()


def test_a_file_of_labels_serves_its_own_data_alone(tmp_path, blobs, cli, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, x in (("x", blobs[:100]), ("other", blobs[100:200])):
        np.save(name, x)
        np.save(f"{name}_y", (x[:, 1] > 0).astype(int))
    settings = TINY | {"label": "x_y.npy", "held_out": "other.npy"}
    with pytest.raises(InputError, match="--held-out-label"):
        train("x.npy", "run", **settings)
    train("x.npy", "separate", held_out_label="other_y.npy", **settings)
    run = train("x.npy", "run", **settings | {"held_out": 0.3})
    code, _, error = cli("score", "run", "other.npy", "--out", "a.csv")
    assert (code, "labels of its own" in error) == (2, True)
    assert cli("score", "run", "other.npy", "--label", "other_y.npy", "--out", "a.csv")[0] == 0
    expected = run.log_ratio(blobs[100:200], label=np.load("other_y.npy"))
    assert pd.read_csv("a.csv").log_ratio.to_numpy() == pytest.approx(expected)
    assert run.log_ratio("x.npy") == pytest.approx(run.log_ratio("x.npy", np.load("x_y.npy")))


def test_a_run_without_its_lock_is_still_a_run(blob_run, blobs):
    for name in (".gan_ratio.lock", "checkpoint.pt"):  # as on Windows, after an early fault
        (blob_run / name).unlink()
    assert train(blobs[:300], blob_run, resume=True, **TINY).step == 3


@pytest.mark.parametrize("named", [True, False])
def test_related_rows_are_held_out_together(tmp_path, rng, named):
    person = np.arange(1000) // 10
    x = rng.normal(size=(100, 3))[person] + 0.05 * rng.normal(size=(1000, 3))
    if named:
        order = rng.permutation(1000)
        x, person = x[order], person[order]
    settings = TINY | {"held_out": 0.2} | ({"groups": person} if named else {})
    held = train(x, tmp_path, **settings).record.split.held_out
    shared = np.isin(person[held], np.delete(person, held)).mean()
    assert len(held) > 150
    assert shared <= (0 if named else 0.3)
