"""A user's model, networks and objective in a run: as objects, and by import path."""

import dataclasses
import sys

import numpy as np
import pytest
import torch
from torch import nn

from gan_ratio import GAN, InputError, load, train
from gan_ratio.gan.objectives import Hinge, Wasserstein
from gan_ratio.runs.keywords import TrainKeywords
from gan_ratio.runs.settings import Settings

TINY = {"batch_size": 8, "width": 8, "monitor": False, "held_out": 0.02, "quiet": True}
MINE = """
from torch import nn
from gan_ratio import GAN, Objective

def generator(hidden: OnlyForTypeCheckers):
    return nn.Sequential(nn.Linear(3, hidden), nn.Linear(hidden, 2))
def discriminator(): return nn.Linear(2, 1)

class Margin(Objective):
    def __init__(self, margin: OnlyForTypeCheckers): self.margin = margin
    def discriminator_loss(self, real, fake): return (self.margin + fake - real).relu().mean()
    def generator_loss(self, fake, real): return -fake.mean()

class Model(GAN):
    def generator_losses(self, step):
        return super().generator_losses(step) | {"small": step.fake.square().mean()}
"""


class WithHead(GAN):
    def __init__(self, *networks, **settings):
        super().__init__(*networks, **settings)
        self.head = nn.Linear(2, 1)

    def generator_losses(self, step):
        info = (self.head(step.fake) - step.z[:, :1]).square().mean()
        return super().generator_losses(step) | {"info": info}


def test_a_subclass_trains_its_own_module_and_resumes_exactly(tmp_path, blobs, events):
    def head(name, steps):
        train(blobs[:200], tmp_path / name, model=WithHead, steps=steps, resume=True, **TINY)
        return torch.load(tmp_path / name / "checkpoint.pt")["state_dict"]["head.weight"]

    early = head("cut", 2)
    with pytest.raises(InputError, match="model="):
        train(blobs[:200], tmp_path / "cut", steps=5, resume=True, quiet=True)
    assert torch.equal(head("cut", 5), late := head("whole", 5))
    assert not torch.equal(early, late)
    assert "loss/info" in events(tmp_path / "whole")["scalars"]
    assert load(tmp_path / "whole").sample(3).shape == (3, 2)


@pytest.mark.parametrize("own", [{"objective": "hinge"}, {"latents": lambda n: torch.rand(n, 4)}])
def test_a_subclass_cannot_change_what_the_run_records(tmp_path, blobs, own):
    class Fixed(GAN):
        def __init__(self, *networks, **keywords):
            super().__init__(*networks, **keywords | own)

    with pytest.raises(InputError, match=f"pass {next(iter(own))}= to train"):
        train(blobs[:200], tmp_path / "run", model=Fixed, **TINY)


def test_an_objective_as_an_object_is_the_same_as_by_name(tmp_path, blobs):
    runs = [
        train(blobs[:200], tmp_path / str(i), objective=objective, steps=2, **TINY)
        for i, objective in enumerate((Wasserstein(), "wasserstein"))
    ]
    assert runs[0].settings == runs[1].settings
    assert np.array_equal(*(run.sample(4, seed=0) for run in runs))
    with pytest.raises(InputError, match="objective=hinge"):
        train(blobs[:200], runs[0].path, objective=Hinge(), steps=3, resume=True, quiet=True)
    assert train(blobs[:200], runs[0].path, steps=3, resume=True, quiet=True).step == 3


def test_a_setting_that_would_be_ignored_is_refused(tmp_path, blobs):
    def plain(*networks):
        return [torch.optim.SGD(each.parameters(), 0.1) for each in networks]

    with pytest.raises(InputError, match="lr_g would be ignored"):
        train(blobs[:200], tmp_path / "run", optimizers=plain, lr_g=0.1, **TINY)
    with pytest.raises(InputError, match="generator_args would be ignored"):
        train(blobs[:200], tmp_path / "run", generator_args={"a": 1}, **TINY)


def test_import_paths_work_when_named_and_never_from_the_folder(tmp_path, blobs, cli, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", blobs[:200])
    (tmp_path / "my_code.py").write_text(MINE)
    (tmp_path / "c.yaml").write_text(
        "generator: my_code:generator\ngenerator_args: {hidden: 5}\nlatent_dim: 3\nmonitor: false\n"
        "discriminator: my_code.discriminator\nmodel: my_code.py:Model\nobjective: my_code:Margin\n"
    )
    command = ("train", "x.npy", "--out", "run", "--resume", "--objective-args", "{margin: 1e-1}")
    assert cli(*command, "--config", "c.yaml", "--steps", 2)[0] == 0
    del sys.modules["my_code"]
    for words in (("sample", "run", "-n", 2, "--out", "s.npy"), (*command, "--steps", 3)):
        code, _, error = cli(*words)
        assert (code, "my_code" in error, "my_code" in sys.modules) == (2, True, False)
    assert cli(*command, "--config", "c.yaml", "--steps", 3)[0] == 0
    named = ("--generator", "my_code:generator")
    assert cli("sample", "run", "-n", 2, "--out", "s.npy", *named)[0] == 0
    assert cli("score", "run", "x.npy", "--out", "g.csv", "--config", "c.yaml")[0] == 0
    assert cli("export", "run", "--out", "g.pt2", *named)[0] == 0
    assert load("run", generator="my_code:generator").generator[0].out_features == 5
    code, _, error = cli("sample", "run", "-n", 2, "--out", "t.npy", "--generator", "my_code:nope")
    assert (code, "cannot import the generator" in error) == (2, True)
    del sys.modules["my_code"]


def test_editors_and_help_see_every_setting():
    names = {field.name for field in dataclasses.fields(Settings)}
    assert set(TrainKeywords.__annotations__) == names
    assert all(f" {name}=" in train.__doc__ for name in names)
