import importlib

import numpy as np
import pandas as pd
import pytest
import torch
from pytorch_lightning.callbacks import EarlyStopping
from pytorch_lightning.loggers import TensorBoardLogger
from torch import nn
from torch.utils.data import DataLoader

from gan_ratio import GAN, InputError, Probe, RatioMonitor

HELD_OUT = torch.randn(400, 2, generator=torch.Generator().manual_seed(0))


def drifting(package, speed=0.0):
    """Not a GAN: a module whose q is N(shift, I), with a shift of 1 - speed * step."""

    class Drifting(package.LightningModule):
        def __init__(self):
            super().__init__()
            self.weight, self.asked = nn.Parameter(torch.ones(1)), []

        def training_step(self, batch):
            return self.weight.sum()

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), speed)

        def draw(self, n):
            self.asked.append(n)
            return torch.randn(n, 2) + self.weight

    return Drifting()


@pytest.mark.parametrize("name", ["pytorch_lightning", "lightning.pytorch"])
def test_any_module_under_either_package_and_any_logger(trainer, tmp_path, name):
    package = importlib.import_module(name)
    model, logger = drifting(package, 0.05), package.loggers.CSVLogger(tmp_path, "", "")
    monitor = RatioMonitor(
        torch.randn(3000, 2), model.draw, every=10, samples=2500, batch_size=1000
    )
    fitter = trainer(20, monitor, logger=logger, package=package)
    fitter.fit(model, DataLoader(HELD_OUT, 8))
    logged = pd.read_csv(tmp_path / "metrics.csv")
    assert logged.step.tolist() == [0, 10, 20]
    assert logged["kl_forward/probe"].tolist() == pytest.approx([1, 0.25, 0], abs=0.12)
    assert fitter.callback_metrics["js/probe"] == pytest.approx(monitor.result.js.value)
    assert model.asked == [1000, 1000, 500] * 3


def test_it_changes_no_weight_and_logs_from_first_step_to_last(trainer, mlp, events, tmp_path):
    def fit(*callbacks, **arguments):
        torch.manual_seed(0)
        generator = nn.Sequential(nn.BatchNorm1d(4), nn.Dropout(0.1), nn.Linear(4, 2))
        gan = GAN(generator, mlp(2, 1), 4)
        trainer(-1, *callbacks, max_epochs=5, **arguments).fit(
            gan, DataLoader(HELD_OUT, 100, shuffle=True)
        )
        return [*gan.parameters(), *gan.buffers()]

    watched = fit(RatioMonitor(HELD_OUT), logger=TensorBoardLogger(tmp_path, "", ""))
    assert all(map(torch.equal, watched, fit()))
    logged = events(tmp_path)
    assert [step for step, _ in logged["scalars"]["js/probe"]] == list(range(0, 21, 2))
    assert len(logged["images"]["samples"]) == 11
    assert "custom_scalars__config__" in logged["tensors"]


def test_images_get_a_grid_from_fixed_latents(trainer, events, tmp_path):
    generator = nn.Sequential(nn.Linear(4, 64), nn.Unflatten(1, (1, 8, 8)))
    gan = GAN(generator, nn.Sequential(nn.Flatten(), nn.Linear(64, 1)), 4, lr_g=1e-20)
    images = torch.rand(100, 1, 8, 8) * 2 - 1
    trainer(2, RatioMonitor(DataLoader(images)), logger=TensorBoardLogger(tmp_path, "", "")).fit(
        gan, DataLoader(images, 8)
    )
    grids = [event for _, event in events(tmp_path)["images"]["samples"]]
    assert (grids[0].height, len(grids)) == (82, 3)
    assert grids[0].encoded_image_string == grids[1].encoded_image_string


@pytest.mark.parametrize(
    ("rows", "shift", "stops"), [(400, 1, True), (400, 30, False), (30, 1, False), (99, 1, False)]
)
def test_only_an_informative_plateau_stops_a_run(trainer, rows, shift, stops):
    model = drifting(importlib.import_module("pytorch_lightning"))
    monitor = RatioMonitor(
        HELD_OUT[:rows] + 1 - shift, model.draw, every=1, patience=2, critic="gaussian"
    )
    fitter = trainer(6, monitor)
    fitter.fit(model, DataLoader(HELD_OUT, 8))
    assert [reading["step"] for reading in monitor.readings] == list(range(3 if stops else 7))


def test_lightning_callbacks_see_fresh_readings(trainer):
    model = drifting(importlib.import_module("pytorch_lightning"), 0.02)
    monitor = RatioMonitor(HELD_OUT, model.draw, critic="gaussian")
    fitter = trainer(-1, monitor, EarlyStopping("js/probe", patience=2), max_epochs=1000)
    fitter.fit(model, DataLoader(HELD_OUT, 100))
    assert abs(model.weight.item()) < 0.35


def test_a_loader_gives_only_what_its_sampler_picks():
    assert len(Probe(DataLoader(HELD_OUT, 32, sampler=range(300, 400))).held_out) == 100


def test_a_failing_probe_is_reported_and_training_goes_on(trainer, mlp, caplog):
    fitter = trainer(3, RatioMonitor(HELD_OUT, lambda n: 1 / 0))
    fitter.fit(GAN(mlp(4, 2), mlp(2, 1), 4), DataLoader(HELD_OUT, 64))
    assert fitter.global_step == 3
    assert "ZeroDivisionError" in caplog.text


def test_a_module_with_no_sampler_is_refused(trainer):
    with pytest.raises(InputError, match="sample="):
        trainer(1, RatioMonitor(HELD_OUT)).fit(
            drifting(importlib.import_module("pytorch_lightning")), DataLoader(HELD_OUT)
        )


def test_the_probe_works_in_a_plain_loop(rng):
    probe = Probe(rng.normal(size=(3000, 2)))
    result = probe.read(lambda n: rng.normal(0, 2, (n, 2)))
    assert result.kl_forward.low < 2 * (np.log(2) + 1 / 8 - 1 / 2) < result.kl_forward.high
