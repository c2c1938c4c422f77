import importlib

import numpy as np
import pandas as pd
import pytest
import pytorch_lightning as pl
import torch
from pytorch_lightning.callbacks import EarlyStopping, ModelCheckpoint
from pytorch_lightning.loggers import TensorBoardLogger
from tensorboard.backend.event_processing.event_file_loader import EventFileLoader
from torch import nn
from torch.utils.data import DataLoader

from gan_ratio import GAN, InputError, Probe, RatioMonitor
from gan_ratio.monitor.schedule import ByClock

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
        torch.randn(3000, 2), model.draw, every=10, samples=2500, batch_size=1000, critic="gaussian"
    )
    fitter = trainer(20, monitor, logger=logger, package=package)
    fitter.fit(model, DataLoader(HELD_OUT, 8))
    logged = pd.read_csv(tmp_path / "metrics.csv").dropna(subset="js/probe")
    assert logged.step.tolist() == [0, 10, 20]
    assert logged["kl_forward/probe"].tolist() == pytest.approx([1, 0.25, 0], abs=0.12)
    assert fitter.callback_metrics["js/thorough"] == pytest.approx(monitor.result.js.value)
    assert model.asked == [1000, 1000, 500] * 4


def test_it_changes_no_weight_and_logs_from_first_step_to_last(trainer, mlp, events, tmp_path):
    def fit(*callbacks, **arguments):
        torch.manual_seed(0)
        generator = nn.Sequential(nn.BatchNorm1d(4), nn.Dropout(0.1), nn.Linear(4, 2))
        gan = GAN(generator, mlp(2, 1), 4)
        trainer(-1, *callbacks, max_epochs=5, **arguments).fit(
            gan, DataLoader(HELD_OUT, 100, shuffle=True)
        )
        return [*gan.parameters(), *gan.buffers()]

    watched = fit(
        RatioMonitor(HELD_OUT, every=8),
        logger=TensorBoardLogger(tmp_path, "", "", default_hp_metric=False),
    )
    assert all(map(torch.equal, watched, fit(), strict=True))
    logged = events(tmp_path)
    assert [step for step, _ in logged["scalars"]["js/probe"]] == [0, 8, 16, 20]
    assert [step for step, _ in logged["scalars"]["js/thorough"]] == [20]
    assert len(logged["images"]["samples"]) == 4
    assert "custom_scalars__config__" in logged["tensors"]

    described = {}
    for event in EventFileLoader(str(next(tmp_path.glob("events.*")))).Load():
        for value in event.summary.value:
            described.setdefault(value.tag, value.metadata.summary_description)
    del described["custom_scalars__config__"]
    assert sorted(described)[:2] == ["0_start_here/1_samples", "0_start_here/2_js"]
    assert not [tag for tag, text in described.items() if not text]


def test_images_get_a_grid_from_fixed_latents(trainer, events, tmp_path):
    generator = nn.Sequential(nn.Linear(4, 64), nn.Unflatten(1, (1, 8, 8)))
    gan = GAN(generator, nn.Sequential(nn.Flatten(), nn.Linear(64, 1)), 4, lr_g=1e-20)
    images = torch.rand(100, 1, 8, 8) * 2 - 1
    trainer(
        2,
        RatioMonitor(DataLoader(images), thorough=False),
        logger=TensorBoardLogger(tmp_path, "", ""),
    ).fit(gan, DataLoader(images, 8))
    grids = [event for _, event in events(tmp_path)["images"]["samples"]]
    assert (grids[0].height, len(grids)) == (82, 3)
    assert grids[0].encoded_image_string == grids[1].encoded_image_string


@pytest.mark.parametrize(
    ("rows", "shift", "stops"), [(400, 1, True), (400, 30, False), (30, 1, False), (99, 1, False)]
)
def test_only_an_informative_plateau_stops_a_run(trainer, rows, shift, stops):
    model = drifting(pl)
    monitor = RatioMonitor(
        HELD_OUT[:rows] + 1 - shift, model.draw, every=1, patience=2, critic="gaussian"
    )
    fitter = trainer(6, monitor)
    fitter.fit(model, DataLoader(HELD_OUT, 8))
    assert [reading["step"] for reading in monitor.readings] == list(range(3 if stops else 7))


def test_lightning_callbacks_see_fresh_readings(trainer):
    model = drifting(pl, 0.02)
    monitor = RatioMonitor(HELD_OUT, model.draw, critic="gaussian")
    fitter = trainer(-1, monitor, EarlyStopping("js/probe", patience=2), max_epochs=1000)
    fitter.fit(model, DataLoader(HELD_OUT, 100))
    assert abs(model.weight.item()) < 0.35


def quick(model, held_out=HELD_OUT, **arguments):
    return RatioMonitor(held_out, model.draw, critic="gaussian", thorough=False, **arguments)


def test_early_stopping_counts_readings_and_not_short_epochs(trainer):
    model, stopper = drifting(pl, 0.003), EarlyStopping("js/probe")
    monitor = quick(model, every=100)
    fitter = trainer(300, monitor, stopper)
    fitter.fit(model, DataLoader(HELD_OUT, 50))
    assert (fitter.global_step, stopper.wait_count) == (300, 0)
    assert [reading["step"] for reading in monitor.readings] == [0, 100, 104, 200, 300]
    assert "_run_early_stopping_check" not in vars(stopper)


@pytest.mark.parametrize("when", [{}, {"every_n_train_steps": 7}])
@pytest.mark.parametrize("speed", [1 / 28, 1 / 14], ids=["best last", "best halfway"])
def test_a_checkpoint_is_scored_by_a_quick_reading_of_its_own_weights(tmp_path, when, speed):
    model, saver = drifting(pl, speed), ModelCheckpoint(tmp_path, monitor="js/probe", **when)
    held_out = torch.randn(4000, 2, generator=torch.Generator().manual_seed(0))
    monitor = RatioMonitor(held_out, model.draw, critic="gaussian", every=10)
    silent = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    fitter = pl.Trainer(max_steps=28, callbacks=[saver, monitor], accelerator="cpu", **silent)
    fitter.fit(model, DataLoader(HELD_OUT, 100))
    saved = torch.load(saver.best_model_path)
    js = {reading["step"]: reading["js"]["value"] for reading in monitor.readings}
    assert saver.best_model_score == pytest.approx(js[saved["global_step"]])
    assert abs(saved["state_dict"]["weight"]) < 0.2


def test_monitors_run_side_by_side_and_resume_apart(trainer, tmp_path):
    def fit(steps, checkpoint=None):
        model = drifting(pl)
        monitors = quick(model, name="far", every=2), quick(model, HELD_OUT + 1, every=3)
        fitter = trainer(steps, *monitors)
        fitter.fit(model, DataLoader(HELD_OUT, 8), ckpt_path=checkpoint)
        fitter.save_checkpoint(tmp_path / "saved.ckpt")
        return fitter.callback_metrics, [[r["step"] for r in m.readings] for m in monitors]

    fit(4)
    metrics, steps = fit(6, tmp_path / "saved.ckpt")
    assert steps == [[0, 2, 4, 6], [0, 3, 4, 6]]
    assert metrics["far/js/probe"] > 0.1
    assert metrics["js/probe"] < 0.02


def test_a_condition_shows_a_model_that_ignores_it(trainer):
    c, noise = torch.randn(2, 2000, 1, generator=torch.Generator().manual_seed(0))
    samplers = {
        "right": lambda c: c + torch.randn_like(c),
        "blind": lambda c: 2**0.5 * torch.randn_like(c),
    }
    arguments = {
        "given": c,
        "groups": np.arange(2000) // 2,
        "critic": "gaussian",
        "thorough": False,
    }
    fitter = trainer(
        1, *(RatioMonitor(c + noise, f, name=name, **arguments) for name, f in samplers.items())
    )
    fitter.fit(drifting(pl), DataLoader(HELD_OUT))
    metrics = fitter.callback_metrics
    assert metrics["blind/kl_forward/probe"] == pytest.approx(np.log(2) / 2, abs=0.08)
    assert metrics["right/kl_forward/probe"] == pytest.approx(0, abs=0.02)


def test_patience_counts_afresh_after_an_extension(trainer, tmp_path):
    for checkpoint, stop in ((None, 3), (tmp_path / "saved.ckpt", 6)):
        model = drifting(pl)
        monitor = quick(model, every=1, patience=3)
        fitter = trainer(20, monitor)
        fitter.fit(model, DataLoader(HELD_OUT, 8), ckpt_path=checkpoint)
        fitter.save_checkpoint(tmp_path / "saved.ckpt")
        assert (fitter.global_step, monitor.out_of_patience) == (stop, True)


def test_a_csv_file_grows_as_the_run_goes(trainer, tmp_path):
    model, seen = drifting(pl), []
    listener = lambda _: seen.append(len(pd.read_csv(tmp_path / "metrics.csv")))  # noqa: E731
    monitor = quick(model, every=2, listeners=[listener])
    fitter = trainer(4, monitor, logger=pl.loggers.CSVLogger(tmp_path, "", ""))
    fitter.fit(model, DataLoader(HELD_OUT, 8))
    assert seen == [1, 2, 3]


@pytest.mark.parametrize(("seconds", "steps"), [(1e9, [0, 2, 4, 6, 8]), (0, [0, 8])])
def test_a_clock_skips_readings_that_it_cannot_afford(trainer, seconds, steps):
    model = drifting(pl)
    monitor = quick(model, every=ByClock(lambda: model.global_step / 8, 4, seconds))
    trainer(8, monitor).fit(model, DataLoader(HELD_OUT, 8))
    assert [reading["step"] for reading in monitor.readings] == steps


def test_a_clock_affords_one_slow_reading_late_in_the_run():
    def affords(spent, seconds):
        return ByClock(lambda: spent, seconds=6).affords(seconds)

    assert affords(0.7, [4])
    assert not any([affords(0.6, [4]), affords(0.8, [4, 3]), affords(0.7, [7])])


def test_a_loader_gives_only_what_its_sampler_picks():
    assert len(Probe(DataLoader(HELD_OUT, 32, sampler=range(300, 400))).held_out) == 100


def test_a_failing_probe_is_reported_and_training_goes_on(trainer, mlp, caplog):
    monitor = RatioMonitor(HELD_OUT, lambda n: 1 / 0)
    fitter = trainer(3, monitor, EarlyStopping("js/probe"))
    fitter.fit(GAN(mlp(4, 2), mlp(2, 1), 4), DataLoader(HELD_OUT, 64))
    assert fitter.global_step == 3
    assert caplog.text.count("ZeroDivisionError") == 1
    assert monitor.failures == ["ZeroDivisionError: division by zero"]


def test_a_module_with_no_sampler_is_refused(trainer):
    with pytest.raises(InputError, match="sample="):
        trainer(1, RatioMonitor(HELD_OUT)).fit(drifting(pl), DataLoader(HELD_OUT))


def test_the_probe_works_in_a_plain_loop(rng):
    probe = Probe(rng.normal(size=(3000, 2)))
    result = probe.read(lambda n: rng.normal(0, 2, (n, 2)))
    assert result.kl_forward.low < 2 * (np.log(2) + 1 / 8 - 1 / 2) < result.kl_forward.high
