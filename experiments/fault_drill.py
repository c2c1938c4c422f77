"""Kill runs at random moments and resume them. All must end as the uninterrupted run does.

python experiments/fault_drill.py [--kills 50] [--runs 5]
"""

import argparse
import subprocess
import sys
import time

import numpy as np
import torch
from common import RESULTS, fresh, header, row
from mixtures_data import draw
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

DATA = RESULTS / "drill.npy"
FLAGS = "--steps 2500 --batch-size 32 --probe-every 500 --checkpoint-seconds 0.05 --resume"


def start(out):
    command = [sys.executable, "-m", "gan_ratio", "train", DATA, "--out", out, *FLAGS.split()]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)


def outcome(out):
    saved = torch.load(out / "checkpoint.pt", weights_only=True)
    states = [s for optimizer in saved["optimizer_states"] for s in optimizer["state"].values()]
    states += [saved["state_dict"], saved["gan_ratio"]["final"]["scorer"]["weights"]]
    weights = [
        t.numpy().tobytes() for state in states for t in state.values() if torch.is_tensor(t)
    ]
    log = EventAccumulator(str(out), {"scalars": 0}).Reload()
    curves = {tag: [(e.step, e.value) for e in log.Scalars(tag)] for tag in log.Tags()["scalars"]}
    return weights, curves


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--runs", type=int, default=5)
    args, rng = parser.parse_args(), np.random.default_rng(0)
    np.save(DATA, draw("grid", 3000))
    whole = fresh("drill-whole")
    start(whole).communicate()
    expected, all_same = outcome(whole), True
    header("run", "kills", "in the middle of a write", "same weights", "same curves")
    for run in range(args.runs):
        out, kills, mid_write = fresh(f"drill-{run}"), 0, 0
        for _ in range(args.kills // args.runs):
            process = start(out)
            # Before this line nothing has been written, so a kill would test nothing.
            any(line.startswith(("Starting", "Resuming")) for line in process.stdout)
            time.sleep(rng.uniform(0, 2.5))
            process.kill()
            kills += process.wait() != 0
            mid_write += any(out.glob(".partial-*"))
        start(out).communicate()
        same = [a == b for a, b in zip(outcome(out), expected, strict=True)]
        row(run, kills, mid_write, *same)
        all_same &= all(same)
    return 0 if all_same else 1


if __name__ == "__main__":
    sys.exit(main())
