"""Picture quality for the time spent, beside an earlier release or a well-known recipe.

python experiments/quality.py cifar|emoji|fashion|FOLDER [--release CHECKOUT] [--minutes 3 20]
    [--seeds 0 1 2] [--refine] [--grid FILE.png] [--flags="--encoder none"]
python experiments/quality.py cifar|emoji|fashion|FOLDER --baseline dcgan|r3gan [--width 32]

FOLDER holds PNGs of one size. Fashion-MNIST has its own judge, and the others have DINOv2.
"""

import argparse
import os
import shlex
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import judges
import numpy as np
import recipes
import torch
from common import fresh, header, row
from PIL import Image, ImageDraw

from gan_ratio import load

HERE = Path(__file__).resolve().parents[1]
BASELINES = {"dcgan": recipes.DCGAN, "r3gan": recipes.R3GAN}
COLUMNS, ROWS, SIDE, MARGIN = 8, 6, 64, 24  # of a grid


@dataclass(frozen=True)
class Benchmark:
    source: list  # what `train` is given
    images: np.ndarray
    distance: Callable
    floor: float  # what real images score
    samples: int = 1000


def benchmark(name):
    if name == "fashion":
        images, distance = judges.fashion()[0], judges.fashion_distance
        return Benchmark([judges.FASHION_TRAIN], images, distance, distance(images[:5000]), 5000)
    if name == "cifar":
        images, distance = judges.cifar()[0], judges.dino_judge(judges.cifar("test")[0][:5000])
        source = [judges.CIFAR.resolve() / "train.npz", "--npz-key", "x"]
        return Benchmark(source, images, distance, distance(images[:1000]))
    folder = (judges.EMOJI if name == "emoji" else Path(name)).resolve()
    images = judges.pictures(folder)
    # A small set has no images to spare, so its floor is that of draws from the set itself.
    distance, drawn = judges.dino_judge(images), np.random.default_rng(0).choice(images, 1000)
    return Benchmark([folder], images, distance, distance(drawn))


def command_in(checkout, *arguments):
    """Runs the command line of that checkout, whichever one is installed."""
    line = [sys.executable, "-m", "gan_ratio", *map(str, arguments)]
    environment = os.environ | {"PYTHONPATH": str(checkout)}
    subprocess.run(line, cwd=checkout, env=environment, stdout=subprocess.DEVNULL, check=True)


def sample(checkout, run, data, *flags):
    out = run.with_name(f"{run.name}{''.join(flags)}.npy")
    arguments = ("-n", data.samples, "--seed", 0, "--out", out, "--overwrite")
    command_in(checkout, "sample", run, *arguments, *flags)
    return np.load(out)


def trial(name, checkout, data, minutes, seed, args):
    """Trains, prints a row, and returns the distance above real data's and the samples."""
    run = fresh(f"quality-{Path(args.data).name}-{name}-{minutes:g}-{seed}").resolve()
    flags = shlex.split(args.flags) if checkout == HERE else []
    budget = ("--minutes", minutes, "--seed", seed, "--quiet")
    command_in(checkout, "train", *data.source, "--out", run, *budget, *flags)
    samples = sample(checkout, run, data)
    distance = data.distance(samples)
    refined = data.distance(sample(checkout, run, data, "--refine")) if args.refine else ""
    nearest = judges.nearest_distance(samples[:200], data.images)
    row(name, minutes, seed, load(run).step, distance, refined, nearest)
    return distance - data.floor, samples


def side_by_side(samples, path):
    """The first samples of each, by name, as one picture."""
    width = COLUMNS * SIDE + MARGIN
    sheet = Image.new("RGB", (len(samples) * width - MARGIN, ROWS * SIDE + MARGIN), "white")
    for place, (name, images) in enumerate(samples.items()):
        ImageDraw.Draw(sheet).text((place * width, 2), name, fill="black", font_size=16)
        for i, pixels in enumerate(judges.on_white(images[: COLUMNS * ROWS])):
            tile = Image.fromarray(pixels).resize((SIDE, SIDE), Image.Resampling.BICUBIC)
            sheet.paste(tile, (place * width + i % COLUMNS * SIDE, MARGIN + i // COLUMNS * SIDE))
    sheet.save(path, optimize=True)


def ours(data, args):
    checkouts = ({"release": args.release.resolve()} if args.release else {}) | {"current": HERE}
    header("code", "minutes", "seed", "steps", "distance", "refined", "to the nearest real image")
    nearest = judges.nearest_distance(data.images[:200], data.images[200:])
    row("real images", "", "", "", data.floor, "", nearest)
    shares = []
    for minutes in args.minutes:
        above, shown = {name: [] for name in checkouts}, {}
        for seed in args.seeds:
            for name, checkout in checkouts.items():
                excess, samples = trial(name, checkout, data, minutes, seed, args)
                above[name].append(excess)
                shown.setdefault(f"{name}, {minutes:g} min", samples)
        if args.release:
            shares.append((minutes, np.mean(above["current"]) / np.mean(above["release"])))
    for minutes, share in shares:
        print(
            f"\nAt {minutes:g} min, the distance above real data's is {share:.2f} of the release's"
        )
    if args.grid:
        side_by_side(shown, args.grid)


def baseline(data, args):
    header("recipe", "minutes", "seed", "steps", "distance")
    images, marks = data.images.reshape(*data.images.shape[:3], -1), args.minutes
    for seed in args.seeds:
        torch.manual_seed(seed)
        seconds = [60 * mark for mark in marks]
        made = recipes.run(BASELINES[args.baseline], args.width, images, seconds, data.samples)
        for mark, (steps, samples) in zip(marks, made, strict=True):
            row(f"{args.baseline}, width {args.width}", mark, seed, steps, data.distance(samples))


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("data")
    parser.add_argument("--release", type=Path, help="a checkout to run beside this one")
    parser.add_argument("--minutes", type=float, nargs="+", default=[3])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--refine", action="store_true", help="judge refined samples too")
    parser.add_argument("--grid", type=Path, help="where to draw the first seed's samples")
    parser.add_argument("--flags", default="", help="for this checkout's `train`")
    parser.add_argument("--baseline", choices=BASELINES)
    parser.add_argument("--width", type=int, default=32, help="of the baseline")
    args = parser.parse_args()
    (baseline if args.baseline else ours)(benchmark(args.data), args)


if __name__ == "__main__":
    main()
