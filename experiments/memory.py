"""Memory over a 100,000-step run, and for a table of two million rows. Linux only.

python experiments/memory.py long | table
"""

import resource
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from common import RESULTS, fresh, header, row
from pytorch_lightning import Callback
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from gan_ratio import train


class Resident(Callback):
    def on_train_batch_end(self, trainer, *_):
        if trainer.global_step % 20_000 == 1000 or trainer.global_step == trainer.max_steps:
            pages = int(Path("/proc/self/statm").read_text().split()[1])
            row(trainer.global_step, pages * resource.getpagesize() // 2**20)


def long():
    header("step", "resident MB")
    settings = {"steps": 100_000, "batch_size": 32, "width": 16, "quiet": True}
    run, start = train("ring", fresh("long"), callbacks=[Resident()], **settings), time.monotonic()
    EventAccumulator(str(run.path)).Reload()
    size = sum(path.stat().st_size for path in run.path.glob("events.*")) / 2**20
    print(f"\nEvent files: {size:.1f} MB, read in {time.monotonic() - start:.1f} s")


def table(n=2_000_000):
    rng, path = np.random.default_rng(0), RESULTS / "large.csv"
    place = rng.integers(30_000, size=n)
    columns = {
        "postcode": pd.Categorical.from_codes(place, [f"{code:05}" for code in range(30_000)]),
        "income": np.exp(10 + np.sin(place) / 2 + rng.normal(0, 0.3, n)).round(2),
        "age": rng.integers(18, 90, n),
        "score": np.where(rng.random(n) < 0.1, np.nan, rng.random(n).round(3)),
        "member": rng.random(n) < 0.3,
        "plan": pd.Categorical.from_codes(rng.integers(3, size=n), ["basic", "plus", "pro"]),
        "joined": np.datetime64("2015-01-01") + rng.integers(3000, size=n),
    }
    pd.DataFrame(columns).to_csv(path, index=False)
    command, start = ["train", path, "--out", fresh("large"), "--steps", "500"], time.monotonic()
    subprocess.run([sys.executable, "-m", "gan_ratio", *command], check=True)
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 2**20
    print(f"\nPeak memory {peak:.1f} GB, in {time.monotonic() - start:.0f} s")


if __name__ == "__main__":
    {"long": long, "table": table}[sys.argv[1]]()
