"""The worked example, as a check that the estimates match what is known exactly."""

from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytorch_lightning as pl
from scipy.stats import norm

from gan_ratio.core.errors import InputError
from gan_ratio.core.randomness import derive
from gan_ratio.demo.uniform_vs_gaussian import EDGE, UniformVsGaussian
from gan_ratio.gan.implied import implied_history
from gan_ratio.measure import plots
from gan_ratio.measure.readings import Reading
from gan_ratio.ratio.measure import Comparison
from gan_ratio.report.compare import compare
from gan_ratio.runs.events import Events, hushed

MEAN, SIZES, STEPS = 5.0, (300, 3000, 30_000), 1200
CRITICS = {"logistic on [x, x^2]": lambda x: np.hstack([x, x * x]), "neural": "mlp"}
FIGURE, _MARK = "demo.png", ".gan_ratio.demo"


@dataclass(frozen=True)
class Fit:
    """One critic's estimate while q is still uniform."""

    critic: str
    samples: int
    result: Comparison
    error: float  # of log p/q, on average over p


@dataclass(frozen=True)
class Demo:
    fits: list[Fit]
    readings: list[Reading]

    @property
    def probe_error(self) -> float:
        errors = [r["kl_forward"]["value"] - r["kl_forward/exact"] for r in self.readings]
        return float(np.abs(errors).mean())

    def checks(self) -> dict[str, bool]:
        error = {(fit.critic, fit.samples): fit.error for fit in self.fits}
        fewest, most = (sum(error[name, n] for name in CRITICS) for n in (SIZES[0], SIZES[-1]))
        return {
            "the ratio's error falls as the samples grow": most < fewest,
            "exact KL(p||q) ends at 0.01 or less": self.readings[-1]["kl_forward/exact"] <= 0.01,
            "the probe is within 0.03 of it on average": self.probe_error <= 0.03,
        }


def clear_demo(out: Path) -> None:
    """Make way by removing an earlier demo, and nothing else."""
    there = list(out.iterdir()) if out.is_dir() else []
    if out.is_file() or (there and not (out / _MARK).exists()):
        raise InputError(f"{out} holds something other than a demo; choose another --out")
    for path in out.glob("events.out.tfevents.*"):
        path.unlink()


def run_demo(out: Path, seed: int, sd: float) -> Demo:
    model, p = UniformVsGaussian(sd, MEAN, seed), norm(MEAN, sd)
    out.mkdir(parents=True, exist_ok=True)
    (out / _MARK).touch()
    fits, where = [], p.ppf(np.linspace(0.001, 0.999, 999))
    for n in SIZES:
        rng = np.random.default_rng(derive(seed, n))
        x_p, x_q = model.p.rvs(n, random_state=rng), rng.uniform(-EDGE, EDGE, n)
        for name, critic in CRITICS.items():
            result = compare(x_p, x_q, critic=critic, seed=seed)  # type: ignore[arg-type]
            error = np.abs(result.log_ratio(where) - np.log(2 * EDGE * p.pdf(where))).mean()
            fits.append(Fit(name, n, result, float(error)))
    with hushed(), closing(Events(out)) as events:
        trainer = pl.Trainer(
            accelerator="cpu",
            max_steps=STEPS,
            logger=events,
            log_every_n_steps=25,
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
        )
        trainer.fit(model)
    demo = Demo(fits, model.monitor.readings)
    _draw(demo, implied_history(trainer), sd, out / FIGURE)
    return demo


def _draw(demo: Demo, implied: list[dict[str, float]], sd: float, out: Path) -> None:
    figure, (ratio, errors, training) = plots.panels(3)
    x = MEAN + np.linspace(-7.5, 7, 600) * sd
    ratio.fill_between(x, 2 * EDGE * norm.pdf(x, MEAN, sd), color="#dddddd", label="true")
    for name, colour in zip(CRITICS, (plots.DATA, plots.MODEL), strict=True):
        fits = [fit for fit in demo.fits if fit.critic == name]
        ratio.plot(x, np.exp(fits[0].result.log_ratio(x)), color=colour, label=name)
        errors.loglog(SIZES, [fit.error for fit in fits], "o-", color=colour, label=name)
    ratio.set(title=f"p/q from {SIZES[0]} samples a side", xlabel="x")
    ratio.legend(frameon=False, fontsize=8, loc="upper left")
    errors.set(title="Error of log p/q, in nats", xlabel="samples a side")
    errors.set_xticks(SIZES, [f"{n:,}" for n in SIZES])
    errors.yaxis.set_major_formatter("{x:g}")
    errors.yaxis.set_minor_formatter("")
    errors.set_yticks([0.01, 0.03, 0.1, 0.3])
    errors.legend(frameon=False, fontsize=8)
    plots.curve(training, "kl_forward", demo.readings, implied)
    training.set(title="KL(p‖q) as the generator learns")
    figure.savefig(out)
