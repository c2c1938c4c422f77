"""Time to quality: the Frechet distance that each recipe has reached, against the clock.

python experiments/quality.py fashion|emoji ours [--seconds 60 300] [--seeds 0 1 2]
python experiments/quality.py fashion|emoji dcgan|r3gan --width 32 [--seconds ...] [--seeds ...]
"""

import argparse

import recipes
import torch
from common import command, fresh, header, row
from judges import EMOJI, FASHION_TRAIN, emoji, emoji_distance, fashion, fashion_distance

from gan_ratio import load

# What `train` is given, what a baseline is given, the judge, and how many samples it sees.
SETS = {
    "fashion": (FASHION_TRAIN, lambda: fashion()[0][..., None], fashion_distance, 5000),
    "emoji": (EMOJI, emoji, emoji_distance, 2000),
}
BASELINES = {"dcgan": recipes.DCGAN, "r3gan": recipes.R3GAN}
MARKS = [60, 180, 300, 360, 900, 1350, 1800]
OUTSIDE_BUDGET = 15  # seconds, about: start-up, the final reading and the report


def ours(data, seed, budgets):
    source, _, distance, n = SETS[data]
    for budget in budgets:
        out, minutes = fresh(f"quality-{data}-{budget}-{seed}"), (budget - OUTSIDE_BUDGET) / 60
        seconds, _ = command("train", source, "--out", out, "--minutes", minutes, "--seed", seed)
        run = load(out)
        row("ours", seed, round(seconds), run.step, distance(run.sample(n, seed=0)))


def baseline(data, seed, marks, name, width):
    _, images, distance, n = SETS[data]
    torch.manual_seed(seed)
    made = recipes.run(BASELINES[name], width, images(), marks, n)
    for mark, (steps, samples) in zip(marks, made, strict=True):
        row(f"{name}, width {width}", seed, mark, steps, distance(samples))


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("data", choices=SETS)
    parser.add_argument("recipe", choices=["ours", *BASELINES])
    parser.add_argument("--width", type=int, default=32)
    parser.add_argument("--seconds", type=int, nargs="+")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    args = parser.parse_args()
    header("recipe", "seed", "seconds", "steps", "Frechet distance")
    for seed in args.seeds:
        if args.recipe == "ours":
            ours(args.data, seed, args.seconds or [60, 300])
        else:
            baseline(args.data, seed, args.seconds or MARKS, args.recipe, args.width)


if __name__ == "__main__":
    main()
