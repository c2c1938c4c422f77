"""What the ratio view costs: all of a run's time that is neither a step nor reading the data.

Two whole runs, with and without the monitor, differ by more than that on a shared machine.

python experiments/overhead.py [--minutes 2 | --steps N] [DATA ...]
"""

import argparse
import time

import numpy as np
import pytorch_lightning as pl
from common import fresh, header, row
from judges import EMOJI, FASHION_TRAIN
from tables import split

from gan_ratio import train
from gan_ratio.runs.finish import Finisher

DATA = {
    "fashion": lambda: FASHION_TRAIN,
    "emoji": lambda: EMOJI,
    "diamonds": lambda: split("diamonds")[0],
    "grid": lambda: "grid",
    "100-D": lambda: np.random.default_rng(0).gamma(3, size=(50_000, 100)),
}


class Gaps(pl.Callback):
    """The times before, between and after steps. It runs ahead of the monitor."""

    def __init__(self):
        self.gaps, self.scorer = [], 0.0

    def on_train_start(self, *_):
        self.start = self.last = time.perf_counter()

    def on_train_batch_start(self, *_):
        self.gaps.append(time.perf_counter() - self.last)

    def on_train_batch_end(self, *_):
        self.last = time.perf_counter()


def measure(name, budget):
    watch, fit_scorer = Gaps(), Finisher.scorer

    def timed_scorer(*arguments):
        start = time.perf_counter()
        state = fit_scorer(*arguments)
        watch.scorer = time.perf_counter() - start
        return state

    Finisher.scorer = timed_scorer
    run = train(DATA[name](), fresh(f"overhead-{name}"), callbacks=[watch], quiet=True, **budget)
    Finisher.scorer, end = fit_scorer, time.perf_counter()
    # The usual gap is Lightning fetching a batch.
    during = sum(watch.gaps) - np.median(watch.gaps) * len(watch.gaps)
    after, whole = end - watch.last - watch.scorer, end - watch.start
    seconds = (f"{each:.1f}" for each in (whole, during, after))
    shares = (f"{each / whole:.1%}" for each in (during + after, watch.scorer))
    row(name, run.step, len(run.readings), *seconds, *shares)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("data", nargs="*", default=list(DATA))
    parser.add_argument("--minutes", type=float, default=2)
    parser.add_argument("--steps", type=int)
    args = parser.parse_args()
    header(
        *("data", "steps", "readings", "seconds", "readings during the run"),
        *("final reading and report", "ratio view", "fitting for refine"),
    )
    for name in args.data:
        measure(name, {"steps": args.steps} if args.steps else {"minutes": args.minutes})


if __name__ == "__main__":
    main()
