"""What the ratio view costs: all of a run's time that is neither a step nor reading the data.

Two whole runs, with and without the monitor, differ by more than that on a shared machine.

python experiments/overhead.py [--minutes 2 | --steps N] [DATA ...]
"""

import argparse
import time
from unittest.mock import patch

import numpy as np
import pytorch_lightning as pl
from common import fresh, header, row

from gan_ratio import train
from gan_ratio.measure.ending import Ending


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


def timed_run(data, name, **settings):
    """The run, and its seconds: whole, in readings, at its end, and in fitting the ratio."""
    watch, fit_scorer = Gaps(), Ending.scorer

    def timed_scorer(*arguments):
        start = time.perf_counter()
        state = fit_scorer(*arguments)
        watch.scorer = time.perf_counter() - start
        return state

    with patch.object(Ending, "scorer", timed_scorer):
        run = train(data, fresh(name), callbacks=[watch], quiet=True, **settings)
    end = time.perf_counter()
    # The usual gap is Lightning fetching a batch.
    during = sum(watch.gaps) - np.median(watch.gaps) * len(watch.gaps)
    return run, end - watch.start, during, end - watch.last - watch.scorer, watch.scorer


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("data", nargs="*", default=["grid", "100-D"], help="names or paths")
    parser.add_argument("--minutes", type=float, default=2)
    parser.add_argument("--steps", type=int)
    args = parser.parse_args()
    budget = {"steps": args.steps} if args.steps else {"minutes": args.minutes}
    header(
        *("data", "steps", "readings", "seconds", "readings during the run"),
        *("final reading and report", "ratio view", "fitting for refine"),
    )
    for name in args.data:
        data = np.random.default_rng(0).gamma(3, size=(50_000, 100)) if name == "100-D" else name
        run, whole, during, after, scorer = timed_run(data, "overhead", **budget)
        seconds = (f"{each:.1f}" for each in (whole, during, after))
        shares = (f"{each / whole:.1%}" for each in (during + after, scorer))
        row(name, run.step, len(run.readings), *seconds, *shares)


if __name__ == "__main__":
    main()
