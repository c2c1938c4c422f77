"""The probe and the implied reading against the exact KL, along real runs of every objective.

The generator is affine, so q is normal. Each objective also gets the 5x5 grid, through `train`.

python experiments/known_density.py [probe] [objectives]
"""

import argparse
import logging
import warnings

import numpy as np
import pandas as pd
import torch
from common import fresh, header, row
from mixtures_data import draw, judge
from pytorch_lightning import Callback, Trainer
from torch import nn
from torch.distributions import MultivariateNormal, kl_divergence
from torch.utils.data import DataLoader
from trials import in_parallel

from gan_ratio import GAN, RatioMonitor, TrainingError, train
from gan_ratio.gan.objectives import OBJECTIVES


class Exact(Callback):
    """Pairs each estimate of KL(p||q) with the truth for the generator that it describes."""

    def __init__(self, p):
        self.p, self.rows = p, []

    def kl(self, generator):
        q = MultivariateNormal(generator.bias, generator.weight @ generator.weight.T)
        return kl_divergence(self.p, q).item()

    def on_train_batch_start(self, trainer, gan, *_):
        if trainer.global_step % 150 == 0:
            seen = {k: float(v) for k, v in trainer.callback_metrics.items()}
            exact, live = self.kl(gan.averaged), self.kl(gan.generator)
            probe, implied = (seen.get(f"kl_forward/{k}", np.nan) for k in ("probe", "implied"))
            self.rows.append({"exact": exact, "probe": probe - exact, "implied": implied - live})


def along_a_run(d, objective, seed, bend=False):
    """Errors at ten readings. With `bend`, the probe sees both sides through a map that hides
    their normality and changes no divergence."""
    logging.disable(logging.INFO)
    warnings.simplefilter("ignore")
    torch.manual_seed(seed)
    root = torch.eye(d) * 0.8 + torch.randn(d, d) * 0.25 / d**0.5
    p = MultivariateNormal(torch.full((d,), (3 / d) ** 0.5), root @ root.T)
    generator = nn.Linear(d, d)
    generator.load_state_dict({"weight": torch.eye(d), "bias": torch.zeros(d)})
    discriminator = nn.Sequential(
        *(nn.Linear(d, 64), nn.LeakyReLU(0.2), nn.Linear(64, 64), nn.LeakyReLU(0.2)),
        nn.Linear(64, 1),
    )
    gan = GAN(
        generator,
        discriminator,
        d,
        objective=objective,
        lr_g=1e-3 if d == 2 else 5e-4,
        lr_d=3e-3,
        r1=1,
        r2=1,
    )
    monitor = RatioMonitor(p.sample((5000,)), every=150, features=np.sinh if bend else None)
    exact = Exact(p)
    Trainer(
        max_steps=1500,
        callbacks=[monitor, exact],
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    ).fit(gan, DataLoader(p.sample((1500, 128)), batch_size=None))
    return pd.DataFrame(exact.rows)


def probe(workers):
    header("dimensions", "both sides", "exact KL", "probe's mean error", "implied's mean error")
    for d in (2, 16):
        for bend in (False, True):
            runs = pd.concat(
                in_parallel(along_a_run, [(d, "logistic", s, bend) for s in range(2)], workers)
            )
            span = f"{runs.exact.min():.2f} to {runs.exact.max():.2f}"
            row(
                d,
                "bent" if bend else "normal",
                span,
                runs.probe.abs().mean(),
                runs.implied.abs().mean(),
            )


def one_objective(objective):
    known = along_a_run(2, objective, 0)
    cells = [objective, known.exact.iloc[-1], known.probe.abs().mean(), known.implied.abs().mean()]
    try:
        out = fresh(f"objective-{objective}")
        # The default generator starts so near the data that it would hide what an objective does.
        fixed = {"network": "mlp", "steps": 3000, "probe_every": 3000, "quiet": True}
        run = train(draw("grid"), out, objective=objective, **fixed)
    except TrainingError:
        return [*cells, "diverged", "", "", ""]
    implied = np.mean([each.get("js/implied", np.nan) for each in run.implied[-8:]])
    quality = "{}, {:.0%}, {:.2f}".format(*judge("grid", run.sample(10_000, seed=0)))
    return [*cells, quality, run.divergences["js"].value, implied, round(run.seconds)]


def objectives(workers):
    header(
        *("objective", "normal: last exact KL", "probe's error", "implied's error"),
        *("grid: modes, near, spread", "probe JS", "implied JS", "seconds"),
    )
    for cells in in_parallel(one_objective, [(name,) for name in OBJECTIVES], workers):
        row(*cells)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("parts", nargs="*", default=["probe", "objectives"])
    parser.add_argument("--workers", type=int, default=2)
    args = parser.parse_args()
    for part in args.parts:
        {"probe": probe, "objectives": objectives}[part](args.workers)
