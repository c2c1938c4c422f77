"""Every objective learns, and the worked examples run."""

import re
import runpy
from pathlib import Path

import pytest
import torch

from gan_ratio import GAN
from gan_ratio.gan.networks.registry import NETWORKS
from gan_ratio.gan.networks.task import Task
from gan_ratio.gan.objectives import OBJECTIVES

EXAMPLES = Path(__file__).parents[2] / "experiments" / "examples"


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_every_objective_learns_the_mean_and_the_spread(objective, trainer):
    """Not through `train`, whose standardised data would give the mean away."""
    torch.manual_seed(0)
    mean, sd = torch.tensor([0.5, -0.5]), torch.tensor([1.0, 0.7])
    networks = NETWORKS["mlp"].build(Task(shape=(2,)), 4, 32)
    steps = 450 if objective == "pearson" else 220
    gan = GAN(*networks, 4, objective=objective, lr_g=2e-3, lr_d=8e-3, settle_after=steps // 2)
    trainer(steps).fit(gan, (mean + sd * torch.randn(128, 2) for _ in range(steps)))
    x = (gan.sample(4000) - mean) / sd
    assert x.mean(0).tolist() == pytest.approx([0, 0], abs=0.25)
    assert x.std(0).tolist() == pytest.approx([1, 1], abs=0.25)


@pytest.mark.parametrize(
    ("name", "smaller", "lines"),
    [
        ("autoencoder", {}, 2),
        ("flow_matching", {"rows": 60}, 3),
        ("infogan", {}, 2),
        ("pix2pix", {}, 3),
        ("regulariser", {"seeds": 2, "rows": 40}, 3),
    ],
)
def test_an_example_runs_briefly_on_public_names(name, smaller, lines, capsys):
    path = EXAMPLES / f"{name}.py"
    runpy.run_path(str(path))["main"](steps=2, **smaller)
    printed, source = capsys.readouterr().out, path.read_text()
    assert len(printed.splitlines()) == lines
    assert "nan" not in printed
    assert len(source.splitlines()) < 60
    assert not re.search(r"gan_ratio\.|\._[a-z]", source)
