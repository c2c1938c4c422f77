"""Picture quality for the time spent, beside an earlier release or a well-known recipe.

python experiments/quality.py DATA [--release CHECKOUT] [--minutes 3 20]
    [--seeds 0 1 2] [--refine] [--grid FILE.png] [--together] [--reuse] [--flags="--pull 0"]
python experiments/quality.py DATA --baseline dcgan|r3gan [--width 32]

DATA is cifar, emoji, fashion, icons, photos, or a folder of square PNGs.
Fashion-MNIST has its own judge, and the others have DINOv2.
"""

import argparse
import os
import shlex
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import judges
import numpy as np
import recipes
import torch
from common import RESULTS, fresh, header, row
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
    named = {
        "emoji": lambda: judges.EMOJI,
        "icons": lambda: judges.without_links(judges.ICONS),
        "photos": judges.photo_crops,
    }
    folder = (named[name]() if name in named else Path(name)).resolve()
    images = judges.pictures(folder)
    # A small set has no images to spare, so its floor is that of draws from the set itself.
    distance, drawn = judges.dino_judge(images), np.random.default_rng(0).choice(images, 1000)
    # A stray file of another size would change the size that `train` chooses.
    return Benchmark([folder, "--size", images.shape[1]], images, distance, distance(drawn))


def command_in(checkout, *arguments, core=None):
    """Runs the command line of that checkout, whichever one is installed."""
    line = [sys.executable, "-m", "gan_ratio", *map(str, arguments)]
    environment = os.environ | {"PYTHONPATH": str(checkout)}
    if core is not None:
        line, environment["OMP_NUM_THREADS"] = ["taskset", "-c", str(core), *line], "1"
    subprocess.run(line, cwd=checkout, env=environment, stdout=subprocess.DEVNULL, check=True)


def trial(name, checkout, core, data, minutes, seed, args):
    """Trains, and returns the run's folder with its samples: plain, and then any refined ones."""
    flags = shlex.split(args.flags) if checkout == HERE else []
    cores = "all-cores" if core is None else "one-core"
    label = f"quality-{Path(args.data).name}-{name}-{cores}-{minutes:g}-{seed}{''.join(flags)}"
    run = (RESULTS / label if args.reuse else fresh(label)).resolve()
    budget = ("--minutes", minutes, "--seed", seed, "--resume", "--quiet")
    samples = []
    for how in ([], ["--refine"])[: 1 + (args.refine and checkout == HERE)]:
        out = run / f"samples{''.join(how)}.npy"
        if not (how or out.exists()):
            command_in(checkout, "train", *data.source, "--out", run, *budget, *flags, core=core)
        if not out.exists():
            drawn = ("-n", data.samples, "--seed", 0, "--out", out)
            command_in(checkout, "sample", run, *drawn, *how, core=core)
        samples.append(np.load(out))
    return run, samples


def trials(checkouts, data, minutes, seed, args):
    """Each checkout's `trial`: in turn on all cores, or together on one each."""
    cores = sorted(os.sched_getaffinity(0)) if args.together else [None] * len(checkouts)
    with ThreadPoolExecutor(len(checkouts) if args.together else 1) as pool:
        begun = {
            name: pool.submit(trial, name, checkout, cores[i], data, minutes, seed, args)
            for i, (name, checkout) in enumerate(checkouts.items())
        }
    return {name: each.result() for name, each in begun.items()}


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
    looks = ("to the nearest real image", "saturation")
    header("code", "minutes", "seed", "steps", "distance", "refined", *looks)
    nearest = judges.nearest_distance(data.images[:200], data.images[200:])
    row("real images", "", "", "", data.floor, "", nearest, judges.saturation(data.images))
    shares = []
    for minutes in args.minutes:
        above, shown = {name: [] for name in checkouts}, {}
        for seed in args.seeds:
            for name, (run, drawn) in trials(checkouts, data, minutes, seed, args).items():
                distance, refined, *_ = *map(data.distance, drawn), ""
                nearest = judges.nearest_distance(drawn[0][:200], data.images)
                saturation = judges.saturation(drawn[0])
                row(name, minutes, seed, load(run).step, distance, refined, nearest, saturation)
                above[name].append(distance - data.floor)
                shown.setdefault(f"{name}, {minutes:g} min", drawn[0])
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
    parser.add_argument("--refine", action="store_true", help="judge our refined samples too")
    parser.add_argument("--grid", type=Path, help="where to draw the first seed's samples")
    parser.add_argument("--together", action="store_true", help="both at once, on one core each")
    parser.add_argument("--reuse", action="store_true", help="keep the runs of earlier calls")
    parser.add_argument("--flags", default="", help="for this checkout's `train`")
    parser.add_argument("--baseline", choices=BASELINES)
    parser.add_argument("--width", type=int, default=32, help="of the baseline")
    args = parser.parse_args()
    (baseline if args.baseline else ours)(benchmark(args.data), args)


if __name__ == "__main__":
    main()
